"""What a part of a JSON Schema asks for, once references and nullable unions are unwrapped.

Schemas come from servers and models, so a keyword of the wrong type counts as absent.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

# Ends a cycle of references.
MAX_UNWRAPPINGS = 10


@dataclass(frozen=True)
class Shape:
    """One schema, with `$ref` followed and "or null" moved into `nullable`."""

    keywords: dict[str, Any]
    nullable: bool
    root: Mapping[str, Any]

    @classmethod
    def of(cls, schema: Any, root: Mapping[str, Any]) -> "Shape":
        keywords, nullable = dict(_mapping(schema)), False
        for _ in range(MAX_UNWRAPPINGS):
            union = next((word for word in ("anyOf", "oneOf", "allOf") if word in keywords), "")
            branches = [_mapping(each) for each in _list(keywords.get(union))]
            others = [each for each in branches if each.get("type") != "null"]
            nullable = nullable or len(others) < len(branches)
            if isinstance(keywords.get("$ref"), str):
                inner = _resolve_reference(keywords.pop("$ref"), root)
            elif len(others) == 1:
                del keywords[union]
                inner = others[0]
            else:
                break
            keywords = {**inner, **keywords}
        nullable = nullable or "null" in _list(keywords.get("type"))
        return cls(keywords, nullable or None in _list(keywords.get("enum")), root)

    @property
    def type(self) -> str:
        """The one type besides null, or else an empty string."""
        types = _types(self.keywords)
        return types.pop() if len(types) == 1 else ""

    @property
    def required(self) -> list[Any]:
        return _list(self.keywords.get("required"))

    @property
    def is_open(self) -> bool:
        """Whether it expects properties that it does not list."""
        words = ("additionalProperties", "patternProperties", "required", "anyOf", "oneOf", "allOf")
        return any(self.keywords.get(word) for word in words)

    def types(self) -> set[str]:
        return _types(self.keywords).union(*map(_types, self._alternatives()))

    def text(self, keyword: str) -> str:
        value = self.keywords.get(keyword)
        return value if isinstance(value, str) else ""

    def properties(self) -> dict[str, "Shape"]:
        listed = dict(_mapping(self.keywords.get("properties")))
        unlisted = {name: True for name in self.required if isinstance(name, str)}
        return {
            name: Shape.of(listed.get(name), self.root)
            for name in listed | unlisted
            if listed.get(name) is not False
        }

    def items(self) -> "Shape":
        is_tuple = "prefixItems" in self.keywords
        return Shape.of(None if is_tuple else self.keywords.get("items"), self.root)

    def branches(self) -> list["Shape"]:
        """Itself, and each alternative of a union."""
        return [self, *(Shape.of(each, self.root) for each in self._alternatives())]

    def member(self, step: str | int) -> "Shape":
        """What it asks of a property or an item, by the first branch that says so."""
        for branch in self.branches():
            keywords = branch.keywords
            named = _mapping(keywords.get("properties")).get(str(step))
            inner = keywords.get("items") if isinstance(step, int) else named
            if inner := _mapping(inner or keywords.get("additionalProperties")):
                return Shape.of(inner, self.root)
        return Shape.of(None, self.root)

    def choices(self) -> list[tuple[Any, str]]:
        """The values that it allows, each with its title if it has one."""
        branches = self._alternatives()
        if "const" in self.keywords:
            return [(self.keywords["const"], "")]
        if branches and all("const" in each for each in branches):
            return [(each["const"], str(each.get("title", ""))) for each in branches]
        return [(value, "") for value in _list(self.keywords.get("enum")) if value is not None]

    def _alternatives(self) -> list[Mapping[str, Any]]:
        union = self.keywords.get("oneOf") or self.keywords.get("anyOf")
        return [each for each in map(_mapping, _list(union)) if each.get("type") != "null"]


def _types(keywords: Mapping[str, Any]) -> set[str]:
    named = _list(keywords.get("type")) or [keywords.get("type")]
    return {each for each in named if isinstance(each, str)} - {"null"}


def _resolve_reference(reference: str, root: Mapping[str, Any]) -> Mapping[str, Any]:
    if not reference.startswith("#"):
        return {}
    found: Any = root
    for step in unquote(reference).split("/")[1:]:
        found = _mapping(found).get(step.replace("~1", "/").replace("~0", "~"))
    return _mapping(found)


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
