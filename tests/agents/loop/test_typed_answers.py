import json

import pytest

from agents.gallery.copies import clone_template, duplicate_agent, publish_template
from agents.versions import describe_changes, publish_draft
from core.schemas.output import WrongAnswer, output_schema_fault, read_answer
from runs.timeline import Text, load_timelines
from tests.support import make, workflows
from tests.support.invoices import FIELDS, SCHEMA
from tests.support.model_server import say

RIGHT = say(json.dumps(FIELDS))
WRONG = say(json.dumps(FIELDS | {"total": "1,284.50"}))


def test_a_wrong_answer_is_asked_for_again_and_people_see_only_the_right_one(
    builder, model, model_server
):
    model_server.script(say("It is 1,284.50."), WRONG, RIGHT)
    run = make.chat(builder, make.agent(builder, output_schema=SCHEMA))
    assert run.output == FIELDS
    assert json.dumps(SCHEMA) in model_server.requests[0].instructions
    assert "total: '1,284.50' is not of type" in model_server.requests[2].user_messages[-1]
    [shown] = [item.text for item in load_timelines([run])[0].items if isinstance(item, Text)]
    assert "- **Purchase order**: PO-48213" in shown


def test_a_third_wrong_answer_fails_the_run(builder, model, model_server):
    model_server.script(WRONG, WRONG, WRONG)
    run = make.chat(builder, make.agent(builder, output_schema=SCHEMA))
    assert (run.status, run.output) == ("failed", None)
    assert run.error.startswith("The answer did not fit the output schema, 3 times. total: ")


@pytest.mark.parametrize("holder", ["agent", "step"])
def test_a_steps_value_is_the_object(builder, model, model_server, holder):
    schemas = {"agent": {}, "step": {}} | {holder: {"output_schema": SCHEMA}}
    step = {"id": "a", "agent": make.agent(builder, **schemas["agent"]).slug, "message": "Go"}
    made = workflows.workflow(builder, step | schemas["step"], output="{{ steps.a.total }}")
    model_server.script(WRONG, RIGHT, WRONG, WRONG, WRONG)
    assert workflows.run(builder, made).output == 1284.5
    assert workflows.run(builder, made).error.startswith('Step "a" failed. The answer did not fit')


def test_the_schema_is_part_of_versions_duplicates_and_templates(builder):
    agent = make.agent(builder)
    before, agent.output_schema = agent.published, SCHEMA
    agent.save()
    assert describe_changes(before, publish_draft(builder, agent)) == "Changed output schema"
    assert duplicate_agent(builder, agent, "Copy", builder).agent.output_schema == SCHEMA
    assert clone_template(builder, publish_template(builder, agent)).agent.output_schema == SCHEMA


@pytest.mark.parametrize(
    "text", ['{"day": "2026-02-30"}', '{"n": NaN}', '{"n": 1e999}', "[]", '{"n": 1} or {"n": 2}']
)
def test_a_doubtful_answer_is_wrong(text):
    with pytest.raises(WrongAnswer):
        read_answer(text, {"type": "object", "properties": {"day": {"format": "date"}}})


def test_an_answer_may_stand_in_a_code_block():
    assert read_answer('Here:\n```json\n{"n": 1}\n```', {"type": "object"}) == {"n": 1}


@pytest.mark.parametrize(
    "field, said",
    [
        ({"type": "text"}, "not a JSON Schema"),
        ({"$ref": "#/$defs/missing"}, "not a part of it"),
        ({"pattern": "(?=a)"}, "look-arounds"),
    ],
)
def test_a_schema_that_could_not_be_checked_is_refused(field, said):
    assert said in output_schema_fault({"type": "object", "properties": {"a": field}})
