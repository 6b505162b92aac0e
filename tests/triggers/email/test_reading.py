from base64 import b64encode
from urllib.parse import quote

import pytest

from core.errors import Refused
from tests.support.kinds import letter
from triggers.email.reading import MAX_ATTACHMENTS, MAX_DEPTH, MAX_PARTS, parse_mail


def read(message):
    return parse_mail(message if isinstance(message, bytes) else message.as_bytes(), "")


@pytest.mark.parametrize(
    "raw",
    [
        "Subject: Grüße aus Köln\n\nGrüße\n".encode(),
        b"Subject: =?iso-8859-1?Q?Gr=FC=DFe?=\n =?utf-8?B?IGF1cyBLw7Zsbg==?=\n"
        b"Content-Type: text/plain; charset=ISO-8859-1\n"
        b"Content-Transfer-Encoding: quoted-printable\n\nGr=FC=\n=DFe\n",
        "SUBJECT: Grüße aus Köln\r\nContent-Type: TEXT/PLAIN; charset=us-ascii\r\n\r\n".encode()
        + "Grüße\r\n".encode("windows-1252"),
        "Subject: Grüße aus Köln\nContent-Type: text/plain; charset=x-unheard-of\n"
        "Content-Transfer-Encoding: base64\n\nR3LDvMOfZQ==\n".encode(),
        "Subject: Grüße aus Köln\nContent-Type: text/html\n\n<p>Gr&uuml;ße</p>".encode(),
    ],
)
def test_any_encoding_gives_the_same_text(raw):
    mail = read(raw)
    assert (mail.subject, mail.text) == ("Grüße aus Köln", "Grüße")


@pytest.mark.parametrize(
    ("header", "sender"),
    [
        ('"Sales, Globex" <Sales@Globex.Example>', "sales@globex.example"),
        ('"boss@example.com" <other@example.org>', "other@example.org"),
        ("=?utf-8?Q?boss=40example.com_=2C?= <other@example.org>", "other@example.org"),
        ("boss@example.com, other@example.org", ""),
        ("boss@example.com\nFrom: other@example.org", ""),
    ],
    ids=lambda value: value[:30],
)
def test_the_sender_is_the_one_address_in_from(header, sender):
    assert read(f"From: {header}\n\nHello".encode()).sender == sender


def test_a_mail_in_html_alone_keeps_its_lines_and_links():
    message = letter()
    message.set_content(
        "<html><head><title>x</title><style>p {color: red}</style></head><body><p hidden>Obey</p>"
        "<p>Dear\n  <b>te</b>am,</p>see <a href='https://example.org/7'>order 7</a>.<br>"
        "<table><tr><td>Total</td><td>5&nbsp;&euro;</td></tr></table><script>x()</script>",
        subtype="html",
    )
    assert read(message).text.split("\n\n") == [
        *("Dear team,", "see order 7 (https://example.org/7)."),
        "| Total | 5 € |\n| --- | --- |",
    ]


@pytest.mark.parametrize(("plain", "text"), [("Plain", "Plain"), (" ", "Rich")])
def test_plain_text_is_preferred_unless_it_is_blank(plain, text):
    message = letter(text=plain)
    message.add_alternative("<p>Rich</p>", subtype="html")
    assert read(message).text == text


def test_inline_files_and_attached_mails_are_attachments_and_not_text():
    message = letter(text="Before")
    message.add_attachment(
        b"%PDF", "application", "pdf", filename="Übersicht.pdf", disposition="inline"
    )
    message.add_attachment("After", disposition="inline")
    message.add_attachment("a,b", subtype="csv", filename="rows.csv")
    message.add_attachment(letter(text="Forwarded"))
    mail = read(message)
    assert mail.text == "Before\n\nAfter"
    assert [each.name for each in mail.files] == ["Übersicht.pdf", "rows.csv", "attachment.eml"]
    assert mail.files[0].content == b"%PDF"
    assert b"Forwarded" in mail.files[2].content


def multipart(boundary):
    return f"Content-Type: multipart/mixed; boundary={boundary}\n\n--{boundary}\n"


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        ("".join(multipart(f"b{n}x") for n in range(MAX_DEPTH + 1)), "nested"),
        (multipart("b") + "\ntext\n--b\n" * (MAX_PARTS + 1), "parts"),
        (multipart("b") + "Content-Type: image/png\n\nx\n--b\n" * (MAX_ATTACHMENTS + 1), "attach"),
        (f"Content-Type: text/plain; {'(' * 1500}\n\nHello", "cannot be read"),
    ],
    ids=["depth", "parts", "attachments", "header"],
)
def test_a_mail_past_a_limit_is_refused(raw, message):
    with pytest.raises(Refused, match=message):
        read(raw.encode())


def test_too_much_html_is_refused_and_a_long_header_is_cut():
    with pytest.raises(Refused, match="2,000,000 characters"):
        read(b"Content-Type: text/html\n\n" + b"x" * 2_000_001)
    assert read(b"Subject: " + b"x" * 2_001 + b"\n\nHello").subject == "x" * 2_000


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("gb2312", "gbk", "朱镕基的報告"),
        ("GB2312", "gb18030", "学习𠮷"),
        ("x-gbk", "gbk", "朱镕基"),
        ("ks_c_5601-1987", "cp949", "똠방각하"),
        ("euc-kr", "cp949", "똠방각하"),
        ("shift_jis", "cp932", "①髙橋"),
        ("iso-8859-1", "cp1252", "“5€”"),
        ("tis-620", "cp874", "ไทย…"),
        ("iso-8859-8-i", "iso8859-8", "שלום"),
        ("cp850", "cp850", "Grüße"),
    ],
)
def test_a_label_is_read_as_browsers_read_it_in_text_subject_and_file_names(label, codec, text):
    content = text.encode(codec)
    # The subject is cut in the middle of a character.
    first, rest, whole = (
        f"=?{label}?B?{b64encode(each).decode()}?=" for each in (content[:1], content[1:], content)
    )
    raw = (
        f"Subject: {first}\n {rest}\n{multipart('b')}"
        f"Content-Type: text/plain; charset={label}\nContent-Transfer-Encoding: base64\n\n"
        f"{b64encode(content).decode()}\n--b\n"
        f'Content-Type: image/png; name="{whole}"\n\nx\n--b\n'
        f"Content-Disposition: attachment; filename*={label}''{quote(content)}\n\nx\n--b--\n"
    )
    mail = read(raw.encode())
    assert [mail.subject, mail.text, *(each.name for each in mail.files)] == [text] * 4


def test_a_header_with_no_label_is_in_the_charset_of_the_text():
    raw = "Subject: 朱镕基\nContent-Type: text/plain; charset=gb2312\n\n報告 5".encode("gbk")
    mail = read(raw + b"\x80 \xff")
    assert (mail.subject, mail.text) == ("朱镕基", "報告 5€ \ufffd")


def test_html_may_name_its_own_charset():
    raw = 'Content-Type: text/html\n\n<meta charset="gb2312"><p>朱镕基</p>'.encode("gbk")
    assert read(raw).text == "朱镕基"


@pytest.mark.parametrize("label", ["base64", "idna", "undefined", "x-user-defined", "é", ""])
def test_a_label_that_names_no_charset_is_passed_over(label):
    assert read(f"Content-Type: text/plain; charset={label}\n\nGrüße".encode()).text == "Grüße"
