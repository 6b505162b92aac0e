"""Tool sets, and tokens that are limited to one."""

import asyncio
from io import StringIO

import httpx2
import yaml
from django.core.management import call_command
from django.utils import timezone
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from accounts.models import Level
from accounts.sharing import share, unshare
from accounts.tokens import authenticate, issue_token
from approvals.models import Pause
from approvals.pauses import approve
from gateway.models import SlowWrite, ToolSet
from gateway.pending_calls import call_digest
from pinkfish.workspace.apply import apply_workspace
from pinkfish.workspace.document import export_workspace, parse_workspace
from tests.support import make, workflows
from tests.support.gateway import Caller, data, text
from tests.support.workflows import COMPANY, LEAD, WHOAMI

CODE = "service:code-execution"


def tool_set(owner, *toolsets, **choice):
    tools = make.selection(*toolsets, **choice).to_json()
    made = ToolSet.objects.create(
        organization=owner.organization, owner=owner, name="Sales", tools=tools
    )
    share(owner, made, owner.organization, Level.RUN)
    return made


def limited(address, member, to):
    caller = Caller(address, member)
    caller.token, caller.jwt = issue_token(member, member, "Limited", tool_set=to)
    return caller


def test_the_official_client_lists_and_calls_a_set(site, builder, crm):
    make.connection(builder, crm)
    reads = workflows.workflow(builder, WHOAMI, name="Reads", output="{{ steps.who }}")
    workflows.workflow(builder, LEAD, name="Inner", inputs=COMPANY)
    inner = {"id": "inner", "tool": "workflow_inner", "arguments": {"company": "Globex"}}
    writes = workflows.workflow(builder, WHOAMI, inner, name="Writes")
    sales = tool_set(builder, crm, reads, writes, make.agent(builder, crm), only=["whoami"])
    headers = {"Authorization": f"Bearer {limited(site, builder, sales).jwt}"}

    async def use():
        async with (
            httpx2.AsyncClient(headers=headers, timeout=60) as http,
            Client(streamable_http_client(sales.address, http_client=http)) as client,
        ):
            tools = (await client.list_tools()).tools
            names = ("crm_whoami", "workflow_reads")
            return tools, [await client.call_tool(name, {}) for name in names]

    tools, results = asyncio.run(use())
    assert {each.name: each.annotations.read_only_hint for each in tools} == {
        "crm_whoami": True,
        "workflow_reads": True,
        "workflow_writes": False,
        "agent_sales-assistant": False,
    }
    assert [each.name for each in tools if each.annotations.destructive_hint] == [
        "agent_sales-assistant"
    ]
    assert all("builder" in each.content[0].text for each in results)


def test_a_set_grants_nothing_that_its_caller_lacks(address, builder, teammate, connected, crm):
    private = workflows.workflow(builder, WHOAMI, shared=False)
    sales = tool_set(builder, crm, private, only=["whoami"], pin=connected)
    theirs, own = Caller(address, teammate), make.connection(teammate, crm)
    assert list(theirs.tools("/sets/sales")) == ["crm_whoami"]
    assert "error" in theirs.request("/sets/sales", "tools/call", name="workflow_new-lead").json
    assert theirs.call("/sets/sales", "crm_whoami")["isError"]
    share(builder, connected, teammate, Level.RUN)
    assert "builder" in text(theirs.call("/sets/sales", "crm_whoami"))
    assert "no other" in text(theirs.call("/sets/sales", "crm_whoami", PCID=str(own.pk)))
    unshare(builder, sales, builder.organization)
    assert theirs.request("/sets/sales", "tools/list").status == 404


def test_a_limited_token_reaches_its_set_and_nothing_else(caller, builder, connected, crm):
    sales = tool_set(builder, crm, CODE, "service:artifacts", only=["whoami"])
    narrow = limited(caller.site, builder, sales)
    assert narrow.tools("/gateway") == narrow.tools("/sets/sales")
    for path in ("/crm", "/pinkfish-sidekick", "/workflow", "/artifacts", "/sets/other"):
        assert narrow.request(path, "tools/list").status == 403
    for name in ("crm_create_lead", "gateway_invoke", "capabilities_discover"):
        assert "error" in narrow.request("/gateway", "tools/call", name=name).json
        script = f'call_tool("{name}", {{}})'
        assert "no tool" in text(narrow.call("/sets/sales", "code-execution_execute", code=script))
    script = 'call_tool("crm_whoami", {})'
    assert "builder" in text(narrow.call("/sets/sales", "code-execution_execute", code=script))
    caller.call("/gateway", "gateway_write_artifact", name="private.txt", content="Mine")
    assert "private.txt" in text(caller.call("/sets/sales", "artifacts_list_artifacts"))
    assert "private.txt" not in text(narrow.call("/sets/sales", "artifacts_list_artifacts"))
    sales.delete()
    tool_set(builder, crm)
    for path in ("/sets/sales", "/gateway", "/crm"):
        assert narrow.request(path, "tools/list").status == 403


def test_a_pinned_set_gives_no_abandoned_result_of_another_connection(
    caller, builder, connected, crm
):
    other, lead = str(make.connection(builder, crm, name="Other").pk), {"company": "A"}
    narrow = limited(caller.site, builder, tool_set(builder, crm, pin=connected))
    SlowWrite.objects.create(
        job="gateway.earlier",
        member=builder,
        digest=call_digest(builder.pk, "crm_create_lead", lead, other),
        leased_until=timezone.now(),
        status="succeeded",
        wire_result={"content": [{"type": "text", "text": "Kept"}]},
    )
    assert "no other" in text(narrow.call("/sets/sales", "crm_create_lead", PCID=other, **lead))
    assert text(caller.call("/crm", "crm_create_lead", PCID=other, **lead)) == "Kept"


def test_calls_and_scripts_in_a_set_wait_for_approval(caller, builder, connected, crm, upstream):
    tool_set(builder, crm, CODE, pin=connected)
    script = 'call_tool("crm_create_lead", {"company": "A"})\n'
    script += 'call_tool("crm_delete_contact", {"id": "7"})'
    for name, given in (
        ("crm_delete_contact", {"id": "8"}),
        ("code-execution_execute", {"code": script}),
    ):
        waiting = data(caller.call("/sets/sales", name, **given))
        approve(builder, Pause.objects.get(pk=waiting["approvalId"]))
        assert "Deleted contact" in text(caller.call("/sets/sales", name, **given))
    made = [call.tool for call in upstream.calls]
    assert made == ["delete_contact", "create_lead", "delete_contact"]


def test_a_server_may_have_the_slug_sets(caller, builder, upstream):
    server = make.server(builder, upstream, name="Sets")
    make.connection(builder, server)
    tool_set(builder, server)
    for path in ("/sets", "/sets/", "/sets/sales"):
        assert "builder" in text(caller.call(path, "sets_whoami"))


def test_the_page_and_the_command_make_limited_tokens(builder, signed_in):
    sales, browser = tool_set(builder), signed_in(builder)
    new = {"name": "Laptop", "scope": "gateway", "days": 30, "tool_set": "sales"}
    call_command("token", builder.email, "--set", "sales", stdout=(printed := StringIO()))
    for jwt in (browser.post("/tokens/", new).context["jwt"], printed.getvalue().strip()):
        assert authenticate(jwt, ["gateway"]).tool_set_id == sales.pk
    assert "Only Sales" in browser.get("/tokens/").text
    assert browser.post("/tokens/", new | {"scope": "api"}).context["form"].errors
    sales.delete()
    assert browser.post("/tokens/", new).context["form"].errors
    assert builder.tokens.count() == 2


def test_a_set_is_exported_and_applied(builder, crm, connected):
    flow, agent = workflows.workflow(builder, WHOAMI), make.agent(builder)
    sales = tool_set(builder, crm, flow, agent, CODE, only=["whoami"], pin=connected)
    stored, written = sales.tools, yaml.safe_load(export_workspace(builder.organization))
    [entry] = written["toolsets"]
    assert (entry["workflows"], entry["agents"]) == (["new-lead"], ["sales-assistant"])
    sales.delete()
    apply_workspace(parse_workspace(written))
    assert ToolSet.objects.get().tools == stored
    assert yaml.safe_load(export_workspace(builder.organization))["toolsets"] == [entry]
