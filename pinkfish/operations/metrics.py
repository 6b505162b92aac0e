"""Prometheus metrics. They are read from the database, so any one process speaks for all."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db.models import Count, Min, QuerySet, Sum
from django.http import Http404, HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from accounts.models import Organization
from agents.models import DailyUsage
from agents.models.costs import this_month
from approvals.models import Pause
from connections.models import Connection, Server
from runs.models import Run, Surface
from tools.models import ToolCall

WINDOW = timedelta(minutes=5)


@login_not_required
@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    token, given = settings.PINKFISH_METRICS_TOKEN, request.headers.get("Authorization", "")
    if not (token and constant_time_compare(given, f"Bearer {token}")):
        raise Http404
    return HttpResponse(generate_latest(DatabaseCollector()), CONTENT_TYPE_LATEST)


class DatabaseCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        now = timezone.now()
        ended = [each for each in Run.Status.values if each not in Run.UNFINISHED]
        pauses = Pause.objects.pending()
        runs = Run.objects.filter(finished_at__gt=now - WINDOW)
        calls = ToolCall.objects.filter(
            # These two narrow nothing, but lead to the index.
            organization__in=Organization.objects.all(),
            surface__in=Surface.values,
            created_at__gt=now - WINDOW,
        )
        yield _count("runs", "Unfinished runs", Run.objects.unfinished(), Run.UNFINISHED)
        yield _count("runs_ended_5m", "Runs ended in 5 minutes", runs, ended)
        yield _count("tool_calls_5m", "Calls made in 5 minutes", calls, ToolCall.Status.values)
        yield _count("pauses", "Waiting for a person", pauses, Pause.Kind.values, label="kind")

        oldest = Run.objects.claimable().filter(event_count=1).aggregate(at=Min("created_at"))["at"]
        wait = now - (oldest or now)
        used = DailyUsage.objects.filter(organization__in=Organization.objects.all())
        tokens = used.filter(day__gte=this_month()).aggregate(all=Sum("tokens"))["all"]
        refused = Connection.objects.filter(was_refused=True).count()
        failing = Server.objects.exclude(sync_error="").count()
        for name, meaning, value in [
            ("queue_wait_seconds", "Age of the oldest new run", wait.total_seconds()),
            ("model_tokens_this_month", "Tokens used this month", tokens or 0),
            ("connections_refused", "Connections that their server refused", refused),
            ("servers_failing", "Servers that failed to list their tools", failing),
        ]:
            yield GaugeMetricFamily(f"pinkfish_{name}", meaning, value)


def _count(
    name: str, meaning: str, rows: QuerySet, values: Sequence[str], label: str = "status"
) -> Metric:
    counts = dict(rows.order_by().values_list(label).annotate(Count("pk")))
    gauge = GaugeMetricFamily(f"pinkfish_{name}", meaning, labels=[label])
    for value in values:
        gauge.add_metric([str(value)], counts.get(value, 0))
    return gauge
