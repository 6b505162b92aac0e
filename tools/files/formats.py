"""Which reader a file goes to."""

import mimetypes
from enum import Enum
from pathlib import PurePosixPath

from tools.files.content import CSV, DOCX, PDF, PPTX, XLSX, UnreadableFile


class Format(Enum):
    """Each with its suffixes."""

    PDF = (".pdf",)
    WORD = (".docx", ".docm", ".dotx")
    SLIDES = (".pptx", ".pptm", ".ppsx")
    WORKBOOK = (".xlsx", ".xlsm", ".xls", ".ods")
    CSV = (".csv", ".tsv")
    HTML = (".html", ".htm", ".xhtml")
    MAIL = (".eml",)
    PICTURE = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff")
    TEXT = (".txt", ".md", ".markdown")


SUFFIXES = {suffix: each for each in Format for suffix in each.value}

# Python's own table lacks some of these, unless the system has one.
_BY_MEDIA_TYPE = {
    CSV: ".csv",
    DOCX: ".docx",
    PDF: ".pdf",
    PPTX: ".pptx",
    XLSX: ".xlsx",
    "application/vnd.oasis.opendocument.spreadsheet": ".ods",
    "application/xhtml+xml": ".html",
    "image/webp": ".webp",
}
_SAVE_AS = {
    **dict.fromkeys((".doc", ".odt", ".rtf", ".pages"), ".docx or PDF"),
    **dict.fromkeys((".ppt", ".odp"), ".pptx or PDF"),
    **dict.fromkeys((".xlsb", ".numbers"), ".xlsx"),
    **dict.fromkeys((".heic", ".heif"), "JPEG"),
    ".msg": ".eml",
}


def suffix_of(name: str, media_type: str = "") -> str:
    """The name's, since Windows sends a CSV as an Excel file; or else that of the media type."""
    own = PurePosixPath(name).suffix.lower()
    if media_type == "text/html":  # a web page's address may end in anything
        return ".html"
    if own in SUFFIXES or own in _SAVE_AS:
        return own
    return _BY_MEDIA_TYPE.get(media_type) or mimetypes.guess_extension(media_type) or own


def format_of(name: str, media_type: str = "") -> Format:
    """What is not known is tried as text."""
    return SUFFIXES.get(suffix_of(name, media_type), Format.TEXT)


def check_not_foreign(name: str) -> None:
    """Refuse a well-known format that is not read, with the one to save it in."""
    if better := _SAVE_AS.get(suffix := suffix_of(name)):
        raise UnreadableFile(f"“{name}” cannot be read as {suffix}. Save it as {better}.")


def damaged(name: str) -> UnreadableFile:
    return UnreadableFile(
        f'"{name}" is damaged, protected by a password, or not what its name says.'
    )
