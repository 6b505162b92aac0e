"""Reading xlsx, xls and ods. calamine gives the values; a second look at the file gives what
calamine leaves out: how each number is shown, and the formulas that have no saved result."""

import datetime
import heapq
import io
import re
import struct
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from lxml import etree
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from tools.files import number_formats
from tools.files.content import Formula, Sheet, SheetCell, Typed, UnreadableFile
from tools.files.formats import damaged
from tools.files.office import RELATION, Element, Package

# The most that any spreadsheet program has.
MAX_COLUMNS = 16_384
EXACT_INTEGERS = 2**53

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"

# Records of an xls file (MS-XLS 2.3), and the results of a formula that may be no result: "" and 0.
_FORMULA, _BEGIN, _END, _CALCULATED_BY = 0x6, 0x809, 0xA, 0x1C1
_NO_RESULT = re.compile(rb"\x03.{5}\xff\xff|\x00{8}", re.DOTALL)

# What turns a cell's bare value into the cell that a person sees.
Look = Callable[[SheetCell], SheetCell]
# For a sheet's name: the rows that have any, in order, each with its looks by column. From 0.
Looks = Callable[[str], Iterator[tuple[int, dict[int, Look]]]]


def read_workbook(path: Path, name: str) -> Iterator[Sheet]:
    with _refusing_damage(name):
        content = path.read_bytes()
        if not zipfile.is_zipfile(path) or not content.startswith(b"PK"):
            looks: Looks = partial(_xls_looks, content)
        elif "content.xml" in (package := Package(content)).names:
            looks = partial(_ods_looks, package)
        else:
            looks = partial(_xlsx_looks, package)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    for sheet in book.sheets_metadata:
        if sheet.typ == SheetTypeEnum.WorkSheet:
            rows = _rows(name, looks(sheet.name), _values(book, sheet.name))
            yield Sheet(sheet.name, rows, sheet.visible != SheetVisibleEnum.Visible)


@contextmanager
def _refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (UnreadableFile, MemoryError):
        raise
    except Exception as error:
        # A damaged file surfaces as nearly any exception of zipfile, lxml or the libraries.
        raise damaged(name) from error


def _rows(name: str, looks: Iterator[Any], values: Iterator[Any]) -> Iterator[Any]:
    with _refusing_damage(name):
        both: Iterable[Any] = heapq.merge(values, looks, key=itemgetter(0))
        for index, parts in groupby(both, lambda each: each[0]):
            cells: list[SheetCell] = []
            for _, part in parts:
                if isinstance(part, list):
                    cells = part
                    continue
                cells += [""] * (max(part) + 1 - len(cells))
                for column, look in part.items():
                    cells[column] = look(cells[column])
            while cells and cells[-1] == "":
                cells.pop()
            if cells:
                yield index + 1, cells


def _values(book: CalamineWorkbook, name: str) -> Iterator[tuple[int, list[SheetCell]]]:
    sheet = book.get_sheet_by_name(name)
    if sheet.start is None:
        return
    margin: list[SheetCell] = [""] * sheet.start[1]
    rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
    for index, row in enumerate(rows):
        yield index, margin + [each if type(each) is str else _typed(each) for each in row]


def _typed(value: Any) -> SheetCell:
    """Dates are shown in ISO form, since 01/02/2024 means two things."""
    match value:
        case bool():
            return Typed(value, str(value).upper())
        case int() | float():
            is_whole = abs(value) < EXACT_INTEGERS and value == int(value)
            number = int(value) if is_whole else value
            return Typed(number, str(number) if is_whole else number_formats.general(value))
        case CellError():
            return value.value
        case datetime.datetime() if value.time() == datetime.time():
            return _typed(value.date())
        case datetime.timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            sign = "-" * (value.days < 0)
            return Typed(value, f"{sign}{minutes // 60}:{minutes % 60:02}:{seconds:02}")
        case _:
            return Typed(value, re.sub(r"(\.\d{3})000$", r"\1", str(value)))


def _is_number(cell: SheetCell) -> bool:
    return isinstance(cell, Typed) and type(cell.value) in (int, float)


def _formatted(code: str, from_1904: bool, cell: Any) -> SheetCell:
    if not _is_number(cell):
        return cell
    if not number_formats.is_date(code):
        return Typed(cell.value, number_formats.format_number(cell.value, code))
    try:
        return _typed(number_formats.serial_to_moment(cell.value, from_1904=from_1904))
    except OverflowError:
        return cell


def _format_look(code: str | None, from_1904: bool) -> Look | None:
    is_plain = not code or code.lower() in ("general", "@")
    return None if is_plain else partial(_formatted, code or "", from_1904)


def _replaced(by: SheetCell, _cell: SheetCell) -> SheetCell:
    return by


def _xlsx_looks(package: Package, name: str) -> Iterator[tuple[int, dict[int, Look]]]:
    main = package.main_part("xl/workbook.xml")
    book = package.xml(main)
    styles = _xlsx_styles(package, main, _is_set(book, "workbookPr", "date1904"))
    # Libraries that cannot calculate write 0 for each result, and ask Excel to do it.
    missing = ("", "0") if _is_set(book, "calcPr", "fullCalcOnLoad") else ("",)
    entry = next(each for each in book.iter("{*}sheet") if each.get("name") == name)
    part = package.relations(main)[entry.get(f"{RELATION}id")][1]
    index = -1
    for row in _stream(package, part, "{*}row"):
        index = int(row.get("r", index + 2)) - 1
        looks, column = {}, -1
        for cell in row:
            place = cell.get("r")
            column = _column(place.rstrip("0123456789")) if place else column + 1
            if column >= MAX_COLUMNS:
                raise UnreadableFile(f"Row {index + 1} has more than {MAX_COLUMNS:,} columns.")
            if len(cell) and (
                look := _unsaved_formula(cell, missing) or styles.get(cell.get("s", "0"))
            ):
                looks[column] = look
        if looks:
            yield index, looks


def _is_set(book: Element, element: str, attribute: str) -> bool:
    return any(each.get(attribute) in ("1", "true") for each in book.iter(f"{{*}}{element}"))


def _xlsx_styles(package: Package, main: str, from_1904: bool) -> dict[str, Look | None]:
    if not (part := package.related(main, "styles")):
        return {}
    styles = package.xml(part)
    codes = number_formats.BUILT_IN | {
        int(each.get("numFmtId")): each.get("formatCode")
        for each in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    return {
        str(index): _format_look(codes.get(int(each.get("numFmtId") or 0)), from_1904)
        for index, each in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
    }


def _unsaved_formula(cell: Element, missing: tuple[str, ...]) -> Look | None:
    if not cell[0].tag.endswith("}f"):
        return None
    result = cell.findtext("{*}v")
    is_text = cell.get("t") == "inlineStr" or (cell.get("t") == "str" and result is not None)
    if is_text or (result or "") not in missing:
        return None
    return partial(_replaced, Formula(f"={cell[0].text or '(a formula filled in from above)'}"))


@cache
def _column(letters: str) -> int:
    return sum((ord(each) - 64) * 26**at for at, each in enumerate(letters.upper()[::-1])) - 1


def _stream(package: Package, part: str, tag: str) -> Iterator[Element]:
    """The elements with this tag, each forgotten when the next is read."""
    with package.open(part) as file:
        for _, element in etree.iterparse(
            file, tag=tag, resolve_entities=False, remove_comments=True
        ):
            yield element
            element.clear()
            while element.getprevious() is not None:
                del element.getparent()[0]


def _xls_looks(content: bytes, name: str) -> Iterator[tuple[int, dict[int, Look]]]:
    # Imported here, since few workbooks are this old.
    import xlrd

    book = xlrd.open_workbook(
        file_contents=content,
        formatting_info=True,
        on_demand=True,
        ragged_rows=True,
        ignore_workbook_corruption=True,
    )
    codes = number_formats.BUILT_IN | {
        key: each.format_str for key, each in book.format_map.items() if each.format_str
    }
    styles = [_format_look(codes.get(xf.format_key), bool(book.datemode)) for xf in book.xf_list]
    sheet = book.sheet_by_name(name)
    unsaved = _xls_unsaved_formulas(book, sheet.number)
    for index in range(sheet.nrows):
        cells = enumerate(sheet.row(index))
        looks = {at: look for at, cell in cells if (look := styles[cell.xf_index])}
        if looks := looks | unsaved.get(index, {}):
            yield index, looks


def _xls_unsaved_formulas(book: Any, sheet: int) -> dict[int, dict[int, Look]]:
    """By row and column. Libraries that cannot calculate write "" or 0 for every result.

    So a sheet's results count if any is something else, or the file names what calculated them.
    """
    from xlrd.formula import FMLA_TYPE_CELL, decompile_formula  # as xlrd above

    if any(_xls_records(book.mem, book.base, _CALCULATED_BY)):
        return {}
    records = list(_xls_records(book.mem, book._sh_abs_posn[sheet], _FORMULA))
    if not all(_NO_RESULT.match(each, 6) for each in records):
        return {}
    looks: dict[int, dict[int, Look]] = {}
    for record in records:
        row, column, length = struct.unpack_from("<HH16xH", record)
        text = None
        with suppress(Exception):  # xlrd does not know every function
            text = decompile_formula(book, record[22:], length, FMLA_TYPE_CELL, row, column)
        formula = Formula(f"={text or '(a formula with no saved result)'}")
        looks.setdefault(row, {})[column] = partial(_replaced, formula)
    return looks


def _xls_records(stream: bytes, at: int, wanted: int) -> Iterator[bytes]:
    """Those of one kind in the part that begins at `at`. A chart is a part within a sheet."""
    depth = 0
    while at + 4 <= len(stream):
        kind, length = struct.unpack_from("<HH", stream, at)
        at += 4 + length
        if kind == wanted:
            yield stream[at - length : at]
        depth += (kind == _BEGIN) - (kind == _END)
        if depth <= 0:
            return


def _ods_looks(package: Package, name: str) -> Iterator[tuple[int, dict[int, Look]]]:
    index = 0
    for row in _stream(package, "content.xml", f"{_TABLE}table-row"):
        if next(row.iterancestors(f"{_TABLE}table")).get(f"{_TABLE}name") != name:
            continue
        looks: dict[int, Look] = {}
        column = 0
        for cell in row:
            width = min(int(cell.get(f"{_TABLE}number-columns-repeated", 1)), MAX_COLUMNS)
            if look := _ods_look(cell):
                looks |= dict.fromkeys(range(column, column + width), look)
            column += width
        height = int(row.get(f"{_TABLE}number-rows-repeated", 1))
        if looks:
            yield from ((each, looks) for each in range(index, index + height))
        index += height


def _ods_look(cell: Element) -> Look | None:
    """An ods file has the shown text beside each value."""
    text = "\n".join("".join(each.itertext()) for each in cell.iterfind("{*}p")).strip()
    if text:
        return partial(_shown_as, text)
    formula = cell.get(f"{_TABLE}formula")
    if formula and not cell.get(f"{_OFFICE}value-type") and not len(cell):
        return partial(_replaced, Formula("=" + formula.partition("=")[2]))
    return None


def _shown_as(text: str, cell: Any) -> SheetCell:
    if _is_number(cell) and text.strip("#"):
        return Typed(cell.value, text)
    return cell or text
