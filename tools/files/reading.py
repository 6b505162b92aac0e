"""Reading a file by its kind. Each format's library is loaded when it is first needed."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import PurePosixPath
from typing import TypeVar

from core.db.fields import storable
from core.db.stored_files import FileRecord
from tools.files.content import (
    CSV,
    DOCX,
    XLSX,
    Content,
    Spreadsheet,
    Table,
    UnreadableFile,
    as_text,
)
from tools.files.csv_files import read_csv

T = TypeVar("T")

_SUFFIXES = {CSV: ".csv", XLSX: ".xlsx", DOCX: ".docx"}


def read_file(name: str, media_type: str, content: bytes) -> Content:
    # The name comes first, because browsers on Windows send a CSV as an Excel file.
    match PurePosixPath(name).suffix.lower() or _SUFFIXES.get(media_type):
        case ".xlsx" | ".xlsm":
            from tools.files.xlsx_files import read_xlsx

            return read_office(read_xlsx, name, content)
        case ".docx":
            from tools.files.docx_files import read_docx

            return read_office(read_docx, name, content)
        case ".csv" | ".tsv":
            return Spreadsheet([Table(read_csv(decode_text(name, content)))])
        case _:
            return decode_text(name, content)


def read_stored_file(file: FileRecord) -> Content:
    return read_file(file.name, file.media_type, file.read())


@lru_cache(maxsize=2)
def cached_text(artifact: FileRecord) -> str:
    """The file as text. Cached, since a file never changes and is read a page at a time."""
    return storable(as_text(read_stored_file(artifact)))


def read_office(read: Callable[[bytes], T], name: str, content: bytes) -> T:
    try:
        return read(content)
    except UnreadableFile:
        raise
    except Exception:
        # A damaged file surfaces as nearly any exception of zipfile, lxml or the library.
        raise UnreadableFile(
            f'"{name}" is damaged, protected by a password, or not what its name says.'
        ) from None


def decode_text(name: str, content: bytes) -> str:
    """The text in its detected encoding. Raises `UnreadableFile` for binary data."""
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\x00" in text or text.startswith("%PDF-"):
        raise UnreadableFile(f'"{name}" holds binary data, so it can only be downloaded.')
    return text
