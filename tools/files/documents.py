"""Reading Word files, with pandoc.

pandoc gives a document's structure, and leaves out some of what Word shows: automatic numbers,
headers and footers, text boxes, charts and form fields. So these are first put into the text.
"""

import io
import json
import re
import subprocess
import unicodedata
import zipfile
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import distribution
from typing import Any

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
from tools.files.office import RELATION, Element, Package, read_graphics
from tools.files.word_numbering import BULLET, Numbering, Styles, W, is_on, setting

MAX_PARAGRAPHS = 100_000

PANDOC = str(distribution("pypandoc-binary").locate_file("pypandoc/files/pandoc"))

# Carries a paragraph's levels of heading and bullet through pandoc. No text holds a noncharacter.
_MARK = "\ufdd0"
_MARKED = re.compile(rf"{_MARK}(\d)(\d)")
_PAGE_NUMBER = re.compile(r"\W*(\d{1,3}|[ivx]{1,5})?\W*")
_PREFIXES = {
    "w": W[1:-1],
    "r": RELATION[1:-1],
    "m": "http://schemas.openxmlformats.org/officeDocument/2006/math",
}
# In twentieths of a point. Word makes such columns where rows' borders do not quite meet.
_SLIVER_WIDTH = 100
_DRAWINGS = (f"{W}drawing", f"{W}pict", f"{W}object")


def read_word(content: bytes) -> Document:
    prepared, letters = _as_shown(Package(content))
    converted = subprocess.run(  # noqa: S603
        [PANDOC, "--sandbox", "--from=docx", "--to=json", "--track-changes=accept"],
        input=prepared,
        stdout=subprocess.PIPE,
        check=True,
    )
    text = _PandocText()
    blocks = list(text.blocks(json.loads(converted.stdout)["blocks"]))
    notes = [Paragraph(f"[^{number}]: {note}") for number, note in enumerate(text.notes, 1)]
    if letters - _count_letters(as_cell(blocks)):
        blocks.insert(0, Paragraph("[Some of this document's text could not be read.]"))
    return Document([*blocks, *notes])


def _count_letters(text: str) -> Counter[str]:
    counted = Counter(unicodedata.normalize("NFKD", text))
    return Counter({each: count for each, count in counted.items() if each.isalnum()})


def _as_shown(package: Package) -> tuple[bytes, Counter[str]]:
    """The same document, with all that Word shows in plain paragraphs. And its body's letters."""
    main = package.main_part("word/document.xml")
    paths = {kind: package.related(main, kind) for kind in ("styles", "numbering", "settings")}
    shared = {kind: package.xml(path) if path else None for kind, path in paths.items()}
    styles = Styles(shared["styles"])
    numbering = Numbering(shared["numbering"], styles)

    def prepare(part: str) -> Element:
        root = package.xml(part)
        _check_length(root)
        _remove_unseen(root, styles)
        _write_out_drawings(root, package, part)
        _write_out_fields(root)
        for table in list(root.iter(f"{W}tbl")):
            _square_up(table)
        for paragraph in root.iter(f"{W}p"):
            _write_out_label(paragraph, styles, numbering)
        # By styles, pandoc would move titles and captions, and make lists of its own.
        etree.strip_elements(root, f"{W}pStyle", f"{W}numPr", f"{W}ind")
        return root

    notes = filter(None, (package.related(main, kind) for kind in ("footnotes", "endnotes")))
    roots = {part: prepare(part) for part in (main, *notes)}
    body, relations = roots[main].find(f"{W}body"), package.relations(main)
    seen = set()
    for reference in _margins_in_use(body, is_on(setting(shared["settings"], "evenAndOddHeaders"))):
        margin = prepare(relations[reference.get(f"{RELATION}id")][1])
        etree.strip_tags(margin, f"{W}hyperlink")  # their ids mean other things in the body
        words = "".join(each.text or "" for each in margin.iter(f"{W}t")).strip()
        if words not in seen and not _PAGE_NUMBER.fullmatch(words):
            seen.add(words)
            kind = "header" if reference.tag == f"{W}headerReference" else "footer"
            body.extend([_element("p", _run(f"[Page {kind}]")), *margin])
    if paths["styles"]:
        roots[paths["styles"]] = shared["styles"]
    letters = _count_letters(_MARKED.sub("", "".join(t.text or "" for t in body.iter(f"{W}t"))))
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as archive:
        for part in package.names:
            if part in roots:
                archive.writestr(part, _serialize(roots[part]))
            elif part.endswith(".rels"):
                archive.writestr(part, package.read(part))
    return copy.getvalue(), letters


def _check_length(root: Element) -> None:
    if root.xpath("count(//w:p)", namespaces=_PREFIXES) > MAX_PARAGRAPHS:
        raise UnreadableFile(f"A document may have {MAX_PARAGRAPHS:,} paragraphs. Split it.")


def _serialize(root: Element) -> bytes:
    """With the prefixes that Word gives its namespaces, which pandoc relies on."""
    copy = etree.Element(root.tag, nsmap=_PREFIXES)
    copy.extend(root)
    return etree.tostring(copy, encoding="utf-8")


def _margins_in_use(body: Element, has_even_pages: bool) -> Iterator[Element]:
    for each in list(body.iter(f"{W}headerReference", f"{W}footerReference")):
        is_shown = {"first": is_on(setting(each.getparent(), "titlePg")), "even": has_even_pages}
        if is_shown.get(each.get(f"{W}type"), True):
            yield each


def _remove_unseen(root: Element, styles: Styles) -> None:
    """Hidden text, what was deleted or moved away, and the formatting from before a change."""
    etree.strip_elements(root, f"{W}pPrChange", f"{W}rPrChange", f"{W}sectPrChange")
    for row in root.findall(f".//{W}trPr/{W}del/../.."):
        row.getparent().remove(row)
    for change in list(root.iter(f"{W}del", f"{W}moveFrom")):
        if len(change):
            change.getparent().remove(change)
    can_hide = any(
        each.find(f".//{W}vanish") is not None for each in (root, *styles.by_id.values())
    )
    for paragraph in list(root.iter(f"{W}p")) if can_hide else ():
        for run in list(paragraph.iter(f"{W}r")):
            own = styles.inherited(run, setting(run, "rPr/rStyle"), "rPr/vanish")
            shared = styles.inherited(paragraph, setting(paragraph, "pPr/pStyle"), "rPr/vanish")
            if is_on(shared if own is None else own):
                run.getparent().remove(run)


def _write_out_drawings(root: Element, package: Package, part: str) -> None:
    # From the last, so that a drawing within a text box is done before the box.
    for drawing in reversed(list(root.iter(*_DRAWINGS))):
        boxed = [each for box in drawing.iter(f"{W}txbxContent") for each in box]
        graphics = as_cell(read_graphics(package, part, drawing)).splitlines()
        word_art = [each.get("string", "") for each in drawing.iter("{*}textpath")]
        added = boxed + [_element("p", _run(line)) for line in graphics + word_art]
        run = next(drawing.iterancestors(f"{W}r"), drawing)
        if next(drawing.iter("{*}blip", "{*}imagedata"), None) is not None and not graphics:
            about = next((each.get("descr") for each in drawing.iter("{*}docPr")), None)
            kind = "Embedded object" if drawing.tag == f"{W}object" else "Picture"
            run.addnext(_run(f"[{kind}: {about}]" if about else f"[{kind}]"))
        paragraph = next(drawing.iterancestors(f"{W}p"), run)
        drawing.getparent().remove(drawing)
        for each in reversed(added):
            paragraph.addnext(each)


def _write_out_fields(root: Element) -> None:
    for field in list(root.iter(f"{W}checkBox", f"{W}ddList")):
        if field.tag == f"{W}checkBox":
            state = setting(field, "checked")
            text = "☒" if is_on(setting(field, "default") if state is None else state) else "☐"
        else:
            options = [each.get(f"{W}val") for each in field.iterfind(f"{W}listEntry")]
            at = int(setting(field, "result") or setting(field, "default") or 0)
            text = "".join(options[at : at + 1])
        next(field.iterancestors(f"{W}r")).addprevious(_run(text))
    for chunk in list(root.iter(f"{W}altChunk")):
        chunk.addnext(_element("p", _run("[An inserted file was not read. Save it in Word.]")))
    # pandoc skips some of what these wrap.
    etree.strip_elements(root, f"{W}sdtPr", f"{W}sdtEndPr", f"{W}rt", f"{W}rubyPr")
    wrappers = (
        "ins",
        "moveTo",
        "fldSimple",
        "customXml",
        "smartTag",
        "sdt",
        "sdtContent",
        "dir",
        "bdo",
    )
    etree.strip_tags(root, *(W + each for each in wrappers), "{*}AlternateContent", "{*}Choice")
    for ruby in list(root.iter(f"{W}ruby")):
        ruby.getparent().addnext(_run("".join(ruby.itertext()).strip()))
        ruby.getparent().remove(ruby)


def _square_up(table: Element) -> None:
    """Give each row a cell for each column, so that merged cells leave the others in place.

    pandoc drops the cells that go beyond the width that a table states.
    """
    stated = [each.get(f"{W}w", "") for each in table.iterfind(f"{W}tblGrid/{W}gridCol")]
    slivers = [at for at, w in enumerate(stated) if w.isdigit() and 0 < int(w) < _SLIVER_WIDTH]
    counts = {}
    for row in table.iterfind(f"{W}tr"):
        place, count = int(setting(row, "trPr/gridBefore") or 0), 0
        for cell in row.findall(f"{W}tc"):
            gap = max(place - bisect_left(slivers, place) - count, 0)
            for _ in range(gap):
                cell.addprevious(_element("tc", _element("p")))
            place += int(setting(cell, "tcPr/gridSpan") or 1)
            count += gap + 1
        counts[row] = count
    width = max(counts.values(), default=1)
    for row, count in counts.items():
        row.extend(_element("tc", _element("p")) for _ in range(width - count))
    for each in table.xpath("w:tblGrid|w:tr/w:trPr|w:tr/w:tc/w:tcPr", namespaces=_PREFIXES):
        each.getparent().remove(each)
    table.insert(0, _element("tblGrid", *(_element("gridCol") for _ in range(width))))
    for column in table[0]:
        column.set(f"{W}w", "1000")


def _write_out_label(paragraph: Element, styles: Styles, numbering: Numbering) -> None:
    if paragraph.find(f"{W}pPr") is None:
        return
    is_gone = any(setting(paragraph, f"pPr/rPr/{each}") is not None for each in ("del", "moveFrom"))
    is_empty = next(paragraph.iter("{*}t"), None) is None
    if is_empty and (is_gone or is_on(setting(paragraph, "pPr/rPr/vanish"))):
        return
    label, depth = numbering.label(paragraph)
    names = (setting(each, "name") or "" for each in styles.chain(setting(paragraph, "pPr/pStyle")))
    titles = filter(None, (re.fullmatch(r"title|heading (\d)", name.lower()) for name in names))
    heading = next((int(title[1] or 1) for title in titles), 0)
    bullet = min(depth + 1, 9) if label == BULLET else 0
    if heading or label:
        number = f"{label} " if label and not bullet else ""
        paragraph.find(f"{W}pPr").addnext(_run(f"{_MARK}{heading}{bullet}{number}"))


def _element(name: str, *children: Element) -> Element:
    element = etree.Element(W + name)
    element.extend(children)
    return element


def _run(text: str) -> Element:
    run = _element("r", _element("t"))
    run[0].text = text
    return run


class _PandocText:
    """Turns pandoc's tree into blocks. Its own writers would escape or pad the text."""

    def __init__(self) -> None:
        self.notes: list[str] = []

    def blocks(self, nodes: list[Any]) -> Iterator[Block]:
        for node in nodes:
            match node["t"], node.get("c"):
                case "Table", [_, (_, caption), _, (_, head), bodies, (_, foot)]:
                    yield from self.blocks(caption)
                    rows = head + [row for body in bodies for row in body[2] + body[3]] + foot
                    cells = ([as_cell(self.blocks(cell[4])) for cell in row] for _, row in rows)
                    if grid := CellBudget().trim_rows(cells):
                        yield Table(grid)
                case "HorizontalRule", _:
                    pass
                case "Para" | "Plain", inlines:
                    text = self._text(inlines)
                    heading, bullet = map(int, next(iter(_MARKED.findall(text)), "00"))
                    if text := _MARKED.sub("", text).strip():
                        yield Paragraph(text, heading, bullet)
                case "BlockQuote", children:
                    yield from self.blocks(children)
                case kind, _:
                    raise ValueError(f"pandoc gave a {kind}.")

    def _text(self, nodes: list[Any]) -> str:
        return "".join(self._inline(node["t"], node.get("c")) for node in nodes)

    def _inline(self, kind: str, content: Any) -> str:
        match kind:
            case "Space" | "SoftBreak" | "LineBreak" | "Str":
                return content or ("\n" if kind == "LineBreak" else " ")
            case "Superscript" | "Subscript":
                return (superscript if kind == "Superscript" else subscript)(self._text(content))
            case "Strikeout":
                return f"~~{self._text(content)}~~"
            case "Math" | "Code" | "RawInline":
                return f"${content[1]}$" if kind == "Math" and "\\" in content[1] else content[1]
            case "Note":
                self.notes.append(as_cell(self.blocks(content)))
                return f"[^{len(self.notes)}]"
            case "Link":
                address = content[2][0]
                return linked(self._text(content[1]), "" if address.startswith("#") else address)
            case "Span" | "Cite" | "Image" | "Quoted":
                return self._text(content[1])
            case _:
                return self._text(content)
