"""Showing a call's arguments in full, with invisible characters spelled out."""

import json
import re
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString

# Deeper values are shown as JSON, since more indented lists would not fit a phone.
MAX_LIST_DEPTH = 3

# Unicode calls these printable, yet they draw nothing: fillers and variation selectors.
_BLANK_GLYPH = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    r"\U000e0100-\U000e01ef]"
)


def reveal_hidden_html(text: str) -> SafeString:
    """`text` as HTML, with the code of each character that is invisible or reorders others."""
    pieces = (
        f'<mark class="unseen">{_codes(run)}</mark>' if is_unseen else escape("".join(run))
        for is_unseen, run in groupby(text, _is_invisible)
    )
    return SafeString("".join(pieces))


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
    is_printable = character.isprintable() or character in "\n\t"
    return not is_printable or bool(_BLANK_GLYPH.match(character))


def _codes(characters: Iterable[str]) -> str:
    return " ".join(f"U+{ord(each):04X}" for each in characters)
