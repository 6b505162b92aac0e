"""What Ollama must be asked, as it cuts a long prompt and may drop pictures without an error."""

from dataclasses import replace

from agents.llm.messages import ModelSettings
from agents.llm.providers import base_url, client_for, closing_responses, vendor_of

# Ollama's own default on a machine with less than 24 GiB of video memory.
ASSUMED_TOKENS = 4_096


async def with_ollama_context_size(settings: ModelSettings) -> ModelSettings:
    """The settings, with no more context than Ollama has now. May raise `httpx2.TransportError`.

    The size follows from the server's memory and settings, so it is asked for anew each time.
    """
    is_cloud = settings.model.endswith(("-cloud", ":cloud")) or "//ollama.com" in settings.base_url
    if vendor_of(settings) != "ollama" or is_cloud:  # cloud models run at their full size
        return settings
    sizes = [size for size in (await _read_context_size(settings), settings.context_tokens) if size]
    return replace(settings, context_tokens=min(sizes, default=ASSUMED_TOKENS))


async def is_blind_on_ollama(settings: ModelSettings) -> bool:
    """Whether Ollama lists the model's capabilities, and vision is not among them."""
    if vendor_of(settings) != "ollama":
        return False
    async with closing_responses():
        url = f"{base_url(settings).removesuffix('/v1')}/api/show"
        answer = await client_for(settings).post(url, json={"model": settings.model})
    try:
        return "vision" not in answer.json()["capabilities"]
    except (ValueError, LookupError, TypeError):
        return False


async def _read_context_size(settings: ModelSettings) -> int | None:
    root, client = base_url(settings).removesuffix("/v1"), client_for(settings)
    async with closing_responses():
        # Without a prompt this only loads the model, as the coming request would. Another client
        # may have loaded it with a size of its own.
        await client.post(f"{root}/api/generate", json={"model": settings.model, "stream": False})
        answer = await client.get(f"{root}/api/ps")
    names = {settings.model.lower(), f"{settings.model.lower()}:latest"}
    try:
        loaded = [each for each in answer.json()["models"] if each["name"].lower() in names]
        return int(loaded[0]["context_length"])
    except (ValueError, LookupError, TypeError):  # an old Ollama, or a proxy that passes only /v1
        return None
