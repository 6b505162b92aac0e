from collections import defaultdict
from functools import cached_property
from typing import Any

from django.db.models import F, QuerySet
from django.http import FileResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import (
    OpenApiParameter,
    extend_schema,
    extend_schema_field,
    extend_schema_view,
)
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from approvals.models import Pause
from core.errors import Refused
from core.web.links import public_url
from pinkfish.api.viewsets import MemberViewSet
from runs.files import describe_file, made_files
from runs.lifecycle import cancel_run
from runs.models import Event, Run
from runs.sources import describe_sources
from tools.embedded.views import as_download
from tools.models import Artifact, ToolCall
from workflows.resuming import resume_run


class WaitSerializer(serializers.Serializer[Any]):
    kind = serializers.ChoiceField(Pause.Kind.choices)
    id = serializers.UUIDField()


@extend_schema_field(OpenApiTypes.BINARY)
class BinaryField(serializers.FileField):
    pass


class RunFileSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    name = serializers.CharField()
    media_type = serializers.CharField()
    size = serializers.IntegerField()
    url = serializers.URLField(help_text="Download it with the same token.")


class SourceSerializer(serializers.Serializer[Any]):
    document = serializers.CharField()
    page = serializers.IntegerField(allow_null=True)
    section = serializers.CharField(allow_null=True)


class RunSerializer(serializers.ModelSerializer[Run]):
    run_as = serializers.EmailField(source="run_as.email")
    conversation = serializers.UUIDField(source="conversation_id", allow_null=True)
    output = serializers.JSONField(allow_null=True)
    error = serializers.SerializerMethodField()
    waiting_for = serializers.SerializerMethodField()
    files = serializers.SerializerMethodField()
    sources = serializers.SerializerMethodField()
    warnings = serializers.SerializerMethodField()
    cost_usd = serializers.FloatField(allow_null=True, help_text="So far. Null if it is unknown.")

    class Meta:
        model = Run
        fields = [
            *("id", "status", "run_as", "conversation", "output", "error", "waiting_for"),
            *("files", "sources", "warnings", "cost_usd"),
        ]
        read_only_fields = ["status"]

    def get_error(self, run: Run) -> str | None:
        return run.error or None

    @extend_schema_field(WaitSerializer(many=True))
    def get_waiting_for(self, run: Run) -> Any:
        is_waiting = run.status == Run.Status.WAITING
        return WaitSerializer(run.pauses().pending() if is_waiting else [], many=True).data

    @extend_schema_field(RunFileSerializer(many=True))
    def get_files(self, run: Run) -> Any:
        return [
            describe_file(each, public_url("api:run-file", run.pk, each.pk))
            for each in self._files[run.job]
        ]

    @extend_schema_field(SourceSerializer(many=True))
    def get_sources(self, run: Run) -> Any:
        return self._sources[run.pk]

    def get_warnings(self, run: Run) -> list[str]:
        return [data["text"] for run_id, data in self._warnings if run_id == run.pk]

    @property
    def _runs(self) -> Any:
        """The whole page, so that its runs share one query."""
        return self.parent.instance if self.parent else [self.instance]

    @cached_property
    def _files(self) -> dict[str, list[Artifact]]:
        by_job: dict[str, list[Artifact]] = defaultdict(list)
        for file in made_files(self._runs).annotate(job=F("call__job")):
            by_job[file.job].append(file)
        return by_job

    @cached_property
    def _sources(self) -> dict[Any, list[dict[str, Any]]]:
        return describe_sources(self._runs)

    @cached_property
    def _warnings(self) -> list[tuple[Any, Any]]:
        events = Event.objects.filter(run__in=self._runs, kind=Event.Kind.WARNING)
        by_job = {run.job: run.pk for run in self._runs}
        in_doubt = ToolCall.objects.filter(job__in=by_job, status=ToolCall.Status.UNKNOWN)
        return list(events.values_list("run", "data")) + [
            (by_job[job], {"text": f"Outcome unknown: {name}. Settle it under Approvals."})
            for job, name in in_doubt.values_list("job", "name")
        ]


class RunFilter(serializers.Serializer[None]):
    status = serializers.ChoiceField(Run.Status.choices, required=False)
    conversation = serializers.UUIDField(required=False)


class ResumeSerializer(serializers.Serializer[None]):
    version = serializers.ChoiceField(
        ["own", "newest"],
        required=False,
        help_text="Left out: the newest, if the steps that have finished are unchanged in it.",
    )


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

    @extend_schema(
        summary="Resume a workflow's failed run",
        request=ResumeSerializer,
        responses={202: RunSerializer},
    )
    @action(["POST"], detail=True)
    def resume(self, request: Request, id: str) -> Response:
        run, version = self.get_object(), self.validate_body(ResumeSerializer).get("version")
        mended = None if version is None else version == "newest"
        return run_started_response(resume_run(self.member, run, mended=mended))

    @extend_schema(summary="Cancel a run", request=None)
    @action(["POST"], detail=True)
    def cancel(self, request: Request, id: str) -> Response:
        run = self.get_object()
        if not cancel_run(run):
            raise Refused("This run has already ended.")
        return Response(RunSerializer(run).data)

    @extend_schema(
        summary="Download a file that a run made",
        parameters=[OpenApiParameter("file", OpenApiTypes.UUID, OpenApiParameter.PATH)],
        responses={(200, "*/*"): OpenApiTypes.BINARY},
    )
    @action(["GET"], detail=True, url_path="files/(?P<file>[^/]+)", url_name="file")
    def download(self, request: Request, id: str, file: str) -> FileResponse:
        found = get_object_or_404(made_files([self.get_object()]), pk=file)
        return as_download(found.file.open("rb"), found.name, found.media_type)
