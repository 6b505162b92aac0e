import json

import pytest

from agents.conversations import send_message
from agents.llm.messages import CallResult, Reply, RequestedCall
from agents.loop.offered_tools import MAX_FOUND_TOOLS, tools_to_offer
from tests.support import make
from tests.support.catalog import many_servers
from tests.support.model_server import call, say

DISCOVERY = {"capabilities_discover", "capability_details"}


def offered(member, selection, history=(), for_router=False):
    context = make.context(member, selection=selection)
    names = {each.name for each in tools_to_offer(context, history, for_router=for_router)}
    assert "code-execution_execute" in names
    return {name for name in names if name.startswith(("app-", "capabilit"))}


@pytest.mark.parametrize(("checked", "for_router"), [(25, False), (26, True)])
def test_up_to_25_checked_tools_and_for_the_router_the_list_is_given(builder, checked, for_router):
    selection = make.selection(*many_servers(builder, 1, checked))
    names = offered(builder, selection, for_router=for_router)
    assert names == {f"app-0_tool_{number}" for number in range(checked)}


def test_with_26_checked_tools_discovery_takes_the_place_of_the_list(builder):
    assert offered(builder, make.selection(*many_servers(builder, 2, 13))) == DISCOVERY


def test_a_found_tool_is_offered_with_its_schema_then_and_in_later_messages(
    builder, crm, model, upstream
):
    make.connection(builder, crm)
    agent = make.agent(builder, crm, *many_servers(builder, 1, 30))
    model.script(
        call("capabilities_discover", {"request": "create a lead"}),
        call("crm_create_lead", {"company": "Acme"}),
        say("Done."),
        say("You are welcome."),
    )
    run = make.chat(builder, agent)
    make.work(send_message(run.conversation, "Thanks"))
    first, second, _, later = model.requests
    assert "crm_create_lead" not in first.tool_names
    assert "company" in second.tool_schemas["crm_create_lead"]["properties"]
    assert "PCID" not in second.tool_schemas["crm_create_lead"]["properties"]
    assert later.tool_names == second.tool_names
    assert [each.tool for each in upstream.calls] == ["create_lead"]


def test_only_the_latest_found_tools_that_are_still_checked_are_offered(builder):
    def discovery(server):
        asked = RequestedCall("1", "capabilities_discover", {"request": "anything"})
        tools = [{"name": f"app-{server}_tool_{number}"} for number in range(10)]
        return [Reply("", (asked,)), CallResult(asked, json.dumps({"tools": tools}))]

    history = [message for server in range(5) for message in discovery(server)]
    names = offered(builder, make.selection(*many_servers(builder, 5, 10)[:4]), history) - DISCOVERY
    assert len(names) == MAX_FOUND_TOOLS
    assert {name[:5] for name in names} == {"app-1", "app-2", "app-3"}
    assert {"app-1_tool_0", "app-2_tool_9", "app-3_tool_9"} <= names


def test_the_auto_selected_tools_add_at_most_2400_bytes_to_a_request(builder, model):
    model.script(say("Hello."))
    make.chat(builder, make.agent(builder))
    [request] = model.requests
    assert {name: list(schema["properties"]) for name, schema in request.tool_schemas.items()} == {
        "artifacts_write_artifact": ["name", "content", "rows"],
        "artifacts_read_artifact": ["artifact", "offset", "encoding", "raw_html", "page_image"],
        "artifacts_list_artifacts": ["offset"],
        "artifacts_write_artifact_from_url": ["url", "name"],
        "chat_ask": ["question", "options", "form", "suggested"],
        "code-execution_execute": ["code", "values"],
    }
    assert len(json.dumps(request.body["tools"])) <= 2_400


def test_a_model_is_told_of_data_analysis_once_there_is_something_to_analyse(builder, model):
    model.script(call("artifacts_list_artifacts"), say("None."), say("Here."))
    agent = make.agent(builder)
    make.chat(builder, agent)
    make.chat(builder, agent, "Chart this: A 1, B 2")
    offers = ["data-analysis_chart" in each.tool_schemas for each in model.requests]
    assert offers == [False, True, True]


def test_arguments_are_checked_against_the_whole_schema_of_which_a_model_sees_less(builder, model):
    write = "artifacts_write_artifact"
    model.script(
        call(write, {"name": "a.txt", "content": "A", "rows": None}),
        call(write, {"name": "a" * 201, "content": "A"}),
        say("Done."),
    )
    run = make.chat(builder, make.agent(builder))
    assert [each.status for each in run.calls().order_by("key")] == ["succeeded", "refused"]


def test_each_schema_that_a_model_gets_begins_with_its_type(builder, crm, model):
    model.script(say("Hello."))
    make.chat(builder, make.agent(builder, crm))
    schemas = model.requests[0].tool_schemas.values()
    nested = [each for schema in schemas for each in schema["properties"].values()]
    assert {next(iter(each)) for each in [*schemas, *nested] if "type" in each} == {"type"}


def test_a_model_that_misspells_a_tool_is_told_the_similar_ones_that_it_has(builder, crm, model):
    model.script(call("create_lead", {}), call("crm_delete_contac", {}), say("Sorry."))
    make.chat(builder, make.agent(builder, crm, only=["create_lead"]))
    misspelt, not_selected = model.requests[-1].tool_results
    assert misspelt.endswith("Those with a similar name: crm_create_lead.")
    assert "crm_delete_contact" not in not_selected
