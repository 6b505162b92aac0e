"""Encrypting every secret anew, beside a running server.

The new key is stored before its first use, and earlier keys stay until they are retired in a
later step. So an interruption, or a process that writes back what it read before, loses nothing.
"""

from contextlib import AbstractContextManager
from typing import Any

from cryptography.fernet import InvalidToken
from django.apps import apps
from django.conf import settings
from filelock import FileLock, Timeout

from accounts.audit import OPERATOR, audit
from accounts.models import Organization
from accounts.sign_in.adapters import reseal_second_factors
from core.errors import Refused
from core.keys import new_encryption_key, replace_encryption_keys
from core.secrets import SealedField, encryption_keys, seal, unseal


def rotate_keys() -> int:
    """Returns how many secrets were encrypted anew. Keys from the environment stay as given."""
    with _rotation_lock():
        if not settings.PINKFISH_ENCRYPTION_KEYS:
            keys = [new_encryption_key(), *encryption_keys()]
            replace_encryption_keys(settings.PINKFISH_DATA_DIR, keys)
        return _reseal_everything("keys_rotated")


def retire_keys() -> int:
    """Forget all keys but the newest, once nothing needs them. Returns how many went."""
    if settings.PINKFISH_ENCRYPTION_KEYS:
        raise Refused("The keys come from PINKFISH_ENCRYPTION_KEYS. Remove the earlier ones there.")
    with _rotation_lock():
        _reseal_everything("keys_retired")
        newest, *earlier = encryption_keys()
        replace_encryption_keys(settings.PINKFISH_DATA_DIR, [newest])
        return len(earlier)


def _rotation_lock() -> AbstractContextManager[object]:
    """Refuse a second rotation, which could overwrite the key that the first has begun to use."""
    try:
        return FileLock(settings.PINKFISH_DATA_DIR / "keys.lock").acquire(blocking=False)
    except Timeout:
        raise Refused("Another rotation is under way.") from None


def _reseal_everything(verb: str) -> int:
    count, unreadable = 0, []
    for model, column in _sealed_columns():
        rows = model._base_manager.exclude(**{column: ""})
        for pk in list(rows.values_list("pk", flat=True)):
            try:
                count += _reseal(rows.filter(pk=pk), column)
            except InvalidToken:
                unreadable.append(f"{model._meta.verbose_name} {pk}")
    try:
        count += reseal_second_factors()
    except InvalidToken:
        unreadable.append("a second factor")
    if unreadable:
        raise Refused(
            f"No key decrypts {', '.join(unreadable)}. Every key was kept. "
            "Enter these secrets again or delete them, and then repeat the command."
        )
    for organization in Organization.objects.all():
        audit(OPERATOR, verb, organization)
    return count


def _sealed_columns() -> list[tuple[Any, str]]:
    return [
        (model, field.name)
        for model in apps.get_models()
        for field in model._meta.local_fields
        if isinstance(field, SealedField)
    ]


def _reseal(row: Any, column: str) -> bool:
    """Writes only over what it read, or it could undo a token's refresh."""
    while sealed := row.values_list(column, flat=True).first():
        if row.filter(**{column: sealed}).update(**{column: seal(unseal(sealed))}):
            return True
    return False
