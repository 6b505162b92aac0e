"""Word documents from Markdown."""

import io
from typing import Any

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Pt, RGBColor
from markdown_it.tree import SyntaxTreeNode

from core.errors import Refused
from tools.files.writing import markdown
from tools.files.writing.markdown import FindPicture, Span, xml_safe

# python-docx takes longer for each block than for the one before.
MAX_WRITTEN_BLOCKS = 5_000
MAX_WRITTEN_CELLS = 20_000

TEXT_WIDTH, PICTURE_HEIGHT = Inches(6.5), Inches(7.5)
TABLE_CHARACTERS = 76
_LISTS = {"bullet_list": "List Bullet", "ordered_list": "List Number"}


def write_docx(text: str, rows: list[list[str]], find_picture: FindPicture) -> bytes:
    """Markdown or plain text, followed by a table if there are rows."""
    tree = markdown.parse(text)
    if sum(node.type in ("paragraph", "heading") for node in tree.walk()) > MAX_WRITTEN_BLOCKS:
        raise Refused(f"A document may have at most {MAX_WRITTEN_BLOCKS:,} paragraphs.")
    writer = _Writer(find_picture)
    for node in tree.children:
        writer.add_block(node)
    if rows:
        writer.add_table(rows)
    writer.document.save(file := io.BytesIO())
    return file.getvalue()


def _element(tag: str, **attributes: str) -> Any:
    return OxmlElement(tag, {qn(f"w:{name}"): value for name, value in attributes.items()})


class _Writer:
    def __init__(self, find_picture: FindPicture) -> None:
        self.find_picture = find_picture
        self.document: Any = docx.Document()
        self.document.core_properties.author = self.document.core_properties.comments = ""
        self.document.styles["Normal"].font.name = "Calibri"
        self.cell_style = self.document.styles.add_style("Table Text", WD_STYLE_TYPE.PARAGRAPH)
        self.cell_style.font.name, self.cell_style.font.size = "Calibri", Pt(9.5)
        spacing = self.cell_style.paragraph_format
        spacing.space_before = spacing.space_after = Pt(2)
        section = self.document.sections[0]
        section.left_margin = section.right_margin = Inches(1)

    def add_block(self, node: SyntaxTreeNode, style: str | None = None, depth: int = 0) -> None:
        match node.type:
            case "heading":
                self._add_spans(self.document.add_heading(level=int(node.tag[1])), node)
            case "paragraph":
                self._add_spans(self.document.add_paragraph(style=style), node)
            case "fence" | "code_block":
                code = self.document.add_paragraph().add_run(xml_safe(node.content.rstrip()))
                code.font.name = "Consolas"
            case "table":
                self.add_table(markdown.table_rows(node), node)
            case "bullet_list" | "ordered_list":
                self._add_list(node, depth)
            case kind:
                for child in node.children:
                    self.add_block(child, "Quote" if kind == "blockquote" else style, depth)

    def _add_list(self, node: SyntaxTreeNode, depth: int) -> None:
        level = f" {min(depth + 1, 3)}" if depth else ""
        style = self.document.styles[_LISTS[node.type] + level]
        number = self._new_numbering(style, int(node.attrs.get("start", 1)))
        for item in node.children:
            paragraph = self.document.add_paragraph(style=style)
            paragraph._p.get_or_add_pPr().get_or_add_numPr().get_or_add_numId().val = number
            for child in item.children:
                if child.type == "paragraph" and child.previous_sibling is None:
                    self._add_spans(paragraph, child)
                else:
                    self.add_block(child, f"List Continue{level}", depth + 1)

    def _new_numbering(self, style: Any, start: int) -> int:
        """A count of its own, or each list would go on from the one before."""
        numbering = self.document.part.numbering_part.element
        shared = numbering.num_having_numId(style.element.pPr.numPr.numId.val)
        own = numbering.add_num(shared.abstractNumId.val)
        own.add_lvlOverride(0).add_startOverride(start)
        return int(own.numId)

    def _add_spans(self, paragraph: Any, node: SyntaxTreeNode) -> None:
        for span in markdown.spans(node):
            if span.picture:
                self._add_picture(paragraph, span, TEXT_WIDTH)
            else:
                self._add_text(paragraph, span)

    def _add_text(self, paragraph: Any, span: Span) -> None:
        run = paragraph.add_run(span.text)
        run.bold, run.italic = "strong" in span.styles or None, "em" in span.styles or None
        run.font.strike = "s" in span.styles or None
        if "code_inline" in span.styles:
            run.font.name = "Consolas"
        if span.link:
            run.underline, run.font.color.rgb = True, RGBColor(0x05, 0x63, 0xC1)
            target = paragraph.part.relate_to(span.link, RELATIONSHIP_TYPE.HYPERLINK, True)
            link = OxmlElement("w:hyperlink", {qn("r:id"): target})
            run._r.addprevious(link)
            link.append(run._r)

    def _add_picture(self, paragraph: Any, span: Span, width: int) -> None:
        picture = paragraph.add_run().add_picture(io.BytesIO(self.find_picture(span.picture)))
        scale = min(1, width / picture.width, PICTURE_HEIGHT / picture.height)
        picture.width, picture.height = int(picture.width * scale), int(picture.height * scale)
        picture._inline.docPr.set("descr", span.text)

    def add_table(self, rows: list[list[str]], node: SyntaxTreeNode | None = None) -> None:
        """`node` is the Markdown that the rows came from, which has their styles and links."""
        shares, numeric = (
            markdown.column_shares(rows, TABLE_CHARACTERS),
            markdown.number_columns(rows),
        )
        if len(shares) * len(rows) > MAX_WRITTEN_CELLS:
            raise Refused(
                f"A document's table may have {MAX_WRITTEN_CELLS:,} cells. Write an xlsx."
            )
        table = self.document.add_table(0, len(shares), style="Light List Accent 1")
        table._tbl.tblPr.find(qn("w:tblLook")).set(qn("w:firstColumn"), "0")
        table._tbl.tblPr.find(qn("w:tblLook")).set(qn("w:val"), "0420")
        for column, share in zip(table.columns, shares, strict=True):
            column.width = int(TEXT_WIDTH * share)
        sources = [each.children for each in node.walk() if each.type == "tr"] if node else []
        for number, row in enumerate(rows):
            added = table.add_row()
            # The header is repeated on each page, and no row is split between two.
            added._tr.get_or_add_trPr().append(_element("w:cantSplit" if number else "w:tblHeader"))
            for at, (cell, text) in enumerate(zip(added.cells, row, strict=False)):
                paragraph = cell.paragraphs[0]
                paragraph._p.style = self.cell_style.style_id
                if at in numeric:
                    paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
                if not sources or "\n" in text:
                    paragraph.add_run(xml_safe(text))
                    continue
                for span in markdown.spans(sources[number][at]):
                    if span.picture:
                        self._add_picture(paragraph, span, cell.width)
                    else:
                        self._add_text(paragraph, span)
        self.document.add_paragraph().paragraph_format.space_after = Pt(0)
