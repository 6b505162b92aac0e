"""Encrypting secrets for storage (`seal`) and decrypting them (`unseal`)."""

from typing import Any

from cryptography.fernet import Fernet, MultiFernet
from django.conf import settings
from django.db import models

from core.keys import read_keys


def encryption_keys() -> list[str]:
    """Newest first. The file is read each time, so a rotation reaches every process at once."""
    given = settings.PINKFISH_ENCRYPTION_KEYS
    return given or read_keys(settings.PINKFISH_DATA_DIR)["encryption_keys"]


def cipher() -> MultiFernet:
    return MultiFernet([Fernet(key) for key in encryption_keys()])


def seal(secret: str) -> str:
    return cipher().encrypt(secret.encode()).decode() if secret else ""


def unseal(sealed: str) -> str:
    return cipher().decrypt(sealed).decode() if sealed else ""


class SealedField(models.TextField):
    """Holds what `seal` returned. Loading a row decrypts nothing, and no form shows it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.update(blank=True, default="", editable=False)
        super().__init__(*args, **kwargs)
