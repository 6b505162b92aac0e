"""Taking files out of a zip that someone uploaded."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from tools.files.content import UnreadableFile

_LEFT_BY_SYSTEMS = {"__macosx", ".ds_store", "thumbs.db", "desktop.ini", ".git", "__pycache__"}


@contextmanager
def refusing_damaged_zip() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, RuntimeError, ValueError, EOFError):
        raise UnreadableFile("The zip is damaged, or protected by a password.") from None


def list_members(archive: zipfile.ZipFile) -> list[tuple[str, zipfile.ZipInfo]]:
    """Each file with its path, without folders and what a system adds when it zips one."""
    members = ((each.filename.replace("\\", "/"), each) for each in archive.infolist())
    return [
        (path, member)
        for path, member in members
        if not path.endswith("/") and not _LEFT_BY_SYSTEMS.intersection(path.lower().split("/"))
    ]


def read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """No more than the size that it states, which the caller has checked."""
    # Other methods unpack without a bound.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile
    with archive.open(member) as file:
        return file.read(member.file_size + 1)
