from datetime import timedelta

import pytest
from django.db.models.sql import Query
from django.utils import timezone

from accounts.models import Level
from accounts.sharing import share, unshare
from connections.narrow_shares import ThroughAgent, share_narrowly
from connections.servers import change_server
from tests.support import make
from tests.support.calls import call_tool
from tests.support.catalog import listed_server
from tools.calls.context import ToolError, Via
from tools.discovery import sources
from tools.discovery.capabilities import connections_and_resources, details, discover
from tools.discovery.ranking.documents import Document
from tools.servers.sync import store_tools
from tools.tool_settings import change_tool_setting

MAIL = ("search_emails", "send_email", "delete_draft")


@pytest.fixture
def gmail(builder):
    return listed_server(builder, "Gmail", MAIL)


def found(context, request, kind="tools", **options):
    return [each["name"] for each in discover(context, request, **options)[kind]]


def test_the_answer_has_the_best_tool_and_its_connection(builder, gmail):
    connection = make.connection(builder, gmail, name="Work account")
    answer = discover(make.context(builder), "search my gmail for unread emails")
    confidence = answer["tools"][0]["confidence"]
    assert 0.5 < confidence <= 1
    assert answer | {"tools": answer["tools"][:1]} == {
        "tools": [
            {
                "name": "gmail_search_emails",
                "serverName": "gmail",
                "hasSkill": False,
                "confidence": confidence,
            }
        ],
        "connections": [
            {
                "name": "Work account",
                "id": str(connection.pk),
                "application": "gmail",
                "confidence": confidence,
            }
        ],
        "resources": [],
        "skills": [],
    }


def test_a_tool_is_found_by_words_that_have_combining_marks(builder, gmail):
    hr = listed_server(builder, "HR", ())
    store_tools(hr, [{"name": "policy", "description": "छुट्टी की नीति", "inputSchema": {}}])
    assert found(make.context(builder), "छुट्टी नीति")[0] == "hr_policy"


def test_searching_the_web_finds_the_embedded_search_first(builder, crm, gmail):
    assert found(make.context(builder), "search the web for AI news")[0] == "web-search_search"


def test_only_what_is_shared_at_this_moment_is_found(builder, teammate, outsider):
    private = listed_server(builder, "Payroll", ["run_payroll"], shared=False)
    make.connection(builder, private, name="Payroll account")
    assert found(make.context(builder), "payroll", "connections") == ["Payroll account"]
    for member in (teammate, outsider):
        assert not any(discover(make.context(member), "payroll").values())
    share(builder, make.connection(builder, private, name="Payroll team"), teammate, Level.RUN)
    assert found(make.context(teammate), "payroll", "connections") == []
    share(builder, private, teammate, Level.RUN)
    assert found(make.context(teammate), "payroll") == ["payroll_run_payroll"]
    assert found(make.context(teammate), "payroll", "connections") == ["Payroll team"]
    unshare(builder, private, teammate)
    assert found(make.context(teammate), "payroll") == []


def test_a_connection_shared_until_a_date_is_found_through_that_day(builder, teammate, gmail):
    context, today = make.context(teammate), timezone.now().date()
    lent = share_narrowly(
        builder, make.connection(builder, gmail, name="Lent"), teammate, until=today
    )
    assert found(context, "send an email", "connections") == ["Lent"]
    assert (
        details(context, ["Lent"])["connections"]
        == connections_and_resources(context)["connections"]
        != []
    )
    lent.until = today - timedelta(days=1)
    lent.save()
    assert found(context, "send an email", "connections") == []


def test_a_connection_shared_through_an_agent_is_found_only_in_it(builder, teammate, gmail):
    connection = make.connection(builder, gmail, name="Lent")
    share_narrowly(builder, connection, teammate, ThroughAgent("agent:1", "Mailer", "accepted"))
    assert found(make.context(teammate), "send an email", "connections") == []
    for version, names in (("accepted", ["Lent"]), ("edited", [])):
        inside = make.context(teammate, via=(Via(key="agent:1", version=version),))
        assert found(inside, "send an email", "connections") == names


def test_changed_and_switched_off_tools_count_at_once(admin, gmail):
    context = make.context(admin)
    assert "gmail_send_email" in found(context, "send email")
    change_tool_setting(admin, gmail.tools.get(name="send_email"), enabled=False)
    assert "gmail_send_email" not in found(context, "send email")
    store_tools(gmail, [{"name": "add_label"}])
    assert found(context, "gmail") == ["gmail_add_label"]
    gmail.description = "Postbox"
    change_server(gmail.owner, gmail)
    assert found(context, "postbox") == ["gmail_add_label"]
    gmail.delete()
    assert found(context, "gmail") == []


def test_an_agent_searches_only_its_selection(builder, gmail):
    pinned = make.connection(builder, gmail, name="Pinned")
    make.connection(builder, gmail, name="Other")
    helper = make.agent(builder, name="Email Writer")
    selection = make.selection(gmail, helper, only=["send_email"], pin=pinned)
    context = make.context(builder, selection=selection)
    request = "search the web, write an artifact, send an email"
    assert set(found(context, request)) == {"gmail_send_email", "agent_email-writer"}
    assert found(context, request, "connections") == ["Pinned"]


def test_a_search_builds_no_query(builder, gmail, monkeypatch):
    make.connection(builder, gmail)
    first = discover(make.context(builder), "send email")
    with monkeypatch.context() as patch:
        patch.delattr(Query, "get_compiler")
        assert discover(make.context(builder), "send email") == first


def test_types_filters_the_lists(builder, gmail):
    make.connection(builder, gmail)
    answer = discover(make.context(builder), "send email", types=["connection"])
    assert [name for name, listed in answer.items() if listed] == ["connections"]


@pytest.mark.parametrize(
    "arguments", [(" ",), ("x" * 8_001,), ("mail", ["tools"]), ("mail", None, "chat")]
)
def test_arguments_that_make_no_sense_are_refused(builder, arguments):
    with pytest.raises(ToolError):
        discover(make.context(builder), *arguments)


def test_a_registered_source_is_found_described_and_listed(builder, monkeypatch):
    fields = {"name": "Prices", "id": "1"}
    entry = sources.Entry(Document("1", "Prices", "The price list"), fields, lambda: {"rows": 3})
    monkeypatch.setitem(sources._SOURCES, "resource", [lambda context: [entry]])
    context = make.context(builder)
    assert found(context, "look up a price", "resources") == ["Prices"]
    assert found(context, "send an email", "resources") == []
    assert details(context, ["1"])["resources"] == [fields | {"rows": 3}]
    assert connections_and_resources(context) == {"connections": [], "resources": [fields]}


def test_details_give_the_real_schema_and_pcid_only_outside_agents(builder, crm):
    own = crm.tools.get(name="create_lead").input_schema
    outside = details(make.context(builder), ["crm_create_lead", "web-search_search"])["tools"]
    assert outside[0]["inputSchema"]["properties"].keys() == {*own["properties"], "PCID"}
    assert outside[0]["inputSchema"]["required"] == own["required"]
    assert "PCID" not in outside[1]["inputSchema"]["properties"]
    in_agent = make.context(builder, selection=make.selection(crm))
    assert details(in_agent, ["crm_create_lead"])["tools"][0]["inputSchema"] == own


def test_details_answer_the_good_names_and_hint_at_the_others(builder, teammate, gmail):
    listed_server(builder, "Payroll", ["run"], shared=False)
    items = ["gmail_send_email", "Gmail", "gmail_serch_emails", "delete_draft", "payroll_run", "\0"]
    answer = details(make.context(teammate), items)
    assert [tool["name"] for tool in answer["tools"]] == ["gmail_send_email"]
    hints = {each["name"]: each["hint"] for each in answer["unknown"]}
    assert "server's name" in hints["Gmail"]
    assert hints["gmail_serch_emails"].startswith("Did you mean gmail_search_emails")
    assert hints["delete_draft"] == "Did you mean gmail_delete_draft?"
    assert hints["payroll_run"] == hints["\0"]


def test_both_tools_run_through_the_call_path(builder, gmail):
    context = make.context(builder)
    call = call_tool(context, "capabilities_discover", {"request": "send an email"})
    name = call.result.value["tools"][0]["name"]
    call = call_tool(context, "capability_details", {"items": [name]})
    assert call.result.value["tools"][0]["name"] == "gmail_send_email"
