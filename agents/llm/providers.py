"""A pydantic-ai model for each kind of provider, built from its settings and nothing else.

Each SDK is imported where it is first needed, as each takes a second or more.
"""

import re
from contextlib import AsyncExitStack
from contextvars import ContextVar
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import httpx2
from pydantic_ai.models import Model
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers import infer_provider_class

from agents.llm.context_window import reply_tokens
from agents.llm.joined_deltas import JoinedDeltas
from agents.llm.messages import ModelError, ModelSettings
from core.outbound import http_client

DEFAULT_URLS = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "google": "https://generativelanguage.googleapis.com",
    "ollama": "http://localhost:11434/v1",
    "openrouter": "https://openrouter.ai/api/v1",
    "deepseek": "https://api.deepseek.com",
    "moonshot": "https://api.moonshot.ai/v1",
}
PROVIDERS = (*DEFAULT_URLS, "azure", "openai-compatible")
CONNECT_SECONDS = 10
READ_SECONDS = 300  # a model may reason, or load, for minutes before its first word
CACHED_MODELS = 64

_VENDOR_ADDRESSES = {
    "openrouter": r"(.+\.)?openrouter\.ai",
    "deepseek": r"api\.deepseek\.com",
    "moonshot": r"api\.(moonshot\.(ai|cn)|kimi\.(ai|com))",
    "azure": r".+\.(openai|cognitiveservices|services\.ai)\.azure\.com",
    "ollama": r".+:11434",
}
# The library's names, where they differ.
_LIBRARY_PROVIDERS = {"moonshot": "moonshotai", "openai-compatible": "openai"}
_WEB_ADDRESS = re.compile(r"https?://([^\s/@]+@)?([\w.-]+|\[[0-9a-f:.]+\])(:\d+)?(/\S*)?", re.I)
_TIMEOUT = httpx2.Timeout(READ_SECONDS, connect=CONNECT_SECONDS)
# An SDK that is given no key looks for one in the environment. The real key is added on sending.
_PLACEHOLDER_KEY = "unset"
_SDK_OPTIONS: dict[str, Any] = {"api_key": _PLACEHOLDER_KEY, "timeout": _TIMEOUT, "max_retries": 0}
_SENT_HEADERS = {
    *("accept", "accept-encoding", "anthropic-beta", "anthropic-version", "connection"),
    *("content-length", "content-type", "host", "transfer-encoding"),
}
# The library would adapt every schema anew on each request; `adapted_schema` does it once.
_KEEP_SCHEMAS = ModelProfile(json_schema_transformer=None)
_open_responses: ContextVar[AsyncExitStack] = ContextVar("open_responses")


def base_url(settings: ModelSettings) -> str:
    """The address, also when it was typed with the endpoint, or with or without the version."""
    url = (settings.base_url.strip() or DEFAULT_URLS.get(settings.provider, "")).rstrip("/")
    for endpoint in ("/chat/completions", "/responses", "/messages"):
        url = url.removesuffix(endpoint)
    if settings.provider in ("anthropic", "google", "ollama"):
        url = url.removesuffix("/v1").removesuffix("/v1beta")
    if settings.provider == "azure":
        # The portal shows addresses with a deployment and an api-version, which v1 does without.
        return re.sub(
            r"(?<=[^/])(/openai(/.*)?|/v1)?$", "/openai/v1", url.partition("?")[0], count=1
        )
    return f"{url}/v1" if settings.provider == "ollama" else url


def vendor_of(settings: ModelSettings) -> str:
    """The provider, also for a model that was entered as OpenAI-compatible with its address."""
    if settings.provider == "openai-compatible" and _WEB_ADDRESS.fullmatch(base_url(settings)):
        address = urlsplit(base_url(settings)).netloc.rpartition("@")[2].lower()
        for vendor, pattern in _VENDOR_ADDRESSES.items():
            if re.fullmatch(pattern, address.removesuffix(":443")):
                return vendor
    return settings.provider


@lru_cache(maxsize=CACHED_MODELS)
def model_for(settings: ModelSettings) -> Model:
    if settings.provider not in PROVIDERS:
        raise ModelError(f"The provider must be one of {', '.join(PROVIDERS)}.")
    builders = {"anthropic": _anthropic_model, "google": _google_model}
    return builders.get(settings.provider, _openai_model)(settings, client_for(settings))


def adapted_schema(settings: ModelSettings, schema: dict[str, Any]) -> dict[str, Any]:
    """The schema as pydantic-ai rewrites it for this model. May raise `UserError`."""
    provider = model_for(settings).provider
    profile = (provider and provider.model_profile(settings.model)) or {}
    transformer = profile.get("json_schema_transformer")
    # Strict mode would close open objects and make optional arguments required.
    adapted = transformer(schema, strict=False).walk() if transformer else schema
    # Inlining a recursive schema leaves a bare reference at the top, which providers refuse.
    return schema if "$ref" in adapted else adapted


def closing_responses() -> AsyncExitStack:
    """Closes the responses that this task opens within it. Google's SDK leaves one streaming."""
    responses = AsyncExitStack()
    _open_responses.set(responses)
    return responses


def client_for(settings: ModelSettings) -> httpx2.AsyncClient:
    """A client that sends the model's key and extra headers. Use it in `closing_responses`."""
    if not _WEB_ADDRESS.fullmatch(base_url(settings)):
        raise ModelError("The model needs a base URL that starts with http:// or https://.")
    key = settings.api_key.strip()
    if not (key.isascii() and key.isprintable()):
        raise ModelError("The API key holds a character that keys never have. Enter it again.")
    header, value = {
        "anthropic": ("x-api-key", key),
        "azure": ("api-key", key),
        "google": ("x-goog-api-key", key),
    }.get(settings.provider, ("authorization", f"Bearer {key}"))

    async def prepare(request: httpx2.Request) -> None:
        # The SDKs add headers from environment variables, and others that describe this machine.
        for name in set(request.headers) - _SENT_HEADERS:
            del request.headers[name]
        request.headers["user-agent"] = "Pinkfish"
        if key:
            request.headers[header] = value
        request.headers.update(dict(settings.headers))
        # Google's SDK has one figure for both connecting and silence.
        request.extensions["timeout"] = _TIMEOUT.as_dict()

    async def note_response(response: httpx2.Response) -> None:
        _open_responses.get().push_async_callback(response.aclose)
        if response.headers.get("content-type", "").startswith("text/event-stream"):
            response.stream = JoinedDeltas(response)

    # No redirects, since the key and the headers are for this address alone.
    hooks = {"request": [prepare], "response": [note_response]}
    return http_client(timeout=_TIMEOUT, follow_redirects=False, event_hooks=hooks)


def _openai_model(settings: ModelSettings, client: httpx2.AsyncClient) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIResponsesModel, OpenAIResponsesModelSettings
    from pydantic_ai.providers.openai import OpenAIProvider

    from agents.llm.chat_completions import CompatibleModel

    sdk = AsyncOpenAI(base_url=base_url(settings), http_client=client, **_SDK_OPTIONS)
    if settings.provider == "openai":
        return OpenAIResponsesModel(
            settings.model,
            provider=OpenAIProvider(openai_client=sdk),
            profile=_KEEP_SCHEMAS,
            settings=OpenAIResponsesModelSettings(openai_store=False),
        )
    vendor = vendor_of(settings)
    if vendor == "openrouter" and "/" not in settings.model:
        vendor = "openai"  # the library would refuse the name; OpenRouter says what is wrong
    profile = OpenAIModelProfile(**_KEEP_SCHEMAS, openai_chat_streaming_requires_finish_reason=True)
    if vendor == "moonshot":
        # As DeepSeek does, it refuses an earlier call that comes without `reasoning_content`.
        profile["openai_chat_thinking_requires_field_on_tool_calls"] = True
    provider: Any = infer_provider_class(_LIBRARY_PROVIDERS.get(vendor, vendor))
    return CompatibleModel(settings.model, provider=provider(openai_client=sdk), profile=profile)


def _anthropic_model(settings: ModelSettings, client: httpx2.AsyncClient) -> Model:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel, AnthropicModelSettings
    from pydantic_ai.providers.anthropic import AnthropicProvider

    sdk = AsyncAnthropic(
        base_url=base_url(settings), http_client=client, open_telemetry=False, **_SDK_OPTIONS
    )
    return AnthropicModel(
        settings.model,
        provider=AnthropicProvider(anthropic_client=sdk),
        profile=_KEEP_SCHEMAS,
        # The other providers cache a repeated prompt unasked, and need no limit on the reply.
        settings=AnthropicModelSettings(
            max_tokens=reply_tokens(settings.context_size),
            anthropic_cache_instructions=True,
            anthropic_cache_messages=True,
        ),
    )


def _google_model(settings: ModelSettings, client: httpx2.AsyncClient) -> Model:
    from google.genai.client import Client, DebugConfig
    from google.genai.types import HttpOptions
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    sdk = Client(
        vertexai=False,
        api_key=_PLACEHOLDER_KEY,
        debug_config=DebugConfig(client_mode=None),
        http_options=HttpOptions(
            base_url=base_url(settings),
            api_version="v1beta",
            httpx_async_client=client,
            timeout=READ_SECONDS * 1000,
        ),
    )
    return GoogleModel(settings.model, provider=GoogleProvider(client=sdk), profile=_KEEP_SCHEMAS)
