"""The text that a browser shows of an HTML page, with its links.

All of it is kept. Libraries that look for a page's main article drop prices, dates and short pages.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urljoin

from lxml import etree

from tools.files.content import (
    Block,
    CellBudget,
    Document,
    Paragraph,
    Table,
    UnreadableFile,
    as_cell,
    linked,
    subscript,
    superscript,
)
from tools.files.office import Element
from tools.files.word_numbering import spell_number

_UNSEEN = {"script", "style", "template", "noscript", "svg", "iframe", "datalist", "annotation"}
_HEADINGS = {"title": 1, "h1": 1, "h2": 2, "h3": 3, "h4": 4, "h5": 5, "h6": 6}
_BLOCKS = {
    *_HEADINGS,
    *"""
    address article aside blockquote body caption center dd details div dl dt fieldset figcaption
    figure footer form header hr legend li main nav ol p pre section summary table td th tr ul
    """.split(),  # noqa: SIM905
}
_LIST_STYLES = {"a": "lowerLetter", "A": "upperLetter", "i": "lowerRoman", "I": "upperRoman"}
_HIDING = re.compile(r"(?:^|;)\s*(?:display\s*:\s*none|visibility\s*:\s*(?:hidden|collapse))", re.I)
_SHOWING = re.compile(r"display\s*:\s*(?!none)\w|visibility\s*:\s*visible", re.I)
# Layouts and animations set these on what holds visible things, so they count only on bare text.
_SHRINKING = re.compile(r"(?:^|;)\s*(?:font-size|opacity)\s*:\s*0[a-z%]*\s*(?:;|!|$)", re.I)
_NAME = re.compile(r"[.#](?:[\w-]|\\.)+")
_BREAK = "\u2028"


def read_web_page(html: str, address: str = "") -> Document:
    """`address` is where it came from, which completes its links."""
    parser = etree.HTMLParser(
        encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True
    )
    # Browsers show what follows the closing tags.
    html = re.sub(r"</(?:body|html)\s*>", "", html, flags=re.IGNORECASE)
    root = etree.fromstring(html.encode(errors="replace"), parser) if html.strip() else None
    if root is None:
        return Document([])
    try:
        if any(each.level == etree.ErrorLevels.FATAL for each in parser.error_log):
            raise RecursionError
        return Document(_Page(root, address).blocks(root))
    except RecursionError:
        raise UnreadableFile("The page's elements are nested too deeply to read.") from None


def _hiding_names(root: Element) -> tuple[set[str], set[str]]:
    """The classes and ids that the page's own styles always hide, and those that they may show."""
    hiding, showing = set(), set()
    for style in root.iter("style"):
        css = re.sub(r"/\*.*?(?:\*/|\Z)", "", style.text or "", flags=re.DOTALL)
        opened = ["@print"] if "print" in style.get("media", "") else []
        for text, brace in re.findall(r"([^{}]*)([{}]|\Z)", css):
            if brace == "{":
                opened.append(text.rpartition(";")[2])
            elif brace and opened:
                selectors = opened.pop()
                if _SHOWING.search(text):
                    showing |= {each.replace("\\", "") for each in _NAME.findall(selectors)}
                elif _HIDING.search(text) and not opened:
                    hiding |= {each.strip() for each in selectors.split(",")}
    return hiding, showing


class _Page:
    def __init__(self, root: Element, address: str) -> None:
        self._hiding, self._showing = _hiding_names(root)
        self._budget = CellBudget()
        self._address = address
        self._address = self._resolve(next((e.get("href", "") for e in root.iter("base")), ""))

    def blocks(self, element: Element) -> list[Block]:
        """What is within the element."""
        blocks: list[Block] = []
        line: list[str] = []
        for piece in [*self._within(element), None]:
            if isinstance(piece, str):
                line.append(piece)
                continue
            rows = (" ".join(each.split()) for each in "".join(line).split(_BREAK))
            text, line = "\n".join(filter(None, rows)), []
            blocks += [Paragraph(text)] if text else []
            blocks += [piece] if piece else []
        return blocks

    def _within(self, element: Element) -> Iterator[str | Block | None]:
        """Pieces of a line, whole blocks, and None where a line ends."""
        yield element.text or ""
        number = int(start) if re.fullmatch(r"-?\d{1,9}", start := element.get("start", "")) else 1
        for child in element:
            if self._is_hidden(child):
                pass
            elif child.tag == "li":
                own = child.get("value", "")
                number = int(own) if re.fullmatch(r"-?\d{1,9}", own) else number
                yield from self._item(child, number)
                number += -1 if element.get("reversed") is not None else 1
            elif child.tag in _BLOCKS:
                yield from (None, *self._block(child))
            else:
                yield from self._inline(child)
            yield child.tail or ""

    def _is_hidden(self, element: Element) -> bool:
        style = element.get("style", "")
        if element.tag in _UNSEEN or element.get("hidden") is not None or _HIDING.search(style):
            return True
        if (element.tag == "dialog" and element.get("open") is None) or (
            not len(element) and _SHRINKING.search(style)
        ):
            return True
        names = {f".{each}" for each in element.get("class", "").split()}
        names |= {f"#{element.get('id')}"}
        is_named = (names | {element.tag + each for each in names}) & self._hiding
        return bool(is_named) and not names & self._showing and not _SHOWING.search(style)

    def _block(self, element: Element) -> list[Block]:
        if element.tag == "table" and (table := self._table(element)) is not None:
            return table
        if element.tag == "pre":
            pieces = self._within(element)
            text = "".join(
                p if isinstance(p, str) else as_cell([p] if p else []) + "\n" for p in pieces
            )
            return [Paragraph(text.replace(_BREAK, "\n").strip("\n"))] if text.strip() else []
        blocks = self.blocks(element)
        if element.tag in _HEADINGS and blocks:
            return [Paragraph(" ".join(as_cell(blocks).split()), _HEADINGS[element.tag])]
        return blocks

    def _item(self, item: Element, number: int) -> Iterator[Block | None]:
        yield None
        blocks, owner = self.blocks(item), item.getparent()
        if blocks and isinstance(first := blocks[0], Paragraph) and not first.bullet:
            if owner.tag == "ol":
                label = spell_number(number, _LIST_STYLES.get(owner.get("type"), "decimal"))
                blocks[0] = Paragraph(f"{label}. {first.text}", first.heading)
            else:
                depth = max(len(list(item.iterancestors("ul", "ol"))), 1)
                blocks[0] = Paragraph(first.text, first.heading, depth)
        yield from blocks

    def _table(self, table: Element) -> list[Block] | None:
        """None for one that only lays out a page, or that holds text outside its cells."""
        rows = table.xpath("thead/tr") + table.xpath("tr|tbody/tr") + table.xpath("tfoot/tr")
        is_layout = table.get("role") == "presentation" or table.find(".//table") is not None
        has_strays = table.xpath(
            "(.|tr|*/tr|thead|tbody|tfoot)/node()[normalize-space()]"
            "[not(self::tr|self::td|self::th|self::thead|self::tbody|self::tfoot|self::caption)]"
        )
        if is_layout or has_strays or all(len(row) < 2 for row in rows):
            return None
        rows = [row for row in rows if not any(map(self._is_hidden, (row, row.getparent())))]
        captions = [each for caption in table.iterfind("caption") for each in self.blocks(caption)]
        grid = self._budget.trim_rows(self._grid(rows))
        return [*captions, Table(grid)] if grid else captions

    def _grid(self, rows: list[Element]) -> Iterator[list[str]]:
        """A merged cell keeps its height and width, so that the others stay in place."""
        covered_until: dict[int, int] = {}
        for index, cells in enumerate(rows):
            row: list[str] = []
            for cell in (each for each in cells if not self._is_hidden(each)):
                while covered_until.get(len(row), 0) > index:
                    row.append("")
                self._budget.spend(_span(cell, "colspan"))
                for column in range(len(row), len(row) + _span(cell, "colspan")):
                    covered_until[column] = index + _span(cell, "rowspan")
                row.append(as_cell(self.blocks(cell)))
            yield row

    def _inline(self, element: Element) -> Iterator[str | Block | None]:
        tag = element.tag
        if tag in ("br", "img", "input", "select"):
            yield _BREAK if tag == "br" else f" {_caption(element)} "
            return
        pieces = list(self._within(element))
        link = element.get("href", "") if tag == "a" else ""
        address = "" if link.startswith("#") or not link else self._resolve(link)
        if not all(isinstance(each, str) for each in pieces):
            yield from (*pieces, linked("", address))
            return
        text = "".join(map(str, pieces))
        if tag in ("sup", "sub"):
            text = (
                text if text.startswith("[") else (superscript if tag == "sup" else subscript)(text)
            )
        elif tag in ("s", "del", "strike") and text.strip():
            text = f"~~{text}~~"
        yield f" {text} " if tag == "button" else linked(text, address if text.strip() else "")

    def _resolve(self, link: str) -> str:
        with suppress(ValueError):
            if not re.match(r"\s*(javascript|data):", link, re.IGNORECASE):
                return urljoin(self._address, link.strip())
        return ""


def _span(cell: Element, attribute: str) -> int:
    text = cell.get(attribute, "").strip()
    return int(text) if re.fullmatch(r"[1-9]\d{0,2}", text) else 1


def _caption(element: Element) -> str:
    """What a picture or a form's field shows."""
    if element.tag == "img":
        return f"[Picture: {alt}]" if (alt := element.get("alt", "").strip()) else ""
    if element.tag == "select":
        options = element.findall(".//option[@selected]") or element.findall(".//option")[:1]
        return ", ".join(each.text or "" for each in options)
    if (kind := element.get("type", "").lower()) in ("checkbox", "radio"):
        return "☐" if element.get("checked") is None else "☒"
    return "" if kind in ("hidden", "password") else element.get("value", "")
