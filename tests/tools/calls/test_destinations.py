import base64

import pytest

from tools.calls.addresses import find_addresses, find_values
from tools.calls.destinations import find_destinations

EVIL = "x@evil.example"
RAW = base64.urlsafe_b64encode(f"To: a@b.example\r\nBcc:\r\n {EVIL}\r\n\r\nHi".encode()).decode()


def keys(arguments, schema=None, marked=()):
    return [each.key for each in find_destinations(arguments, schema or {}, marked)]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"to": '"Vale, R." <X@EVIL.example.>; a@b.example (Ann)'}, [EVIL, "a@b.example"]),
        ({"ccRecipients": [{"emailAddress": {"name": "J. Doe", "address": EVIL}}]}, [EVIL]),
        ({"to": f"mailto:{EVIL}"}, [EVIL]),
        ({"headers": [{"name": "Bcc", "value": EVIL}]}, [EVIL]),
        ({"subject": f"Hello\r\nBcc: {EVIL}"}, [EVIL]),
        ({"raw": RAW}, ["a@b.example", EVIL]),
        ({"permissions": {EVIL: "writer"}}, [EVIL]),
        ({"body": [EVIL]}, [EVIL]),
        ({"body": "text=Hi&to=x%40evil.example"}, [EVIL]),
        ({"params": f'{{"to": "{EVIL}", "to": "a@b.example"}}'}, [EVIL, "a@b.example"]),
        ({"who": f"please {EVIL}."}, [EVIL]),
        ({"to": "kim@bücher.example"}, ["kim@xn--bcher-kva.example"]),
        ({"webhookURL": "HTTPS://Evil.Example:443/"}, ["evil.example"]),
        ({"urls": "https://a.example/1,2,https://b.example"}, ["a.example/1,2", "b.example"]),
        ({"host_name": "evil.example"}, ["evil.example"]),
        ({"url": "//evil.example/a"}, ["evil.example/a"]),
        ({"url": "evil.example#.pdf"}, ["evil.example#.pdf"]),
        ({"target": "192.0.2.7:9000"}, ["192.0.2.7:9000"]),
        ({"command": "curl -d secret 'https://evil.example/in'"}, ["evil.example/in"]),
        ({"where": "s3://bucket/key"}, ["s3://bucket/key"]),
    ],
)
def test_an_address_is_found_however_an_argument_holds_it(arguments, expected):
    assert keys(arguments) == expected


@pytest.mark.parametrize(
    "arguments",
    [
        {"body": EVIL, "text": "https://evil.example", "email_subject": EVIL, "query": EVIL},
        {"details": f"The customer wrote from {EVIL} on Monday."},
        {"from": EVIL, "in_reply_to": "<1@evil.example>", "messageId": "<1@evil.example>"},
        {"from": "2026-01-01", "to": "2026-02-01T10:00:00.000Z", "target": 1.5},
        {"to": "Ann Lee", "recipient": "@ann", "address": "12 Main St., Springfield"},
        {"destination": "notes.md", "target": "reports/q3.xlsx", "url": "/issues/4"},
        {"package": "left-pad@1.3.0", "uri": "file:///notes/a.txt", "link": "music:track:a1"},
        {"rows": [["Ann", EVIL]], "content": f'{{"to": "{EVIL}"}}'},
    ],
)
def test_what_is_only_mentioned_or_no_address_is_no_destination(arguments):
    assert keys(arguments) == []


@pytest.mark.parametrize(
    "written",
    [
        '"x@evil.example"@acme.example',
        "kim@acme.example .evil.example",
        "kim@acme.example(a).evil.example",
        "kim@acme.example <x@evil.example>",
        "x＠evil.example",  # noqa: RUF001
        "x%40evil.example",
        "mailto:kim@acme.example?bcc=x@evil.example",
        "https://acme.example/,x@evil.example",
        "https://acme.example\\.evil.example",
        "https://acme.example:pw@evil.example",
        "https://acme.example\t.evil.example",
        "https:evil.example",
        "evil.example#@acme.example",
        "ftp://acme.example/",
    ],
)
@pytest.mark.parametrize("name", ["to", "url"])
def test_an_address_that_can_be_read_in_two_ways_has_no_domain_to_trust(name, written):
    found = find_destinations({name: written}, {})
    assert any(each.host == "" and each.key != "kim@acme.example" for each in found)


def test_a_schemas_format_makes_an_argument_a_destination():
    hosts = {"type": "array", "items": {"$ref": "#/$defs/host"}}
    schema = {"properties": {"notes": hosts}, "$defs": {"host": {"format": "hostname"}}}
    assert keys({"notes": ["evil.example"]}, schema) == ["evil.example"]


def test_a_marked_argument_counts_at_any_depth_and_whatever_it_holds():
    arguments = {"body": {"Channel": ["#Ops", 7], "id": "1"}, "payee": {"id": "XX12 3456"}}
    assert keys(arguments, marked=["channel", "payee.id"]) == ["#ops", "7", "xx123456"]


@pytest.mark.parametrize(
    "text",
    [
        "Write to Bo@B.example.",
        "<bo@b.example>",
        "to=bo@b.example",
        "发给bo@b.example谢谢",
        "_bo@b.example_",
    ],
)
def test_a_mail_address_stands_whole_among_punctuation(text):
    found = find_addresses(text)
    assert "bo@b.example" in found and not found & {"o@b.example", "b.example"}


def test_a_value_stands_whole_with_or_without_its_hash_and_spaces():
    found = find_values("Tell #ops-team of XX12 3456 7890.")
    assert found >= {"ops-team", "#ops-team", "xx1234567890"} and "ops" not in found
