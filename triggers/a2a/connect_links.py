"""Links that let an outside caller connect one account, with no sign-in. Nothing is stored."""

import re
from datetime import timedelta

from django.core import signing

from approvals.models import Pause
from triggers.models import Trigger

LIFETIME = timedelta(minutes=15)
PREFIX = "pfc_"
TOKEN_PATTERN = re.compile(PREFIX + r"[0-9a-f]{32}[\w.-]*")


def connect_link(trigger: Trigger, pause: Pause) -> str:
    token = PREFIX + _signer(trigger).sign(pause.pk.hex)
    return trigger.public_url("a2a:connect", token)


def find_pause(trigger: Trigger, token: str) -> Pause | None:
    """The pause that the link was signed for, even if it has expired, to show how it ended."""
    try:
        pause_id = _signer(trigger).unsign(token.removeprefix(PREFIX))
    except signing.BadSignature:
        return None
    asked = Pause.objects.filter(kind=Pause.Kind.CONNECTION, member__sponsor=trigger.owner_id)
    return asked.select_related("member__user").filter(pk=pause_id).first()


def is_unexpired(trigger: Trigger, token: str) -> bool:
    try:
        return bool(_signer(trigger).unsign(token.removeprefix(PREFIX), max_age=LIFETIME))
    except signing.BadSignature:
        return False


def _signer(trigger: Trigger) -> signing.TimestampSigner:
    # A new key ends the links that were fetched with the old one.
    return signing.TimestampSigner(salt=f"a2a.connect.{trigger.pk}.{trigger.key_hash}", sep=".")
