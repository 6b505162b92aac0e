import sqlite3

import pytest

from tests.support.workflows import COMPANY, LEAD, WHOAMI
from workflows.definition import BadDefinition, parse_definition
from workflows.references import expand, references_in
from workflows.validation import find_faults
from workflows.values import BadReference

DATA = {"inputs": {"n": 3, "tags": ["a", "b"], "yes": True, "text": "{{ inputs.n }}"}}


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("{{ inputs.n }}", 3),
        (" {{inputs.tags}}\n", ["a", "b"]),
        ("{{ inputs.n }} of {{ inputs.tags }}: {{ inputs.yes }}", '3 of ["a", "b"]: true'),
        ("Said: {{ inputs.text }}", "Said: {{ inputs.n }}"),
        ("{{ {a: {b: inputs.n}} }}", {"a": {"b": 3}}),
        ("{{ '{{' }} x {{ '}}' }}", "{{ x }}"),
        ({"{{ inputs.n }}": ["{{ inputs.n }}", 1]}, {"{{ inputs.n }}": [3, 1]}),
        ("{{ inputs.n.__class__ }}", None),
        ("a{{ inputs.none || '' }}b", "ab"),
    ],
)
def test_a_reference_is_a_look_up_and_a_whole_one_keeps_its_type(written, expected):
    assert expand(written, DATA) == expected


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        ("id = {{ inputs.none }}", "has no value"),
        ("{{ length(inputs.n) }}", "takes string or array or object, not number"),
        ("{{ inputs.text > inputs.n }}", "values of these kinds"),
        ("{{ inputs.tags" + " | [@,@][]" * 18 + " | [@,@,@,@,@,@,@,@,@] }}", "too large"),
        ("{{ to_string(inputs.n" + " | [@,@,@,@]" * 20 + ") }}", "too large"),
    ],
)
def test_a_reference_that_cannot_be_worked_out_says_why(written, reason):
    with pytest.raises(BadReference, match=reason):
        expand(written, DATA)


FOUND = {
    "inputs": {"note": None, "zip": "10115", "count": 0},
    "steps": {"x": "text", "off": None, "find": {"owner": None, "deals": [{"n": 1}, {"m": 2}]}},
}


def read_strictly(text):
    return expand(f"{{{{ {text} }}}}", FOUND, lambda _, name: name == "declared")


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        ("steps.find.ownr", "There is no “ownr”. There is “owner”."),
        ("steps.x.amount", "Text has no “amount”."),
        ("steps.x[*].amount", "Text has no items."),
        ("steps.find.owner.email", "“owner” is blank."),
        ("steps.find.deals[2].n", "The list has no item 2."),
        ("steps.find.deals[?nn == `1`]", "There is no “nn”."),
        ("sum(steps.find.deals[*].amont)", "There is no “amont”."),
        ("length(steps.find.dels)", "There is no “dels”."),
        ("!(steps.find.ownr)", "There is no “ownr”."),
        ("steps.find.ownr == 'a' || inputs.zip", "There is no “ownr”."),
        ("inputs.note || steps.find.ownr", "There is no “ownr”."),
        ("inputs.zip == `10115`", "Text cannot be compared with a number."),
        ("inputs.count < '10,000'", "A number cannot be compared with text."),
        ("inputs.note > `1`", "A blank cannot be compared with a number."),
    ],
)
def test_a_missing_field_or_an_impossible_comparison_is_an_error(written, reason):
    with pytest.raises(BadReference) as error:
        read_strictly(written)
    assert str(error.value).startswith(f"{{{{ {written} }}}}: {reason}")


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("steps.find.ownr || 'nobody'", "nobody"),
        ("steps.find.owner.email || `null`", None),
        ("not_null(steps.find.deals[5].n, inputs.count)", 0),
        ("steps.find.declared.email", None),
        ("steps.off.id", None),
        ("inputs.note[*].a", None),
        ("steps.find.deals[*].n", [1]),
        ("inputs.count || `5`", 0),
        ("!(inputs.count)", True),
        ("contains(inputs.note, 'a')", False),
        ("inputs.note == 'a'", False),
    ],
)
def test_what_is_optional_or_has_a_fallback_may_be_absent(written, expected):
    assert read_strictly(written) == expected


@pytest.mark.parametrize("value", ["O'Brien", "'; DROP TABLE t; --", "", "a\nb", 7, -1.5, None])
def test_a_database_reads_an_sql_literal_as_the_value_itself(value):
    query = expand("SELECT {{ sql_literal(value) }}", {"value": value})
    database = sqlite3.connect(":memory:")
    assert database.execute(query).fetchall() == [(value,)]
    database.close()


def test_urls_and_soql_are_escaped():
    assert expand("/a/{{ url_encode(v) }}", {"v": "../b?c=é"}) == "/a/..%2Fb%3Fc%3D%C3%A9"
    assert expand("{{ soql_literal(v) }}", {"v": "a\\' OR\n"}) == r"'a\\\' OR\n'"


@pytest.mark.parametrize(("escape", "value"), [("url_encode", ".."), ("sql_literal", "a\\")])
def test_a_value_that_no_escaping_makes_safe_is_refused(escape, value):
    with pytest.raises(BadReference):
        expand(f"{{{{ {escape}(v) }}}}", {"v": value})


@pytest.mark.parametrize(
    ("expression", "reads"),
    [
        ("steps.deals[0].name", {("steps", "deals")}),
        ("inputs.a || steps.b[?c == `1`].d", {("inputs", "a"), ("steps", "b")}),
        ("inputs | a", {("inputs",)}),
        ("inputs.*", {("inputs",)}),
        ("inputs.[a, b]", {("inputs",)}),
        ("sort_by(item, &name)", {("item",)}),
        ("@.inputs.a", {()}),
        ("'text'", set()),
    ],
)
def test_a_reference_tells_what_it_reads(expression, reads):
    [reference] = references_in(f"{{{{ {expression} }}}}")
    assert reference.expression.reads == reads


def test_every_reference_is_listed_with_its_place():
    step = LEAD | {"arguments": {"q": ["name = {{ sql_literal(inputs.company) }}"]}}
    definition = parse_definition({"steps": [step], "output": "{{ steps.lead }}"})
    found = references_in(definition.to_json())
    assert [(r.place, r.whole, r.expression.escape) for r in found] == [
        (("steps", 0, "arguments", "q", 0), False, "sql_literal"),
        (("output",), True, None),
    ]


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"steps": []}, "steps: Add at least one step."),
        ({"inputs": {}}, "steps[0].arguments.company: There is no input “company”."),
        ({"inputs": COMPANY | {"_verified": {}}}, "inputs._verified: The name _verified is res"),
        ({"inputs": {"company": {"maxLength": "x"}}}, "inputs.company.maxLength: 'x' is not"),
        ({"inputs": {"company": {"pattern": "(?=a)"}}}, "inputs.company.pattern: Use a regular"),
        ({"inputs": {"company": {"$ref": "#/a"}}}, "inputs.company.$ref: An input's schema"),
        ({"inputs": {"company": {"enum": [1], "default": 2}}}, "inputs.company.default: The"),
        ({"steps": [LEAD, LEAD]}, "steps[1].id: An earlier step is also called"),
        ({"steps": [WHOAMI | {"if": "{{ steps.lead }}"}, LEAD]}, "steps[0].if: There is no earl"),
        ({"steps": [WHOAMI | {"if": "inputs.company"}]}, "steps[0].if: Write one reference"),
        ({"steps": [WHOAMI | {"if": "{{ item }}"}]}, "steps[0].if: “item” exists only"),
        ({"steps": [LEAD | {"tool": "{{ inputs.company }}"}]}, "steps[0].tool: There is no tool"),
        ({"steps": [LEAD | {"tool": "code-execution_execute"}]}, "steps[0].tool: Use a code"),
        ({"steps": [LEAD | {"arguments": {"PCID": "x"}}]}, "steps[0].arguments.PCID: Choose"),
        ({"output": "{{ eval(inputs.company) }}"}, "output: There is no function eval()."),
        ({"output": "{{ inputs.company"}, "output: A “{{” has no “}}”"),
        ({"output": "{{ inputs.company > 3 }}"}, "output: {{ inputs.company > 3 }} is not a JM"),
        ({"output": "{{ inputs.company == `10115` }}"}, "output: Text cannot be compared with a n"),
        ({"output": "{{ errors.typo }}"}, "output: There is no earlier step “typo”."),
        ({"steps": [{"id": "w", "wait": 5}]}, "steps[0].wait: Wait for a duration such as"),
        ({"steps": [{"id": "w", "wait": "91d"}]}, "steps[0].wait: A wait may last at most 90"),
        ({"steps": [WHOAMI | {"at_once": 2}]}, "steps[0].at_once: Only a step that repeats"),
        ({"steps": [{"id": "g", "steps": []}]}, "steps[0].steps: Add a step"),
        ({"steps": [{"id": "g", "steps": [LEAD], "else": [WHOAMI]}]}, "steps[0].else: Only a gr"),
        ({"steps": [{"id": "g", "steps": [LEAD]}, LEAD]}, "steps[1].id: An earlier step is also"),
        (
            {
                "steps": [{"id": "g", "for_each": "{{ `[]` }}", "steps": [LEAD]}],
                "output": "{{ steps.lead }}",
            },
            "output: There is no earlier step “lead”.",
        ),
    ],
)
def test_a_mistake_is_named_by_its_place(change, fault):
    definition = parse_definition({"inputs": COMPANY, "steps": [LEAD]} | change)
    [found] = find_faults(definition, {"crm_create_lead": "server:1", "crm_whoami": "server:1"})
    assert str(found).startswith(fault)


@pytest.mark.parametrize(
    ("step", "fault"),
    [
        (WHOAMI | {"aproval": "required"}, "steps[0].aproval: This key is not known here."),
        (
            WHOAMI | {"agent": "sales"},
            "steps[0]: A step has exactly one of tool, agent, code, wait and steps.",
        ),
        (WHOAMI | {"message": "Hi"}, "steps[0]: Only a step with “agent” has “message”."),
    ],
)
def test_a_misshapen_step_is_refused(step, fault):
    with pytest.raises(BadDefinition) as refusal:
        parse_definition({"steps": [step]})
    assert str(refusal.value) == fault
