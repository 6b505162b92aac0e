import pytest

from tests.support import make, triggers, workflows
from triggers.review.dependencies import published_dependencies
from triggers.review.unsafe_inputs import find_unsafe_inputs, is_constrained

TEXT = {"x": {"type": "string"}}


def problems(builder, *steps, inputs=TEXT, **fields):
    flow = workflows.workflow(builder, *steps, inputs=inputs)
    hook = triggers.trigger(builder, "webhook", flow, on=False, **fields)
    return [
        (each.source, each.problem)
        for each in find_unsafe_inputs(hook, published_dependencies(hook))
    ]


def echo(**arguments):
    return {"id": "call", "tool": "artifacts_list_artifacts", "arguments": arguments}


SPLICED = [("x", "is spliced into a longer string")]
ADDRESS = [("x", "becomes a whole URL or path")]


@pytest.mark.parametrize(
    ("step", "found"),
    [
        (echo(company="{{ inputs.x }}"), []),
        (echo(note="Name = '{{ inputs.x }}'"), SPLICED),
        (echo(note="{{ join('', ['a', inputs.x]) }}"), SPLICED),
        (echo(note="All: {{ inputs }}"), SPLICED),
        (echo(soql="{{ inputs.x }}"), [("x", "becomes a whole query or command")]),
        (echo(request={"fileURL": "{{ inputs.x }}"}), ADDRESS),
        (echo(request="{{ {path: inputs.x} }}"), ADDRESS),
        (echo(query="SELECT Id WHERE Name = {{ soql_literal(inputs.x) }}"), []),
        (echo(query="""Type = 'it\\'s "a' AND Name = {{ soql_literal(inputs.x) }}"""), []),
        (
            echo(query="Name LIKE '%{{ sql_literal(inputs.x) }}%'"),
            [("x", "stands between quotes, which undo those that sql_literal() brings")],
        ),
        (echo(url="https://example.com/{{ url_encode(inputs.x) }}"), []),
        (echo(url="https://example.com/{{ sql_literal(inputs.x) }}"), SPLICED),
        (echo(path="{{ item }}") | {"for_each": "{{ [inputs.x] }}"}, ADDRESS),
        (echo(path="/reports") | {"if": "{{ inputs.x }}"}, []),
    ],
)
def test_a_callers_text_is_flagged_where_it_could_steer_a_call(builder, step, found):
    assert problems(builder, step) == found


def test_a_constrained_input_is_not_flagged(builder):
    assert (
        problems(builder, echo(path="/a/{{ inputs.x }}"), inputs={"x": {"type": "integer"}}) == []
    )


def test_no_escape_makes_text_safe_for_an_agents_prompt(builder):
    make.agent(builder, name="Helper")
    step = {"id": "ask", "agent": "helper", "message": "{{ sql_literal(inputs.x) }}"}
    assert problems(builder, step) == [("x", "reaches an agent’s prompt")]


def test_text_is_followed_through_a_script(builder):
    script = {"id": "tidy", "code": "x.strip()", "values": {"x": "{{ inputs.x }}"}}
    assert problems(builder, script, echo(url="{{ steps.tidy }}")) == ADDRESS


def test_text_is_followed_into_a_nested_workflow(builder):
    workflows.workflow(builder, echo(url="{{ inputs.y }}"), name="Inner", inputs={"y": {}})
    step = {"id": "inner", "tool": "workflow_inner", "arguments": {"y": "{{ inputs.x }}"}}
    assert problems(builder, step) == ADDRESS


def test_verified_claims_are_flagged_too(builder, issuer):
    provider = issuer.trusted_by(builder.organization)
    found = problems(
        builder, echo(note="By {{ inputs._verified.name }}"), identity_provider=provider
    )
    assert found == [("_verified", "is spliced into a longer string")]


@pytest.mark.parametrize(
    ("schema", "holds"),
    [
        ({"enum": ["a", "b"]}, True),
        ({"type": "number"}, True),
        ({"type": ["number", "string"]}, False),
        ({"type": "string", "maxLength": 5}, False),
        ({"type": "string", "pattern": r"^(a|[\w.]+\.com)$"}, True),
        ({"type": "string", "pattern": "[a-z]+"}, False),
        ({"type": "string", "pattern": "^a|b$"}, False),
        ({"type": "string", "pattern": "^.*$"}, False),
        ({"type": "string", "pattern": r"^[\s\S]*$"}, False),
        ({"type": "string", "pattern": r"^[^\n]*$"}, False),
        ({"pattern": "^[a-z]+$"}, False),
        ({"type": "array", "items": {"type": "integer"}}, True),
        ({"type": "object", "properties": {"n": {"type": "integer"}}}, False),
    ],
)
def test_only_a_schema_that_leaves_no_free_text_constrains(schema, holds):
    assert is_constrained(schema) is holds
