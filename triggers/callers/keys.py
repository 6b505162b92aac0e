"""A trigger's key, which is shown once and stored hashed, and the hashes that identify callers."""

import secrets
from contextlib import suppress

from cryptography.fernet import InvalidToken
from django.db import transaction
from django.utils import timezone
from django.utils.crypto import constant_time_compare, salted_hmac

from accounts.audit import Actor, audit
from core.json_values import digest
from triggers.kinds import Claims, kind_of
from triggers.models import Trigger

# Lets a secret scanner recognize a key.
PREFIX = "pft_"
FORM_PREFIX = "pff_"


def rotate_key(actor: Actor, trigger: Trigger) -> str:
    """Returns the new key. The former one stops working at once."""
    key = PREFIX + secrets.token_urlsafe(32)
    set_key(actor, trigger, key)
    return key


@transaction.atomic
def set_key(actor: Actor, trigger: Trigger, key: str) -> None:
    if is_valid_key(trigger, key):
        return
    verb = "key_rotated" if trigger.key_hash else "key_issued"
    trigger.key_hash, trigger.key_issued_at = _hash(trigger, key), timezone.now()
    trigger.save(update_fields=["key_hash", "key_issued_at"])
    audit(actor, verb, trigger)
    kind_of(trigger).changed(trigger)


def revoke_key(trigger: Trigger) -> None:
    """End the key, which can never be set again. The caller has locked the trigger."""
    if trigger.key_hash:
        trigger.revoked_keys = [*trigger.revoked_keys, trigger.key_hash]
        trigger.key_hash, trigger.key_issued_at = "", None
        trigger.save(update_fields=["revoked_keys", "key_hash", "key_issued_at"])


def ban_secrets(trigger: Trigger) -> None:
    """Make `is_revoked` true of its signing secrets and bot tokens. The caller has locked it."""
    # One whose encryption key is lost must not stand in the way of a deactivation.
    with suppress(InvalidToken):
        trigger.revoked_keys += [_hash(trigger, each) for each in trigger.secrets().values()]
    trigger.save(update_fields=["revoked_keys"])


def is_revoked(trigger: Trigger, key: str) -> bool:
    return _hash(trigger, key) in trigger.revoked_keys


def is_valid_key(trigger: Trigger, key: str) -> bool:
    return constant_time_compare(trigger.key_hash, _hash(trigger, key))


def form_key(trigger: Trigger) -> str:
    """The key for a public form, which only submits. It comes and goes with the trigger's key."""
    derived = salted_hmac("triggers.form_key", trigger.key_hash, algorithm="sha256").hexdigest()
    return FORM_PREFIX + derived[:40] if trigger.key_hash else ""


def is_valid_form_key(trigger: Trigger, key: str) -> bool:
    return bool(key) and constant_time_compare(form_key(trigger), key)


def _hash(trigger: Trigger, key: str) -> str:
    return digest(str(trigger.pk), key)


def caller_digest(claims: Claims | None) -> str:
    """Identifies a verified caller. All unverified holders of a trigger's key are one caller."""
    return digest(claims["iss"], claims["sub"]) if claims else digest()
