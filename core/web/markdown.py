"""Markdown from a model or a tool, as HTML that runs nothing and fetches nothing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import nh3
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString
from markdown_it import MarkdownIt
from markdown_it.token import Token

from core.db.fields import storable

# Longer text is shown as it stands.
MAX_MARKDOWN_CHARACTERS = 200_000
# A streaming block up to this long is rendered anew for each piece that it gains.
SHORT_BLOCK_CHARACTERS = 2_000

_LINE_END = re.compile(r"\r\n?|\n")
# These cannot change the meaning of what they follow, if that ends in a word of running text.
_PLAIN_WORDS = re.compile(r"(?:[^\W_]|[ ,.:?!'’\"%-])*")
_ENDS_IN_WORD = re.compile(r"([^\W\d_][,.:?!]?)(?:</(?:p|li|ul|ol|blockquote)>\n)+\Z")


def _image_as_link(_renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    # Loading an image would hand its address, and whatever a model hid in it, to another host.
    image = tokens[index]
    return f'<a href="{escape(image.attrs["src"])}">{escape(image.content or "Image")}</a>'


def _aligned_cell(_renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    # The Content-Security-Policy allows no style attribute.
    cell = tokens[index]
    side = str(cell.attrs.get("style", "")).partition(":")[2]
    return f'<{cell.tag} class="{side}">' if side else f"<{cell.tag}>"


# Without references, a block's meaning never depends on a later one, and no short text expands.
_parser = MarkdownIt("commonmark", {"html": False, "breaks": True})
_parser.enable(["table", "strikethrough"]).disable("reference")
_parser.add_render_rule("image", _image_as_link)
_parser.add_render_rule("th_open", _aligned_cell)
_parser.add_render_rule("td_open", _aligned_cell)

_cleaner = nh3.Cleaner(
    tags={
        *("p", "br", "hr", "blockquote", "pre", "code", "ul", "ol", "li", "a", "em", "strong", "s"),
        *("h1", "h2", "h3", "h4", "h5", "h6", "table", "thead", "tbody", "tr", "th", "td"),
    },
    attributes={"a": {"href"}, "ol": {"start"}},
    allowed_classes={"th": {"center", "right"}, "td": {"center", "right"}},
    set_tag_attribute_values={"a": {"target": "_blank"}},
    url_schemes={"http", "https", "mailto"},
    link_rel="noopener noreferrer nofollow",
)


def render_markdown(text: str) -> SafeString:
    text = storable(text)
    if len(text) > MAX_MARKDOWN_CHARACTERS:
        return format_html("<pre>{}</pre>", text)
    return SafeString(_cleaner.clean(_parser.render(text)))


@dataclass(frozen=True)
class Rendered:
    settled: str  # HTML of the blocks that have ended since the last update
    open: str  # HTML that replaces the block still being written


@dataclass(frozen=True)
class Unrendered:
    text: str  # to show after the open block as it stands, until that is next rendered


class MarkdownStream:
    """Renders a growing text at a total cost in proportion to its length.

    A block that has ended is rendered once. A long open block, such as a program listing, is
    rendered again only each time that it has grown by a quarter. Plain words are only appended.
    """

    def __init__(self) -> None:
        self._settled = self._rendered = self._shown = 0
        self._ends_in_word = False

    def update(self, text: str) -> Rendered | Unrendered:
        shown, self._shown = self._shown, len(text)
        if self._ends_in_word and _PLAIN_WORDS.fullmatch(text, shown):
            return Unrendered(text[shown:])
        self._ends_in_word = False
        open_length = self._rendered - self._settled
        if open_length > SHORT_BLOCK_CHARACTERS and len(text) - self._rendered < open_length / 4:
            return Unrendered(text[shown:])
        rest = text[self._settled :]
        cut = _start_of_last_block(rest)
        self._settled, self._rendered = self._settled + cut, len(text)
        html, words = render_markdown(rest[cut:]), text.rstrip(" ")
        if (end := _ENDS_IN_WORD.search(html[-100:])) and words.endswith(end[1]):
            # Rendering drops the spaces at the end, so they go with the next words.
            self._ends_in_word, self._shown = True, len(words)
        return Rendered(render_markdown(rest[:cut]) if cut else "", html)


def _start_of_last_block(text: str) -> int:
    """Only whole lines count: "2" is a paragraph until it turns out to be a list's "2."."""
    starts = [0, *(end.end() for end in _LINE_END.finditer(text, 0, MAX_MARKDOWN_CHARACTERS))]
    tokens: list[Token] = []
    _parser.block.parse(_LINE_END.sub("\n", text[: starts[-1]]), _parser, {}, tokens)
    lines = [token.map[0] for token in tokens if token.level == 0 and token.map]
    return starts[lines[-1]] if lines else 0
