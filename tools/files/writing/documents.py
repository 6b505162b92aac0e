import io
from typing import Any

import docx
from markdown_it.tree import SyntaxTreeNode

from core.errors import Refused
from tools.files.writing import markdown
from tools.files.writing.markdown import xml_safe

# python-docx takes longer for each block than for the one before.
MAX_WRITTEN_BLOCKS = 5_000
MAX_WRITTEN_CELLS = 20_000

_LISTS = {"bullet_list": "List Bullet", "ordered_list": "List Number"}


def write_docx(text: str, rows: list[list[str]]) -> bytes:
    """Markdown or plain text, followed by a table if there are rows."""
    tree = markdown.parse(text)
    if sum(node.type in ("paragraph", "heading") for node in tree.walk()) > MAX_WRITTEN_BLOCKS:
        raise Refused(f"A document may have at most {MAX_WRITTEN_BLOCKS:,} paragraphs.")
    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    for node in tree.children:
        _add_block(document, node)
    if rows:
        _add_table(document, rows)
    document.save(file := io.BytesIO())
    return file.getvalue()


def _add_block(document: Any, node: SyntaxTreeNode, style: str | None = None) -> None:
    match node.type:
        case "heading":
            _add_inline(document.add_heading(level=int(node.tag[1])), node)
        case "paragraph":
            _add_inline(document.add_paragraph(style=style), node)
        case "fence" | "code_block":
            document.add_paragraph().add_run(xml_safe(node.content.rstrip())).font.name = "Consolas"
        case "table":
            _add_table(document, markdown.table_rows(node))
        case kind:
            if kind in _LISTS:
                style = _LISTS[kind] + (" 2" if style and style.startswith("List") else "")
            for child in node.children:
                _add_block(document, child, "Quote" if kind == "blockquote" else style)


def _add_inline(paragraph: Any, node: SyntaxTreeNode, within: frozenset[str] = frozenset()) -> None:
    if node.type in ("text", "code_inline"):
        run = paragraph.add_run(xml_safe(node.content))
        run.bold, run.italic = "strong" in within or None, "em" in within or None
    elif node.type in ("softbreak", "hardbreak"):
        paragraph.add_run().add_break()
    for child in node.children:
        _add_inline(paragraph, child, within | {node.type})
    if node.type == "link" and node.attrs["href"] != markdown.plain_text(node):
        paragraph.add_run(f" ({node.attrs['href']})")


def _add_table(document: Any, rows: list[list[str]]) -> None:
    width = max(map(len, rows))
    if width * len(rows) > MAX_WRITTEN_CELLS:
        raise Refused(f"A document's table may have {MAX_WRITTEN_CELLS:,} cells. Write an xlsx.")
    table = document.add_table(0, width, style="Table Grid")
    for number, row in enumerate(rows):
        for cell, text in zip(table.add_row().cells, row, strict=False):
            cell.paragraphs[0].add_run(xml_safe(text)).bold = number == 0 or None
