"""From bytes to text: by the byte order mark, else the named encoding, else UTF-8. No guessing."""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from email.message import Message
from itertools import chain

import webencodings

from tools.files.content import UnreadableFile

ENCODINGS = [
    ("", "Unicode (UTF-8)"),
    ("windows-1252", "Western European (Windows-1252)"),
    ("macintosh", "Western European (Mac)"),
    ("cp850", "Western European (DOS)"),
    ("windows-1250", "Central European (Windows-1250)"),
    ("iso-8859-2", "Central European (ISO 8859-2)"),
    ("windows-1251", "Cyrillic (Windows-1251)"),
    ("koi8-r", "Cyrillic (KOI8-R)"),
    ("windows-1253", "Greek (Windows-1253)"),
    ("windows-1254", "Turkish (Windows-1254)"),
    ("windows-1255", "Hebrew (Windows-1255)"),
    ("windows-1256", "Arabic (Windows-1256)"),
    ("windows-1257", "Baltic (Windows-1257)"),
    ("windows-1258", "Vietnamese (Windows-1258)"),
    ("windows-874", "Thai (Windows-874)"),
    ("gbk", "Simplified Chinese (GBK)"),
    ("big5", "Traditional Chinese (Big5)"),
    ("shift_jis", "Japanese (Shift JIS)"),
    ("euc-jp", "Japanese (EUC-JP)"),
    ("euc-kr", "Korean (EUC-KR)"),
    ("utf-16le", "Unicode (UTF-16)"),
]

PICK_AN_ENCODING = "Pick the encoding that it was saved in, or save it as UTF-8."

# Python also has codecs that are not character sets, such as punycode.
_CHARACTER_SETS = ("cp", "iso", "utf-", "mac-", "euc", "gb", "shift")
_DECLARATION = re.compile(
    rb"""(?:<meta\s[^>]*?charset|<\?xml\s[^>]*?encoding)\s*=\s*["']?([\w.:-]{1,40})""",
    re.IGNORECASE,
)


class WrongEncoding(UnreadableFile):
    """The file is not valid in the encoding that it was read in. Another may be picked."""


def decode_text(name: str, content: bytes, encoding: str = "") -> str:
    """Raises `WrongEncoding` with the line of the fault, or `UnreadableFile` for binary data."""
    return "".join(decode_pieces(name, [content], encoding))


def decode_pieces(name: str, pieces: Iterable[bytes], encoding: str = "") -> Iterator[str]:
    """`decode_text` for a file that comes a piece at a time."""
    decoder, line = webencodings.IncrementalDecoder(find_encoding(encoding), "strict"), 1
    try:
        for piece in chain(pieces, [None]):
            text = decoder.decode(piece or b"", final=piece is None)
            if "\x00" in text:
                raise _binary(name, line + text.partition("\x00")[0].count("\n"))
            line += text.count("\n")
            yield text
    except UnicodeDecodeError as error:
        used = decoder.encoding.name.upper()
        if b"\x00" in error.object and not used.startswith("UTF-16"):
            raise _binary(name, line + error.object.partition(b"\x00")[0].count(b"\n")) from None
        line += error.object.count(b"\n", 0, error.start)
        raise WrongEncoding(
            f"“{name}” is not {used} text: line {line:,} has the byte "
            f"0x{error.object[error.start]:02X}. {PICK_AN_ENCODING}"
        ) from None


def _binary(name: str, line: int) -> UnreadableFile:
    return UnreadableFile(
        f'"{name}" holds binary data (a NUL on line {line:,}), so it can only be downloaded.'
    )


def declared_in_markup(content: bytes) -> str:
    """The encoding that an HTML or XML file names for itself, if any."""
    found = _DECLARATION.search(content, 0, 8_192)
    label = found[1].decode() if found else ""
    # A declaration that can be read as ASCII is not in UTF-16, whatever it says.
    return "" if label.lower().startswith("utf-16") else _informative(label)


def declared_in_header(content_type: str) -> str:
    """The charset of a Content-Type header, if any."""
    header = Message()
    header["Content-Type"] = content_type
    return _informative(header.get_content_charset(""))


def _informative(label: str) -> str:
    is_label = re.fullmatch(r"[\w.:-]{1,40}", label, re.ASCII)
    return label if is_label and label.lower() not in ("ascii", "us-ascii", "binary") else ""


def find_encoding(label: str) -> webencodings.Encoding:
    """As a browser reads the label. An empty one is UTF-8. Raises `WrongEncoding`."""
    known = webencodings.lookup(label or "utf-8") if label.isascii() else None
    if known and known.name not in ("replacement", "x-user-defined"):
        return known
    with suppress(LookupError, ValueError):
        if (codec := codecs.lookup(label.removesuffix("-sig"))).name.startswith(_CHARACTER_SETS):
            return webencodings.Encoding(codec.name, codec)
    raise WrongEncoding(
        f"“{label[:40]}” is not an encoding. Pick one such as utf-8, windows-1252 or gbk."
    )
