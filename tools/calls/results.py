"""What a tool answers, and how it reads as text and as data."""

import base64
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from connections.client.endpoint import REMARK

# All the result that a call has when its own was lost, and a person has checked.
HAPPENED = "A person confirmed that this happened."
# As data, such a result is an object with this one key, whose value says whose result it was.
LOST = "pinkfish/lost"


@dataclass(frozen=True)
class Attachment:
    """A block of a result that is not plain text: a file, a link, or a kind that MCP lacks."""

    # What the server says about it, such as `type`, `uri`, `name` and `mimeType`.
    details: dict[str, Any]
    text: str | None = None  # of a text file
    content: bytes | None = field(default=None, repr=False)  # of any other file

    @classmethod
    def read(cls, block: dict[str, Any]) -> "Attachment":
        resource = block.get("resource")
        details = _without(block, "_meta", "annotations")
        if isinstance(resource, dict):
            details = _without(details | resource, "_meta", "resource")
        if isinstance(details.get("text"), str) and (details["text"] or not details.get("blob")):
            return cls(_without(details, "text"), text=details["text"])
        is_media = "mimeType" in details or details.get("type") in ("image", "audio")
        key = "blob" if "blob" in details else "data"
        if key not in details or not (is_media or key == "blob"):
            return cls(details)
        encoded, details = details[key], _without(details, key, "text")
        try:
            content = base64.b64decode(encoded)
        except (TypeError, ValueError):
            return cls(details | {"error": "The tool sent a file that could not be decoded."})
        if str(details.get("mimeType")).startswith(("text/", "application/json")):
            with suppress(UnicodeDecodeError):
                return cls(details, text=content.decode())
        return cls(details, content=content)

    def describe(self, saved_as: str | None) -> str:
        uri = self.details.get("uri")
        if self.text is not None:
            return f"[File: {uri}]\n{self.text}" if uri else self.text
        if self.content is None:
            return _as_json(self.details)
        source = f", from {uri}" if uri else ""
        if saved_as:
            return f"[Saved as {saved_as}{source}]"
        return f"[A file of {len(self.content):,} bytes{source} was not kept.]"


@dataclass(frozen=True)
class Result:
    """MCP's `CallToolResult`, as it is on the wire, so that it can be passed on whole."""

    wire: dict[str, Any]

    @classmethod
    def of(cls, value: Any) -> "Result":
        """Text as it is; anything else as JSON, and an object as structured content too."""
        text = value if isinstance(value, str) else _as_json(value)
        structured = {"structuredContent": value} if isinstance(value, dict) else {}
        return cls({"content": [{"type": "text", "text": text}], **structured, "isError": False})

    @classmethod
    def error(cls, value: Any) -> "Result":
        return cls(cls.of(value).wire | {"isError": True})

    @property
    def is_error(self) -> bool:
        return bool(self.wire.get("isError"))

    @property
    def is_lost(self) -> bool:
        return self.content == [{"type": "text", "text": HAPPENED}]

    @property
    def content(self) -> list[dict[str, Any]]:
        return self.wire.get("content") or []

    @cached_property
    def attachments(self) -> list[Attachment]:
        return [Attachment.read(block) for block in self.content if block.get("type") != "text"]

    @property
    def text(self) -> str:
        """The text blocks, and the structured content unless they say the same."""
        texts = self._texts
        structured = self.wire.get("structuredContent")
        if structured is not None and not self._content_includes(structured):
            texts.append(_as_json(structured))
        return "\n".join(filter(None, texts) if structured is not None else texts)

    @property
    def value(self) -> Any:
        """The result as data, for a caller that keeps no files."""
        return self.as_data()

    def as_text(self, saved: Iterable[str] = ()) -> str:
        """All of the result. `saved` says where each binary file was kept, in their order."""
        places = iter(saved)
        described = [
            each.describe(None if each.content is None else next(places, None))
            for each in self.attachments
        ]
        return "\n".join(filter(None, [*self._marked_remarks, self.text, *described]))

    def as_data(self, saved: Iterable[str] = ()) -> Any:
        """The structured content; else the text or the file, parsed if it is JSON; else all."""
        if (structured := self.wire.get("structuredContent")) is not None:
            return structured
        text = self.text if self.file_text is None else self.file_text
        if isinstance(parsed := _parse(text), dict | list):
            return parsed
        is_plain = self.file_text is not None or not self.attachments
        return text if is_plain else self.as_text(saved)

    @property
    def is_prose(self) -> bool:
        """Whether it has neither structured content nor text that is a JSON object or list."""
        is_json = isinstance(_parse(self.text), dict | list)
        return self.wire.get("structuredContent") is None and not is_json

    @property
    def remarks(self) -> str:
        """The text that `as_data` leaves out: beside structured content, or a file's notice."""
        if self._marked_remarks:
            return "\n".join(self._marked_remarks)
        structured = self.wire.get("structuredContent")
        if structured is None:
            return "" if self.file_text is None else self.text
        if isinstance(structured, dict) and list(structured) in (["result"], ["content"]):
            return "" if self._content_includes(structured) else "\n".join(self._texts)
        return "\n".join(each for each in self._texts if _parse(each) != structured)

    @cached_property
    def file_text(self) -> str | None:
        """If the result is one text file with at most a one-line notice: that file's text."""
        is_file = len(self.attachments) == 1 and self.is_prose and "\n" not in self.text.strip()
        return self.attachments[0].text if is_file else None

    @property
    def _texts(self) -> list[str]:
        return [e["text"] for e in self.content if e.get("type") == "text" and not _is_remark(e)]

    @property
    def _marked_remarks(self) -> list[str]:
        """They come first in `as_text`, so that they outlast a cut."""
        return [block["text"] for block in self.content if _is_remark(block)]

    def _content_includes(self, structured: Any) -> bool:
        """Whether the content blocks hold all that the structured content does."""
        texts = self._texts
        text = "\n".join(texts)
        parsed = [_parse(each) for each in texts]
        if structured in parsed or (structured == {} and text):
            return True
        # A sentence or a code fence may lie around the JSON.
        if structured == _parse(text[text.find("{") : text.rfind("}") + 1]):
            return True
        # SDKs wrap what is no object, as {"result": …}, and give a list one block for each item.
        for wrapper in ("result", "content"):
            if self.content and isinstance(structured, dict) and list(structured) == [wrapper]:
                return structured[wrapper] in (text, texts, parsed, self.content, *parsed)
        return False


def _is_remark(block: dict[str, Any]) -> bool:
    return block.get("type") == "text" and block.get("_meta") == {REMARK: True}


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _parse(text: str) -> Any:
    """The value of JSON text. Other text stays as it is."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _without(fields: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in names}
