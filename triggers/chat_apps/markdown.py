"""Fitting a model's Markdown to a chat: no HTML, images or tables, and short messages."""

import re

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node

# Draws nothing, but keeps an app from reading what is around it as one sign.
JOINER = "\u2060"
MAX_COLUMN_PADDING = 40

parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
parser.disable("reference")
_LINKABLE = re.compile(r"(https?://|mailto:)", re.IGNORECASE)
FENCE = "```"
# Where a cut does least harm, best first.
_BREAKS = ("\n\n", "\n", " ")
_UNFINISHED = re.compile(r"<[^<>]*\Z|&\w{0,4}\Z|`{1,2}\Z")


def safe_link_url(link: Node) -> str:
    """The address of a link or an image, if it is of a kind that is safe to offer."""
    url = str(link.attrs.get("href") or link.attrs.get("src", ""))
    return url if _LINKABLE.match(url) else ""


def plain_text(node: Node) -> str:
    words = "".join(map(plain_text, node.children)) if node.children else node.content
    return " " if node.type in ("softbreak", "hardbreak") else words


def format_table(table: Node) -> str:
    """Its columns, for a code block."""
    lines = [row for part in table.children for row in part.children]
    rows = [[plain_text(cell) for cell in row.children] for row in lines]
    widths = [min(max(map(len, each)), MAX_COLUMN_PADDING) for each in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def split_message(text: str, limit: int) -> list[str]:
    """Parts of at most `limit` characters. A code block that is cut is closed and opened again."""
    room = limit - 2 * len(FENCE + "\n")
    parts, start, in_code = [], 0, False
    while start < len(text):
        length, gap = _find_cut(text[start : start + room + 1], room)
        part = text[start : start + length]
        start += length + gap
        opening = FENCE + "\n" if in_code else ""
        in_code ^= sum(line.startswith(FENCE) for line in part.split("\n")) % 2 == 1
        if part.strip() not in ("", FENCE):
            parts.append(opening + part + ("\n" + FENCE if in_code else ""))
    return parts


def _find_cut(window: str, room: int) -> tuple[int, int]:
    """The length of the next part, and of the white space to drop after it."""
    if len(window) <= room:
        return len(window), 0
    length, gap = next(
        ((at, len(each)) for each in _BREAKS if (at := window.rfind(each, room // 2)) > 0),
        (room, 0),
    )
    # Keep a link or an escape in one piece.
    if gap < 2 and window[length] != "\n" and (found := _UNFINISHED.search(window, 1, length)):
        return found.start(), 0
    return length, gap
