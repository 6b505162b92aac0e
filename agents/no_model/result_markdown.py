"""A tool's result as Markdown for a person. Whatever the tool wrote stays text."""

import json
import re
from typing import Any

from core.json_values import as_text

MAX_ROWS = 50
MAX_COLUMNS = 12
MAX_CELL_CHARACTERS = 200
MAX_NESTING = 2
MAX_FILE_CHARACTERS = 2_000

_MARKUP = re.compile(r"[\\`*\[\]<>|~]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|^[#+=-]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
_CAPITALS = {"api", "eur", "gbp", "id", "url", "usd"}


def result_as_markdown(text: str) -> str:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    return _render_block(value, 0) if isinstance(value, dict | list) else _render_block(text, 0)


def passages_as_markdown(text: str) -> str:
    """A knowledge base's answer, whose passages would be cut short in a table."""
    try:
        passages = json.loads(text)["passages"]
    except ValueError:  # only the head of a very long result is kept
        passages = []
    quotes = [
        f"**{escape_markdown(each['document'])}**"
        + (f", page {each['page']}" if each["page"] else "")
        + f"\n\n> {escape_markdown(each['text'])}"
        for each in passages
    ]
    return "\n\n".join(quotes) or result_as_markdown(text)


def file_as_markdown(name: str, text: str) -> str:
    start = text[:MAX_FILE_CHARACTERS]
    verb = "says" if start == text else "begins"
    return f"**{escape_markdown(name)}** {verb}:\n\n{_code_block(start)}"


def escape_markdown(text: str) -> str:
    """One line of text that Markdown shows as it stands."""
    line = _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
    return _LIST_NUMBER.sub(r"\1\\\2", line)


def _render_block(value: Any, depth: int) -> str:
    if value in ({}, []) or (isinstance(value, str) and not value.strip()):
        return "Nothing to show."
    if isinstance(value, str):
        return _code_block(value) if "\n" in value.strip() else escape_markdown(value)
    if isinstance(value, dict) and depth <= MAX_NESTING:
        return _render_record(value, depth)
    if isinstance(value, list) and all(map(_is_inline, value)):
        return "\n".join(
            f"- {_render_inline(item)}" for item in value[:MAX_ROWS]
        ) + _truncation_note(value)
    if isinstance(value, list) and (columns := _table_columns(value)):
        rows = [[_render_cell(record.get(key)) for key in columns] for record in value[:MAX_ROWS]]
        table = [[_key_as_label(key) for key in columns], ["---"] * len(columns), *rows]
        return "\n".join(f"| {' | '.join(row)} |" for row in table) + _truncation_note(value)
    return _code_block(json.dumps(value, indent=2, ensure_ascii=False))


def _render_record(record: dict[str, Any], depth: int) -> str:
    short = {key: value for key, value in record.items() if _is_inline(value)}
    if depth == 0 and len(record) == 1 and not short:  # a wrapper, such as {"deals": [...]}
        return _render_block(next(iter(record.values())), 1)
    blocks = [
        "\n".join(
            f"- **{_key_as_label(key)}**: {_render_inline(value)}" for key, value in short.items()
        )
    ]
    for key, value in record.items():
        if key not in short:
            blocks += [f"**{_key_as_label(key)}**", _render_block(value, depth + 1)]
    return "\n\n".join(filter(None, blocks))


def _table_columns(records: list[Any]) -> list[str]:
    """The keys of a list of flat records, or none if it would make a poor table."""
    for record in records:
        if not isinstance(record, dict) or any(isinstance(v, dict) for v in record.values()):
            return []
    keys = list(dict.fromkeys(key for record in records for key in record))
    return keys if len(keys) <= MAX_COLUMNS else []


def _is_inline(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and not any(isinstance(item, dict | list) for item in value)
    return not isinstance(value, dict) and not (isinstance(value, str) and "\n" in value.strip())


def _render_inline(value: Any) -> str:
    return escape_markdown(_plain_text(value))


def _render_cell(value: Any) -> str:
    text = _plain_text(value)
    return escape_markdown(
        text if len(text) <= MAX_CELL_CHARACTERS else f"{text[:MAX_CELL_CHARACTERS]}…"
    )


def _plain_text(value: Any) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, list) and _is_inline(value):
        return ", ".join(map(_plain_text, value))
    if value in (None, []):
        return ""
    return as_text(value)


def _key_as_label(key: str) -> str:
    """`amount_usd` reads as Amount USD. A key that is data, such as a file's name, stays."""
    if re.fullmatch(r"[a-z]+(_[a-z]+)*", key):
        words = " ".join(word.upper() if word in _CAPITALS else word for word in key.split("_"))
        return words[0].upper() + words[1:]
    return escape_markdown(key) or "(unnamed)"


def _truncation_note(items: list[Any]) -> str:
    return f"\n\nThese are the first {MAX_ROWS} of {len(items):,}." if items[MAX_ROWS:] else ""


def _code_block(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}"
