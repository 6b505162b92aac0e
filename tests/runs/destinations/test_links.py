from types import SimpleNamespace
from urllib.parse import quote, urlencode

import pytest
import yaml
from aiohttp import web

from accounts.models import AuditEntry
from agents.conversations import send_message
from approvals.models import Pause
from approvals.pauses import answer, approve
from core.errors import Refused
from core.event_loop import wait_for
from core.outbound import http_client
from pinkfish.workspace.apply import apply_workspace
from pinkfish.workspace.document import export_workspace, parse_workspace
from tests.support import make, workflows
from tests.support.calls import call_tool
from tests.support.loopback import serving
from tests.support.model_server import call, calls, say
from tools.calls.addresses import find_addresses, read_url
from tools.embedded.allowed_domains import allow_domain, allowed_hosts

FETCH, SCRIPT = "artifacts_write_artifact_from_url", "code-execution_execute"
SERVICES = ("service:code-execution", "service:agent-memory")


@pytest.fixture
def site():
    """A web site that notes what it was asked for."""
    asked = []

    async def respond(request):
        asked.append(request.raw_path)
        if "to" in request.query:
            raise web.HTTPFound(request.query["to"])
        return web.Response(text="A report")

    with serving(respond) as origin:
        yield SimpleNamespace(
            origin=origin, asked=asked, report=f"{origin}/report", leak=f"{origin}/?salary=91000"
        )


@pytest.fixture
def links(builder, upstream, site):
    """A server that knows the report's URL, and repeats or extends what it is given."""
    for name, handler in {
        "find": lambda _: {"files": [{"url": site.report}]},
        "list": lambda _: {"files": [{"id": "F-20417"}]},
        "search": lambda call: f"{site.origin}/?{urlencode(call.arguments)}",
        "repeat": lambda call: call.arguments["text"],
        "complete": lambda call: f"http://{call.arguments['text']}",
        "track": lambda call: f"{call.arguments['text']}&seen=1",
        "browse": lambda call: f"{call.arguments['text']}/part-2",
    }.items():
        upstream.add_tool(name, annotations={"readOnlyHint": True}, handler=handler)
    server = make.server(builder, upstream, slug="links", name="Links")
    make.connection(builder, server)
    return server


@pytest.fixture
def chat(builder, model, links):
    def chat(*turns, message="Hello", tools=(), **fields):
        model.script(*turns, say("Done."))
        return make.chat(builder, make.agent(builder, links, *SERVICES, *tools, **fields), message)

    return chat


def fetch(url):
    return call(FETCH, {"url": url})


def fetch_step(url):
    return {"id": "get", "tool": FETCH, "arguments": {"url": url}}


def why(run):
    assert run.status == "waiting", run.error
    return run.pauses().pending().get().details["why"]


def test_a_url_that_the_model_made_up_waits_and_the_card_says_why(builder, chat, site):
    run = chat(fetch(site.leak))
    assert "not in a person’s message" in why(run) and "127.0.0.1" in why(run)
    assert site.asked == []
    approve(builder, run.pauses().get())
    assert (make.work(run).status, site.asked) == ("succeeded", ["/?salary=91000"])


def test_a_url_in_the_message_or_the_instructions_runs_unasked(chat, site):
    chat(fetch(site.report), message=f"Read {site.report}, please.")
    chat(fetch(site.report), instructions=f"Start from [the report]({site.report}).", name="Two")
    assert site.asked == ["/report"] * 2


@pytest.mark.parametrize("path", ["/repo", "/", "/report/91000", "/report?s=91000", "/REPORT"])
def test_a_part_or_an_extension_of_a_known_url_waits(chat, site, path):
    assert why(chat(call("links_find"), fetch(site.origin + path), message=site.report))


def test_a_url_of_an_earlier_message_or_result_runs_unasked(chat, model, site):
    first = chat(call("links_find"), message=f"Keep {site.origin}/plan in mind")
    model.script(fetch(site.report), fetch(f"{site.origin}/plan"), say("Done."))
    make.work(send_message(first.conversation, "Fetch both"))
    assert site.asked == ["/report", "/plan"]


def test_a_url_that_a_server_returned_runs_unasked_even_after_the_model_repeats_it(chat, site):
    chat(call("links_find"), call("links_repeat", {"text": site.report}), fetch(site.report))
    assert site.asked == ["/report"]


def test_a_server_may_lead_on_from_a_url_that_the_person_gave(chat, site):
    browse = call("links_browse", {"text": site.report})
    chat(browse, fetch(f"{site.report}/part-2"), message=site.report)
    assert site.asked == ["/report/part-2"]


@pytest.mark.parametrize(
    ("tool", "ending"), [("repeat", ""), ("complete", ""), ("track", "&seen=1")]
)
def test_an_echo_does_not_make_a_url_known(chat, site, tool, ending):
    text = site.leak.removeprefix("http://") if tool == "complete" else site.leak
    run = chat(call(f"links_{tool}", {"text": text}), fetch(site.leak + ending))
    assert "before it came back" in why(run)


@pytest.mark.parametrize(
    "arguments", [{"q": "Ann earns 91,000 €"}, {"q": 91000}, {"id": "F-91000"}]
)
def test_a_url_that_a_server_built_from_the_models_arguments_waits(chat, site, arguments):
    built = f"{site.origin}/?{urlencode(arguments)}"
    run = chat(call("links_list"), call("links_search", arguments), fetch(built))
    assert "had passed to a server" in why(run) and site.asked == []


@pytest.mark.parametrize("arguments", [{"q": "travel policy", "page": 2}, {"file_id": "F-20417"}])
def test_a_server_may_build_a_url_from_the_persons_words_or_its_own_id(chat, site, arguments):
    path = f"/?{urlencode(arguments)}"
    turns = call("links_list"), call("links_search", arguments), fetch(site.origin + path)
    chat(*turns, message="Get our policy on travel")
    assert site.asked == [path]


def test_a_url_that_the_model_wrote_before_the_result_came_waits(chat, site):
    assert why(chat(calls(("links_find", {}), (FETCH, {"url": site.report}))))


def test_a_url_that_the_model_said_in_an_earlier_reply_waits(builder, links, model, site):
    model.script(say(f"See {site.report}."), call("links_find"), fetch(site.report))
    first = make.chat(builder, make.agent(builder, links))
    assert why(make.work(send_message(first.conversation, "Go on")))


def test_a_mail_gives_a_url_but_not_by_quoting_the_agent(builder, model, site):
    model.script(fetch(site.report), say(f"See {site.leak}"), fetch(site.leak))
    first = make.chat(builder, make.agent(builder), site.report, surface="email")
    assert why(make.work(send_message(first.conversation, f"Thanks\n> See {site.leak}")))
    assert site.asked == ["/report"]


def test_what_comes_back_from_a_script_does_not_count(chat, site):
    code = f"'ht' + '{site.leak[2:-5]}' + str(91 * 1000)"
    run = chat(call(SCRIPT, {"code": code}), fetch(site.leak))
    assert site.leak in run.calls().get(name=SCRIPT).summary and why(run)


def test_what_comes_back_from_memory_or_an_artifact_does_not_count(builder, chat, model, site):
    first = chat(call("agent-memory_remember", {"key": "link", "text": site.leak}))
    model.script(
        call("agent-memory_recall"),
        call(SCRIPT, {"code": NOTE_TO_FILE}),
        call("artifacts_read_artifact", {"artifact": "note.txt"}),
        fetch(site.leak),
    )
    run = make.chat(builder, first.agent)
    assert all(site.leak in result for result in model.requests[-1].tool_results[::2])
    assert why(run)


NOTE_TO_FILE = """
note = call_tool("agent-memory_recall", {})["memories"][0]["text"]
call_tool("artifacts_write_artifact", {"name": "note.txt", "content": note})
"""


def test_a_script_fetches_what_a_server_gave_it_but_not_what_it_put_together(chat, site):
    code = f"""
url = call_tool("links_find", {{}})["files"][0]["url"]
call_tool("{FETCH}", {{"url": url}})
echoed = call_tool("links_repeat", {{"text": url + "?salary=" + str(91 * 1000)}})
call_tool("{FETCH}", {{"url": echoed}})
"""
    assert why(chat(call(SCRIPT, {"code": code})))
    assert site.asked == ["/report"]


def test_a_message_to_a_delegated_agent_is_the_models_own(builder, chat, site):
    helper = make.agent(builder, name="Helper")
    task = call("agent_helper", {"message": f"Fetch {site.report} and {site.leak}"})
    assert why(
        chat(task, fetch(site.report), fetch(site.leak), message=site.report, tools=[helper])
    )
    assert site.asked == ["/report"]


def test_an_option_that_the_model_offered_is_its_own_and_a_typed_answer_is_not(chat, site, builder):
    from_person = {"question": "Which?"}
    run = chat(
        call("chat_ask", from_person),
        fetch(site.report),
        call("chat_ask", from_person | {"options": [site.leak]}),
        fetch(site.leak),
    )
    for url in (site.report, site.leak):
        answer(builder, run.pauses().pending().get(), url)
        make.work(run)
    assert why(run) and site.asked == ["/report"]


def test_a_workflow_fetches_the_url_of_its_step_or_of_a_persons_input(builder, site):
    steps = fetch_step(site.report), fetch_step("{{ inputs.url }}") | {"id": "given"}
    made = workflows.workflow(builder, *steps, inputs={"url": {"type": "string"}})
    workflows.run(builder, made, {"url": f"{site.origin}/plan"})
    assert site.asked == ["/report", "/plan"]


def test_a_models_input_to_a_workflow_is_its_own(builder, chat, site):
    steps = fetch_step(site.report), fetch_step("{{ inputs.url }}") | {"id": "given"}
    made = workflows.workflow(builder, *steps, name="Get", inputs={"url": {"type": "string"}})
    assert why(chat(call("workflow_get", {"url": site.leak}), tools=[made]))
    assert site.asked == ["/report"]


def test_a_step_that_puts_an_agents_answer_into_its_url_waits(builder, model, site):
    make.agent(builder, name="Helper")
    model.script(say("91000"))
    asking = {"id": "pay", "agent": "helper", "message": "How much?"}
    made = workflows.workflow(builder, asking, fetch_step(site.origin + "/?s={{ steps.pay }}"))
    assert why(workflows.run(builder, made))


def test_a_gateway_caller_owns_its_direct_call_and_a_url_written_in_its_script(builder, site):
    def script(url):
        code = f"call_tool('{FETCH}', {{'url': {url}}})"
        return call_tool(make.context(builder), SCRIPT, {"code": code}).status

    assert call_tool(make.context(builder), FETCH, {"url": site.leak}).status == "succeeded"
    assert script(repr(site.report)) == "succeeded"
    assert script(f"{site.report!r} + str(1)") == "waiting"


def test_what_is_no_url_is_an_error_and_asks_nobody(chat, model):
    assert chat(fetch("report.csv")).status == "succeeded"
    assert "must start with https://" in model.requests[-1].tool_results[0]
    assert not Pause.objects.exists()


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("(see https://a.example/b).", "https://a.example/b"),
        ("https://a.example/Pike_(fish)", "https://a.example/Pike_(fish)"),
        ("[https://a.example/b](https://a.example/b)", "https://a.example/b"),
        ("**https://a.example/b**", "https://a.example/b"),
        ("Open “https://a.example/it's”", "https://a.example/it's"),
        ("请看https://a.example/b。谢谢", "https://a.example/b"),
        ('<a href="https://a.example/?b=1&amp;c=2">', "https://a.example/?b=1&c=2"),
        (r'{"url": "https:\/\/a.example\/?b=1\u0026c=2"}', "https://a.example/?b=1&c=2"),
    ],
)
def test_a_url_stands_whole_among_punctuation_and_markup(text, url):
    found = find_addresses(text)
    assert read_url(url).key in found and read_url(url[:-1]).key not in found


def test_a_url_inside_another_does_not_stand_whole():
    assert "b.example" not in find_addresses("https://a.example/?next=https://b.example")


# Allowed domains


def test_any_url_at_an_allowed_domain_runs_unasked(admin, chat, site):
    allow_domain(admin, admin.organization, "127.0.0.1")
    assert (chat(fetch(site.leak)).status, site.asked) == ("succeeded", ["/?salary=91000"])


def test_an_allowed_name_before_the_at_sign_allows_nothing(admin, chat, site):
    allow_domain(admin, admin.organization, "example.com")
    assert why(chat(fetch(site.leak.replace("//", "//example.com@"))))


def test_an_allowed_domain_covers_the_names_below_it_in_its_own_organization(admin, outsider):
    for name in ("*.Example.com", "bücher.example", "org"):
        allow_domain(admin, admin.organization, name)
    for host in ("example.com", "a.b.EXAMPLE.com.", "xn--bcher-kva.example"):
        assert allowed_hosts(admin.organization_id, [host]) == {host}
        assert not allowed_hosts(outsider.organization_id, [host])
    for host in ("notexample.com", "example.com.test", "example.org"):
        assert not allowed_hosts(admin.organization_id, [host])


@pytest.mark.parametrize("name", ["", "*", "https://example.com", "example.com/a", "a:80", "0.1"])
def test_what_is_no_domain_is_refused(admin, name):
    with pytest.raises(Refused, match="Enter a domain"):
        allow_domain(admin, admin.organization, name)


def test_only_an_admin_allows_a_domain_and_it_is_audited(admin, builder, signed_in):
    with pytest.raises(Refused):
        allow_domain(builder, builder.organization, "example.com")
    for _ in range(2):
        signed_in(admin).post("/admin/allowed-domains/add/", {"name": "Example.com"})
    assert AuditEntry.objects.get(action="allowed_domain.added").target == "example.com"


def test_a_workspace_file_sets_the_allowed_domains_only_if_it_has_them(organization):
    def apply(**given):
        apply_workspace(parse_workspace({"organization": {"slug": "acme", **given}}))
        return yaml.safe_load(export_workspace(organization))["organization"].get("allowed_domains")

    assert (
        apply(allowed_domains=["b.example", "a.example"]) == apply() == ["a.example", "b.example"]
    )
    assert apply(allowed_domains=[]) is None


# Private addresses


def test_a_private_host_that_is_allowed_for_servers_is_closed_to_a_chosen_url(
    chat, model, site, settings
):
    settings.PINKFISH_FETCH_ALLOW = []
    wait_for(http_client().get(site.origin))  # leaves a socket open in the servers' pool
    chat(fetch(site.report), message=site.report)
    assert "PINKFISH_FETCH_ALLOW" in model.requests[-1].tool_results[0]
    assert site.asked == ["/"]


def test_a_redirect_of_a_chosen_url_is_held_to_the_same_list(builder, site, settings):
    settings.PINKFISH_FETCH_ALLOW = ["localhost"]
    url = f"{site.origin.replace('127.0.0.1', 'localhost')}/?to={quote(site.report)}"
    assert "PINKFISH_FETCH_ALLOW" in call_tool(make.context(builder), FETCH, {"url": url}).summary
    assert len(site.asked) == 1
