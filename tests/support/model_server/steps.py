"""What the stand-in does with one request."""

import json
import re
import threading
from dataclasses import dataclass, field

WAIT_SECONDS = 30
SIGNATURE = "c2lnbmVkLXJlYXNvbmluZw=="


class Hold:
    """Stops a reply after its first words, until the test calls `release`."""

    def __init__(self, after_words=1):
        self.after_words = after_words
        self.reached = threading.Event()
        self.released = threading.Event()
        self.abandoned = threading.Event()  # the client hung up while the reply was held

    def wait(self):
        assert self.reached.wait(WAIT_SECONDS), "No reply reached the hold."

    def release(self):
        self.released.set()


@dataclass(frozen=True)
class Call:
    name: str
    arguments: object  # text is sent as it stands, so it may be broken JSON
    id: str | None = None  # None for a fresh one, "" for none at all

    @property
    def json(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)

    @property
    def halves(self):
        middle = len(self.json) // 2
        return self.json[:middle], self.json[middle:]


@dataclass(frozen=True)
class Tokens:
    """What an answer is billed for. `sent` includes what was read from the cache or put in it."""

    sent: int
    written: int
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True)
class Answer:
    text: str = ""
    calls: tuple[Call, ...] = ()
    pace: float = 0  # seconds before each word
    hold: Hold | None = None
    thinking: str = ""  # signed reasoning, sent ahead of the text
    at_output_limit: bool = False
    filtered: bool = False  # the content filter ends it
    finish_reason: str = ""  # in place of the usual one; for Chat Completions and Gemini
    numbering: str = "each"  # of calls in Chat Completions: or all "zero", or "none"
    reasoning_field: str = "reasoning_content"  # or OpenRouter's "reasoning_details"
    then: "Failure | None" = None  # an error event, after the text
    dropped: str = ""  # "abruptly" or "quietly": the stream ends after the text
    tokens: Tokens | None = None  # in place of those that are counted
    usage_chunks: int = 1  # in Chat Completions: 0 reports none, and more repeat it
    more_usage: dict = field(default_factory=dict)  # in Chat Completions: further keys of it

    def billed(self, request):
        return self.tokens or Tokens(request.tokens, len(self.words) + len(self.calls))

    @property
    def words(self):
        return re.findall(r"\s*\S+|\s+", self.text)


@dataclass
class Failure(Exception):
    status: int
    message: str
    code: str = ""
    headers: dict = field(default_factory=dict)


def say(text, **options):
    """Reply in words. The options are Answer's: `pace=0.01`, `hold=Hold()`."""
    return Answer(text, **options)


def call(name, arguments=None, **options):
    return calls((name, {} if arguments is None else arguments), **options)


def calls(*requested, **options):
    """Ask for several tools in one turn, each as (name, arguments) or (name, arguments, id)."""
    return Answer(calls=tuple(Call(*one) for one in requested), **options)


def drop(text, how="abruptly"):
    """Stream `text`, then end the stream before the reply is complete."""
    return Answer(text, dropped=how)


def fail(status, message="The request failed.", *, code="", retry_after=0, headers=None):
    """An HTTP error. By default it asks to be retried at once, so that no test has to wait."""
    waiting = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return Failure(status, message, code, {**waiting, **(headers or {})})
