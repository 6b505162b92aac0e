"""A trigger's address, and the addresses that may write to it."""

import secrets
from collections.abc import Collection
from email.utils import parseaddr
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction

from accounts.audit import Actor, audit
from core.errors import Refused
from core.json_values import digest
from core.secrets import seal, unseal
from triggers.email.models import Mailbox
from triggers.lifecycle.state import lock_trigger
from triggers.models import Trigger


def inbound_domain() -> str:
    return settings.PINKFISH_INBOUND_DOMAIN or str(urlsplit(settings.PINKFISH_URL).hostname)


def address_of(trigger: Trigger) -> str:
    return f"{unseal(Mailbox.objects.get(trigger=trigger).sealed_name)}@{inbound_domain()}"


def find_trigger_by_address(address: str) -> Trigger | None:
    """The trigger with this address, ignoring letter case and a +tag."""
    name, _, domain = address.strip("<> ").lower().rpartition("@")
    if domain != inbound_domain():
        return None
    return Trigger.objects.filter(mailbox__digest=digest(name.partition("+")[0])).first()


def issue_address(trigger: Trigger) -> None:
    name = f"{trigger.slug[:24]}-{secrets.token_hex(16)}"
    fields = {"made_for": trigger.creator, "digest": digest(name), "sealed_name": seal(name)}
    Mailbox.objects.update_or_create(trigger=trigger, defaults=fields)


@transaction.atomic
def rotate_address(actor: Actor, trigger: Trigger) -> None:
    """Give the trigger a new address. The former one stops working at once."""
    if trigger.kind != "email":
        raise Refused("Only an email trigger has an address.")
    lock_trigger(trigger)
    issue_address(trigger)
    audit(actor, "address_rotated", trigger)


def parse_allowed_sender(typed: str) -> str:
    """An entry of the allow-list: an address, or `@domain` for all of a domain's."""
    entry = (parseaddr(typed)[1] if "<" in typed else typed).strip().lower().removeprefix("*")
    entry = entry if "@" in entry else f"@{entry}"
    try:
        validate_email(f"anyone{entry}" if entry.startswith("@") else entry)
    except ValidationError:
        raise ValidationError(f"“{typed}” is neither an address nor a domain.") from None
    return entry


def is_allowed_sender(sender: str, allowed: Collection[str]) -> bool:
    return not allowed or sender in allowed or f"@{sender.rpartition('@')[2]}" in allowed
