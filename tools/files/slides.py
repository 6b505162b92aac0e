"""Reading PowerPoint files: each slide's text, tables, charts, diagrams and speaker's notes."""

from collections.abc import Iterator

from lxml import etree

from tools.files.content import (
    Block,
    CellBudget,
    Document,
    Paragraph,
    Table,
    as_cell,
    linked,
    subscript,
    superscript,
)
from tools.files.office import RELATION, Element, Package, read_graphics
from tools.files.word_numbering import spell_number

_NUMBER_STYLES = {
    "alphaLc": "lowerLetter",
    "alphaUc": "upperLetter",
    "romanLc": "lowerRoman",
    "romanUc": "upperRoman",
}
# How the parts of an equation are written on one line.
_MATH = {
    "num": "({})/",
    "den": "({})",
    "sup": "^({})",
    "sub": "_({})",
    "deg": "[{}]",
    "rad": "√({})",
    "mr": "[{}]",
}


def read_slides(content: bytes) -> list[Document]:
    package = Package(content)
    main = package.main_part("ppt/presentation.xml")
    relations = package.relations(main)
    listed = package.xml(main).iterfind("{*}sldIdLst/{*}sldId")
    if not main.startswith("ppt/"):
        raise ValueError("It is another kind of Office file.")
    parts = [relations[each.get(f"{RELATION}id")][1] for each in listed]
    return [Document(list(_slide(package, part))) for part in parts]


def _slide(package: Package, part: str) -> Iterator[Block]:
    slide = package.xml(part)
    links = {key: to for key, (kind, to) in package.relations(part).items() if kind == "hyperlink"}
    if slide.get("show") in ("0", "false"):
        yield Paragraph("[This slide is hidden.]")
    shapes = slide.iter("{*}sp", "{*}graphicFrame", "{*}pic")
    for shape in sorted(filter(_is_shown, shapes), key=lambda each: not _is_title(each)):
        if etree.QName(shape).localname == "pic":
            about = shape.find(".//{*}cNvPr").get("descr")
            yield Paragraph(f"[Picture: {about}]" if about else "[Picture]")
        yield from _paragraphs(shape, links)
        yield from read_graphics(package, part, shape)
        rows = (
            [as_cell(_paragraphs(cell, links)) for cell in row.iterfind("{*}tc")]
            for row in shape.iter("{*}tr")
        )
        if grid := CellBudget().trim_rows(rows):
            yield Table(grid)
    if notes := package.related(part, "notesSlide"):
        for shape in package.xml(notes).iter("{*}sp"):
            if _role(shape) == "body" and (text := as_cell(_paragraphs(shape, {}))):
                yield Paragraph(f"Speaker's notes: {text}")


def _is_shown(shape: Element) -> bool:
    owners = (shape, *shape.iterancestors("{*}grpSp"))
    about = (each for owner in owners for each in owner.iterfind("*/{*}cNvPr"))
    return not any(each.get("hidden") in ("1", "true") for each in about)


def _role(shape: Element) -> str:
    return next((each.get("type", "") for each in shape.iter("{*}ph")), "")


def _is_title(shape: Element) -> bool:
    return _role(shape) in ("title", "ctrTitle")


def _paragraphs(shape: Element, links: dict[str, str]) -> Iterator[Paragraph]:
    counts: dict[int, int] = {}
    for paragraph in shape.iterfind("{*}txBody/{*}p"):
        if not (text := "".join(_text(each, links) for each in paragraph).strip()):
            continue
        depth = next((int(each.get("lvl", 0)) for each in paragraph.iterfind("{*}pPr")), 0)
        numbered = paragraph.find("{*}pPr/{*}buAutoNum")
        counts = {at: count for at, count in counts.items() if at < depth + (numbered is not None)}
        if numbered is None:
            has_bullet = depth > 0 or paragraph.find("{*}pPr/{*}buChar") is not None
            yield Paragraph(text, int(_is_title(shape)), depth + 1 if has_bullet else 0)
        else:
            counts[depth] = counts.get(depth, 0) + 1
            number = int(numbered.get("startAt", 1)) + counts[depth] - 1
            style = _NUMBER_STYLES.get(numbered.get("type", "")[:7], "decimal")
            yield Paragraph(f"{spell_number(number, style)}. {text}")


def _text(element: Element, links: dict[str, str]) -> str:
    kind = etree.QName(element).localname
    if kind in ("t", "br"):
        return "\n" if kind == "br" else element.text or ""
    if kind == "chr":
        return next(iter(element.attrib.values()), "")
    parts = [_text(each, links) for each in element]
    if kind == "d":
        return f"({', '.join(filter(None, parts))})"
    text = (", " if kind == "mr" else "").join(parts)
    for style in element.iterfind("{*}rPr") if text else ():
        if height := int(style.get("baseline", "0").rstrip("%")):
            text = superscript(text) if height > 0 else subscript(text)
        if style.get("strike", "noStrike") != "noStrike":
            text = f"~~{text}~~"
        for link in style.iterfind("{*}hlinkClick"):
            text = linked(text, links.get(link.get(f"{RELATION}id"), ""))
    return _MATH.get(kind, "{}").format(text) if text else ""
