"""Word and PowerPoint files read as their programs show them."""

import docx
import pptx
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from tests.support.files import saved, text_of, zipped

RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
MARKUP = "http://schemas.openxmlformats.org/markup-compatibility/2006"
NAMESPACES = f'{nsdecls("w", "r", "m")} xmlns:mc="{MARKUP}"'


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(*runs, style=""):
    return f"<w:p><w:pPr>{style}</w:pPr>{''.join(runs)}</w:p>"


def listing(targets):
    items = "".join(
        f'<Relationship Id="{kind}" Type="{RELATIONS}/{kind}" Target="{target}"/>'
        for kind, target in targets.items()
    )
    namespace = "http://schemas.openxmlformats.org/package/2006/relationships"
    return f'<Relationships xmlns="{namespace}">{items}</Relationships>'


def word_lines(*body, **parts):
    contents = {"document": f"<w:body>{''.join(body)}</w:body>", **parts}
    content = zipped(
        {
            "_rels/.rels": listing({"officeDocument": "word/document.xml"}),
            "word/_rels/document.xml.rels": listing({each: f"{each}.xml" for each in parts}),
            **{f"word/{k}.xml": f"<w:{k} {NAMESPACES}>{v}</w:{k}>" for k, v in contents.items()},
        }
    )
    return list(filter(None, text_of("a.docx", content).splitlines()))


def test_clauses_have_the_numbers_that_word_gives_them():
    levels = [(7, "decimal", "%1."), (1, "decimal", "%1.%2"), (1, "lowerRoman", "(%3)")]
    scheme = "".join(
        f'<w:lvl w:ilvl="{at}"><w:start w:val="{start}"/><w:numFmt w:val="{kind}"/>'
        f'<w:lvlText w:val="{pattern}"/></w:lvl>'
        for at, (start, kind, pattern) in enumerate(levels)
    )
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride>'
    numbering = (
        f'<w:abstractNum w:abstractNumId="0">{scheme}</w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
        f'<w:num w:numId="2"><w:abstractNumId w:val="0"/>{restart}</w:num>'
    )

    def at(level, number=1):
        return f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{number}"/></w:numPr>'

    heading = '<w:pStyle w:val="H"/>'
    assert word_lines(
        paragraph(run("Term"), style=heading),
        paragraph(f"<w:del>{run('Gone')}</w:del>", style=at(1) + "<w:rPr><w:del/></w:rPr>"),
        paragraph(run("Start"), style=at(1)),
        paragraph(run("Here"), style=at(2)),
        paragraph(run("There"), style=at(2)),
        paragraph(run("Fees"), style=at(0)),
        paragraph(run("Due"), style=at(1)),
        paragraph(run("Annex"), style=at(0, 2)),
        numbering=numbering,
        styles=f'<w:style w:styleId="H"><w:name w:val="Title"/><w:pPr>{at(0)}</w:pPr></w:style>',
    ) == ["# 7. Term", "7.1 Start", "(i) Here", "(ii) There", "8. Fees", "8.1 Due", "1. Annex"]


def test_notes_powers_and_equations_are_kept_and_changes_are_accepted():
    assert word_lines(
        paragraph(run("10"), run("6", '<w:vertAlign w:val="superscript"/>'), run(" units")),
        paragraph(run("Pay"), '<w:r><w:footnoteReference w:id="2"/></w:r>'),
        paragraph("<m:oMath><m:r><m:t>40+3n</m:t></m:r></m:oMath>"),
        paragraph(f"<w:del>{run('30')}</w:del><w:ins>{run('45')}</w:ins>", run(" days")),
        paragraph(run("Seen"), run(" unseen", "<w:vanish/>"), run("void", "<w:strike/>")),
        paragraph(f'<w:fldSimple w:instr="DOCPROPERTY Client">{run("Acme")}</w:fldSimple>'),
        footnotes=f'<w:footnote w:id="2">{paragraph(run("Net of tax."))}</w:footnote>',
    ) == ["10⁶ units", "Pay[^1]", "40 + 3n", "45 days", "Seen~~void~~", "Acme", "[^1]: Net of tax."]


def test_a_text_box_is_read_once_and_so_are_a_header_and_a_ticked_box():
    box = f"<w:txbxContent>{paragraph(run('Boxed'))}</w:txbxContent>"
    tick = "<w:ffData><w:checkBox><w:checked/></w:checkBox></w:ffData>"
    section = '<w:sectPr><w:headerReference w:type="default" r:id="header"/></w:sectPr>'
    assert word_lines(
        paragraph(
            f"<w:r><mc:AlternateContent><mc:Choice><w:drawing>{box}</w:drawing></mc:Choice>"
            f"<mc:Fallback><w:pict>{box}</w:pict></mc:Fallback></mc:AlternateContent></w:r>",
            style=section,
        ),
        paragraph(
            f'<w:r><w:fldChar w:fldCharType="begin">{tick}</w:fldChar></w:r>',
            "<w:r><w:instrText>FORMCHECKBOX</w:instrText></w:r>",
            '<w:r><w:fldChar w:fldCharType="end"/></w:r>',
            run(" Agreed"),
        ),
        section,
        header=paragraph(run("Invoice 42")),
    ) == ["Boxed", "☒ Agreed", "[Page header]", "Invoice 42"]


def test_a_table_keeps_its_cells_in_their_columns_and_loses_none():
    document = docx.Document()
    document.add_heading("Prices", 0)
    table = document.add_table(3, 3)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "Item"
    table.cell(1, 0).merge(table.cell(2, 0)).text = "Tea"
    for row, price in enumerate(["Price", "3", "4"]):
        table.cell(row, 2).text = price
    table.rows[2]._tr.append(parse_xml(f"<w:tc {NAMESPACES}>{paragraph(run('new'))}</w:tc>"))
    assert text_of("a.docx", saved(document)).splitlines() == [
        *("# Prices", ""),
        *("| Item |  | Price |  |", "| --- | --- | --- | --- |"),
        *("| Tea |  | 3 |", "|  |  | 4 | new |"),
    ]


def test_a_slide_is_read_with_its_groups_table_chart_and_notes():
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Sales"
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    slide.shapes.add_table(1, 1, 0, 0, 9, 9).table.cell(0, 0).text = "Cell"
    figures = CategoryChartData(number_format="0%")
    figures.categories = ["North"]
    figures.add_series("Share", [0.4])
    slide.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9, 9, figures)
    slide.notes_slide.notes_text_frame.text = "Smile"
    assert text_of("a.pptx", saved(deck)).split("\n\n") == [
        *("# Sales", "Grouped", "| Cell |\n| --- |", "[Chart]"),
        *("|  | Share |\n| --- | --- |\n| North | 40% |", "Speaker's notes: Smile"),
    ]
