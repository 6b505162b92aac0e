"""Writing files so that they outlast a power cut."""

import os
from pathlib import Path
from typing import Any

from django.core.files.storage import FileSystemStorage

from core.outages import require_disk_space


def flush_path(path: str | Path) -> None:
    """Return once the file's content, or the folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class FlushedStorage(FileSystemStorage):
    """A file is on the disk before any row names it, and a half-written one is not left."""

    def _save(self, name: str, content: Any) -> str:
        require_disk_space()
        is_new = not self.exists(name)
        try:
            name = super()._save(name, content)  # type: ignore[misc]
        except OSError:
            if is_new:
                self.delete(name)
            raise
        for each in (name, *Path(name).parents):
            flush_path(self.path(str(each)))
        return name
