import sys

import pytest

from connections import client
from core.event_loop import wait_for


@pytest.fixture(scope="module")
def crm(tmp_path_factory):
    command = (sys.executable, "-m", "pinkfish.demo.crm", str(tmp_path_factory.mktemp("crm")))
    yield lambda key: client.Endpoint(key, "Demo CRM", command=command, env={"API_KEY": key})
    wait_for(client.close_all())


def call(endpoint, tool, **arguments):
    result = wait_for(client.call_tool(endpoint, tool, arguments))
    return result["content"][0]["text"] if result.get("isError") else result["structuredContent"]


def test_only_deleting_a_contact_is_destructive(crm):
    tools = wait_for(client.list_tools(crm("demo-west")))
    assert all(tool["title"] and tool["description"] for tool in tools)
    assert [t["name"] for t in tools if t["annotations"].get("destructiveHint")] == [
        "delete_contact"
    ]


def test_each_key_sees_its_own_regions(crm):
    west, service = crm("demo-west"), crm("demo-service")
    assert call(west, "whoami") == {"account": "West sales", "regions": ["West"]}
    assert [deal["id"] for deal in call(west, "list_deals", stage="proposal")["deals"]] == [102]
    proposals = call(service, "list_deals", stage="proposal")["deals"]
    assert [deal["id"] for deal in proposals] == [201, 102, 204]
    assert call(west, "search_contacts", text="quahog") == {"contacts": []}
    assert "no contact 6" in call(west, "delete_contact", contact_id=6)
    assert "no deal 201" in call(west, "update_deal_stage", deal_id=201, stage="lost")


def test_changes_are_kept_in_the_data_folder(crm):
    west, service = crm("demo-west"), crm("demo-service")
    call(west, "create_lead", company="Acme")
    call(west, "delete_contact", contact_id=2)
    call(west, "update_deal_stage", deal_id=101, stage="won")
    assert call(service, "list_leads")["leads"][0]["company"] == "Acme"
    assert [c["id"] for c in call(service, "search_contacts", text="TIDEWRACK")["contacts"]] == [1]
    assert call(west, "pipeline_summary")["open_amount_usd"] == 96_500 + 42_000 + 67_000


def test_an_unknown_key_is_refused_when_it_is_tested_and_told_the_demo_keys(crm):
    with pytest.raises(client.UpstreamError, match="demo-west, demo-east, demo-service"):
        wait_for(client.list_tools(crm("guess")))
    assert "Unknown API key" in call(crm("guess"), "list_deals")
