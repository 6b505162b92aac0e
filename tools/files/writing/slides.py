"""PowerPoint slides from Markdown. A heading or a rule starts a slide, and what does not fit on
it goes on to the next."""

import io
import math
from typing import Any

import pptx
from markdown_it.tree import SyntaxTreeNode
from pptx.enum.text import MSO_ANCHOR, MSO_AUTO_SIZE, PP_ALIGN
from pptx.oxml.xmlchemy import OxmlElement
from pptx.util import Emu, Pt

from core.errors import Refused
from tools.files.writing import markdown
from tools.files.writing.markdown import FindPicture, Span, xml_safe

MAX_SLIDES = 200

# In points, on a 16:9 slide.
WIDTH, HEIGHT, MARGIN, TOP, BOTTOM, GAP = 960, 540, 48, 108, 510, 12
TEXT_WIDTH = WIDTH - 2 * MARGIN
TITLE_SIZE, TEXT_SIZE, TABLE_SIZE = 30, 20, 14
TABLE_CHARACTERS = 100
LEAST_PICTURE_HEIGHT = 240
# The layouts of python-pptx's template.
TITLE_SLIDE, TITLE_AND_TEXT = 0, 1


def write_pptx(text: str, rows: list[list[str]], find_picture: FindPicture) -> bytes:
    """Markdown, followed by a table if there are rows."""
    deck, nodes = _Deck(find_picture), markdown.parse(text).children
    if cover := _cover(nodes):
        deck.add_cover(*map(markdown.plain_text, cover))
    for node in nodes[len(cover) :]:
        deck.add_block(node)
    if rows:
        deck.add_table(rows)
    return deck.save()


def _cover(nodes: list[SyntaxTreeNode]) -> list[SyntaxTreeNode]:
    """A first top-level heading that stands alone or over one short line."""
    end = next((at for at, x in enumerate(nodes) if at and x.type in ("heading", "hr")), 0)
    if not 0 < end <= 2 or nodes[0].tag != "h1":
        return []
    is_short = all(
        node.type == "paragraph"
        and len(markdown.plain_text(node)) < 150
        and not any(span.picture for span in markdown.spans(node))
        for node in nodes[1:end]
    )
    return nodes[:end] if is_short else []


def _height(text: str, size: int, width: float) -> float:
    """About how high the text is once it is wrapped. Asian scripts take twice the width."""
    lengths = (sum(1 + (each > "\u2e80") for each in line) for line in text.split("\n"))
    return 1.2 * size * sum(math.ceil(max(each, 1) * size * 0.52 / width) for each in lengths)


def _place(shape: Any, *box: float) -> None:
    shape.left, shape.top, shape.width, shape.height = (Pt(each) for each in box)


class _Deck:
    def __init__(self, find_picture: FindPicture) -> None:
        self.find_picture = find_picture
        self.file: Any = pptx.Presentation()
        properties = self.file.core_properties
        properties.title = properties.author = properties.last_modified_by = ""
        properties.comments = ""
        # The template is 4:3.
        for layout in [*self.file.slide_layouts, self.file.slide_master]:
            for shape in layout.placeholders:
                box = shape.left * 4 // 3, shape.top, shape.width * 4 // 3, shape.height
                _place(shape, *(Emu(each).pt for each in box))
        self.file.slide_width, self.file.slide_height = Pt(WIDTH), Pt(HEIGHT)
        self.title = ""
        self.slide: Any = None
        self.body: Any = None  # the shape that the next paragraph joins
        self.top: float = TOP  # of the room that is left

    def save(self) -> bytes:
        for slide in self.file.slides:
            for shape in list(slide.placeholders):
                if not shape.text_frame.text:
                    shape.element.getparent().remove(shape.element)
        self.file.save(file := io.BytesIO())
        return file.getvalue()

    def add_cover(self, title: str, subtitle: str = "") -> None:
        slide = self.file.slides.add_slide(self.file.slide_layouts[TITLE_SLIDE])
        slide.shapes.title.text, slide.placeholders[1].text = title, subtitle
        slide.placeholders[1].text_frame.paragraphs[0].font.size = Pt(24)

    def add_block(self, node: SyntaxTreeNode, depth: int = -1) -> None:
        match node.type:
            case "heading":
                self.title = markdown.plain_text(node)
                self._start_slide()
            case "hr":
                self.slide, self.title = None, ""
            case "paragraph":
                self._add_text_and_pictures(node, depth)
            case "fence" | "code_block":
                for line in xml_safe(node.content).splitlines():
                    self._add_paragraph([Span(line, frozenset({"code_inline"}))], depth, None)
            case "table":
                self.add_table(markdown.table_rows(node))
            case kind:
                for child in node.children:
                    self.add_block(child, depth + kind.endswith("_list"))

    def _add_text_and_pictures(self, node: SyntaxTreeNode, depth: int) -> None:
        found = list(markdown.spans(node))
        if "".join(span.text for span in found if not span.picture).strip():
            self._add_paragraph([x for x in found if not x.picture], depth, _marker(node))
        for span in found:
            if span.picture:
                self._add_picture(span)

    def _start_slide(self) -> None:
        if len(self.file.slides) >= MAX_SLIDES:
            raise Refused(
                f"A presentation may have {MAX_SLIDES} slides. Put long tables in an xlsx."
            )
        self.slide = self.file.slides.add_slide(self.file.slide_layouts[TITLE_AND_TEXT])
        self.body, self.top = None, TOP
        title = self.slide.shapes.title
        _place(title, MARGIN, 24, TEXT_WIDTH, TOP - 32)
        title.text = self.title
        for line in title.text_frame.paragraphs:
            line.alignment = PP_ALIGN.LEFT
            for run in line.runs:
                run.font.size, run.font.bold = Pt(TITLE_SIZE if len(self.title) < 90 else 20), True

    def _make_room(self, height: float) -> None:
        if height > BOTTOM - TOP:
            raise Refused(f"A paragraph or row under “{self.title}” is too long for a slide.")
        if self.slide is None or self.top + height > BOTTOM:
            self._start_slide()

    def _add_paragraph(self, spans: list[Span], depth: int, marker: Any) -> None:
        indent = 30 * (depth + 1)
        height = _height("".join(x.text for x in spans), TEXT_SIZE, TEXT_WIDTH - 15 - indent) + 8
        self._make_room(height)
        if self.body is None:
            self.body = self.slide.placeholders[1]
            if self.body.text_frame.text:
                self.body = self.slide.shapes.add_textbox(0, 0, 0, 0)
            _place(self.body, MARGIN, self.top, TEXT_WIDTH, 8)
            frame = self.body.text_frame
            frame.word_wrap, frame.auto_size = True, MSO_AUTO_SIZE.NONE
            paragraph = frame.paragraphs[0]
        else:
            paragraph = self.body.text_frame.add_paragraph()
        paragraph.level = min(max(depth, 0), 8)
        paragraph.space_before, paragraph.space_after = Pt(0), Pt(8)
        settings = paragraph._p.get_or_add_pPr()
        settings.set("marL", str(Pt(indent)))
        settings.set("indent", "0" if marker is None else str(-Pt(30)))
        settings.append(OxmlElement("a:buNone") if marker is None else marker)
        for span in spans:
            _add_span(paragraph, span)
        self.body.height += Pt(height)
        self.top += height

    def _add_picture(self, span: Span) -> None:
        self._make_room(LEAST_PICTURE_HEIGHT)
        picture = self.slide.shapes.add_picture(io.BytesIO(self.find_picture(span.picture)), 0, 0)
        width, height = picture.width.pt, picture.height.pt
        scale = min(1.5, TEXT_WIDTH / width, (BOTTOM - self.top) / height)
        _place(picture, (WIDTH - width * scale) / 2, self.top, width * scale, height * scale)
        picture._element.nvPicPr.cNvPr.set("descr", span.text)
        self.body, self.top = None, self.top + height * scale + GAP

    def add_table(self, rows: list[list[str]]) -> None:
        """A long table goes on over several slides, each with the header."""
        widths = [TEXT_WIDTH * share for share in markdown.column_shares(rows, TABLE_CHARACTERS)]
        size = TABLE_SIZE if len(widths) <= 8 else 10
        heights = [
            8
            + max(map(_height, row or [""], [size] * len(widths), (max(x - 15, 5) for x in widths)))
            for row in rows
        ]
        numeric, left = markdown.number_columns(rows), list(range(1, len(rows)))
        while True:
            self._make_room(heights[0] + sum(heights[at] for at in left[:1]))
            shown, height = [0], heights[0]
            while left and (len(shown) == 1 or self.top + height + heights[left[0]] <= BOTTOM):
                shown.append(left.pop(0))
                height += heights[shown[-1]]
            box = (Pt(each) for each in (MARGIN, self.top, TEXT_WIDTH, height))
            table = self.slide.shapes.add_table(len(shown), len(widths), *box).table
            for column, width in zip(table.columns, widths, strict=True):
                column.width = Pt(width)
            for added, at in zip(table.rows, shown, strict=True):
                added.height = Pt(heights[at])
                _fill_row(added, rows[at], size, numeric)
            self.body, self.top = None, self.top + height + GAP
            if not left:
                return
            self._start_slide()


def _marker(paragraph: SyntaxTreeNode) -> Any:
    """The bullet or number of a list item's first paragraph. None for any other."""
    item = paragraph.parent
    if not item or not item.parent or item.type != "list_item" or paragraph.previous_sibling:
        return None
    if item.parent.type == "bullet_list":
        (marker := OxmlElement("a:buChar")).set("char", "•")
        return marker
    # Each item states its own number, so that the count goes on over slides.
    number = int(item.parent.attrs.get("start", 1)) + item.parent.children.index(item)
    (marker := OxmlElement("a:buAutoNum")).set("type", "arabicPeriod")
    marker.set("startAt", str(min(max(number, 1), 32_767)))
    return marker


def _add_span(paragraph: Any, span: Span) -> None:
    if span.text == "\n":
        paragraph.add_line_break()
        return
    run = paragraph.add_run()
    run.text, run.font.size = span.text, Pt(TEXT_SIZE)
    run.font.bold, run.font.italic = "strong" in span.styles, "em" in span.styles
    if "s" in span.styles:
        run._r.get_or_add_rPr().set("strike", "sngStrike")
    if "code_inline" in span.styles:
        run.font.name = "Consolas"
    if span.link:
        run.hyperlink.address = span.link


def _fill_row(added: Any, row: list[str], size: int, numeric: set[int]) -> None:
    for at, cell in enumerate(added.cells):
        cell.text, cell.vertical_anchor = (
            xml_safe("".join(row[at : at + 1])) or " ",
            MSO_ANCHOR.MIDDLE,
        )
        for paragraph in cell.text_frame.paragraphs:
            paragraph.alignment = PP_ALIGN.RIGHT if at in numeric else PP_ALIGN.LEFT
            for run in paragraph.runs:
                run.font.size = Pt(size)
