"""Reading a mail's charset labels as browsers do, since mail programs write what browsers accept.

Outlook says gb2312 for GBK, ks_c_5601-1987 for cp949 and iso-8859-1 for windows-1252.
"""

import codecs
import re
from base64 import b64encode
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header

import webencodings

# Where a browser's decoder reads more than Python's codec of that name.
_WIDER = {"gbk": "gb18030", "iso2022_jp": "iso2022_jp_ext"}
# These say nothing of bytes past ASCII, or are no charsets.
_UNINFORMATIVE = ("ascii", "idna", "punycode", "raw-unicode-escape", "unicode-escape", "undefined")
_DROPPED = ("replacement", "x-user-defined")
_WORD = r"=\?[\w.:*-]+\?[bq]\?[!->@-~ ]*\?="
_WORDS = re.compile(rf"{_WORD}(?:\s*{_WORD})*", re.IGNORECASE | re.ASCII)
_PARAMETER_LABEL = re.compile(r"""(\*=\s*"?)([\w.:-]+)(?=')""", re.ASCII)


def decode_text(content: bytes, label: str | None) -> str:
    """By its label if that fits, or else as UTF-8. Bytes that fit neither become U+FFFD."""
    codec = _find_codec(label)
    for name in filter(None, (codec, "utf-8")):
        with suppress(UnicodeError):
            return _decode(content, name, "mail-strict")
    return _decode(content, codec or "cp1252", "mail-replace")


def decode_unlabelled(content: bytes, body_label: str | None) -> str:
    """A header's own bytes, which are UTF-8 or else in the charset of the mail's text."""
    try:
        return content.decode()
    except UnicodeError:
        return decode_text(content, body_label)


def relabel_header(value: str) -> str:
    """The same header, in charsets that Python's parser reads in full."""
    value = _WORDS.sub(_recode_words, value)
    return _PARAMETER_LABEL.sub(lambda found: found[1] + (_find_codec(found[2]) or "utf-8"), value)


def _recode_words(words: re.Match[str]) -> str:
    """Neighbours are read together, since some programs split a character between two."""
    try:
        pieces = decode_header(" ".join(words[0].split()))
    except HeaderParseError:
        return words[0]
    text = "".join(
        piece if isinstance(piece, str) else decode_text(piece, (label or "").partition("*")[0])
        for piece, label in pieces
    )
    return f"=?utf-8?b?{b64encode(text.encode(errors='replace')).decode()}?="


def _find_codec(label: str | None) -> str | None:
    own = None
    with suppress(LookupError, ValueError):
        b"a".decode(label or "", "ignore")  # which refuses a codec that is not for text
        own = codecs.lookup(label or "").name
    if own in _UNINFORMATIVE:
        return None
    known = webencodings.lookup(label) if label and label.isascii() else None
    # Mail still uses a few charsets that browsers have dropped.
    name = known.codec_info.name if known and known.name not in _DROPPED else own
    return _WIDER.get(name or "", name)


def _decode(content: bytes, codec: str, errors: str) -> str:
    """A byte order mark overrules the codec."""
    encoding = webencodings.Encoding(codec, codecs.lookup(codec))
    return str(webencodings.decode(content, encoding, errors)[0])


def _read_euro_sign(error: UnicodeError) -> tuple[str, int]:
    """Windows has it at 0x80 in GBK, where Python has nothing."""
    assert isinstance(error, UnicodeDecodeError)
    if error.encoding == "gb18030" and error.object[error.start] == 0x80:
        return "€", error.start + 1
    raise error


def _replace(error: UnicodeError) -> tuple[str | bytes, int]:
    try:
        return _read_euro_sign(error)
    except UnicodeError:
        return codecs.replace_errors(error)


codecs.register_error("mail-strict", _read_euro_sign)
codecs.register_error("mail-replace", _replace)
