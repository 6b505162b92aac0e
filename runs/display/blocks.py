"""A live page as a tree of blocks, and the patches that bring a browser's copy up to date."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from typing import Any

from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from core.db.fields import storable
from core.web.markdown import MarkdownStream

Patch = dict[str, Any]


@dataclass(frozen=True)
class Block:
    id: str
    kind: str  # names its template
    context: dict[str, Any] = field(default_factory=dict)
    # It is rendered again, and touched in the browser, only when this changes.
    version: str = ""
    children: Sequence["Block"] | None = None  # None for a kind that holds no others
    # How long after the run's start, on a page that shows that.
    offset: timedelta | None = None

    def html(self, children: str = "") -> SafeString:
        template = f"chat/blocks/{self.kind}.html"
        context = {"this": self, "template": template, "children": children, **self.context}
        return SafeString(storable(render_to_string("chat/block.html", context)))

    def render_tree(self) -> SafeString:
        return self.html(SafeString("".join(child.render_tree() for child in self.children or ())))


class Patcher:
    """Remembers what one socket has sent of one tree. Applying a patch twice is harmless."""

    def __init__(self) -> None:
        self._versions: dict[str, str] = {}
        self._stream: tuple[str, MarkdownStream] | None = None

    def changes(self, root: Block) -> list[Patch]:
        sent, self._versions = self._versions, {}
        return list(self._visit(root, "", sent))

    def _visit(self, block: Block, parent: str, sent: dict[str, str]) -> Iterator[Patch]:
        self._versions[block.id] = block.version
        if sent.get(block.id) != block.version:
            yield {"put": block.id, "parent": parent, "html": block.html()}
        if block.children is None:
            return
        for child in block.children:
            yield from self._visit(child, block.id, sent)
        # Sent whole, so that a page that was away also drops what has become void meanwhile.
        order = [child.id for child in block.children]
        self._versions[f"{block.id} children"] = listed = " ".join(order)
        if sent.get(f"{block.id} children") != listed:
            yield {"arrange": block.id, "children": order}

    def stream(self, block_id: str, text: str) -> Patch:
        """What a block of Markdown has gained."""
        is_first = self._stream is None or self._stream[0] != block_id
        if self._stream is None or is_first:
            self._stream = block_id, MarkdownStream()
        return {"stream": block_id, "first": is_first, **asdict(self._stream[1].update(text))}

    def end_stream(self) -> None:
        self._stream = None
