"""Markdown as a model writes it, for documents, slides and tables."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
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
    return "".join(each.text for each in spans(node))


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


def column_shares(rows: list[list[str]]) -> list[float]:
    """Each column's part of a table's width."""
    widths = [4] * max(map(len, rows))
    for row in rows:
        for at, cell in enumerate(row):
            widths[at] = max(widths[at], min(len(cell), 40))
    return [(width + 4) / (sum(widths) + 4 * len(widths)) for width in widths]


def xml_safe(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)
