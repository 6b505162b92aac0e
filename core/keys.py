"""The install's own keys, made on first use and kept in the data folder."""

import contextlib
import json
import os
import secrets
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cryptography.fernet import Fernet

from core.disk import flush_path

KEY_FILE = "keys.json"


def new_encryption_key() -> str:
    return Fernet.generate_key().decode()


def load_keys(folder: Path) -> dict[str, Any]:
    if not (folder / KEY_FILE).exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        keys = {"secret_key": secrets.token_urlsafe(50), "encryption_keys": [new_encryption_key()]}
        # Of two processes that start at once, one link wins and both read that file.
        with contextlib.suppress(FileExistsError):
            _write_key_file(folder, keys, os.link)
        flush_path(folder)
    return read_keys(folder)


def read_keys(folder: Path) -> dict[str, Any]:
    return json.loads((folder / KEY_FILE).read_text())


def replace_encryption_keys(folder: Path, encryption_keys: list[str]) -> None:
    former = (folder / KEY_FILE).stat()

    def replace(draft: Path, path: Path) -> None:
        # Run by root, this would otherwise leave a file that the server cannot read.
        os.chown(draft, former.st_uid, -1)
        draft.replace(path)

    _write_key_file(folder, read_keys(folder) | {"encryption_keys": encryption_keys}, replace)
    # The new name must be on disk before anything is encrypted with the new key.
    flush_path(folder)


def _write_key_file(folder: Path, keys: dict[str, Any], put: Callable[[Path, Path], None]) -> None:
    """Write the file atomically, readable by its owner only. `put` moves it into place."""
    descriptor, name = tempfile.mkstemp(dir=folder)
    try:
        with os.fdopen(descriptor, "w") as draft:
            json.dump(keys, draft)
            draft.flush()
            os.fsync(descriptor)
        put(Path(name), folder / KEY_FILE)
    finally:
        Path(name).unlink(missing_ok=True)
