"""Checking JSON values: their depth, and against a schema that a model or a server wrote."""

import json
import logging
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache, lru_cache
from itertools import count, islice
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker
from jsonschema.exceptions import ValidationError
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for
from pydantic_core import SchemaError, SchemaValidator, core_schema
from referencing import Registry

logger = logging.getLogger(__name__)

# A few references to one another can take longer to follow than the process lives.
MAX_REFERENCES_FOLLOWED = 20_000
MAX_FAULTS = 1_000
QUOTED_CHARACTERS = 60

_REFUSE_NULL = {"type", "enum", "const", "$ref", "allOf", "anyOf", "oneOf"}
_followed: ContextVar[Iterator[int]] = ContextVar("followed")


def schema_errors(value: Any, schema: Any, *, strict: bool = False) -> list[ValidationError]:
    """The ways in which `value` breaks `schema`. Empty if the schema cannot be evaluated.

    With `strict` that is an error too, and dates and email addresses are checked.
    """
    _followed.set(count())
    try:
        faults = islice(_validator(json.dumps(schema), strict).iter_errors(value), MAX_FAULTS)
        return [_shorten_message(each) for each in faults]
    except Exception as fault:
        logger.warning("A schema could not be evaluated: %s", type(fault).__name__)
        return [ValidationError("The schema could not be evaluated")] if strict else []


def is_checkable_pattern(pattern: str) -> bool:
    """False for one that needs backtracking, which `schema_errors` would pass over."""
    return not _matcher(pattern).isinstance_python(None)


def _shorten_message(fault: ValidationError) -> ValidationError:
    """A message begins with the value, so a long one would hide what is wrong with it."""
    if len(fault.message) > QUOTED_CHARACTERS:
        value = repr(fault.instance)
        if len(value) > QUOTED_CHARACTERS:
            fault.message = fault.message.replace(value, f"{value[:QUOTED_CHARACTERS]}…")
    if fault.validator in ("maxLength", "maxItems"):
        fault.message += f" (at most {fault.validator_value})"
    for each in fault.context or ():
        _shorten_message(each)
    return fault


@lru_cache(maxsize=512)
def _validator(schema_json: str, checks_formats: bool) -> Validator:
    schema = json.loads(schema_json)
    bounded = _bounded_validator_class(validator_for(schema, Draft202012Validator))
    # An empty registry, so that a remote $ref is never fetched.
    formats = FormatChecker(["date", "email"]) if checks_formats else None
    return bounded(_without_regex_keywords(schema), registry=Registry(), format_checker=formats)


@cache
def _bounded_validator_class(draft: Any) -> Any:
    def follow(*arguments: Any) -> Any:
        if next(_followed.get()) > MAX_REFERENCES_FOLLOWED:
            raise RecursionError
        return draft.VALIDATORS["$ref"](*arguments)

    own: dict[str, Any] = {"pattern": _check_pattern, "uniqueItems": _check_unique}
    own["$ref"] = own["$dynamicRef"] = follow
    checks = draft.VALIDATORS | own
    return extend(
        draft, own | {word: _allow_nullable(checks[word]) for word in _REFUSE_NULL & {*checks}}
    )


def _allow_nullable(check: Any) -> Any:
    """OpenAPI's `nullable: true`, which the schemas of servers built from it keep."""

    def checked(validator: Any, rule: Any, value: Any, schema: Any) -> Any:
        is_allowed = value is None and schema.get("nullable") is True
        return () if is_allowed else check(validator, rule, value, schema)

    return checked


def _check_unique(
    _validator: Any, wanted: bool, value: Any, _schema: Any
) -> Iterator[ValidationError]:
    """`uniqueItems` in linear time. The library compares each object with every other."""
    if wanted and isinstance(value, list):
        distinct = {json.dumps(each, sort_keys=True) for each in value}
        if len(distinct) < len(value):
            yield ValidationError("The same item is given more than once")


def _check_pattern(
    _validator: Any, pattern: str, value: Any, _schema: Any
) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matcher(pattern).isinstance_python(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


@lru_cache(maxsize=256)
def _matcher(pattern: str) -> SchemaValidator:
    """Runs in linear time, whereas Python's `re` can backtrack for hours and stop every thread."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except SchemaError:
        # Look-arounds and back-references need backtracking, so such a pattern goes unchecked.
        return SchemaValidator(core_schema.any_schema())


def _without_regex_keywords(schema: Any) -> Any:
    """Without the keywords that would lead back to `re`."""
    if isinstance(schema, list):
        return [_without_regex_keywords(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    dropped = {"$schema"} if isinstance(schema.get("$schema"), str) else set()
    if "patternProperties" in schema:
        dropped |= {"patternProperties", "additionalProperties", "unevaluatedProperties"}
    return {
        word: _without_regex_keywords(each) for word, each in schema.items() if word not in dropped
    }


def is_nested_deeper(value: Any, depth: int) -> bool:
    """Whether lists and objects nest more than `depth` levels. It uses no recursion."""
    level = [value]
    for _ in range(depth):
        level = [
            child
            for each in level
            if isinstance(each, dict | list)
            for child in (each.values() if isinstance(each, dict) else each)
        ]
        if not level:
            return False
    return any(isinstance(each, dict | list) for each in level)
