"""Classifies a provider's failure: a reason for the person, and a kind that decides the retry."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httpx2
from pydantic_ai import exceptions
from pydantic_ai.messages import ModelResponse

from agents.llm.messages import FILTERED, ModelSettings, PicturesRefused
from agents.llm.providers import base_url
from core.outbound import BlockedAddress

MAX_DETAIL_CHARACTERS = 400

BROKE_OFF = "The model's reply broke off before its end."

# Only a short cut: a request that is refused in any other words is shortened too.
_TOO_LONG = re.compile(r"context.(length|window|size)|request too large|prompt is too long", re.I)
# As in "try again in 1m11.054s", "retry in 250ms" and "retry after 20 seconds".
_WAIT = re.compile(r"\b(?:again|retry|wait)\b[a-z ]{0,20}((?:\d+(?:\.\d+)? ?[a-z]+ ?)+)", re.I)
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|milli|sec|min|hour|[smh](?![a-z]))", re.I)
_UNIT_SECONDS = {
    "ms": 0.001,
    "milli": 0.001,
    "s": 1,
    "sec": 1,
    "m": 60,
    "min": 60,
    "h": 3600,
    "hour": 3600,
}
_FILTER_CODES = ("content_filter", "content_policy_violation")
# Gemini's reasons for a call that it could not finish or parse. It sends no part of the call.
_MALFORMED_CALL = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL")
_NOT_A_REPLY = (
    exceptions.ModelEmptyResponseError,
    exceptions.ModelInvalidResponseError,
    json.JSONDecodeError,
)
# As in "does not support image input", "image_url is only supported by certain models",
# "is not a multimodal model", "no endpoints found that support image input" and "unknown variant".
_TAKES_NO_PICTURES = re.compile(
    r"(not|n't|no endpoints).{0,30}support\w* [\w ]{0,12}(image|vision|multi.?modal)"
    r"|(image(s|_url|[ _]inputs?)?|vision)\W+(is |are )?(not|only) (supported|enabled)"
    r"|not an? (multi.?modal|vision)|unknown variant .image|required for image input",
    re.I,
)
_REFUSED_SIGNATURE = re.compile(r"signature|encrypted.content", re.I)
_REFUSED_SCHEMA = re.compile(
    r"schema for function '(?P<name>[\w-]+)'"
    r"|tools\.(?P<anthropic>\d+)\.(?:custom\.)?input_schema"
    r"|function_declarations\[(?P<google>\d+)\]\.parameters"
)


@dataclass(frozen=True)
class Failure:
    """A request that failed. Only its subclasses are retried."""

    reason: str


@dataclass(frozen=True)
class TransientFailure(Failure):
    retry_after: float | None = None
    may_be_size: bool = False  # if waiting does not help, a shorter request may
    is_rate_limit: bool = False


@dataclass(frozen=True)
class UnusableReply(Failure):
    notice: str  # tells the model why it is asked again
    retries: int


@dataclass(frozen=True)
class RequestRejected(Failure):
    """The provider will not take the request as it is."""


@dataclass(frozen=True)
class PromptTooLong(RequestRejected):
    answer: str  # the provider's own


@dataclass(frozen=True)
class SchemaRejected(RequestRejected):
    alias: str


@dataclass(frozen=True)
class SignatureRejected(RequestRejected):
    """Earlier reasoning is not valid any more, as when the key now belongs to another account."""


CUT_OFF_CALL = UnusableReply(
    "The model reached its output limit inside a tool call, so the call was not made.",
    "[Your last reply reached the output limit inside a tool call, so none of its calls was made. "
    "Make one call at a time, with shorter arguments, or say that the task is too large.]",
    retries=2,
)
MALFORMED_CALL = UnusableReply(
    "The model wrote a tool call that could not be read, so the call was not made.",
    "[Your last tool call was malformed or cut off, so it was not made. "
    "Make it again, with valid and shorter arguments.]",
    retries=2,
)
EMPTY_REPLY = UnusableReply(
    "The model gave an empty reply.",
    "[Your last reply was empty. Answer the request above, or call a tool.]",
    retries=1,
)
ONLY_REASONING = UnusableReply(
    "The model reached its output limit before it began to answer.",
    "[You reached the output limit before you answered. Think briefly, then answer.]",
    retries=1,
)


def find_reply_failure(response: ModelResponse, settings: ModelSettings) -> Failure | None:
    details, ending = response.provider_details or {}, response.finish_reason
    if ending == "content_filter":
        return Failure(f"{FILTERED} {_redact(details.get('refusal', ''), settings)}".strip())
    if details.get("finish_reason") in _MALFORMED_CALL:
        return MALFORMED_CALL
    if ending in (None, "error"):
        return TransientFailure(BROKE_OFF)
    if response.tool_calls:
        # Even its whole calls wait: they may make sense only with the one that was lost.
        return CUT_OFF_CALL if ending == "length" else None
    if not (response.text or "").strip():
        return ONLY_REASONING if ending == "length" else EMPTY_REPLY
    # It meant to call a tool, so its text ("I will send it now") is not its answer.
    return MALFORMED_CALL if ending == "tool_call" else None


def is_silence(error: Exception) -> bool:
    """Whether the provider took the request and never answered."""
    return any(isinstance(cause, httpx2.ReadTimeout) for cause in _causes(error))


def classify_error(error: Exception, settings: ModelSettings, offered: Sequence[str]) -> Failure:
    host = urlsplit(base_url(settings)).netloc.rpartition("@")[2]
    causes = list(_causes(error))
    if any(isinstance(cause, BlockedAddress) for cause in causes):
        return Failure(
            f"The model's address, {host}, is private. "
            "The operator can allow it by listing it in PINKFISH_OUTBOUND_ALLOW."
        )
    for cause in causes:
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
            return TransientFailure(f"The model provider could not be reached. {cause}")
    if any(isinstance(cause, httpx2.TimeoutException) for cause in causes):
        return TransientFailure(f"The model provider at {host} did not answer in time.")
    if isinstance(error, exceptions.ModelConnectionError | httpx2.TransportError):
        return TransientFailure(BROKE_OFF)
    if any(isinstance(cause, _NOT_A_REPLY) for cause in causes):
        return TransientFailure(f"What {host} sent is not a model's reply. Check the base URL.")
    if isinstance(error, exceptions.ModelAPIError):
        return _classify_api_error(error, settings, offered)
    return Failure(f"The request to the model failed: {_redact(str(error), settings)}")


def _classify_api_error(
    error: exceptions.ModelAPIError, settings: ModelSettings, offered: Sequence[str]
) -> Failure:
    status = error.status_code if isinstance(error, exceptions.ModelHTTPError) else None
    message = _error_message(error.body or ("" if status else error.message))
    detail = _redact(message, settings)
    said = "".join([f" (HTTP {status})" if status else "", f": {detail}" if detail else "."])
    wait = max(
        (s for s in (error.retry_after, _wait_in_message(message)) if s is not None), default=None
    )
    reason = f"The model provider refused the request{said}"
    if status == 401 or (status != 403 and isinstance(error, exceptions.ModelAuthenticationError)):
        # The provider's own words are left out, since they may quote a part of the key.
        return Failure("The model provider did not accept the API key. An admin can replace it.")
    if isinstance(error, exceptions.ModelQuotaExceededError):
        return Failure(f"The account at the model provider is out of credit or quota{said}")
    if error.provider_error_code in _FILTER_CODES:
        return Failure(f"{FILTERED} {detail}".strip())
    too_long = isinstance(error, exceptions.ModelContextWindowExceededError)
    if too_long or status == 413 or _TOO_LONG.search(detail):
        return PromptTooLong("The conversation is too long for the model.", reason)
    if status == 429 or isinstance(error, exceptions.ModelRateLimitError):
        return TransientFailure(
            f"The model provider is limiting requests{said}",
            wait,
            may_be_size=True,
            is_rate_limit=True,
        )
    if status is None or status == 408 or status >= 500:
        # Gemini and some local servers answer a prompt that is too long with a plain 500.
        return TransientFailure(
            f"The model provider had an error{said}", wait, status in (None, 500)
        )
    if status == 404:
        return Failure(f"The model “{settings.model}” or its base URL was not found{said}")
    if status not in (400, 422):
        return Failure(reason)
    if alias := _refused_alias(detail, offered):
        return SchemaRejected(reason, alias)
    return (
        SignatureRejected(reason) if _REFUSED_SIGNATURE.search(detail) else RequestRejected(reason)
    )


def find_picture_refusal(failure: Failure) -> PicturesRefused | None:
    """For a request that held pictures: whether leaving them out may mend `failure`."""
    if _TAKES_NO_PICTURES.search(failure.reason):
        return PicturesRefused(failure.reason, is_lasting=True)
    return PicturesRefused(failure.reason) if type(failure) is RequestRejected else None


def _wait_in_message(message: str) -> float | None:
    """Inside a stream there is no Retry-After header, so the wait is only in the words."""
    found = _WAIT.search(message)
    parts = _DURATION.findall(found[1]) if found else []
    return sum(float(size) * _UNIT_SECONDS[unit.lower()] for size, unit in parts) if parts else None


def _refused_alias(detail: str, offered: Sequence[str]) -> str | None:
    found = _REFUSED_SCHEMA.search(detail)
    if not found:
        return None
    if found["name"]:
        return found["name"] if found["name"] in offered else None
    index = int(found["anthropic"] or found["google"])
    return offered[index] if index < len(offered) else None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _error_message(body: Any) -> str:
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    return "" if str(body).lstrip().startswith("<") else str(body)  # a proxy's error page


def _redact(text: str, settings: ModelSettings) -> str:
    """A provider's words, short and without the key or the value of any extra header."""
    if key := settings.api_key.strip():
        text = text.replace(key, "[key]")
    # The last word alone too, as in "Bearer abc".
    values = {part for _, value in settings.headers for part in (value, *value.split()[-1:])}
    for value in sorted(values, key=len, reverse=True):
        # A value such as "1" is hidden only where it stands alone.
        pattern = re.escape(value) if len(value) > 3 else rf"(?<!\w){re.escape(value)}(?!\w)"
        text = re.sub(pattern, "[header]", text)
    return " ".join(text.split())[:MAX_DETAIL_CHARACTERS]
