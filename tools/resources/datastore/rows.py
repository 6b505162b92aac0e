"""A record as it is stored. Imports make these in a capped process, so this imports no Django."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from core.errors import Refused

KEY = "key"  # a record's key goes by this name wherever it stands beside the fields
MAX_KEY_CHARACTERS = 200
MAX_COLUMNS = 100
MAX_NAME_CHARACTERS = 100
MAX_RECORD_CHARACTERS = 16_000

Fields = Mapping[str, Any]

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
_encode_readably = json.JSONEncoder(ensure_ascii=False).encode


class BadRecord(Refused):
    def __init__(self, reason: str, key: str = "") -> None:
        super().__init__(reason)
        self.key = key


class Row(NamedTuple):
    key: str
    fields: str  # as JSON
    words: str
    size: int


def cell_text(value: Any) -> str:
    if type(value) in (int, float):
        return repr(value)
    if value is None:
        return ""
    text = value if isinstance(value, str) else _encode_readably(value)
    return text if text.isprintable() else _UNSTORABLE.sub("\ufffd", text)


def clean_key(key: object) -> str:
    return cell_text(key).strip()


def clean_field_name(name: str) -> str:
    return " ".join(cell_text(name).split())


def add_column(columns: dict[str, str], name: str) -> str:
    """The spelling that `columns`, by folded name, has for this name. A new one is added."""
    if known := columns.get(name.casefold()):
        return known
    name = clean_field_name(name)
    if not 0 < len(name) <= MAX_NAME_CHARACTERS or name.casefold() == KEY:
        raise Refused(
            f"A field's name has 1 to {MAX_NAME_CHARACTERS} characters, and is not “{KEY}”."
        )
    name = columns.setdefault(name.casefold(), name)
    if len(columns) > MAX_COLUMNS:
        raise Refused(f"A datastore has at most {MAX_COLUMNS} different fields.")
    return name


def make_row(key: str, fields: Fields) -> Row:
    if not 0 < len(key) <= MAX_KEY_CHARACTERS:
        raise BadRecord(f"A key has 1 to {MAX_KEY_CHARACTERS} characters.", key)
    try:
        encoded = _encode(fields)
    except ValueError:
        raise BadRecord("A record cannot hold NaN or infinity.", key) from None
    size = len(key) + len(_encode_readably(fields) if "\\u" in encoded else encoded)
    if size > MAX_RECORD_CHARACTERS:
        raise BadRecord(f"A record has at most {MAX_RECORD_CHARACTERS:,} characters of JSON.", key)
    return Row(key, encoded, "\n".join([key, *map(cell_text, fields.values())]).casefold(), size)
