"""Markdown as a model writes it, for documents and tables."""

import re

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

_parser = MarkdownIt("commonmark", {"html": False}).enable("table")


def parse(text: str) -> SyntaxTreeNode:
    return SyntaxTreeNode(_parser.parse(text))


def plain_text(node: SyntaxTreeNode) -> str:
    return "".join(each.content for each in node.walk() if each.type in ("text", "code_inline"))


def table_rows(table: SyntaxTreeNode) -> list[list[str]]:
    return [[plain_text(cell) for cell in row.children] for row in table.walk() if row.type == "tr"]


_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def xml_safe(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)
