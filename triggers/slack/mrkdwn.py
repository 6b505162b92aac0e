"""Markdown as Slack's mrkdwn, and back. The only `<` that is ever written opens a link."""

import re
from collections.abc import Iterable
from html import escape as escape_html

from markdown_it.tree import SyntaxTreeNode as Node

from triggers.chat_apps.markdown import (
    FENCE,
    JOINER,
    format_table,
    parser,
    plain_text,
    safe_link_url,
)

MARKS = {"strong": "*", "em": "_", "s": "~"}

_BROADCAST = re.compile(r"@(?=channel|here|everyone|group)", re.IGNORECASE)
_SLACK_TAG = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")


def escape(text: str) -> str:
    return _BROADCAST.sub("@" + JOINER, escape_html(text, quote=False))


def to_mrkdwn(markdown: str) -> str:
    tokens = parser.parse(markdown)
    try:
        return _render_blocks(Node(tokens).children)
    except RecursionError:
        return escape(markdown)


def from_mrkdwn(text: str) -> str:
    """A person's message as they typed it, rather than as Slack encodes it."""
    text = _SLACK_TAG.sub(_decode_tag, text)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _decode_tag(tag: re.Match[str]) -> str:
    target, label = tag[1], tag[2]
    if target.startswith(("@", "#", "!")):
        return target[0].replace("!", "@") + (label or target[1:]).lstrip("@")
    if label and target in (label, f"http://{label}", f"mailto:{label}", f"tel:{label}"):
        return label
    return f"[{label}]({target})" if label else target


def _render_blocks(nodes: Iterable[Node], gap: str = "\n\n") -> str:
    return gap.join(filter(None, map(_render_block, nodes)))


def _render_block(node: Node) -> str:
    match node.type:
        case "heading":
            return _emphasize("*", _render_inline(node.children, within="*"))
        case "fence" | "code_block":
            return _code_block(node.content.rstrip("\n"))
        case "blockquote":
            return _prefix_lines(_render_blocks(node.children), "> ", "> ")
        case "bullet_list" | "ordered_list":
            return _render_list(node)
        case "table":
            return _code_block(format_table(node))
        case "hr":
            return "———"
    return _render_inline(node.children)


def _render_list(node: Node) -> str:
    lines = []
    for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
        mark = "• " if node.type == "bullet_list" else f"{number}. "
        lines.append(_prefix_lines(_render_blocks(item.children, "\n"), mark, "    "))
    return "\n".join(lines)


def _prefix_lines(text: str, first: str, others: str) -> str:
    """Code keeps its own indentation, and its fences stay at the start of their lines."""
    lines, in_code = [], False
    for number, line in enumerate(text.split("\n")):
        in_code ^= line == FENCE
        is_code = in_code or line == FENCE
        if number == 0:
            lines.append(f"{first}\n{line}" if is_code else first + line)
        else:
            lines.append(line if is_code else others + line)
    return "\n".join(lines)


def _code_block(text: str) -> str:
    return f"{FENCE}\n{_break_fences(escape(text))}\n{FENCE}"


def _break_fences(text: str) -> str:
    return re.sub("`(?=``)", "`" + JOINER, text)


def _render_inline(nodes: Iterable[Node], within: str = "") -> str:
    return "".join(_render_span(node, within) for node in nodes)


def _render_span(node: Node, within: str) -> str:
    if mark := MARKS.get(node.type):
        inner = _render_inline(node.children, within + mark)
        return inner if mark in within else _emphasize(mark, inner)
    match node.type:
        case "link" | "image":
            url, label = safe_link_url(node), plain_text(node)
            if not url:
                return escape(label)
            target = escape_html(url, quote=False).replace("|", "%7C")
            return f"<{target}|{escape(label)}>" if label not in ("", url) else f"<{target}>"
        case "code_inline":
            return _break_fences(f"`{escape(node.content)}`")
        case "softbreak" | "hardbreak":
            return "\n"
        case "inline":
            return _render_inline(node.children, within)
    return _break_fences(escape(node.content))


def _emphasize(mark: str, text: str) -> str:
    """Slack's emphasis ends with its line."""
    return "\n".join(f"{mark}{line}{mark}" if line.strip() else line for line in text.split("\n"))
