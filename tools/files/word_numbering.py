"""The numbers that Word puts before paragraphs, which are not in their text."""

import re
from collections import defaultdict
from collections.abc import Iterator

from tools.files.office import Element

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
BULLET = "•"

_ROMAN = list(
    zip(
        (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1),
        ("m", "cm", "d", "cd", "c", "xc", "l", "xl", "x", "ix", "v", "iv", "i"),
        strict=True,
    )
)


def setting(element: Element | None, path: str) -> str | None:
    """The value of the first element at a path such as "pPr/pStyle". "" if it has none."""
    found = None if element is None else element.find(W + path.replace("/", f"/{W}"))
    return None if found is None else found.get(f"{W}val", "")


def is_on(value: str | None) -> bool:
    return value not in (None, "0", "false", "off")


def spell_number(number: int, style: str) -> str:
    """In one of Word's numbering styles. Those of other scripts come as digits."""
    if style.endswith("Letter") and 0 < number < 1_000:
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    elif style.endswith("Roman") and 0 < number < 4_000:
        text = ""
        for worth, letters in _ROMAN:
            times, number = divmod(number, worth)
            text += letters * times
    else:
        text = {"none": "", "decimalZero": f"{number:02}"}.get(style, str(number))
    return text.upper() if style.startswith("upper") else text


class Styles:
    def __init__(self, root: Element | None) -> None:
        found = [] if root is None else root.findall(f"{W}style")
        self.by_id = {each.get(f"{W}styleId"): each for each in found}

    def chain(self, style_id: str | None) -> Iterator[Element]:
        """The style, and then those that it is based on."""
        seen = set()
        while style_id in self.by_id and style_id not in seen:
            seen.add(style_id)
            yield self.by_id[style_id]
            style_id = setting(self.by_id[style_id], "basedOn")

    def inherited(self, element: Element, style_id: str | None, path: str) -> str | None:
        """A paragraph's or run's own setting, or else that of its style."""
        values = (setting(each, path) for each in (element, *self.chain(style_id)))
        return next((value for value in values if value is not None), None)


class Numbering:
    """Give it each paragraph, in the document's order."""

    def __init__(self, root: Element | None, styles: Styles) -> None:
        parts = [] if root is None else list(root)
        self._styles = styles
        self._lists = {p.get(f"{W}numId"): p for p in parts if p.tag == f"{W}num"}
        self._schemes = {p.get(f"{W}abstractNumId"): p for p in parts if p.tag == f"{W}abstractNum"}
        # Lists of one scheme count on together, unless one says where it starts.
        self._counts: dict[Element, dict[int, int]] = defaultdict(dict)
        self._started: set[tuple[str | None, int]] = set()

    def label(self, paragraph: Element) -> tuple[str, int]:
        """Its number or `BULLET`, empty if it has neither, and its depth from 0."""
        style = setting(paragraph, "pPr/pStyle")
        list_id = self._styles.inherited(paragraph, style, "pPr/numPr/numId")
        if (scheme := self._scheme(list_id)) is None:
            return "", 0
        levels = {int(each.get(f"{W}ilvl")): each for each in scheme.iterfind(f"{W}lvl")}
        starts = {}
        for override in self._lists[list_id].iterfind(f"{W}lvlOverride"):
            at = int(override.get(f"{W}ilvl"))
            levels.update((at, each) for each in override.iterfind(f"{W}lvl"))
            starts[at] = setting(override, "startOverride")
        by_style = (at for at, each in levels.items() if style and setting(each, "pStyle") == style)
        depth = int(self._styles.inherited(paragraph, style, "pPr/numPr/ilvl") or next(by_style, 0))
        if depth not in levels:
            return "", 0
        counts = self._counts[scheme]
        if starts.get(depth) and (list_id, depth) not in self._started:
            counts.pop(depth, None)
        self._started.add((list_id, depth))
        for at, level in levels.items():
            start = int(starts.get(at) or setting(level, "start") or 0)
            if at == depth:
                counts[at] = counts.get(at, start - 1) + 1
            elif at < depth:
                counts.setdefault(at, start)
            elif depth < int(setting(level, "lvlRestart") or at):
                counts.pop(at, None)
        return _spell_label(levels, depth, counts), depth

    def _scheme(self, list_id: str | None, *, follow: bool = True) -> Element | None:
        scheme = self._schemes.get(setting(self._lists.get(list_id), "abstractNumId"))
        if follow and (link := setting(scheme, "numStyleLink")):
            linked = setting(self._styles.by_id.get(link), "pPr/numPr/numId")
            return self._scheme(linked, follow=False)
        return scheme


def _spell_label(levels: dict[int, Element], depth: int, counts: dict[int, int]) -> str:
    pattern = setting(levels[depth], "lvlText") or ""
    if setting(levels[depth], "numFmt") == "bullet":
        # A box to tick says something. Other bullets are mostly letters of symbol fonts.
        return pattern if pattern in ("☐", "☒", "☑") else BULLET * bool(pattern.strip())
    is_legal = is_on(setting(levels[depth], "isLgl"))

    def spell(place: re.Match[str]) -> str:
        at = int(place[1]) - 1
        style = setting(levels.get(at), "numFmt") or "decimal"
        is_forced = is_legal and not style.startswith("decimal")
        return spell_number(counts.get(at, 1), "decimal" if is_forced else style)

    return re.sub(r"%(\d)", spell, pattern).strip()
