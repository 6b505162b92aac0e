"""What the agent loop and a model say to each other, free of any provider's format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from core.errors import OperationFailed

DEFAULT_CONTEXT_TOKENS = 128_000
# A run's error starts with this when the provider would not answer for what was said.
FILTERED = "The model provider's content filter stopped the reply."


@dataclass(frozen=True)
class ModelSettings:
    provider: str  # a value of LanguageModel.Provider
    model: str
    base_url: str = ""
    api_key: str = field(default="", repr=False)
    context_tokens: int | None = None  # None where nobody has stated it
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    @property
    def context_size(self) -> int:
        return self.context_tokens or DEFAULT_CONTEXT_TOKENS


@dataclass(frozen=True)
class ToolOffer:
    name: str  # the public name, which may be one that providers refuse
    title: str
    description: str
    input_schema: dict[str, Any]


@dataclass(frozen=True)
class RequestedCall:
    id: str
    name: str  # the public name, or whatever the model made up
    arguments: Any  # an object, or the model's own text where that was not one


@dataclass(frozen=True)
class Picture:
    label: str  # says which file and page it shows
    media_type: str
    content: bytes = field(repr=False)


@dataclass(frozen=True)
class UserMessage:
    text: str
    files: tuple[str, ...] = ()  # the ids of its attachments
    pictures: tuple[Picture, ...] = ()
    is_correction: bool = False  # Pinkfish's own, which asks for a better answer to the last one


@dataclass(frozen=True)
class Reply:
    text: str
    calls: tuple[RequestedCall, ...] = ()
    # JSON that the provider wants back with this turn, such as signed reasoning.
    provider_state: Any = None
    input_tokens: int = 0
    output_tokens: int = 0
    is_cut_off: bool = False  # its text reached the output limit
    # The model, and the bytes of history that it took after it had refused more.
    history_limit: tuple[str, int] | None = None
    # In the first reply to a message, the tools that were put on offer for it: by `@`, and by rank.
    named: Sequence[str] = ()
    matched: Sequence[str] = ()


@dataclass(frozen=True)
class CallResult:
    call: RequestedCall
    text: str
    is_error: bool = False
    files: tuple[str, ...] = ()  # the ids of the artifacts that came in it
    pictures: tuple[Picture, ...] = ()


# In a history, each reply is followed by one result for each of its calls, in their order.
Message = UserMessage | Reply | CallResult


@dataclass(frozen=True)
class TextDelta:
    text: str


@dataclass(frozen=True)
class Retrying:
    """The turn starts again, so the text streamed so far is void."""

    reason: str


@dataclass(frozen=True)
class Usage:
    """The tokens of one request. For every provider, the input includes what was cached."""

    input_tokens: int
    output_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    is_estimate: bool = False  # the reply was stopped or broke off, or the provider did not say


# A turn streams deltas and retries, and ends with its reply.
TurnEvent = TextDelta | Retrying | Reply


class ModelError(OperationFailed):
    """A failure in words that a person may be shown. It never holds the key."""


class PicturesRefused(ModelError):
    """The request may succeed without its pictures."""

    def __init__(self, message: str, is_lasting: bool = False) -> None:
        super().__init__(message)
        self.is_lasting = is_lasting  # the provider says that this model takes none


def has_pictures(history: Iterable[Message]) -> bool:
    return any(not isinstance(each, Reply) and each.pictures for each in history)


def is_request(message: Message) -> bool:
    return isinstance(message, UserMessage) and not message.is_correction
