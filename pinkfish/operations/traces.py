"""OpenTelemetry traces, by the GenAI conventions. No span has a message, an argument or a result.

A run outlives its process, so no span is held open. Each is sent when its work ends, under ids
that follow from its job and key, and the receiver puts them together.
"""

import atexit
import hashlib
import secrets
from datetime import datetime
from functools import cache, partial
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models.signals import post_save
from django.utils import timezone
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from agents.llm.messages import Reply
from agents.loop.turns import TurnRequest, turn_ended
from approvals.models import Pause
from approvals.pauses import pause_settled
from runs.keys import run_id_of
from runs.lifecycle import run_ended
from runs.models import Run
from tools.models import ToolCall

# Where the conventions have another name for a provider than Pinkfish.
PROVIDER_NAMES = {"google": "gcp.gemini", "azure": "azure.ai.openai"}
USAGE = {
    "gen_ai.usage.input_tokens": "input_tokens",
    "gen_ai.usage.output_tokens": "output_tokens",
    "gen_ai.usage.cache_read.input_tokens": "cache_read_tokens",
    "gen_ai.usage.cache_creation.input_tokens": "cache_write_tokens",
}

_SCOPE = InstrumentationScope("pinkfish")
_RESOURCE = Resource.create({"service.name": "pinkfish"}).merge(OTELResourceDetector().detect())


@cache
def span_queue() -> BatchSpanProcessor:
    """It sends from a thread of its own, and drops spans rather than wait for the receiver."""
    queue = BatchSpanProcessor(OTLPSpanExporter())
    atexit.register(queue.shutdown)
    return queue


def start_tracing() -> None:
    run_ended.connect(trace_run)
    turn_ended.connect(trace_turn)
    pause_settled.connect(trace_wait)
    post_save.connect(trace_call, ToolCall)


def trace_run(run: Run, **_: Any) -> None:
    is_workflow = run.program == "workflow"
    operation = "invoke_workflow" if is_workflow else "invoke_agent"
    attributes = {
        "gen_ai.operation.name": operation,
        "gen_ai.workflow.name" if is_workflow else "gen_ai.agent.name": run.title,
        # The conventions require one. Each turn names that of its own model.
        "gen_ai.provider.name": None if is_workflow else "pinkfish",
        "gen_ai.agent.id": run.agent_id and str(run.agent_id),
        "gen_ai.conversation.id": run.conversation_id and str(run.conversation_id),
        "user.id": str(run.run_as_id),
        "pinkfish.organization.id": str(run.organization_id),
        "pinkfish.run.id": str(run.pk),
        "pinkfish.surface": run.surface,
        "error.type": None if run.status == Run.Status.SUCCEEDED else str(run.status),
    }
    span = _span(run.job, "", None, f"{operation} {run.title}", run.created_at, attributes)
    _send_after_commit(span)


def trace_turn(request: TurnRequest, started_at: datetime, reply: Reply | None, **_: Any) -> None:
    if request.meter is None:
        return
    run, model = request.supervisor.run, request.meter.model
    attributes: dict[str, Any] = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": PROVIDER_NAMES.get(model.provider, model.provider),
        "gen_ai.request.model": model.model,
        "gen_ai.conversation.id": run.conversation_id and str(run.conversation_id),
        "gen_ai.response.finish_reasons": reply and (_finish_reason(reply),),
        "error.type": None if reply else "no_reply",
    }
    if tries := request.meter.reported:
        for key, field in USAGE.items():
            attributes[key] = sum(getattr(each, field) for each in tries)
    name, parent = f"chat {model.model}", request.turn.thread
    span_queue().on_end(_span(run.job, None, parent, name, started_at, attributes, SpanKind.CLIENT))


def _finish_reason(reply: Reply) -> str:
    return "length" if reply.is_cut_off else "tool_calls" if reply.calls else "stop"


def trace_wait(pause: Pause, **_: Any) -> None:
    attributes = {"pinkfish.wait.kind": str(pause.kind), "pinkfish.wait.outcome": str(pause.status)}
    parent, name = pause.key.rpartition("/")[0], f"wait {pause.kind}"
    if run_id_of(pause.job):
        _send_after_commit(_span(pause.job, None, parent, name, pause.created_at, attributes))


def trace_call(instance: ToolCall, update_fields: Any = None, **_: Any) -> None:
    call = instance
    if update_fields or not call.is_finished:
        return
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.public_name,
        "gen_ai.tool.call.id": str(call.pk),
        "user.id": str(call.member_id),
        "pinkfish.surface": call.surface,
        "error.type": str(call.status) if call.is_error else None,
    }
    # A call that may be retried has no spans below it, and leaves its id to the last try.
    key = call.key if call.retry_after is None else None
    parent = call.parent_key or ("" if run_id_of(call.job) else None)
    name, started_at = f"execute_tool {call.public_name}", call.started_at or timezone.now()
    _send_after_commit(_span(call.job, key, parent, name, started_at, attributes))


def _send_after_commit(span: ReadableSpan) -> None:
    transaction.on_commit(partial(span_queue().on_end, span), robust=True)


def _span(
    job: str,
    key: str | None,
    parent_key: str | None,
    name: str,
    started_at: datetime,
    attributes: dict[str, Any],
    kind: SpanKind = SpanKind.INTERNAL,
) -> ReadableSpan:
    """A span that ends now. The key of a run's own is "", and None gives an id at random."""
    is_error = attributes.get("error.type") is not None
    return ReadableSpan(
        name,
        _context(job, secrets.token_hex() if key is None else key),
        None if parent_key is None else _context(job, parent_key),
        _RESOURCE,
        {name: value for name, value in attributes.items() if value is not None},
        kind=kind,
        status=Status(StatusCode.ERROR if is_error else StatusCode.UNSET),
        start_time=_nanoseconds(started_at),
        end_time=_nanoseconds(timezone.now()),
        instrumentation_scope=_SCOPE,
    )


def _context(job: str, key: str) -> SpanContext:
    """The trace's id is the run's, so that one leads to the other."""
    trace_id = UUID(run_id).int if (run_id := run_id_of(job)) else _hash(job, 16)
    return SpanContext(trace_id, _hash(f"{job} {key}", 8), False, TraceFlags(TraceFlags.SAMPLED))


def _hash(text: str, size: int) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:size])


def _nanoseconds(time: datetime) -> int:
    return round(time.timestamp() * 1_000_000) * 1000
