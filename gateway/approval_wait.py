"""Keeping a caller for a while when its call needs approval, so that a quick yes is enough."""

import asyncio
import time
from collections.abc import Callable
from uuid import UUID

from django.conf import settings
from django.db.models import Q

from approvals.models import Pause
from core.grouped_stages import in_grouped_stage
from core.stages import in_stage
from core.web.links import public_url
from gateway.abandoned_writes import Delivery
from gateway.calls import Later, status_result
from gateway.json_rpc import Json
from gateway.models import GATEWAY, PendingRun
from gateway.pending_calls import Running
from tools.models import ToolCall

FIRST_POLL_SECONDS, LAST_POLL_SECONDS = 0.1, 0.5


async def wait_for_approval(
    delivery: Delivery, result: Json, begin: Callable[[], Later[Json] | None]
) -> Json:
    """`result` says `waiting`. After a quick decision, give what the same request gives then.

    `begin` is the request's first stage, so the token and all access are read afresh.
    """
    while pause := delivery.awaited:
        delivery.awaited = None
        delivery.held.close()
        if not await _wait_for_decision(delivery, pause):
            break
        if not (finish := await in_grouped_stage(_begin_if_unclaimed, delivery, pause, begin)):
            running = status_result(Running()).wire
            return {name: running.get(name, each) for name, each in result.items()}
        result = await finish()
    return result


def _begin_if_unclaimed(
    delivery: Delivery, pause: Pause, begin: Callable[[], Later[Json] | None]
) -> Later[Json] | None:
    return begin() if _is_unclaimed(delivery, pause) else None


async def _wait_for_decision(delivery: Delivery, pause: Pause) -> bool:
    """Tell the caller where to approve. True if that is decided while the caller is still there."""
    deadline = delivery.began_at + settings.PINKFISH_APPROVAL_WAIT_SECONDS
    if time.monotonic() >= deadline:
        return False
    url, channel = public_url("approvals:pause", pause.pk), delivery.channel
    channel.headers["approval-url"] = url
    channel.report_progress({"progress": 0, "message": f"{pause.title} needs approval: {url}"})
    channel.wake()
    seconds, pending = FIRST_POLL_SECONDS, Pause.objects.filter(pk=pause.pk)
    with delivery.cancellable():
        while (left := deadline - time.monotonic()) > 0 and not delivery.has_given_up:
            await asyncio.sleep(min(seconds, left))
            if not await in_stage(pending.pending().exists):
                return not delivery.has_given_up
            seconds = min(seconds * 1.5, LAST_POLL_SECONDS)
    return False


def _is_unclaimed(delivery: Delivery, pause: Pause) -> bool:
    """Whether the same call would go on with the one that waited, and not be a new one."""
    kind, _, run_id = pause.job.partition(".")
    if kind != GATEWAY:
        pending = PendingRun.objects.filter(run=UUID(run_id))
        return pending.filter(waiting_request=delivery.request_key).exists()
    unclaimed = ~Q(status=ToolCall.Status.STARTED) & Q(digest__isnull=False)
    return ToolCall.objects.filter(unclaimed, job=pause.job).exists()
