from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_field, extend_schema_view
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from approvals.models import Pause
from core.errors import Refused
from pinkfish.api.viewsets import MemberViewSet
from runs.lifecycle import cancel_run
from runs.models import Run


class WaitSerializer(serializers.Serializer[Any]):
    kind = serializers.ChoiceField(Pause.Kind.choices)
    id = serializers.UUIDField()


class RunSerializer(serializers.ModelSerializer[Run]):
    run_as = serializers.EmailField(source="run_as.email")
    conversation = serializers.UUIDField(source="conversation_id", allow_null=True)
    output = serializers.JSONField(allow_null=True)
    error = serializers.SerializerMethodField()
    waiting_for = serializers.SerializerMethodField()

    class Meta:
        model = Run
        fields = ["id", "status", "run_as", "conversation", "output", "error", "waiting_for"]
        read_only_fields = ["status"]

    def get_error(self, run: Run) -> str | None:
        return run.error or None

    @extend_schema_field(WaitSerializer(many=True))
    def get_waiting_for(self, run: Run) -> Any:
        is_waiting = run.status == Run.Status.WAITING
        return WaitSerializer(run.pauses().pending() if is_waiting else [], many=True).data


class RunFilter(serializers.Serializer[None]):
    status = serializers.ChoiceField(Run.Status.choices, required=False)
    conversation = serializers.UUIDField(required=False)


def run_started_response(run: Run) -> Response:
    return Response(RunSerializer(run).data, 202, headers={"Location": f"/api/runs/{run.pk}"})


@extend_schema_view(
    list=extend_schema(summary="List your runs, newest first", parameters=[RunFilter]),
    retrieve=extend_schema(summary="Read a run"),
)
class Runs(MemberViewSet):
    queryset = Run.objects.none()
    serializer_class = RunSerializer

    def get_queryset(self) -> QuerySet[Run]:
        wanted = RunFilter(data=self.request.query_params)
        wanted.is_valid(raise_exception=True)
        # A run's content belongs to its run-as member alone.
        runs = self.member.runs.filter(**wanted.validated_data)
        return runs.select_related("run_as__user").order_by("-created_at")

    @extend_schema(summary="Cancel a run", request=None)
    @action(["POST"], detail=True)
    def cancel(self, request: Request, id: str) -> Response:
        run = self.get_object()
        if not cancel_run(run):
            raise Refused("This run has already ended.")
        return Response(RunSerializer(run).data)
