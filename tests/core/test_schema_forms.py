import json
import random
import re

import pytest
from jsonschema import Draft202012Validator
from referencing import Registry

from core.schemas.forms import MAX_FIELDS, WHOLE, SchemaForm
from tests.support.loopback import serving

STAGES = {"type": "string", "enum": ["open", "won"]}
NULL = {"type": "null"}


def form_of(field, typed=None, required=True):
    schema = {"properties": {"x": field}, "required": ["x"] * required, "$defs": {"S": STAGES}}
    return SchemaForm(schema, None if typed is None else {"x": typed})


def values_of(form):
    assert form.is_valid(), form.errors
    return form.values


@pytest.mark.parametrize(
    ("field", "typed", "value"),
    [
        ({"type": "string"}, " 007 ", "007"),
        ({"type": "string", "default": "a\nb"}, " a\r\n b", " a\n b"),
        ({"type": "integer"}, "0", 0),
        ({"type": "integer"}, "9007199254740993", 9007199254740993),
        ({"type": "number"}, "-2.5", -2.5),
        ({"type": "boolean"}, "on", True),
        ({"type": "boolean"}, "", False),
        (STAGES, "won", "won"),
        ({"enum": [1, "1", False]}, "1", "1"),
        ({"enum": ["", "two\nlines"]}, "0", ""),
        ({"oneOf": [{"const": "s", "title": "Small"}, {"const": "l"}]}, "l", "l"),
        ({"$ref": "#/$defs/S"}, "open", "open"),
        ({"anyOf": [{"$ref": "#/$defs/S"}, NULL]}, "", None),
        ({"allOf": [{"type": "integer"}]}, "4", 4),
        ({"type": ["integer", "null"]}, "4", 4),
        ({"type": "array", "items": {"type": "string"}}, "a, b\r\n\r\n c", ["a, b", "c"]),
        ({"type": "array", "items": {"type": "number"}}, "1\n2.5", [1, 2.5]),
        ({"type": "array", "items": {"$ref": "#/$defs/S"}}, ["open", "won"], ["open", "won"]),
        ({"type": "array"}, '[{"a": 1}]', [{"a": 1}]),
        ({"type": "array"}, "[]", []),
        ({"type": "object"}, '{"a": [null]}', {"a": [None]}),
        ({}, "plain words", "plain words"),
        ({"type": ["string", "integer"]}, "12", 12),
        ({"type": ["string", "object"]}, "12", "12"),
    ],
)
def test_what_is_typed_comes_back_as_the_schemas_type(field, typed, value):
    assert json.dumps(values_of(form_of(field, typed))) == json.dumps({"x": value})


@pytest.mark.parametrize(
    ("field", "typed", "message"),
    [
        ({"type": "string"}, "  ", "required"),
        ({"type": "string", "maxLength": 2}, "abc", "too long"),
        ({"type": "integer"}, "1.5", "integer"),
        ({"type": "number"}, "nan", "Enter a number"),
        ({"type": "number"}, "9" * 5000, "Enter a number"),
        (STAGES, "lost", "Choose one"),
        ({"type": "object"}, "{", "not JSON"),
        ({"type": "array"}, "[1e999]", "Enter a number"),
        ({"type": "array"}, "[" * 40 + "]" * 40, "nested too deeply"),
        ({"type": "array"}, "[" * 100_000, "nested too deeply"),
        ({"type": "object", "required": ["id"]}, "{}", "'id' is a required"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_value_is_named_at_its_field(field, typed, message):
    assert message in form_of(field, typed).errors["x"][0]


@pytest.mark.parametrize("kind", ["string", "number", "boolean", "array", "object"])
def test_an_optional_field_left_empty_is_left_out(kind):
    assert values_of(form_of({"anyOf": [{"type": kind}, NULL]}, "", required=False)) == {}


def test_defaults_titles_and_descriptions_are_shown():
    properties = {
        "dealStage": {"anyOf": [STAGES, NULL], "default": "won", "description": "Where it is."},
        "limit": {"type": "integer", "default": 0, "title": "Most rows"},
        "notify": {"type": "boolean", "default": True},
        "owner": {"type": "string", "default": "nobody"},
    }
    html = str(SchemaForm({"properties": properties}, initial={"owner": "builder"}))
    for shown in ("Deal stage (optional)", "Where it is.", "Most rows", '"won" selected'):
        assert shown in html
    assert 'value="0"' in html and "checked" in html and 'value="builder"' in html


def test_forms_on_one_page_have_ids_of_their_own_whatever_the_property_names():
    schema = {"properties": {name: {"type": "string"} for name in ("a b", "field-0", "", "é")}}
    ids = re.findall(r' id="([^"]*)"', f"{SchemaForm(schema)}{SchemaForm(schema)}")
    assert len(set(ids)) == 8 and all(re.fullmatch(r"[\w-]+", each, re.ASCII) for each in ids)
    assert values_of(SchemaForm(schema, {"field-0": "1", "field-1": "2"})) == {
        "a b": "1",
        "field-0": "2",
    }


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object", "additionalProperties": True},
        {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"properties": {f"p{number}": {} for number in range(MAX_FIELDS + 1)}},
    ],
)
def test_an_object_that_fits_no_form_is_typed_as_json(schema):
    assert values_of(SchemaForm(schema, {WHOLE: '{"a": 1}'})) == {"a": 1}
    assert not SchemaForm(schema, {WHOLE: "[1]"}).is_valid()


def test_a_remote_reference_is_never_fetched():
    fetched = []

    async def note(request):
        fetched.append(request)

    with serving(note) as url:
        assert values_of(form_of({"$ref": f"{url}/schema"}, "1")) == {"x": 1}
    assert fetched == []


def test_any_schema_however_broken_makes_a_form_that_can_be_sent():
    chance = random.Random(5)
    words = [
        "type",
        "enum",
        "const",
        "items",
        "properties",
        "required",
        "anyOf",
        "oneOf",
        "allOf",
        "$ref",
        "default",
        "title",
    ]
    leaves = [
        None,
        True,
        3,
        "#",
        "#/properties/x",
        *["string", "array", "object", "boolean", "null"],
    ]

    def anything(depth):
        if depth == 0 or chance.random() < 0.3:
            return chance.choice(leaves)
        if chance.random() < 0.3:
            return [anything(depth - 1) for _ in range(chance.randrange(3))]
        return {word: anything(depth - 1) for word in chance.sample(words, 3)}

    outcomes = set()
    for _ in range(150):
        field = anything(3)
        shown = form_of(field)
        assert 'name="x"' in str(shown)
        # What a browser can send, and what that may stand for.
        options = getattr(shown.fields["x"], "allowed", None)
        typed = [*options][-1] if options else "1"
        value = shown.fields["x"].clean(typed)
        assert options or json.dumps(value) in ("1", '"1"', "true")
        sent = form_of(field, typed)
        if is_refused_by_the_library({"x": value}, sent.schema):
            assert list(sent.errors) == ["x"], field
        else:
            assert values_of(sent) == {"x": options[typed] if options else value}, field
        outcomes.add((bool(options), sent.is_valid()))
    assert outcomes >= {(False, False), (False, True), (True, True)}


def is_refused_by_the_library(values, schema):
    try:
        return bool(list(Draft202012Validator(schema, registry=Registry()).iter_errors(values)))
    except Exception:
        return False  # a schema that cannot be evaluated refuses nothing
