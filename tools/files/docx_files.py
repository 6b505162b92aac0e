import re
from typing import Any

import docx
from docx.oxml.ns import qn

from tools.files.content import CellBudget, Document, Paragraph, Table
from tools.files.office import decompress_archive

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
