import pytest

from approvals.pauses import approve
from tests.support import make
from tests.support.model_server import call, say
from tests.support.upstream import Upstream
from tools.calls.arguments import decode_arguments, schema_error

TAGS = {"type": "array", "items": {"type": "string"}}


def taking(rule):
    return {"type": "object", "properties": {"x": rule}, "$defs": {"tags": TAGS}}


@pytest.mark.parametrize(
    "rule",
    [
        {"type": "string"},
        {"type": "string", "enum": ["open"]},
        {"$ref": "#/$defs/tags"},
        {"allOf": [TAGS]},
        {"oneOf": [TAGS, {"type": "integer"}]},
    ],
)
def test_null_passes_only_where_the_schema_says_nullable(rule):
    assert schema_error({"x": None}, taking(rule))
    assert schema_error({"x": None}, taking(rule | {"nullable": True})) is None
    assert schema_error({"x": 1.5}, taking(rule | {"nullable": True}))


@pytest.mark.parametrize(
    ("rule", "given", "sent"),
    [
        (TAGS, '["a", "b"]', ["a", "b"]),
        ({"anyOf": [{"$ref": "#/$defs/tags"}, {"type": "null"}]}, '["a"]', ["a"]),
        ({"type": "object", "properties": {"y": TAGS}}, '{"y": "[]"}', {"y": []}),
        ({"type": "array", "items": {"type": "integer"}}, ["1", 2], [1, 2]),
        ({"type": "number"}, "1.10", 1.1),
        ({"type": "boolean"}, "false", False),
    ],
)
def test_json_that_came_as_text_is_read_where_text_is_refused(rule, given, sent):
    arguments = {"x": given}
    assert decode_arguments(arguments, taking(rule)) == {"x": sent}
    assert arguments == {"x": given}


@pytest.mark.parametrize(
    ("rule", "given"),
    [
        ({"type": "string"}, '["a"]'),
        ({"anyOf": [TAGS, {"type": "string"}]}, '["a"]'),
        (TAGS, "a, b"),
        (TAGS, "[1]"),
        ({"type": "integer"}, "007"),
        ({"type": "number"}, "1,200"),
        ({"type": "number"}, "NaN"),
        ({"type": "number"}, "0.12345678901234567890123"),
    ],
)
def test_text_that_is_allowed_or_in_doubt_stays_text(rule, given):
    assert decode_arguments({"x": given}, taking(rule)) == {"x": given}


def test_the_card_shows_the_arguments_that_will_be_sent(builder, model):
    schema = {"type": "object", "properties": {"tags": TAGS, "due": TAGS | {"nullable": True}}}
    sent = {"tags": ["a", "b"], "due": None}
    with Upstream() as upstream:
        upstream.add_tool("retag", schema=schema, annotations={"destructiveHint": True})
        server = make.server(builder, upstream, name="Tracker", auth="none")
        model.script(call("tracker_retag", {"tags": '["a", "b"]', "due": None}), say("Done."))
        run = make.chat(builder, make.agent(builder, server, only=["retag"]))
        assert run.pauses().get().details["arguments"] == sent
        approve(builder, run.pauses().get())
        assert make.work(run).status == "succeeded"
        assert [each.arguments for each in upstream.calls] == [sent]
