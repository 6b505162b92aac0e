"""Markdown as a model writes it, for documents, slides and tables."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby, zip_longest
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from tools.tables.cell_parsing import NO_VALUE, parse_amount

# Gives the content of the picture with a name or id. Raises `Refused` if there is none.
FindPicture = Callable[[str], bytes]

_parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_LINKED = re.compile(r"https?://|mailto:", re.IGNORECASE)
# Models leave the spaces in a picture's name, which CommonMark would not take for a picture.
_SPACED_PICTURE = re.compile(r"(!\[[^\]\n]*\]\()([^()<>\n\"]* [^()<>\n\"]*\.\w{3,4})\)")
_LINE_BREAK = re.compile(r"<br ?/?>")


@dataclass(frozen=True)
class Span:
    """A stretch of text in one style, or a picture with its description."""

    text: str
    styles: frozenset[str]  # of "strong", "em", "s" and "code_inline"
    link: str = ""
    picture: str = ""


def parse(text: str) -> SyntaxTreeNode:
    return SyntaxTreeNode(_parser.parse(_SPACED_PICTURE.sub(r"\1<\2>)", text)))


def spans(
    node: SyntaxTreeNode, styles: frozenset[str] = frozenset(), link: str = ""
) -> Iterator[Span]:
    if node.type == "image":
        yield Span(xml_safe(node.content), styles, picture=unquote(str(node.attrs["src"])) or "?")
    elif node.type in ("text", "code_inline"):
        yield Span(xml_safe(node.content), styles | {node.type}, link)
    elif node.type in ("softbreak", "hardbreak"):
        yield Span("\n", styles)
    else:
        address = str(node.attrs["href"]) if node.type == "link" else ""
        is_linked = _LINKED.match(address)
        for child in node.children:
            yield from spans(child, styles | {node.type}, address if is_linked else link)
        if address and not is_linked:
            yield Span(f" ({address})", styles)


def plain_text(node: SyntaxTreeNode) -> str:
    """Without styles, and with each link's address after its text."""
    parts = []
    for link, linked in groupby(spans(node), key=lambda span: span.link):
        text = "".join(span.text for span in linked)
        parts.append(f"{text} ({link})" if link.removeprefix("mailto:") not in ("", text) else text)
    return "".join(parts)


def table_rows(table: SyntaxTreeNode) -> list[list[str]]:
    return [
        [_LINE_BREAK.sub("\n", plain_text(cell)) for cell in row.children]
        for row in table.walk()
        if row.type == "tr"
    ]


def number_columns(rows: list[list[str]]) -> set[int]:
    """The columns that hold only numbers below their header, and so are aligned to the right."""
    filled: dict[int, bool] = {}
    for row in rows[1:]:
        for at, cell in enumerate(row):
            if cell and cell.casefold() not in NO_VALUE:
                filled[at] = filled.get(at, True) and bool(parse_amount(cell)[0])
    return {at for at, is_numeric in filled.items() if is_numeric}


def column_shares(rows: list[list[str]], room: int) -> list[float]:
    """Each column's part of a table that is `room` characters wide. Long text wraps first."""
    columns = list(zip_longest(*rows, fillvalue=""))
    words = [max(len(word) for cell in each for word in cell.split() or [""]) for each in columns]
    least = [min(word, 24) + 3 for word in words]
    more = [max(min(max(map(len, x)), 60) + 3 - y, 0) for x, y in zip(columns, least, strict=True)]
    granted = min(max(room - sum(least), 0) / (sum(more) or 1), 1)
    widths = [x + y * granted for x, y in zip(least, more, strict=True)]
    return [width / sum(widths) for width in widths]


def xml_safe(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)
