"""What discovery searches: a tool, a connection, a resource or a passage, as plain text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

# Servers and callers choose these texts, so only this much of each is ever read.
MAX_TEXT_LENGTH = 8_000


@dataclass(frozen=True)
class Document:
    """`group` is what the document belongs to: a tool's server, a passage's file."""

    id: str
    name: str
    description: str = ""
    group: str = ""
    group_description: str = ""
    parameters: str = ""


def lead_of(description: str) -> str:
    """An operation's summary and first paragraph, without the targets of links.

    The rest is about scopes, media types and limits, much the same in every operation.
    """
    lead = " ".join(description[:MAX_TEXT_LENGTH].split("\n\n")[:2])
    return re.sub(r"\]\([^()\s]*\)", "]", lead)


def parameter_text(input_schema: Mapping[str, Any]) -> str:
    properties = input_schema.get("properties")
    if not isinstance(properties, Mapping):
        return ""
    parts = []
    for name, schema in properties.items():
        parts.append(name)
        if isinstance(schema, Mapping) and isinstance(schema.get("description"), str):
            parts.append(schema["description"])
    return " ".join(parts)[:MAX_TEXT_LENGTH]
