"""Workbooks and CSV files, as their programs show them."""

import datetime
import struct

import openpyxl
import pytest

from tests.support.files import saved, text_of, with_part_changed, zipped
from tools.files import csv_files, tables
from tools.files.content import Formula, Typed, UnreadableFile
from tools.files.number_formats import format_number

SHEET = "xl/worksheets/sheet1.xml"
ACCOUNTING = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'


@pytest.fixture
def rows_of(tmp_path):
    def rows_of(name, content):
        (path := tmp_path / "file").write_bytes(content)
        return list(next(tables.read_sheets(path, name)).rows)

    return rows_of


def test_a_number_is_shown_by_its_format():
    cases = [
        (1067, "00000", "01067"),
        (0.075, "0.0%", "7.5%"),
        (2.675, "0.00", "2.68"),
        (-1234.5, "#,##0.00\\ [$€-407]", "-1,234.50 €"),
        (-5, ACCOUNTING, "$(5.00)"),
        (0, ACCOUNTING, "$-"),
        (-5, "0.00;[Red]0.00", "-5.00"),
        (-0.001, "0.00", "0.00"),
        (12_500, '#,##0,"K"', "13K"),
        (3, '0.0#" kg"', "3.0 kg"),
        (7, '"INV-"0000', "INV-0007"),
        (12_345, "0.00E+00", "1.23E+04"),
        (1.5, "# ?/?", "1 1/2"),
        (5551234567, "[<=9999999]###-####;\\(###\\)\\ ###-####", "(555) 123-4567"),
        (2.5, 'General" m"', "2.5 m"),
    ]
    assert [(value, code, format_number(value, code)) for value, code, _ in cases] == cases


def test_a_workbooks_cell_has_its_exact_value_and_its_shown_text(rows_of):
    book = openpyxl.Workbook()
    day = datetime.date(2024, 2, 1)
    for column, (value, code) in enumerate(
        [(1067, "00000"), (0.0754, "0.0%"), (day, "dd/mm/yy"), ("#N/A", "0"), ("=B2*2", "0")], 2
    ):
        book.active.cell(2, column, value).number_format = code
    book.active["A4"] = "=1+1"
    content = with_part_changed(saved(book), SHEET, "<sheetView ", '<sheetView showZeroes="0" ')
    typed = [Typed(1067, "01067"), Typed(0.0754, "7.5%"), Typed(day, "2024-02-01")]
    assert rows_of("a.xlsx", content) == [
        (2, ["", *typed, "#N/A", Formula("=B2*2")]),
        (4, [Formula("=1+1")]),
    ]


def test_a_zero_that_stands_in_for_a_formulas_result_is_not_taken_for_it():
    book = openpyxl.Workbook()
    book.active.append(["=1+1", "=2+2"])
    book.create_sheet("Old").append(["x"])
    book["Old"].sheet_state = "hidden"
    content = with_part_changed(saved(book), SHEET, "<v></v>", "<v>0</v>")
    content = with_part_changed(content, SHEET, "<v></v>", "<v>4</v>")
    assert text_of("a.xlsx", content) == "# Sheet: Sheet\n=1+1,4\n\n# Sheet: Old (hidden)\nx\n"


def test_a_row_wider_than_any_sheet_is_refused():
    book = openpyxl.Workbook()
    book.active["A1"] = 1
    content = with_part_changed(saved(book), SHEET, "</row>", "<c/>" * 16_384 + "</row>")
    with pytest.raises(UnreadableFile, match="Row 1 has more than 16,384 columns"):
        text_of("a.xlsx", content)


def test_an_ods_file_is_read_as_it_is_shown(rows_of):
    names = " ".join(
        f'xmlns:{each}="urn:oasis:names:tc:opendocument:xmlns:{each}:1.0"'
        for each in ("office", "table", "text")
    )
    sheet = (
        '<table:table table:name="S"><table:table-row table:number-rows-repeated="2">'
        '<table:table-cell/><table:table-cell office:value-type="percentage" office:value="0.075">'
        "<text:p>7.5%</text:p></table:table-cell></table:table-row></table:table>"
    )
    content = zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"<office:document-content {names}>{sheet}</office:document-content>",
        }
    )
    assert rows_of("a.ods", content) == [(line, ["", Typed(0.075, "7.5%")]) for line in (1, 2)]


def old_workbook(value, code, *, is_calculated=False):
    """One cell, as records of Excel 97 (MS-XLS) in the smallest compound file (MS-CFB).

    A value of bytes is the saved result of the formula 1+2.
    """

    def record(kind, data=b""):
        return struct.pack("<HH", kind, len(data)) + data

    def begin(kind):
        return record(0x809, struct.pack("<HH12x", 0x600, kind))

    def entry(name, kind, child, start, size):
        links = struct.pack("<HBB3i", 2 * len(name) + 2, kind, 1, -1, -1, child)
        return name.encode("utf-16le").ljust(64, b"\0") + links + struct.pack("<36xiQ", start, size)

    shared = begin(5) + record(0x41E, struct.pack("<HHx", 164, len(code)) + code.encode())
    shared += record(0xE0, struct.pack("<HH16x", 0, 164))
    shared += record(0x1C1, struct.pack("<H2xI", 0x1C1, 1)) * is_calculated
    shared += record(0x85, struct.pack("<I2xBx", len(shared) + 17, 1) + b"S") + record(0xA)
    if isinstance(value, bytes):
        cell = record(0x6, struct.pack("<6x8s6xH", value, 7) + bytes.fromhex("1e01001e020003"))
    else:
        cell = record(0x203, struct.pack("<6xd", value))
    book = shared + begin(0x10) + cell + record(0xA)
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H10x2i4x6i", 0x3E, 3, 0xFFFE, 9, 6, 1, 1, 4_096, -2, 0, -2, 0, 0
    )
    chain = struct.pack("<10i", -3, -2, *range(3, 10), -2)
    folder = entry("Root Entry", 5, 1, -2, 0) + entry("Workbook", 2, -1, 2, 4_096)
    sectors = header.ljust(512, b"\xff") + chain.ljust(512, b"\xff") + folder.ljust(512, b"\0")
    return sectors + book.ljust(4_096, b"\0")


def test_an_xls_file_is_read_as_it_is_shown(rows_of):
    assert rows_of("a.xls", old_workbook(1067, "00000")) == [(1, [Typed(1067, "01067")])]


def test_an_xls_formula_that_was_never_calculated_shows_itself(rows_of):
    for result, calculated in (b"\3\0\0\0\0\0\xff\xff", []), (bytes(8), [(1, [Typed(0, "0")])]):
        assert rows_of("a.xls", old_workbook(result, "0")) == [(1, [Formula("=1.0+2.0")])]
        assert rows_of("a.xls", old_workbook(result, "0", is_calculated=True)) == calculated
    assert rows_of("a.xls", old_workbook(struct.pack("<d", 3), "0")) == [(1, [Typed(3, "3")])]


def test_a_csv_file_is_streamed_whatever_falls_between_its_pieces(rows_of, monkeypatch):
    monkeypatch.setattr(tables, "PIECE_BYTES", 1)
    monkeypatch.setattr(csv_files, "SAMPLE_CHARACTERS", 8)
    text = 'a;b\r\né;1\r\n"x\r\ny";2\r\n世;3'
    assert rows_of("a.csv", text.encode("utf-8-sig")) == [
        *((1, ["a", "b"]), (2, ["é", "1"])),
        *((3, ["x\r\ny", "2"]), (5, ["世", "3"])),
    ]
    with pytest.raises(UnreadableFile, match="line 3 has the byte 0xFF"):
        rows_of("a.csv", b"a;b\n1;2\n\xff;3\n")
