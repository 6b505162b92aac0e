import re
from pathlib import Path

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import get_commands

from pinkfish.settings import environment as env

ROOT = Path(__file__).resolve().parents[3]


def first_column(heading):
    section = (ROOT / "docs/operators/operations.md").read_text().split(f"\n## {heading}\n")[1]
    rows = re.findall(r"^\| (.+?) \|", section.partition("\n## ")[0], re.MULTILINE)
    return set(re.findall(r"`([\w-]+)", " ".join(rows)))


def test_the_manual_lists_exactly_the_settings_that_are_read():
    source = "".join(path.read_text() for path in (ROOT / "pinkfish/settings").glob("*.py"))
    assert first_column("Settings") == set(re.findall(r'env\.\w+\(\s*"(\w+)"', source))


def test_the_manual_lists_exactly_the_commands():
    own = {name for name, app in get_commands().items() if (ROOT / app.split(".")[0]).is_dir()}
    assert first_column("Commands") == own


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
