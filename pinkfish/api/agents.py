from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import exceptions, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.models.tokens import Token
from agents.conversations import MAX_MESSAGE_LENGTH, send_with_files, start_with_files
from agents.coworker import coworker_of
from agents.loop.pictures import foresee_warnings
from agents.loop.turns import language_model_of
from agents.models import Agent
from core.web.uploads import MULTIPART
from pinkfish.api.runs import BinaryField, RunSerializer, run_started_response
from pinkfish.api.viewsets import SlugViewSet
from runs.models import Run, Surface
from tools.artifacts import find_artifacts


class AgentSerializer(serializers.ModelSerializer[Agent]):
    owner = serializers.EmailField(source="owner.email", allow_null=True)
    version = serializers.IntegerField(
        source="published.number", allow_null=True, help_text="Null until it is published."
    )

    class Meta:
        model = Agent
        fields = ["id", "slug", "name", "description", "owner", "version", "enabled"]


class MessageSerializer(serializers.Serializer[None]):
    message = serializers.CharField(
        max_length=MAX_MESSAGE_LENGTH,
        trim_whitespace=False,
        default="",
        allow_blank=True,
        help_text="Needed unless there are files.",
    )
    conversation = serializers.UUIDField(
        required=False, allow_null=True, help_text="From an earlier run, to go on from there."
    )


class MessageWithFilesSerializer(MessageSerializer):
    files = serializers.ListField(child=BinaryField(), required=False)


MESSAGE = {"application/json": MessageSerializer, MULTIPART: MessageWithFilesSerializer}


@extend_schema_view(
    list=extend_schema(summary="List the agents that you may run"),
    retrieve=extend_schema(summary="Read an agent"),
)
class Agents(SlugViewSet):
    queryset = Agent.objects.none()
    serializer_class = AgentSerializer
    related = ("owner__user", "published")

    @extend_schema(summary="Start a run", request=MESSAGE, responses={202: RunSerializer})
    @action(["POST"], detail=True)
    def runs(self, request: Request, slug: str) -> Response:
        return self._start_run(self.get_object())

    @extend_schema(summary="Ask Coworker", request=MESSAGE, responses={202: RunSerializer})
    def coworker_runs(self, request: Request) -> Response:
        assert isinstance(request.auth, Token)
        if not request.auth.reaches_coworker:
            raise exceptions.PermissionDenied("This token is older than Coworker. Make a new one.")
        return self._start_run(coworker_of(self.member.organization_id))

    def _start_run(self, agent: Agent) -> Response:
        given, files = self.validate_upload(MessageSerializer)
        if strays := [each.field[:100] for each in files if each.field != "files"]:
            raise serializers.ValidationError({strays[0]: ["Send each file as “files”."]})
        if not (given["message"] or files):
            raise serializers.ValidationError({"message": ["This field is required."]})
        if earlier := given.get("conversation"):
            own = self.member.conversations.filter(agent=agent.pk, surface=Surface.API)
            run = send_with_files(get_object_or_404(own, pk=earlier), given["message"], files)
        else:
            run = start_with_files(self.member, agent, Surface.API, given["message"], files)
        response = run_started_response(run)
        if files:
            response.data["warnings"] = _attachment_warnings(run) or response.data["warnings"]
        return response


def _attachment_warnings(run: Run) -> list[str]:
    assert run.version
    ids = [each["id"] for each in run.input["attachments"]]
    found = find_artifacts(run.run_as, run.scope, ids)
    model = language_model_of(run.version, run.run_as)
    return foresee_warnings(model, (found[each] for each in ids if each in found))
