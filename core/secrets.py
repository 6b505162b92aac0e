"""Encrypting secrets for storage (`seal`) and decrypting them (`unseal`)."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from cryptography.fernet import Fernet, MultiFernet
from django.conf import settings
from django.db import models

from core.keys import KEY_FILE, read_keys


def encryption_keys() -> list[str]:
    """Newest first. The file is checked each time, so a rotation reaches every process at once."""
    if given := settings.PINKFISH_ENCRYPTION_KEYS:
        return given
    folder = settings.PINKFISH_DATA_DIR
    file = (folder / KEY_FILE).stat()
    return list(_stored_keys(folder, (file.st_ino, file.st_size, file.st_ctime_ns)))


@lru_cache(maxsize=1)
def _stored_keys(folder: Path, _version: object) -> list[str]:
    return read_keys(folder)["encryption_keys"]


def cipher() -> MultiFernet:
    return _cipher_for(*encryption_keys())


@lru_cache(maxsize=1)
def _cipher_for(*keys: str) -> MultiFernet:
    return MultiFernet([Fernet(key) for key in keys])


def seal(secret: str) -> str:
    return cipher().encrypt(secret.encode()).decode() if secret else ""


def unseal(sealed: str) -> str:
    return cipher().decrypt(sealed).decode() if sealed else ""


class SealedField(models.TextField):
    """Holds what `seal` returned. Loading a row decrypts nothing, and no form shows it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.update(blank=True, default="", editable=False)
        super().__init__(*args, **kwargs)
