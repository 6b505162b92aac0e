"""What Office files have in common: XML parts in a zip archive, and drawings."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from lxml import etree

from tools.files.content import Block, Paragraph, Table, UnreadableFile
from tools.files.number_formats import format_number, is_date, serial_to_moment

# Real files pack to a twentieth or so. This refuses at once what the caps would end later.
MAX_PACKING_RATIO = 200
MAX_OVERPACKED_BYTES = 10_000_000

RELATION = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_STRICT = re.compile(rb"(?<=[\"'])http://purl\.oclc\.org/ooxml/(\w+)/")
_PARSER = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)

Element = Any


class Package:
    """An Office file's parts, by their path within it."""

    def __init__(self, source: Path | bytes) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source)
        parts = self._archive.infolist()
        self._parts = {_key(each.filename): each for each in parts}
        self.names = list(self._parts)
        size, packed = sum(p.file_size for p in parts), sum(p.compress_size for p in parts)
        if size > max(MAX_OVERPACKED_BYTES, packed * MAX_PACKING_RATIO):
            raise UnreadableFile(
                f"The file unpacks to {size // 10**6:,} MB, more than {MAX_PACKING_RATIO} times "
                "its size. Remove its empty cells or paragraphs."
            )

    def open(self, part: str) -> IO[bytes]:
        return self._archive.open(self._parts[part])

    def read(self, part: str) -> bytes:
        """With the namespaces of "strict" files changed to the usual ones."""
        with self.open(part) as file:
            return _STRICT.sub(rb"http://schemas.openxmlformats.org/\1/2006/", file.read())

    def xml(self, part: str) -> Element:
        """Without the second copy that a drawing has for older programs."""
        root = etree.fromstring(self.read(part), _PARSER)
        etree.strip_elements(root, _FALLBACK, with_tail=False)
        return root

    def relations(self, part: str) -> dict[str, tuple[str, str]]:
        """By id: the kind of each thing that a part refers to, and its path or address."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        return {
            each.get("Id"): (
                each.get("Type", "").rpartition("/")[2],
                each.get("Target", "")
                if each.get("TargetMode") == "External"
                else _key(posixpath.join(folder, unquote(each.get("Target", "")))),
            )
            for each in (self.xml(listing) if listing in self._parts else ())
        }

    def related(self, part: str, kind: str) -> str | None:
        found = (path for each, path in self.relations(part).values() if each == kind)
        return next((path for path in found if path in self._parts), None)

    def main_part(self, usual: str) -> str:
        return self.related("", "officeDocument") or usual


def _key(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/")).lstrip("/").lower()


def read_graphics(package: Package, part: str, drawing: Element) -> Iterator[Block]:
    """The figures of a drawing's charts and the words of its diagrams, which are other parts."""
    for each in drawing.iter("{*}chart", "{*}relIds"):
        target = each.get(f"{RELATION}id") or each.get(f"{RELATION}dm")
        root = package.xml(package.relations(part)[target][1])
        words = ("".join(t.text or "" for t in line.iter("{*}t")) for line in root.iter("{*}p"))
        if each.get(f"{RELATION}dm"):
            yield from (Paragraph(text, bullet=1) for text in words if text.strip())
        else:
            yield Paragraph(f"[Chart] {', '.join(filter(None, words))}".strip())
            yield from _chart_figures(root)


def _chart_figures(chart: Element) -> Iterator[Table]:
    for series in chart.iter("{*}ser"):
        labels, values = _points(series, "cat", "xVal"), _points(series, "val", "yVal")
        name = " ".join(each.text or "" for each in series.iterfind("{*}tx//{*}v"))
        rows = [[labels.get(at, str(at + 1)), value] for at, value in values.items()]
        yield Table([["", name], *rows])


def _points(series: Element, *axes: str) -> dict[int, str]:
    points: dict[int, str] = {}
    for axis in (each for name in axes for each in series.iterfind(f"{{*}}{name}")):
        code = axis.findtext(".//{*}formatCode")
        for point in axis.iter("{*}pt"):
            at, text = int(point.get("idx")), point.findtext("{*}v", "")
            if code and re.fullmatch(r"-?\d+\.?\d*(E-?\d+)?", text):
                number = float(text)
                text = (
                    str(serial_to_moment(number)) if is_date(code) else format_number(number, code)
                )
            points[at] = f"{text} {points.get(at, '')}".strip()
    return points
