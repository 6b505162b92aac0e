"""JMESPath, with escaping functions and a limit on what an expression may build."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from jmespath.functions import Functions, signature
from jmespath.visitor import Options, TreeInterpreter

from core.errors import Refused

MAX_EXPRESSION_LENGTH = 500
MAX_EXPRESSION_DEPTH = 40
# A character weighs 1, and any value VALUE_WEIGHT more.
MAX_WEIGHT = 10_000_000
VALUE_WEIGHT = 8

ESCAPES = ("url_encode", "sql_literal", "soql_literal")

Node = Any  # of the library's syntax tree: {"type", "children", "value"}
# Leading names of a look-up, such as ("inputs", "company"). A shorter one reads all below it.
Path = tuple[str, ...]

_SCALAR: Any = {"types": ["string", "number", "boolean"]}
_SOQL_ESCAPES = str.maketrans(
    {"\\": "\\\\", "'": "\\'", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}
    | {"\b": "\\b", "\f": "\\f"}
)
# Only their first child looks at the data; the others look at what that one gave.
_CHAINS = {"subexpression", "index_expression", "pipe", "flatten"}
_CHAINS |= {"projection", "value_projection", "filter_projection"}
_BUILDERS = {"multi_select_list", "multi_select_dict", "function_expression"}


class BadReference(Refused):
    """A reference cannot be parsed or evaluated."""


class Budget:
    """A limit on the size of values. Going over it raises `BadReference`.

    A value that repeats its parts is small in memory and vast as text, so each part counts.
    """

    def __init__(self, limit: int = MAX_WEIGHT) -> None:
        self.left = limit

    def spend(self, weight: int) -> None:
        self.left -= weight
        if self.left < 0:
            raise BadReference("The value is too large.")

    def weigh(self, value: Any) -> None:
        unweighed = [value]
        while unweighed:
            each = unweighed.pop()
            if isinstance(each, str):
                self.spend(len(each))
            elif isinstance(each, dict | list):
                self.spend(VALUE_WEIGHT * len(each))
                unweighed += [*each, *each.values()] if isinstance(each, dict) else each


@dataclass(frozen=True)
class Expression:
    text: str
    tree: Node

    @property
    def reads(self) -> frozenset[Path]:
        return frozenset(_paths_read(self.tree))

    @property
    def escape(self) -> str | None:
        """The escaping function that its whole value went through."""
        is_escape = self.tree["type"] == "function_expression" and self.tree["value"] in ESCAPES
        return self.tree["value"] if is_escape else None

    def evaluate(self, data: dict[str, Any], budget: Budget) -> Any:
        try:
            value = _Interpreter(budget).visit(self.tree, data)
            budget.weigh(value)
        except JMESPathTypeError as error:
            # Its own message quotes the value, which may be large or private.
            takes = " or ".join(error.expected_types)
            reason = f"{error.function_name}() takes {takes}, not {error.actual_type}."
        except (BadReference, JMESPathError) as error:
            reason = str(error)
        except (TypeError, ValueError, ArithmeticError, RecursionError):
            reason = "It cannot be worked out for values of these kinds."
        else:
            return value
        raise BadReference(f"{{{{ {self.text} }}}}: {reason}")


def parse_expression(text: str) -> Expression:
    if text in ("", "!()"):
        raise BadReference("Insert a value here.")
    try:
        tree = jmespath.compile(text).parsed
    except (JMESPathError, ValueError, RecursionError):
        raise BadReference(
            f"{{{{ {text} }}}} is not a JMESPath expression. "
            "Text stands in 'single quotes', and a number in `backticks`."
        ) from None
    _check_tree(tree, MAX_EXPRESSION_DEPTH)
    return Expression(text, tree)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _check_tree(node: Node, depth_left: int) -> None:
    if not depth_left:
        raise BadReference("This reference is nested too deeply.")
    if node["type"] == "function_expression" and node["value"] not in _Functions.FUNCTION_TABLE:
        raise BadReference(f"There is no function {node['value']}().")
    for child in node["children"]:
        if isinstance(child, dict):  # a slice's children are numbers
            _check_tree(child, depth_left - 1)


def _paths_read(node: Node) -> Iterator[Path]:
    kind, children = node["type"], node["children"]
    if kind == "field":
        yield (node["value"],)
    elif kind in ("current", "identity"):
        yield ()
    elif kind == "subexpression" and children[0]["type"] == "field":
        yield tuple(_leading_names(children))
    elif kind in _CHAINS:
        yield from _paths_read(children[0])
    elif kind != "expref":
        for child in children:
            yield from _paths_read(child)


def _leading_names(chain: list[Node]) -> Iterator[str]:
    for link in chain:
        if link["type"] != "field":
            # `steps.deals[0]` ends in an index expression that holds the last name.
            while link["type"] in _CHAINS:
                link = link["children"][0]
            if link["type"] == "field":
                yield link["value"]
            return
        yield link["value"]


class _Functions(Functions):
    @signature(_SCALAR)
    def _func_url_encode(self, value: Any) -> str:
        if value in (".", ".."):
            raise BadReference("A value of only dots would change the path, encoded or not.")
        return quote(as_text(value), safe="")

    @signature({"types": [*_SCALAR["types"], "null"]})
    def _func_sql_literal(self, value: Any) -> str:
        if not isinstance(value, str):
            # In brackets, so that a minus before it cannot start a comment.
            literal = json.dumps(value, allow_nan=False).upper()
            return f"({literal})" if literal.startswith("-") else literal
        if "\\" in value or "\0" in value:
            raise BadReference("SQL dialects differ on backslash and NUL, so they are refused.")
        return "'" + value.replace("'", "''") + "'"

    @signature({"types": [*_SCALAR["types"], "null"]})
    def _func_soql_literal(self, value: Any) -> str:
        if isinstance(value, str):
            return f"'{value.translate(_SOQL_ESCAPES)}'"
        return json.dumps(value, allow_nan=False)

    @signature({"types": ["string"]}, {"types": ["array-string"]})
    def _func_join(self, separator: str, parts: list[str]) -> str:
        Budget().spend(len(separator) * len(parts))
        return separator.join(parts)


_OPTIONS = Options(custom_functions=_Functions())


class _Interpreter(TreeInterpreter):
    def __init__(self, budget: Budget) -> None:
        super().__init__(_OPTIONS)
        self.budget = budget

    def visit(self, node: Node, *args: Any, **kwargs: Any) -> Any:
        self.budget.spend(1)
        value = super().visit(node, *args, **kwargs)
        if node["type"] in _BUILDERS:
            self.budget.weigh(value)
        return value
