import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from aiohttp import web
from django.db import OperationalError, connection
from django.db.models.sql import Query
from django.test.utils import CaptureQueriesContext

from accounts.models import Level
from accounts.sharing import share, unshare
from accounts.tokens import issue_token
from connections.models import Server
from core import grouped_stages
from core.outages import DISK_FULL
from core.stages import run_blocking
from gateway import calls
from gateway.admission import handle_request
from pinkfish.monitor.filters import gateway_calls
from tests.support import make
from tests.support.catalog import listed_server
from tests.support.gateway import Caller, data, text
from tests.support.loopback import serving
from tests.support.ports import free_port
from tests.support.upstream import PIXEL_PNG
from tools.models import ToolCall
from tools.servers.sync import sync_server


def test_a_tool_answers_at_its_server_and_through_gateway_invoke(caller, connected, builder):
    hello = {"text": "hello"}
    results = [
        caller.call("/crm", "crm_echo", **hello),
        caller.call("/crm/", "echo", **hello),
        caller.invoke("crm", "crm_echo", hello),
        caller.invoke("/crm", "echo", json.dumps(hello)),
    ]
    assert [text(each) for each in results] == ["hello"] * 4
    assert [each.status for each in gateway_calls(builder)] == ["succeeded"] * 4


def test_images_and_a_tools_own_errors_pass_through_whole(caller, connected):
    [image] = caller.invoke("crm", "crm_image")["content"]
    assert image == {"type": "image", "data": PIXEL_PNG, "mimeType": "image/png"}
    failed = caller.call("/crm", "crm_fail")
    assert failed["isError"] and text(failed) == "The tool failed on purpose."
    assert len(text(caller.call("/crm", "crm_big", size=5_000_000))) == 5_000_000


def test_a_server_lists_public_names_with_an_optional_pcid(caller, connected, crm):
    crm.tools.filter(name="fail").update(enabled=False)
    tools = caller.tools("/crm")
    assert "crm_fail" not in tools
    assert list(tools["crm_echo"]["inputSchema"]["properties"]) == ["text", "PCID"]
    assert tools["crm_echo"]["inputSchema"]["required"] == ["text"]


def test_a_public_name_wins_over_a_servers_own(caller, connected, crm, upstream):
    upstream.add_tool("crm_echo")
    upstream.add_tool("crm_search")
    sync_server(crm, connected)
    caller.call("/crm", "crm_search")
    caller.call("/crm", "crm_echo", text="")
    caller.call("/crm", "crm_crm_echo")
    crm.tools.filter(name="echo").update(enabled=False)
    assert caller.request("/crm", "tools/call", name="crm_echo").json["error"]["code"] == -32602
    assert [call.tool for call in upstream.calls] == ["crm_search", "echo", "crm_echo"]


def test_a_name_that_editors_would_drop_is_listed_by_an_alias_and_both_call(
    caller, connected, crm, upstream
):
    own_names = ["x" * 56, "x" * 57, "x" * 57 + "_too", "deals.find"]
    for name in own_names:
        upstream.add_tool(name)
    sync_server(crm, connected)
    listed = {tool["title"]: name for name, tool in caller.tools("/crm").items()}
    assert all(re.fullmatch(r"[\w-]{1,60}", name) for name in listed.values())
    assert listed[own_names[0]] == f"crm_{own_names[0]}"
    for name in own_names:
        caller.call("/crm", listed[name])
        caller.invoke("crm", listed[name])
        caller.call("/crm", f"crm_{name}")
    assert [call.tool for call in upstream.calls] == [n for n in own_names for _ in range(3)]
    crm.tools.filter(name=own_names[1]).update(enabled=False)
    assert set(listed.values()) - set(caller.tools("/crm")) == {listed[own_names[1]]}
    assert "error" in caller.request("/crm", "tools/call", name=listed[own_names[1]]).json


def test_a_forbidden_server_looks_like_an_unknown_one(address, crm, builder, teammate):
    caller = Caller(address, teammate)

    def answers():
        methods = ("initialize", "tools/list", "tools/call")
        responses = [caller.request("/crm", each, name="crm_whoami") for each in methods]
        return [(each.status, each.json) for each in responses], caller.invoke("crm", "whoami")

    assert "crm_whoami" in caller.tools("/crm")
    unshare(builder, crm, builder.organization)
    forbidden = answers()
    crm.delete()
    assert answers() == forbidden
    assert [status for status, _ in forbidden[0]] == [404] * 3


def test_pcid_picks_a_connection_and_stays_out_of_the_call(
    caller, connected, builder, crm, upstream
):
    service = str(make.connection(builder, crm, "service-key").pk)
    ambiguous = data(caller.call("/crm", "crm_whoami"))
    assert service in ambiguous["message"] and str(connected.pk) in ambiguous["message"]
    assert "PCID" in ambiguous["hint"]
    results = [
        caller.call("/crm", "crm_whoami", PCID=service),
        caller.invoke("crm", "crm_whoami", {"PCID": f" {service.upper()}"}),
        caller.invoke("crm", "crm_whoami", {}, PCID=service),
        caller.request("/crm", "tools/call", name="crm_whoami", PCID=service).json["result"],
    ]
    assert [text(each) for each in results] == ["service"] * 4
    assert caller.invoke("crm", "crm_whoami", {"PCID": service}, PCID=str(connected.pk))["isError"]
    assert [call.arguments for call in upstream.calls] == [{}] * 4


def test_pcid_is_checked_on_every_call_and_never_steps_down(
    address, connected, builder, teammate, crm, upstream
):
    caller, pcid = Caller(address, teammate), str(connected.pk)
    make.connection(teammate, crm)
    share(builder, connected, teammate, Level.RUN)
    assert text(caller.call("/crm", "crm_whoami", PCID=pcid)) == "builder"
    unshare(builder, connected, teammate)
    for pick in (pcid, "abc123-pcid", 7, [pcid]):
        assert data(caller.call("/crm", "crm_whoami", PCID=pick))["status"] == "refused"
    assert len(upstream.calls) == 1


def test_without_a_connection_the_error_links_to_the_server(caller, crm, address):
    assert f"{address}/tools/" in data(caller.call("/crm", "crm_whoami"))["message"]


def test_broken_arguments_are_named_and_go_nowhere(caller, connected, upstream):
    for arguments, named in [({"text": 5}, "text"), ("{", "JSON"), ("[]", "object")]:
        assert named in data(caller.invoke("crm", "crm_echo", arguments))["message"]
    assert "text" in data(caller.invoke("crm", "crm_whoami", text="strayed"))["message"]
    assert upstream.calls == []


def test_one_url_is_enough(caller, connected, teammate, crm, address):
    assert set(caller.tools("/pinkfish-sidekick")) == {
        "capabilities_discover",
        "capability_details",
    }
    assert set(caller.tools("/gateway")) == {
        *("capabilities_discover", "capability_details", "code-execution_execute"),
        *("gateway_invoke", "gateway_list_workspace", "gateway_list_artifacts"),
        *("gateway_write_artifact", "gateway_read_artifact", "gateway_write_artifact_from_url"),
    }
    make.connection(teammate, crm)
    assert data(caller.call("/gateway", "gateway_list_workspace")) == {
        "connections": [{"id": str(connected.pk), "name": connected.name, "application": "crm"}],
        "resources": [],
    }
    code = "call_tool('crm_whoami', {})"
    assert data(caller.call("/gateway", "code-execution_execute", code=code))["result"] == "builder"


def test_a_client_is_told_which_servers_it_can_reach(caller, crm, teammate):
    listed_server(teammate, "Payroll", shared=False)
    told = caller.request("/gateway", "initialize").json["result"]["instructions"]
    assert "The user's servers: crm, " in told and "payroll" not in told


def test_a_call_that_is_nearly_right_is_told_what_would_be(caller, crm, teammate):
    listed_server(teammate, "Payroll", shared=False)

    def refusal(server, tool):
        return data(caller.invoke(server, tool))["message"]

    assert refusal("crm", "ecko").endswith("Did you mean crm_echo?")
    assert refusal("web-search", "crm_echo").endswith('The serverName of crm_echo is "crm".')
    assert "Find names with capabilities_discover" in refusal("crm", "payroll_read")
    one_type = caller.call("/gateway", "capabilities_discover", request="mail", types="tool")
    assert "types: 'tool' is not of type 'array'" in data(one_type)["message"]


def test_a_file_written_through_the_gateway_has_a_link_for_its_member(caller, builder, signed_in):
    written = data(caller.call("/gateway", "gateway_write_artifact", name="a.txt", content="kept"))
    download = signed_in(builder).get(written["downloadUrl"].removeprefix(caller.site))
    assert download.getvalue() == b"kept"


def test_artifacts_stay_with_their_member(caller, teammate, address):
    caller.call("/gateway", "gateway_write_artifact", name="note.txt", content="kept")
    assert data(caller.call("/artifacts", "read_artifact", artifact="note.txt"))["text"] == "kept"
    other = Caller(address, teammate)
    assert data(other.call("/gateway", "gateway_list_artifacts"))["artifacts"] == []


def test_details_answers_the_good_names_and_hints_at_the_others(caller, connected):
    items = ["crm", "crm_echo", "crm_ecko"]
    details = data(caller.call("/pinkfish-sidekick", "capability_details", items=items))
    assert [tool["name"] for tool in details["tools"]] == ["crm_echo"]
    assert [each["name"] for each in details["unknown"]] == ["crm", "crm_ecko"]
    assert all("crm_echo" in each["hint"] for each in details["unknown"])


def test_a_server_that_is_down_slow_or_a_web_page_is_named(caller, connected, builder, settings):
    async def page(_request):
        return web.Response(text="<h1>Sign in</h1>", content_type="text/html")

    wiki = Server.objects.create(organization=builder.organization, owner=builder, name="Wiki")
    wiki.tools.create(name="search")
    with serving(page) as url:
        for wiki.url in (url, f"http://127.0.0.1:{free_port()}/mcp"):
            wiki.save()
            result = caller.call("/wiki", "wiki_search")
            assert result["isError"] and "Wiki" in text(result)
    assert text(caller.call("/crm", "crm_whoami")) == "builder"
    settings.PINKFISH_TOOL_SECONDS = 0.05
    assert "CRM did not answer within" in text(caller.call("/crm", "crm_hold"))


def test_a_server_that_hangs_is_busy_only_for_the_member_whose_calls_wait(
    caller, connected, builder, teammate, crm, upstream, monkeypatch
):
    monkeypatch.setattr(calls, "MAX_CALLS_IN_PROGRESS", 3)
    make.connection(builder, make.server(builder, upstream, name="Desk"))
    make.connection(teammate, crm)
    with ThreadPoolExecutor(3) as pool:
        held = [pool.submit(caller.call, "/crm", "crm_hold") for _ in range(3)]
        upstream.wait_until_held(3)
        assert data(caller.call("/crm", "crm_whoami"))["status"] == "busy"
        assert text(caller.call("/desk", "desk_whoami")) == "builder"
        assert text(Caller(caller.site, teammate).call("/crm", "crm_whoami")) == "teammate"
        upstream.release()
    assert [text(each.result()) for each in held] == ["released"] * 3
    assert text(caller.call("/crm", "crm_whoami")) == "builder"


def test_a_call_builds_no_query_and_reads_its_access_afresh(builder, connected, monkeypatch):
    jwt = issue_token(builder, builder, "Tests")[1]
    headers = {"host": "localhost", "authorization": f"Bearer {jwt}"}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "crm_whoami"}}

    def whoami():
        reply = run_blocking(handle_request("crm", "POST", headers, json.dumps(call).encode()))
        return json.loads(reply.body)

    whoami()
    with monkeypatch.context() as patch, CaptureQueriesContext(connection) as queries:
        patch.delattr(Query, "get_compiler")
        assert text(whoami()["result"]) == "builder"
    # The token, the tool, shares and narrow shares; then the intent and the result.
    assert [each["sql"].split()[0] for each in queries] == ["SELECT"] * 4 + ["INSERT", "UPDATE"]


def test_a_write_is_on_disk_before_it_is_sent_and_its_result_before_it_is_answered(
    caller, connected, upstream, monkeypatch
):
    def note_flush():
        with closing(connection):
            flushed.append((ToolCall.objects.latest("created_at").status, len(upstream.calls)))

    flushed = []
    monkeypatch.setattr(grouped_stages, "flush_commits", note_flush)
    caller.call("/crm", "crm_create_lead", company="Acme")
    stored = ToolCall.objects.get()
    assert (stored.summary, stored.wire_result) == ("Created a lead for Acme", None)
    caller.call("/crm", "crm_whoami")
    assert flushed == [("started", 0)]


def test_on_a_full_disk_an_answer_still_arrives_and_nothing_new_is_sent(
    caller, connected, upstream, monkeypatch
):
    def commit(stages):
        if stages:
            raise OperationalError(DISK_FULL)

    with ThreadPoolExecutor() as pool:
        held = pool.submit(caller.call, "/crm", "crm_hold")
        upstream.wait_until_held()
        monkeypatch.setattr(grouped_stages, "_commit", commit)
        upstream.release()
        assert text(held.result()) == "released"
    refusal = caller.request("/crm", "tools/call", name="crm_hold")
    assert (refusal.status, refusal.json["error"]["message"]) == (503, DISK_FULL)
    assert refusal.headers["retry-after"] and len(upstream.calls) == 1
