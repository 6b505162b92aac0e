import io
import re
from typing import Any

import docx
from docx.oxml.ns import qn
from markdown_it.tree import SyntaxTreeNode

from core.errors import Refused
from tools.files import markdown
from tools.files.content import CellBudget, Document, Paragraph, Table
from tools.files.office import decompress_archive, xml_safe

# python-docx takes longer for each block than for the one before.
MAX_WRITTEN_BLOCKS = 5_000
MAX_WRITTEN_CELLS = 20_000

_LISTS = {"bullet_list": "List Bullet", "ordered_list": "List Number"}
_SPACING = {qn("w:tab"): "\t", qn("w:br"): "\n", qn("w:noBreakHyphen"): "-"}


def read_docx(content: bytes) -> Document:
    document = docx.Document(decompress_archive(content))
    styles = {style.style_id: (style.name or "").lower() for style in document.styles}
    budget = CellBudget()
    blocks: list[Paragraph | Table] = []
    # By the XML, as python-docx skips content controls and tracked insertions.
    for element in document.element.body.iter(qn("w:p"), qn("w:tbl")):
        if next(element.iterancestors(qn("w:p"), qn("w:tbl")), None) is not None:
            continue
        if element.tag == qn("w:tbl"):
            if rows := budget.trim_rows(_cells(row) for row in element.tr_lst):
                blocks.append(Table(rows))
        elif text := _text(element):
            blocks.append(_paragraph(element, text, styles.get(element.style, "")))
    return Document(blocks)


def _paragraph(element: Any, text: str, style: str) -> Paragraph:
    if heading := re.fullmatch(r"title|heading (\d)", style):
        return Paragraph(text, heading=int(heading[1] or 1))
    is_numbered = element.pPr is not None and element.pPr.numPr is not None
    return Paragraph(text, bullet=is_numbered or style.startswith(("list bullet", "list number")))


def _cells(row: Any) -> list[str]:
    # Word allows 63 columns. A merged cell keeps its width, so that later ones stay in place.
    return [
        text for cell in row.tc_lst for text in [_text(cell), *[""] * (min(cell.grid_span, 63) - 1)]
    ]


def _text(element: Any) -> str:
    pieces = []
    for each in element.iter(qn("w:p"), qn("w:t"), *_SPACING):
        if each.tag == qn("w:p"):
            pieces.append("\n")
        elif each.getparent().tag == qn("w:r"):
            pieces.append(_SPACING.get(each.tag) or each.text or "")
    return "".join(pieces).strip()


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
