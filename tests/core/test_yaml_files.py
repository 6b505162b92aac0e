import pytest

from core import yaml_files
from core.yaml_files import YamlError, read_document

TENFOLD_ALIASES = b"a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n" + b"".join(
    b"a%d: &a%d [%s]\n" % (level, level, b"*a%d, " % (level - 1) * 10) for level in range(1, 10)
)


def test_postcodes_times_and_dates_stay_text():
    source = rb'[01234, 12:30, 2024-01-31, "\ud83d\ude00", 0, -12, 0.5, 128_000]'
    expected = ["01234", "12:30", "2024-01-31", "😀", 0, -12, 0.5, 128_000]
    assert read_document(source).content == expected


def test_a_merged_key_may_be_overridden():
    source = b"a: {b: &b {<<: {x: 1}, x: 2}}\nc: {<<: *b}"
    assert read_document(source).content == {"a": {"b": {"x": 2}}, "c": {"x": 2}}


@pytest.mark.parametrize(
    ("source", "line", "cause"),
    [
        (b"```yaml\na: 1\n```", 1, "Remove the ``` lines"),
        (b"a:\n\tb: 1", 2, "spaces, not tabs"),
        ("a: 1\nb:\xa0c\nd: 1".encode(), 3, "no-break spaces"),
        (b"a: 1\nb: {{ inputs.x }}", 2, "quotes around a value that starts with {{"),
        (b"a: 1\n---\nb: 1", 2, "expected a single document"),
        ("a: 1\nb: café\n".encode("cp1252"), 2, "not UTF-8"),
        (b'a: 1\nb: "\\0"', 2, "NUL"),
        (b'a: "\\ud800"', 1, "half of a character"),
        (b"a: 1\nb: !!int x", 2, "not of the type"),
        (b"a: !!bool x", 1, "not of the type"),
        (b"a: !!int [1]", 1, "expected a scalar"),
        (b"a: &a [1, *a]", 1, "inside the value that it names"),
        (TENFOLD_ALIASES, 6, "at most 1,000,000 characters"),
        (b"a: &a " + b"x" * 20_000 + b"\nb: [" + b"*a, " * 60 + b"]", 2, "aliases may stand for"),
        (b"#" * (yaml_files.MAX_FILE_BYTES + 1), 1, "at most 5,000,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_names_its_line_and_the_cause(source, line, cause):
    with pytest.raises(YamlError, match=cause) as raised:
        read_document(source)
    assert raised.value.line == line


def test_merged_keys_count_toward_the_limit(monkeypatch):
    monkeypatch.setattr(yaml_files, "MAX_KEYS", 20)
    with pytest.raises(YamlError, match="at most 20 keys"):
        read_document(b"- &a {b: 1, c: 2, d: 3}\n" + b"- {<<: *a}\n" * 10)


def test_a_no_break_space_after_a_key_is_skipped_and_one_before_a_value_is_named():
    document = read_document("a\xa0: 1\nb: \xa0true".encode())
    assert document.content["a"] == 1
    assert document.describe(YamlError("It must be true or false.", "b")) == (
        "line 2, b: It must be true or false. Replace the no-break spaces with plain ones."
    )
