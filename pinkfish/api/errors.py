"""Every error is `{"detail": a sentence}`; bad input also names its `fields`."""

from typing import Any

from django.core.exceptions import TooManyFieldsSent
from django.http import Http404
from rest_framework import exceptions
from rest_framework.response import Response
from rest_framework.views import exception_handler

from core.errors import Overloaded, Refused

NOT_FOUND = "This does not exist, or is not available to you."


def error_response(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, Overloaded):
        return Response({"detail": str(error)}, error.status, headers=dict(error.headers))
    if isinstance(error, Refused):
        return Response({"detail": str(error)}, 409)
    if isinstance(error, Http404):
        return Response({"detail": NOT_FOUND}, 404)
    if isinstance(error, TooManyFieldsSent):
        return Response({"detail": "The query has too many parameters."}, 400)
    if isinstance(error, exceptions.ValidationError) and isinstance(error.detail, dict):
        faults = (f"{name}: {_join_messages(fault)}" for name, fault in error.detail.items())
        return Response({"detail": " ".join(faults), "fields": error.detail}, 400)
    return exception_handler(error, context)


def _join_messages(fault: Any) -> str:
    return " ".join(map(str, fault)) if isinstance(fault, list) else str(fault)


def add_error_schema(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    result["components"]["schemas"]["Error"] = {
        "type": "object",
        "properties": {"detail": {"type": "string"}, "fields": {"type": "object"}},
        "required": ["detail"],
    }
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    for operations in result["paths"].values():
        for operation in operations.values():
            operation["responses"]["4XX"] = {"description": "An error", "content": content}
    return result
