import pytest

from accounts.change_impact import impact_of_deleting
from accounts.models import Level
from accounts.sharing import share, unshare
from agents.gallery.copies import clone_template, publish_template
from tests.support import make, workflows
from tests.support.model_server import call, say
from tests.support.resources import resource
from tools.catalog import available_tools
from tools.resources.files import save_file
from tools.resources.tasks import index_documents

FILTER, PUT = "datastore_filter", "datastore_put"


def in_agent(member, *attached):
    return make.context(member, selection=make.selection(*attached))


def test_an_agent_has_the_tools_of_only_the_kinds_that_are_attached(builder, prices, drive):
    def prefixes(*attached):
        tools = available_tools(in_agent(builder, *attached))
        assert all(tool.locked for tool in tools)
        return {tool.prefix for tool in tools} & {"datastore", "filestore", "knowledge-base"}

    assert (prefixes(), prefixes(prices)) == (set(), {"datastore"})


def test_an_agent_reaches_only_what_is_attached(builder, prices, use, failure):
    salaries = resource(builder, "datastore", "Salaries")
    context = in_agent(builder, prices)
    assert use(FILTER, context=context)["total"] == 0
    for name in ("salaries", str(salaries.pk)):
        assert failure(FILTER, context=context, resource=name).endswith("You may use: prices.")
    assert "Name the datastore" in failure(FILTER, context=in_agent(builder, prices, salaries))


def test_each_call_is_checked_against_the_run_as_member(builder, teammate, prices, use, failure):
    context = in_agent(teammate, prices)
    assert "not shared with you" in failure(FILTER, context=context)
    share(builder, prices, teammate, Level.RUN)
    assert use(FILTER, context=context)["total"] == 0
    unshare(builder, prices, teammate)
    assert "not shared with you" in failure(FILTER, context=context)


def test_an_outside_caller_reaches_what_they_can_run(admin, outsider, prices, use, failure):
    resource(outsider, "datastore", "Own")
    assert use(FILTER, resource="Prices")["total"] == 0
    assert "Name the datastore" in failure(FILTER)
    for other in (admin, outsider):
        refusal = failure(FILTER, context=make.context(other), resource=str(prices.pk))
        assert "There is no datastore" in refusal


@pytest.mark.parametrize(
    ("kind", "tool", "arguments"),
    [
        ("datastore", PUT, {"record": {}}),
        ("datastore", "datastore_delete", {"key": "a"}),
        ("filestore", "filestore_write_file", {"name": "a.txt", "content": ""}),
    ],
)
def test_run_writes_only_where_that_is_allowed(
    builder, teammate, use, failure, kind, tool, arguments
):
    store = resource(builder, kind, "Store", run=[teammate])
    assert "may only read" in failure(tool, context=in_agent(teammate, store), **arguments)
    store.run_can_write = True
    store.save()
    use(tool, context=in_agent(teammate, store), **arguments)


def test_discovery_finds_only_reachable_resources(teammate, prices, drive, use):
    def found(**context):
        answer = use("capabilities_discover", request="widget cost", types=["resource"], **context)
        return [(each["slug"], each["serverName"]) for each in answer["resources"]]

    assert found() == [("prices", "datastore")]
    assert found(context=make.context(teammate)) == []


def test_a_workflow_step_reaches_the_resource_that_it_names(builder, teammate, prices):
    step = {"id": "save", "tool": PUT, "arguments": {"resource": "prices", "record": {"n": 1}}}
    workflow = workflows.workflow(builder, step)
    assert workflows.run(builder, workflow).status == "succeeded"
    assert workflows.run(teammate, workflow).status == "failed"
    assert prices.records.get().fields == {"n": 1}


def test_a_model_is_told_its_resources_and_the_chat_cites_them(
    builder, teammate, prices, model, signed_in
):
    handbook = resource(builder, "knowledge_base", "Handbook", run=[teammate])
    passages = save_file(builder, handbook, "<i>.txt", b"Refunds take ten days.").passages
    index_documents()
    model.script(call("knowledge-base_search", {"query": "refund"}), say("Ten days."))
    run = make.chat(teammate, make.agent(builder, handbook, prices))
    told = model.requests[0].instructions
    assert '"resource": "handbook"' in told
    assert "widgets" not in told
    page = signed_in(teammate).get(f"/chat/{run.conversation_id}/").text
    assert f'hx-get="/resources/passages/{passages.get().pk}/"' in page
    assert "<i>" not in page


def test_templates_match_resources_by_slug_for_whoever_can_run_them(builder, teammate, prices):
    template = publish_template(builder, make.agent(builder, prices))
    assert clone_template(builder, template).agent.tools == {prices.key: {}}
    assert clone_template(teammate, template).missing == ("the resource “Prices”",)


def test_the_resources_tab_attaches_only_what_the_builder_can_run(
    builder, teammate, prices, signed_in
):
    private = resource(teammate, "datastore", "Private")
    agent, client = make.agent(builder), signed_in(builder)

    def attach(each):
        change = [{"key": each.key, "selected": True}]
        return client.post(f"/agents/{agent.slug}/save/", change, "application/json").status_code

    assert (attach(prices), attach(private)) == (200, 409)
    tab = client.get(f"/agents/{agent.slug}/resources/").text
    assert f'value="{prices.key}" checked' in tab
    assert "1 person who has this agent cannot use it" in tab
    assert "Private" not in tab


def test_deleting_a_resource_warns_of_the_agents_that_use_it(builder, prices):
    make.agent(builder, prices)
    assert "Sales Assistant" in [each.name for each in impact_of_deleting(builder, prices)]
