import pytest

from core.schemas.validation import schema_errors

BACKTRACKS, ALMOST = "^(a+)+$", "a" * 60 + "!"
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


@pytest.mark.parametrize(
    ("pattern", "value", "fits"),
    [(r"\d{3}", "no. 123", True), (r"^\d+$", "12a", False), ("^a", 5, True), ("(?!a)", "", True)],
)
def test_a_pattern_is_searched_for_in_text(pattern, value, fits):
    assert (schema_errors(value, {"pattern": pattern}) == []) is fits


@pytest.mark.parametrize("draft", [{}, DRAFT_7])
def test_a_pattern_that_would_backtrack_for_years_is_decided(draft):
    schema = {"properties": {"x": {"pattern": BACKTRACKS, **draft}}, **draft}
    [fault] = schema_errors({"x": ALMOST}, schema)
    assert "does not match" in fault.message


def test_patterns_of_property_names_go_unchecked_but_the_rest_does_not():
    schema = {"patternProperties": {BACKTRACKS: {}}, "additionalProperties": False}
    [fault] = schema_errors({ALMOST: 1}, schema | {"required": ["id"]})
    assert fault.validator == "required"


def test_references_that_multiply_are_given_up_on():
    levels = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)}
    assert schema_errors(1, {"$ref": "#/$defs/0", "$defs": levels | {"40": {}}}) == []


def test_many_objects_are_checked_for_repeats_without_comparing_each_pair():
    items = [{"id": number} for number in range(50_000)]
    assert schema_errors(items, {"uniqueItems": True}) == []
    assert len(schema_errors([*items, {"id": 7}], {"uniqueItems": True})) == 1
