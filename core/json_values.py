"""A JSON value as text, and as a hash."""

import hashlib
import json
from typing import Any


def as_text(value: Any, indent: int | None = None) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, indent=indent, ensure_ascii=False)


def digest(*parts: object) -> str:
    """A fixed-length hash, whatever the order of keys. Stored data holds these, so it must stay."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()
