"""Calls that wait for approval. A gateway caller has no key for one: it makes the call again.

From the moment that a call begins to wait until its caller has been told how it ended, its record
holds a digest of who asked for what. The digest is unique, so there is one approval for it.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from django.db import IntegrityError, transaction

from accounts.models import Member
from approvals.models import Pause
from approvals.origins import Origin
from core.errors import JobInterrupted
from gateway.leases import CALL_LEASE
from tools.calls.call_path import StartedCall, begin_again
from tools.calls.context import CallContext
from tools.models import ToolCall

Status = ToolCall.Status


@dataclass(frozen=True)
class Waiting:
    pause: Pause

    @classmethod
    def of(cls, record: ToolCall) -> "Waiting":
        return cls(Pause.objects.filter(job=record.job).latest("created_at"))


@dataclass(frozen=True)
class Running:
    """Another request is carrying out the call."""


class CallAlreadyPending(JobInterrupted):
    def __init__(self, digest: str) -> None:
        self.digest = digest


def call_digest(member_id: object, name: str, arguments: dict[str, Any], connection: object) -> str:
    sent = {field: value for field, value in arguments.items() if field != "PCID"}
    asked = json.dumps([str(member_id), name, sent, str(connection)], sort_keys=True)
    return hashlib.sha256(asked.encode()).hexdigest()


def store_pending_call(pause: Pause, pcid: str | None) -> None:
    """Give the waiting call its digest. Raises `CallAlreadyPending` if another call has it.

    Called in the transaction that opens `pause`, which that error rolls back.
    """
    outermost = ToolCall.objects.filter(job=pause.job, key=pause.key.partition("/")[0])
    record = outermost.get()
    digest = call_digest(
        record.member_id, record.name, record.arguments, record.connection_id or pcid
    )
    try:
        with transaction.atomic():
            outermost.update(digest=digest)
    except IntegrityError:
        raise CallAlreadyPending(digest) from None


def resume_pending_call(
    context: CallContext, digest: str
) -> ToolCall | StartedCall | Waiting | Running | None:
    """Begin the call with this digest again, unless it still waits. None if there is none."""
    kept = ToolCall.objects.filter(digest=digest)
    record = kept.first()
    if record is None:
        return None
    kept = kept.filter(pk=record.pk)
    if record.is_finished:
        # The sweep ended it, and no caller has heard of that yet.
        return record if kept.update(digest=None) else Running()
    if pause := Pause.objects.filter(job=record.job).pending().first():
        return Waiting(pause)
    if not CALL_LEASE.claim(kept.filter(status=Status.WAITING), status=Status.STARTED):
        return Running()
    record.refresh_from_db()
    return begin_again(replace(context, job=record.job), record)


def describe_calls(pauses: Sequence[Pause], _viewer: Member) -> dict[str, Origin]:
    return {
        pause.job: Origin("Gateway · a script" if "/" in pause.key else "Gateway")
        for pause in pauses
    }
