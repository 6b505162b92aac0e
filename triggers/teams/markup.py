"""Markdown as the few HTML tags that Teams shows. No tag of a model's own gets through."""

from collections.abc import Iterable
from html import escape

from markdown_it.tree import SyntaxTreeNode as Node

from triggers.chat_apps.markdown import (
    format_table,
    parser,
    plain_text,
    safe_link_url,
    split_message,
)

# Teams takes 100 KB for a whole message, counted in UTF-16, and an escape is 5 characters long.
MAX_MARKDOWN_LENGTH = 8000
MAX_MARKUP_BYTES = 90_000
TAGS = {
    "blockquote": "blockquote",
    "bullet_list": "ul",
    "em": "em",
    "list_item": "li",
    "s": "s",
    "strong": "strong",
}


def to_messages(markdown: str) -> list[str]:
    return [
        shown
        for part in split_message(markdown, MAX_MARKDOWN_LENGTH)
        if (shown := _render_message(part))
    ]


def as_text(text: str) -> str:
    return escape(text, quote=False)


def _render_message(markdown: str) -> str:
    try:
        markup = _render_nodes(Node(parser.parse(markdown)).children)
    except RecursionError:
        return _code_block(markdown)
    return markup if len(markup.encode("utf-16")) <= MAX_MARKUP_BYTES else _code_block(markdown)


def _render_nodes(nodes: Iterable[Node]) -> str:
    return "".join(map(_render_node, nodes))


def _render_node(node: Node) -> str:
    match node.type:
        case "fence" | "code_block" | "table":
            return _code_block(
                format_table(node) if node.type == "table" else node.content.rstrip("\n")
            )
        case "code_inline":
            return f"<code>{as_text(node.content)}</code>"
        # Teams would fetch an image, and hand its host whatever a model hid in the address.
        case "link" | "image":
            url, label = safe_link_url(node), as_text(plain_text(node))
            return f'<a href="{escape(url)}">{label or as_text(url)}</a>' if url else label
        case "softbreak" | "hardbreak":
            return "<br/>"
        case "hr":
            return "<p>———</p>"
        case "text":
            return as_text(node.content)
    return _wrap_in_tag(node, _render_nodes(node.children))


def _wrap_in_tag(node: Node, inner: str) -> str:
    match node.type:
        case "heading":
            return f"<p><strong>{inner}</strong></p>"
        case "paragraph" if not node.hidden:
            return f"<p>{inner}</p>"
        case "ordered_list":
            return f'<ol start="{node.attrs.get("start", 1)}">{inner}</ol>'
    return f"<{tag}>{inner}</{tag}>" if (tag := TAGS.get(node.type)) else inner


def _code_block(text: str) -> str:
    return f"<pre>{as_text(text)}</pre>"
