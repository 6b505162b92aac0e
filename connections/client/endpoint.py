"""Where a server is and how to sign in to it, and the ways in which reaching it can fail."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from connections.redaction import DISTINCT_LENGTH, redact_text, secrets_in
from core.errors import OperationFailed

Json = dict[str, Any]

MAX_QUOTE_LENGTH = 500
# In a text block's `_meta`: it says something about the result, and is no part of its data.
REMARK = "pinkfish/remark"


@dataclass(frozen=True)
class Endpoint:
    key: str  # names the pooled session: one for each connection, or for a keyless server
    name: str
    url: str = field(default="", repr=False)
    command: tuple[str, ...] = field(default=(), repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)

    def quote(self, text: str) -> str:
        """A server's own words, made short and rid of the secrets that it was sent."""
        query = urlsplit(self.url).query
        # Any parameter may be a key. Short ones, such as "1" or "json", are settings.
        in_query = [query, *(value for _, value in parse_qsl(query))]
        secrets = [each for each in in_query if len(each) >= DISTINCT_LENGTH]
        secrets += [
            *self.headers.values(),
            *self.env.values(),
            *secrets_in([self.url, *self.command]),
        ]
        secrets += [value.partition(" ")[2] for value in self.headers.values()]
        return redact_text(text, secrets)[:MAX_QUOTE_LENGTH]


class UpstreamError(OperationFailed):
    """The message names the server and is safe to show. `maybe_ran`: the call may have run."""

    def __init__(self, message: str, *, maybe_ran: bool) -> None:
        super().__init__(message)
        self.maybe_ran = maybe_ran
        # The seconds after which another try may work. None if this fault will not pass.
        self.retry_after: float | None = 0


class UpstreamUnauthorized(UpstreamError):
    """HTTP 401: the credentials were refused before the call ran."""

    def __init__(self, message: str) -> None:
        super().__init__(message, maybe_ran=False)


class InsufficientScope(UpstreamError):
    """HTTP 403: the token is good, but the call needs the scopes that `challenge` names."""

    def __init__(self, message: str, *, challenge: str) -> None:
        super().__init__(message, maybe_ran=False)
        self.challenge, self.retry_after = challenge, None


class SessionLost(UpstreamError):
    """The server no longer knows the session, so it did not look at the request."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(f"{endpoint.name} keeps dropping its session.", maybe_ran=False)


class ErrorReply(UpstreamError):
    """The server answered, but with an HTTP `status` or JSON-RPC `code` in place of a result."""

    def __init__(self, message: str, *, maybe_ran: bool, status: int = 200, code: Any = 0) -> None:
        super().__init__(message, maybe_ran=maybe_ran)
        self.status = status
        self.code = code
        self.retry_after = 0 if status in (408, 429) or status >= 500 else None
