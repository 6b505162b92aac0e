"""JMESPath, with a limit on what it may build, and a strict way to read it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from jmespath.visitor import Options, TreeInterpreter

from tools.calls.results import LOST
from workflows.functions import ESCAPES, ReferenceFunctions
from workflows.values import (
    KINDS,
    BadReference,
    Budget,
    LostResult,
    comparison_error,
    find_lost,
    json_type,
)

MAX_EXPRESSION_LENGTH = 500
MAX_EXPRESSION_DEPTH = 40


Node = Any  # of the library's syntax tree: {"type", "children", "value"}
# Leading names of a look-up, such as ("inputs", "company"). A shorter one reads all below it.
Path = tuple[str, ...]
# Whether a field of this name, in what the expression reads, is declared as one that may be absent.
IsOptional = Callable[["Expression", str], bool]

# Only their first child looks at the data; the others look at what that one gave.
_CHAINS = {"subexpression", "index_expression", "pipe", "flatten"}
_CHAINS |= {"projection", "value_projection", "filter_projection"}
_BUILDERS = {"multi_select_list", "multi_select_dict", "function_expression"}
_TESTS = {"comparator", "not_expression"}
# What each of these looks into must be of this type.
_CONTAINERS = {"field": dict, "index": list, "slice": list, "value_projection": dict}
_CONTAINERS |= dict.fromkeys(("projection", "filter_projection", "flatten"), list)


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


def _check_tree(node: Node, depth_left: int) -> None:
    if not depth_left:
        raise BadReference("This reference is nested too deeply.")
    if (
        node["type"] == "function_expression"
        and node["value"] not in ReferenceFunctions.FUNCTION_TABLE
    ):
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


_OPTIONS = Options(custom_functions=ReferenceFunctions())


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
            problem = f"{KINDS[json_type(value)].capitalize()} {lacks}."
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
