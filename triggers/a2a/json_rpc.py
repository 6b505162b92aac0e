"""JSON-RPC in A2A 1.0 and 0.3. The rest of the adapter sees only the SDK's 1.0 types."""

import json
from codecs import BOM_UTF8
from typing import Any

from a2a import types
from a2a.compat.v0_3 import conversions
from a2a.compat.v0_3 import types as v03
from a2a.server.jsonrpc_models import JSONParseError, JSONRPCError
from a2a.server.request_handlers.response_helpers import build_error_response
from a2a.server.routes.common import serialize_list_tasks_response
from a2a.utils import errors
from a2a.utils.proto_utils import parse_lenient, to_stream_response, validate_proto_required_fields
from django.http import HttpResponse, JsonResponse
from google.protobuf.json_format import MessageToDict, ParseError
from google.protobuf.message import DecodeError
from pydantic import ValidationError
from pydantic_core import from_json

from approvals.public_links import redact_link_tokens_in_json
from core.errors import Refused
from core.schemas.validation import is_nested_deeper
from triggers.callers.admission import http_headers, http_status
from workflows.definition import BadInputs

VERSIONS = ("1.0", "0.3")
# JSON-RPC's code for a server's own errors. The HTTP status then says which it is.
REFUSED = -32000
MAX_ERROR_LENGTH = 500
# Protobuf takes three of its 100 levels for each one of JSON.
MAX_DEPTH = 24


PARAMS = {
    "SendMessage": types.SendMessageRequest,
    "SendStreamingMessage": types.SendMessageRequest,
    "GetTask": types.GetTaskRequest,
    "ListTasks": types.ListTasksRequest,
    "CancelTask": types.CancelTaskRequest,
    "SubscribeToTask": types.SubscribeToTaskRequest,
}
# Each one's name in 1.0, the model of its request, and what converts that to 1.0's.
V03_METHODS: dict[str, tuple[str, Any, Any]] = {
    "message/send": (
        "SendMessage",
        v03.SendMessageRequest,
        conversions.to_core_send_message_request,
    ),
    "message/stream": (
        "SendStreamingMessage",
        v03.SendStreamingMessageRequest,
        conversions.to_core_send_message_request,
    ),
    "tasks/get": ("GetTask", v03.GetTaskRequest, conversions.to_core_get_task_request),
    "tasks/cancel": ("CancelTask", v03.CancelTaskRequest, conversions.to_core_cancel_task_request),
    "tasks/resubscribe": (
        "SubscribeToTask",
        v03.TaskResubscriptionRequest,
        conversions.to_core_subscribe_to_task_request,
    ),
}
NOT_OFFERED = ("GetExtendedAgentCard", "agent/getAuthenticatedExtendedCard")


class RpcCodec:
    """Reads one request, and writes the answers in the protocol version that it used."""

    id: str | int | None = None
    is_v03 = False

    def read(self, body: bytes, version: str) -> tuple[str, Any]:
        """The method's name and parameters. The name tells the version, if no header does."""
        call = self._read_envelope(body)
        if version and version.partition(".")[0] not in ("0", "1"):
            raise errors.VersionNotSupportedError(f"Use A2A {' or '.join(VERSIONS)}.")
        method = call["method"]
        self.is_v03 = "/" in method
        if "pushnotification" in method.lower():
            raise errors.PushNotificationNotSupportedError
        if method in NOT_OFFERED:
            raise errors.UnsupportedOperationError
        if method not in PARAMS and method not in V03_METHODS:
            raise errors.MethodNotFoundError
        given = call.setdefault("params", {})
        if not isinstance(given, dict) or is_nested_deeper(given, MAX_DEPTH):
            raise errors.InvalidParamsError(f"Give params as an object, at most {MAX_DEPTH} deep.")
        try:
            if method in V03_METHODS:
                method, model, convert = V03_METHODS[method]
                params = convert(model.model_validate(call))
            else:
                params = parse_lenient(given, PARAMS[method]())
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise errors.InvalidParamsError(f"{place}: {first['msg']}") from None
        except (ParseError, DecodeError, ValueError, LookupError, OverflowError) as error:
            raise errors.InvalidParamsError(str(error)[:MAX_ERROR_LENGTH]) from None
        validate_proto_required_fields(params)
        return method, params

    def _read_envelope(self, body: bytes) -> dict[str, Any]:
        try:
            call = from_json(body.removeprefix(BOM_UTF8), allow_inf_nan=False)
        except ValueError as error:
            raise errors.JSONParseError(f"The body is not valid JSON: {error}.") from None
        if not isinstance(call, dict):
            raise errors.InvalidRequestError("Send one request, as a JSON object.")
        if type(call.get("id")) not in (str, int):
            raise errors.InvalidRequestError("A request needs an id: a string or a whole number.")
        self.id = call["id"]
        if call.get("jsonrpc") != "2.0" or not isinstance(call.get("method"), str):
            raise errors.InvalidRequestError('A request needs "jsonrpc": "2.0" and a method.')
        return call

    def task(self, task: types.Task) -> bytes:
        return self._result(
            self._dump_v03(conversions.to_compat_task(task)) if self.is_v03 else MessageToDict(task)
        )

    def send_result(self, task: types.Task) -> bytes:
        if self.is_v03:
            return self.task(task)
        return self._result(MessageToDict(types.SendMessageResponse(task=task)))

    def page(self, page: types.ListTasksResponse, with_artifacts: bool) -> bytes:
        return self._result(serialize_list_tasks_response(page, with_artifacts))

    def event(self, event: Any, is_last: bool = False) -> bytes:
        response = to_stream_response(event)
        if not self.is_v03:
            return _sse(self._result(MessageToDict(response)))
        result = self._dump_v03(conversions.to_compat_stream_response(response).result)
        # A 0.3 client stops reading at `final`, which the SDK sets only once a task has ended.
        return _sse(self._result(result | ({"final": is_last} if "final" in result else {})))

    def error(self, error: errors.A2AError) -> bytes:
        # The SDK cannot build an answer from its own exception for this.
        is_unparsed = isinstance(error, errors.JSONParseError)
        answered = JSONParseError(message=str(error)) if is_unparsed else error
        return json.dumps(build_error_response(self.id, answered)).encode()

    def error_event(self, error: errors.A2AError) -> bytes:
        return _sse(self.error(error))

    def error_response(self, error: errors.A2AError | Refused) -> HttpResponse:
        if isinstance(error, BadInputs):
            error = errors.InvalidParamsError(str(error))
        if isinstance(error, errors.A2AError):
            return HttpResponse(self.error(error), "application/json")
        body = build_error_response(self.id, JSONRPCError(code=REFUSED, message=str(error)))
        return JsonResponse(body, status=http_status(error), headers=http_headers(error))

    def _dump_v03(self, model: Any) -> dict[str, Any]:
        return model.model_dump(mode="json", by_alias=True, exclude_none=True)

    def _result(self, result: dict[str, Any]) -> bytes:
        answer = {"jsonrpc": "2.0", "id": self.id, "result": redact_link_tokens_in_json(result)}
        return json.dumps(answer).encode()


def _sse(data: bytes) -> bytes:
    return b"data: " + data + b"\n\n"
