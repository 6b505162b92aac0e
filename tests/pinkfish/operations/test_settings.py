import re
from pathlib import Path

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import get_commands

from pinkfish.settings import environment as env

ROOT = Path(__file__).resolve().parents[3]
SETTINGS = (ROOT / "docs/operators/settings.md").read_text()
OPERATIONS = (ROOT / "docs/operators/operations.md").read_text()
SOURCE = "".join(path.read_text() for path in (ROOT / "pinkfish/settings").glob("*.py"))


def first_column(text):
    rows = re.findall(r"^\| (.+?) \|", text, re.MULTILINE)
    return set(re.findall(r"`([\w-]+)", " ".join(rows)))


def test_the_manual_lists_exactly_the_settings_that_are_read():
    assert first_column(SETTINGS) == set(re.findall(r'env\.\w+\(\s*"(\w+)"', SOURCE))


def test_the_manual_gives_each_default_that_is_a_number_or_a_text():
    found = re.findall(r'env\.\w+\(\s*"(\w+)",\s*(?:(\d+)|"([^"]+)")[,)\s]', SOURCE)
    defaults = {name: number or text for name, number, text in found}
    shown = dict(re.findall(r"^\| `(\w+)` \| `?(.+?)[`,]?(?: for ever)? \|", SETTINGS, re.M))
    for said_in_words in ("PINKFISH_URL", "EMAIL_URL", "PINKFISH_SMTP_PORT"):
        del defaults[said_in_words]
    assert {name: shown.get(name) for name in defaults} == defaults


def test_the_manual_lists_exactly_the_commands():
    own = {name for name, app in get_commands().items() if (ROOT / app.split(".")[0]).is_dir()}
    section = OPERATIONS.split("\n## Commands\n")[1].partition("\n## ")[0]
    assert first_column(section) == own


@pytest.mark.parametrize(
    ("given", "read", "value"),
    [
        (" ", lambda name: env.number(name, 30), 30),
        ("7\r\n", lambda name: env.number(name, 30), 7),
        ("$ecret", env.text, "$ecret"),
        ("a.internal, 10.0.0.0/8,\n", env.items, ["a.internal", "10.0.0.0/8"]),
        ("True", env.flag, True),
    ],
)
def test_a_setting_is_read_as_it_was_meant(monkeypatch, given, read, value):
    monkeypatch.setenv("SETTING", given)
    assert read("SETTING") == value


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ("30s", lambda name: env.number(name, 30)),
        ("0", lambda name: env.number(name, 30)),
        ("ture", env.flag),
        ("{'BACKEND': 1}", env.json_object),
        ("", env.required),
    ],
)
def test_a_mistaken_setting_is_named(monkeypatch, given, read):
    monkeypatch.setenv("SETTING", given)
    with pytest.raises(ImproperlyConfigured, match="SETTING"):
        read("SETTING")
