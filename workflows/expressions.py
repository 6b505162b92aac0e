"""JMESPath, with more functions, a limit on what it may build, and a strict way to read it."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import date, timedelta
from difflib import get_close_matches
from functools import partial
from typing import Any
from urllib.parse import quote

import jmespath
from django.utils import timezone
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from jmespath.functions import Functions, signature
from jmespath.visitor import Options, TreeInterpreter

from core.errors import Refused
from tools.calls.results import LOST

MAX_EXPRESSION_LENGTH = 500
MAX_EXPRESSION_DEPTH = 40
# A character weighs 1, and any value VALUE_WEIGHT more.
MAX_WEIGHT = 10_000_000
VALUE_WEIGHT = 8

ESCAPES = ("url_encode", "sql_literal", "soql_literal")

Node = Any  # of the library's syntax tree: {"type", "children", "value"}
# Leading names of a look-up, such as ("inputs", "company"). A shorter one reads all below it.
Path = tuple[str, ...]
# Whether a field of this name, in what the expression reads, is declared as one that may be absent.
IsOptional = Callable[["Expression", str], bool]

_SCALAR: Any = {"types": ["string", "number", "boolean"]}
_SOQL_ESCAPES = str.maketrans(
    {"\\": "\\\\", "'": "\\'", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}
    | {"\b": "\\b", "\f": "\\f"}
)
# Only their first child looks at the data; the others look at what that one gave.
_CHAINS = {"subexpression", "index_expression", "pipe", "flatten"}
_CHAINS |= {"projection", "value_projection", "filter_projection"}
_BUILDERS = {"multi_select_list", "multi_select_dict", "function_expression"}
_TESTS = {"comparator", "not_expression"}
# What each of these looks into must be of this type.
_CONTAINERS = {"field": dict, "index": list, "slice": list, "value_projection": dict}
_CONTAINERS |= dict.fromkeys(("projection", "filter_projection", "flatten"), list)
_KINDS = {
    "string": "text",
    "number": "a number",
    "integer": "a number",
    "boolean": "yes or no",
    "null": "a blank",
    "array": "a list",
    "object": "an object",
}

_today: ContextVar[date | None] = ContextVar("today", default=None)


class BadReference(Refused):
    """A reference cannot be parsed or evaluated."""


class LostResult(BadReference):
    """It needs the result of a call that happened, but whose answer never came."""

    def __init__(self, whose: object) -> None:
        super().__init__(
            f"The result of {whose} was lost, though it happened. Add a fallback with ||."
        )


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

    def nodes(self) -> Iterator[Node]:
        unvisited = [self.tree]
        while unvisited:
            yield (node := unvisited.pop())
            unvisited += [child for child in node["children"] if isinstance(child, dict)]

    def evaluate(
        self,
        data: dict[str, Any],
        budget: Budget,
        is_optional: IsOptional | None = None,
        *,
        as_condition: bool = False,
        has_lost: bool = False,
    ) -> Any:
        """Its value, or raises `BadReference`.

        With `is_optional` it is strict: a missing field and a comparison that cannot be made are
        errors, where JMESPath gives null. So is the use of a lost result, if `data` `has_lost`.
        """
        interpreter = (
            _StrictInterpreter(budget, data, partial(is_optional, self), has_lost)
            if is_optional
            else _Interpreter(budget)
        )
        try:
            try:
                value = (interpreter.holds if as_condition else interpreter.visit)(self.tree, data)
            finally:
                # A missing field is also the cause of whatever failed after it.
                interpreter.require_fields()
            budget.weigh(interpreter.require_whole(value))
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


@contextmanager
def pretending_today(day: date) -> Iterator[None]:
    """Within the block, `today()` gives `day`."""
    before = _today.set(day)
    try:
        yield
    finally:
        _today.reset(before)


def word_after(text: str, start: str) -> str:
    """The word behind the one `start` in `text`, without closing punctuation."""
    if (count := text.count(start)) != 1:
        raise BadReference(f"The text has “{start}” {count} times, and must have it once.")
    words = text.partition(start)[2].partition("\n")[0].split(maxsplit=1)
    if not (word := "".join(words[:1]).rstrip(""".,;:!?)]}>"'`*""")):
        raise BadReference(f"No word follows “{start}”.")
    return word


def items_with(items: list[Any], name: str, value: Any) -> list[Any]:
    """The objects among `items` whose field `name` is `value`, whatever its letter case."""
    wanted = as_text(value).casefold()
    having = (each for each in items if isinstance(each, dict) and name in each)
    return [each for each in having if as_text(each[name]).casefold() == wanted]


def find_lost(value: Any) -> Any:
    """Whose result is lost, anywhere within `value`. None if it is whole."""
    unseen = [value]
    while unseen:
        each = unseen.pop()
        if isinstance(each, dict) and LOST in each:
            return each[LOST]
        if isinstance(each, dict | list):
            unseen += each.values() if isinstance(each, dict) else each
    return None


def json_type(value: Any) -> str:
    names = {str: "string", bool: "boolean", list: "array", dict: "object", type(None): "null"}
    return names.get(type(value), "number")


def comparison_error(operator: str, left: str, right: str) -> str | None:
    """Why values of these two JSON types cannot be compared, if they cannot."""
    kinds = _KINDS[left], _KINDS[right]
    if operator in ("eq", "ne"):
        fits = kinds[0] == kinds[1] or "null" in (left, right)
    else:
        fits = kinds[0] == kinds[1] and left in ("string", "number", "integer")
    return None if fits else f"{kinds[0].capitalize()} cannot be compared with {kinds[1]}."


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


def _reads_whole_values(node: Node) -> bool:
    if node["type"] == "function_expression":
        return node["value"] not in ("length", "keys", "map", "not_null")
    return bool(node["type"] == "comparator")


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

    @signature({"types": ["array", "string", "null"]}, {"types": []})
    def _func_contains(self, subject: Any, search: Any) -> bool:
        if isinstance(subject, str) and not isinstance(search, str):
            raise BadReference(f"Text cannot contain {_KINDS[json_type(search)]}.")
        return subject is not None and search in subject

    @signature({"types": ["string", "null"]}, {"types": ["string"]})
    def _func_starts_with(self, subject: str | None, prefix: str) -> bool:
        return subject is not None and subject.startswith(prefix)

    @signature({"types": ["string", "null"]}, {"types": ["string"]})
    def _func_ends_with(self, subject: str | None, suffix: str) -> bool:
        return subject is not None and subject.endswith(suffix)

    @signature({"types": ["array"]})
    def _func_only(self, items: list[Any]) -> Any:
        if len(items) != 1:
            raise BadReference(f"Exactly one item must fit, and {len(items)} do.")
        return items[0]

    @signature({"types": ["array"]}, {"types": ["string"]}, _SCALAR)
    def _func_find(self, items: list[Any], name: str, value: Any) -> Any:
        return self._func_only(items_with(items, name, value))

    @signature({"types": ["string"]}, {"types": ["string"]})
    def _func_word_after(self, text: str, start: str) -> str:
        return word_after(text, start)

    @signature({"types": ["string"]})
    def _func_from_json(self, text: str) -> Any:
        try:
            value = json.loads(text)
            json.dumps(value, allow_nan=False)
        except ValueError:
            raise BadReference("The text is not JSON.") from None
        return value

    @signature({"types": []})
    def _func_to_json(self, value: Any) -> str:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)

    @signature()
    def _func_today(self) -> str:
        return (_today.get() or timezone.now().date()).isoformat()

    @signature({"types": ["string"]}, {"types": ["number"]})
    def _func_add_days(self, day: str, days: float) -> str:
        return (_read_date(day) + timedelta(days=days)).isoformat()

    @signature({"types": ["string"]}, {"types": ["string"]})
    def _func_format_date(self, day: str, pattern: str) -> str:
        return _read_date(day).strftime(pattern[:MAX_EXPRESSION_LENGTH])


def _read_date(text: str) -> date:
    try:
        return date.fromisoformat(text[:10])
    except ValueError:
        raise BadReference("A date is written as 2030-01-31.") from None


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

    def holds(self, node: Node, value: Any) -> bool:
        """Whether it means yes. Unlike in JMESPath, 0 means no."""
        if node["type"] == "and_expression":
            return all(self.holds(child, value) for child in node["children"])
        if node["type"] == "or_expression":
            left, right = node["children"]
            with self.fallback_for(left):
                if self.holds(left, value):
                    return True
            return self.holds(right, value)
        return bool(self.visit(node, value))

    def visit_not_expression(self, node: Node, value: Any) -> bool:
        return not self.holds(node["children"][0], value)

    def fallback_for(self, node: Node) -> AbstractContextManager[None]:
        return nullcontext()

    def require_fields(self) -> None:
        """Raise `BadReference` if something that was looked up is missing."""

    def require_whole(self, value: Any) -> Any:
        """`value`, or raises `LostResult` if a part of it was lost."""
        return value


class _StrictInterpreter(_Interpreter):
    """A look-up is missing if it never found anything: in a list, one item that has it will do."""

    def __init__(
        self,
        budget: Budget,
        data: dict[str, Any],
        is_optional: Callable[[str], bool],
        has_lost: bool,
    ) -> None:
        super().__init__(budget)
        # Without one, no value is searched: a long list would be, for each item of a loop.
        self.has_lost = has_lost
        self.is_optional = is_optional
        # A null directly in one of these is an optional input, or a step that did not run.
        self.roots = [data.get(name) for name in ("inputs", "steps", "errors")]
        self.has_fallback = False
        # The name of the field that gave the latest null, or None if that null is expected.
        self.blank: str | None = ""
        self.found: set[int] = set()
        self.missing: dict[int, str] = {}

    def visit(self, node: Node, value: Any) -> Any:
        if self.has_lost and _reads_whole_values(node):
            for child in node["children"]:
                self.require_whole(self.visit(child, value))
        if node["type"] in ("field", "index", "slice"):
            self._look_into(node, self._require_known(value))
        elif node["type"] in _CONTAINERS:
            # Its first child is read here once, and handed on as a literal.
            base, *rest = node["children"]
            self._look_into(node, inner := self.visit(base, value))
            literal = {"type": "literal", "value": inner, "children": []}
            node = node | {"children": [literal, *rest]}
        return self._require_known(super().visit(node, value))

    def _require_known(self, value: Any) -> Any:
        return self.require_whole(value) if isinstance(value, dict) and LOST in value else value

    def require_whole(self, value: Any) -> Any:
        if self.has_lost and (whose := find_lost(value)):
            raise LostResult(whose)
        return value

    def _look_into(self, node: Node, value: Any) -> None:
        name = node["value"] if node["type"] == "field" else ""
        problem = None
        if value is None:
            if self.blank is not None and not self.is_optional(self.blank):
                problem = f"“{self.blank}” is blank." if self.blank else "The value is blank."
        elif not isinstance(value, _CONTAINERS[node["type"]]):
            lacks = f"has no “{name}”" if name else "has no items"
            problem = f"{_KINDS[json_type(value)].capitalize()} {lacks}."
        elif name and name in value:
            self.found.add(id(node))
            self.blank = None if any(value is root for root in self.roots) else name
        elif name and not self.is_optional(name):
            similar = get_close_matches(name, list(value)[:100], 1)
            problem = f"There is no “{name}”." + "".join(f" There is “{s}”." for s in similar)
        elif node["type"] == "index" and not -len(value) <= node["value"] < len(value):
            problem = f"The list has no item {node['value']}."
        else:
            self.found.add(id(node))
            self.blank = None if name else ""
        if problem:
            self.blank = None
            if not self.has_fallback:
                self.missing.setdefault(id(node), problem)

    def require_fields(self) -> None:
        for node, problem in self.missing.items():
            if node not in self.found:
                raise BadReference(f"{problem} If it may be absent, add a fallback with ||.")

    @contextmanager
    def fallback_for(self, node: Node) -> Iterator[None]:
        before, self.has_fallback = self.has_fallback, node["type"] not in _TESTS
        try:
            yield
        except LostResult:
            if not self.has_fallback:
                raise
        finally:
            self.has_fallback = before

    def visit_or_expression(self, node: Node, value: Any) -> Any:
        left, right = node["children"]
        first = None
        with self.fallback_for(left):
            first = self.require_whole(self.visit(left, value))
        if not self._is_false(first):  # type: ignore[attr-defined]
            return first
        second, self.blank = self.visit(right, value), None
        return second

    def visit_function_expression(self, node: Node, value: Any) -> Any:
        if node["value"] != "not_null":
            return super().visit_function_expression(node, value)
        for child in node["children"]:
            with nullcontext() if child is node["children"][-1] else self.fallback_for(child):
                if (found := self.require_whole(self.visit(child, value))) is not None:
                    return found
        return None

    def visit_comparator(self, node: Node, value: Any) -> bool:
        with self.fallback_for(node):
            left, right = (self.visit(child, value) for child in node["children"])
        if problem := comparison_error(node["value"], json_type(left), json_type(right)):
            raise BadReference(problem)
        return self.COMPARATOR_FUNC[node["value"]](left, right)
