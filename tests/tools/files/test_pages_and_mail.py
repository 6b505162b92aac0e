"""Web pages, mail and text."""

from email.message import EmailMessage

import pytest

from tests.support.files import text_of
from tools.files.content import UnreadableFile
from tools.files.encodings import WrongEncoding, decode_text


@pytest.mark.parametrize(("text", "encoding"), [("Иванов", "windows-1251"), ("张伟", "gbk")])
def test_text_in_another_encoding_is_refused_until_that_is_named(text, encoding):
    content = f"name\n{text}\n".encode(encoding)
    for name in ("a.txt", "a.csv", "a.html"):
        with pytest.raises(WrongEncoding, match=f"“{name}” is not UTF-8 text: line 2 has the byte"):
            text_of(name, content)
        assert text in text_of(name, content, encoding=encoding)
    assert text in text_of("a.html", f'<meta charset="{encoding}">'.encode() + content)


def test_one_bad_byte_does_not_turn_a_file_into_other_letters():
    with pytest.raises(WrongEncoding, match="line 3 has the byte 0x92"):
        decode_text("a.txt", "é\né\n".encode() + b"it\x92s")


def test_a_byte_order_mark_overrules_a_named_encoding_and_an_unknown_name_is_refused():
    assert decode_text("a.txt", "é".encode("utf-16"), "gbk") == "é"
    with pytest.raises(WrongEncoding, match="“punycode” is not an encoding"):
        decode_text("a.txt", b"a", "punycode")


def test_a_web_page_is_what_a_browser_shows_with_its_links():
    page = """<title>Shop</title><style>.off, #ad {display: none} .narrow {display: none}
        @media (min-width: 1px) {.wide {display: block} .price {display: none}}</style>
        <script>run()</script><!-- comment --><p hidden>1</p><p style="display:none">2</p>
        <p class="a off">3</p><p id="ad">4</p><span style="font-size:0">5</span>
        <p class="narrow wide price">10<sup>6</sup> for <s>$9</s> $5,<br>
        see <a href="../t">terms</a>
        <ol start="7"><li>Pay<ul><li>now</ul><li>Go</ol>
        <table><tr><th rowspan="2">Tea<td>3<tr><td>4</table></html>Last"""
    assert text_of("a.html", page.encode(), address="https://example.com/a/b").split("\n\n") == [
        *("# Shop", "10⁶ for ~~$9~~ $5,\nsee terms (https://example.com/t)"),
        *("7. Pay", "  - now", "8. Go", "| Tea | 3 |\n| --- | --- |\n|  | 4 |", "Last"),
    ]


def test_a_mail_is_read_with_its_headers_and_attachments():
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "ap@example.com", "Счёт"
    mail.set_content("Open this in another program.")
    mail.add_alternative("<p>Привет</p>", subtype="html", charset="koi8-r")
    mail.add_attachment("a;b\né;2\n", subtype="csv", filename="due.csv", charset="latin-1")
    mail.add_attachment(b"no zip", "application", "octet-stream", filename="b.docx")
    assert text_of("a.eml", mail.as_bytes()).split("\n\n") == [
        *("From: ap@example.com\nSubject: Счёт", "Привет", "# Attachment: due.csv", "a,b\né,2"),
        "# Attachment: b.docx",
        '[Not read. "b.docx" is damaged, protected by a password, or not what its name says.]',
    ]


def test_a_format_that_is_not_read_names_one_that_is():
    with pytest.raises(UnreadableFile, match=r"Save it as \.docx or PDF"):
        text_of("a.rtf", rb"{\rtf1 Hello}")
