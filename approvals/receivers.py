"""Telling the open pages of everyone whom a pause concerns."""

from typing import Any

from django.dispatch import receiver

from approvals.models import Pause
from approvals.pauses import pause_changed, pause_opened, pause_settled
from core.web.live_updates import nudge


def inbox_group(user_id: Any) -> str:
    return f"approvals.{user_id}"


@receiver([pause_opened, pause_changed, pause_settled])
def nudge_inboxes(pause: Pause, **_: Any) -> None:
    for user_id in {pause.member.user_id, *pause.approvers.values_list("user", flat=True)}:
        nudge(inbox_group(user_id))
