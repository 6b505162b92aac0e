"""Telling the approvals inbox that a pause came through the gateway."""

from collections.abc import Sequence

from accounts.models import Member
from approvals.models import Pause
from approvals.origins import Origin


def describe_calls(pauses: Sequence[Pause], _viewer: Member) -> dict[str, Origin]:
    return {
        pause.job: Origin("Gateway · a script" if "/" in pause.key else "Gateway")
        for pause in pauses
    }
