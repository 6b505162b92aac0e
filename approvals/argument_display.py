"""Showing a call's arguments in full, with invisible characters spelled out."""

import json
from itertools import groupby
from typing import Any

from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString

# Deeper values are shown as JSON, since more indented lists would not fit a phone.
MAX_LIST_DEPTH = 3

# Unicode calls these printable, yet they draw nothing: fillers and variation selectors.
_BLANK_GLYPHS = frozenset(
    map(
        chr,
        [
            *(0x034F, 0x115F, 0x1160, 0x17B4, 0x17B5, 0x2800, 0x3164, 0xFFA0, 0xFFFC),
            *range(0x180B, 0x1810),
            *range(0xFE00, 0xFE10),
            *range(0xE0100, 0xE01F0),
        ],
    )
)


def reveal_hidden_html(text: str) -> SafeString:
    """`text` as HTML, with the code of each character that is invisible or reorders others."""
    return SafeString(
        "".join(
            f'<mark class="unseen">{_codes("".join(run))}</mark>'
            if is_unseen
            else escape("".join(run))
            for is_unseen, run in groupby(text, _is_invisible)
        )
    )


def reveal_hidden_line(text: str) -> str:
    return reveal_hidden_text(" ".join(text.split()))


def reveal_hidden_text(text: str) -> str:
    """`text` with each invisible character replaced by its code, as in [U+200B]."""
    return "".join(f"[{_codes(c)}]" if _is_invisible(c) else c for c in text)


def render_argument(value: Any, depth: int = 0) -> SafeString:
    if isinstance(value, str):
        # Quotation marks show that it is empty, or where its spaces begin and end.
        tag = "span" if value and value == value.strip() else "q"
        return format_html('<{0} class="verbatim">{1}</{0}>', tag, reveal_hidden_html(value))
    if value and depth < MAX_LIST_DEPTH and isinstance(value, dict):
        rows = ((render_argument(k), render_argument(v, depth + 1)) for k, v in value.items())
        entries = format_html_join("", "<dt>{}</dt><dd>{}</dd>", rows)
        return format_html('<dl class="values">{}</dl>', entries)
    if value and depth < MAX_LIST_DEPTH and isinstance(value, list):
        items = ((render_argument(each, depth + 1),) for each in value)
        return format_html('<ol class="values">{}</ol>', format_html_join("", "<li>{}</li>", items))
    as_json = json.dumps(value, ensure_ascii=False)
    return format_html('<code class="verbatim">{}</code>', reveal_hidden_html(as_json))


def _is_invisible(character: str) -> bool:
    return character in _BLANK_GLYPHS or not (character.isprintable() or character in "\n\t")


def _codes(characters: str) -> str:
    return " ".join(f"U+{ord(each):04X}" for each in characters)
