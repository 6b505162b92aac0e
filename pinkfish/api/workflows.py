from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from connections.models import Connection
from core.web.uploads import MULTIPART
from pinkfish.api.agents import AgentSerializer
from pinkfish.api.runs import RunSerializer, run_started_response
from pinkfish.api.viewsets import SlugViewSet
from runs.models import Surface
from workflows.definition import BadInputs
from workflows.models import Workflow
from workflows.starting import ConnectionsNotReady, published_version, start_workflow

MAX_PICKS = 100


class WorkflowSerializer(AgentSerializer):
    input_schema = serializers.JSONField(source="published.parsed.input_schema", allow_null=True)

    class Meta:
        model = Workflow
        fields = [*AgentSerializer.Meta.fields, "input_schema"]


class InputsSerializer(serializers.Serializer[None]):
    inputs = serializers.DictField(default=dict)
    connections = serializers.ListField(
        child=serializers.SlugField(),
        default=list,
        max_length=MAX_PICKS,
        help_text="Slugs of connections to use, at most one for each server.",
    )


class NotReadySerializer(serializers.Serializer[None]):
    detail = serializers.CharField()
    missing_connections = serializers.ListField(
        child=serializers.SlugField(), required=False, help_text="By their servers' slugs."
    )


INPUTS_WITH_FILES = {
    "type": "object",
    "description": "Each file goes under the name of its input.",
    "properties": {
        "inputs": {"type": "string", "description": "The other inputs, as a JSON object."},
        "connections": {"type": "string", "description": "As a JSON list."},
    },
    "additionalProperties": {"type": "string", "format": "binary"},
}


@extend_schema_view(
    list=extend_schema(summary="List the workflows that you may run"),
    retrieve=extend_schema(summary="Read a workflow"),
)
class Workflows(SlugViewSet):
    queryset = Workflow.objects.none()
    serializer_class = WorkflowSerializer
    related = ("owner__user", "published")

    @extend_schema(
        summary="Start a run",
        request={"application/json": InputsSerializer, MULTIPART: INPUTS_WITH_FILES},
        responses={202: RunSerializer, 409: NotReadySerializer},
    )
    @action(["POST"], detail=True)
    def runs(self, request: Request, slug: str) -> Response:
        version = published_version(self.get_object())
        given, files = self.validate_upload(InputsSerializer)
        picks = self._resolve_picks(set(given["connections"]))
        try:
            run = start_workflow(
                self.member, version, given["inputs"], files=files, surface=Surface.API, picks=picks
            )
        except BadInputs as error:
            fields: dict[str, Any] = {name: [fault] for name, fault in error.fields.items()}
            raise serializers.ValidationError(fields) from None
        except ConnectionsNotReady as error:
            missing = [server.slug for server in error.connection_check.missing]
            return Response({"detail": str(error), "missing_connections": missing}, 409)
        return run_started_response(run)

    def _resolve_picks(self, slugs: set[str]) -> dict[str, str]:
        usable = Connection.objects.restrict(self.member).filter(slug__in=slugs)
        picks = {str(each.server_id): str(each.pk) for each in usable}
        if len(picks) < len(slugs):
            fault = "Name connections that you may use, at most one for each server."
            raise serializers.ValidationError({"connections": [fault]})
        return picks
