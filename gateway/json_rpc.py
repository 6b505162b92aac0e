"""JSON-RPC messages, as they come and go over HTTP."""

import json
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from core.errors import InvalidInput
from core.schemas.validation import is_nested_deeper
from tools.calls.arguments import MAX_ARGUMENT_BYTES, MAX_ARGUMENT_DEPTH

Json = dict[str, Any]

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HTTP_ERROR = -32000  # the HTTP status says why

# The ids of the gateway's own requests begin with this. A response to one is read as `ANSWER`.
QUESTION_ID = "question-"
ANSWER = "notifications/pinkfish/answer"

MAX_BODY_BYTES = MAX_ARGUMENT_BYTES
# The message, its params and gateway_invoke's own arguments lie around a tool's.
MAX_DEPTH = MAX_ARGUMENT_DEPTH + 3


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    id: str | int | None  # None: a notification
    method: str
    params: Json

    def reply(self, result: Json, headers: dict[str, str] | None = None) -> Reply:
        return Reply(200, _encode(self.id, result=result), headers or {})


@dataclass
class JsonRpcError(InvalidInput):
    """Ends a request with a JSON-RPC error."""

    code: int
    message: str
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    data: Any = None
    request_id: str | int | None = None

    def reply(self) -> Reply:
        error = {"code": self.code, "message": self.message}
        if self.data is not None:
            error["data"] = self.data
        return Reply(self.status, _encode(self.request_id, error=error), self.headers)


def read_request(body: bytes) -> Request:
    """Raises `JsonRpcError` unless the body is one valid request or notification."""
    try:
        # This parser gives up on deep nesting at once, and has no NaN or lone surrogate.
        message = from_json(body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        raise JsonRpcError(PARSE_ERROR, f"The body cannot be read as JSON: {error}.", 400) from None
    if not isinstance(message, dict):
        raise JsonRpcError(INVALID_REQUEST, "Send one JSON-RPC object in each request.", 400)
    request_id = message.get("id")
    if "id" in message and type(request_id) not in (str, int):
        raise JsonRpcError(INVALID_REQUEST, "The id must be a string or an integer.", 400)
    if "method" not in message and str(request_id).startswith(QUESTION_ID):
        message, request_id = {"jsonrpc": "2.0", "method": ANSWER, "params": message}, None
    if problem := _find_problem(message):
        raise JsonRpcError(INVALID_REQUEST, problem, 400, request_id=request_id)
    return Request(request_id, message["method"], message.get("params") or {})


def _find_problem(message: Json) -> str | None:
    if message.get("jsonrpc") != "2.0" or not isinstance(message.get("method"), str):
        return 'A request needs "jsonrpc": "2.0" and a "method".'
    if "id" not in message and not message["method"].startswith("notifications/"):
        return "A request needs an id."
    if not isinstance(message.get("params"), dict | None):
        return "The params must be an object."
    if is_nested_deeper(message, MAX_DEPTH):
        return f"The request is nested more than {MAX_DEPTH} levels deep."
    return None


def _encode(request_id: str | int | None, **outcome: Json) -> bytes:
    message = {"jsonrpc": "2.0", "id": request_id, **outcome}
    return json.dumps(message, separators=(",", ":")).encode()
