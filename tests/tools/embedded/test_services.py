from dataclasses import replace

import pytest
from aiohttp import web
from ddgs.engines import ENGINES
from jsonschema import Draft202012Validator

from approvals.models import Pause
from approvals.pauses import answer
from connections.models import Server
from tests.support import make
from tests.support.calls import call_tool
from tests.support.loopback import serving
from tools.calls.context import Via
from tools.catalog import available_tools
from tools.discovery.ranking.documents import Document
from tools.discovery.ranking.index import Index, make_query
from tools.embedded.provider import embedded_tool_settings, embedded_tools, services
from tools.embedded.services import agent_memory
from tools.embedded.services.web_search import KEYLESS_ENGINES
from tools.selection import Selection

LIST, SEARCH = "artifacts_list_artifacts", "web-search_search"
REMEMBER, RECALL, FORGET = (f"agent-memory_{name}" for name in ("remember", "recall", "forget"))
FORM = {"type": "object", "properties": {"size": {"type": "integer"}}}


@pytest.fixture
def in_agent(builder):
    return make.context(builder, selection=Selection(), attended=True)


def test_every_embedded_tool_is_described_and_no_server_can_take_its_name():
    assert services().keys() <= Server.RESERVED_SLUGS
    for tool in embedded_tools().values():
        Draft202012Validator.check_schema(tool.input_schema)
        assert tool.title and tool.description


def test_an_agent_with_nothing_selected_has_the_locked_tools(in_agent, failure):
    assert {tool.title for tool in available_tools(in_agent)} == {
        "Write Artifact",
        "Read Artifact",
        "List Artifacts",
        "Write Artifact from URL",
        "Run Code",
        "Query Tables",
        "Draw a Chart",
        "Ask a Question",
    }
    assert "no tool" in failure(RECALL, in_agent)


def test_an_organization_switches_a_tool_off_or_asks_for_approval(context, outsider, use, failure):
    rows = embedded_tool_settings(context.member.organization)
    assert {row.name for row in rows} == embedded_tools().keys()
    rows.filter(name=LIST).update(enabled=False)
    rows.filter(name=RECALL).update(approval="required")
    assert "no tool" in failure(LIST)
    assert LIST not in [tool.name for tool in available_tools(context)]
    assert call_tool(context, RECALL, {}).status == "waiting"
    assert use(LIST, make.context(outsider))["artifacts"] == []


@pytest.mark.parametrize(
    ("details", "given", "text"),
    [
        ({"options": ["A", "B"]}, "B", "B"),
        ({"form": FORM}, {"size": 3}, '{"size": 3}'),
        ({}, "Friday", "Friday"),
    ],
)
def test_a_question_waits_and_gives_the_answer_as_text(in_agent, details, given, text):
    arguments = {"question": "Which?", **details}
    assert call_tool(in_agent, "chat_ask", arguments, "k").status == "waiting"
    assert Pause.objects.get().details == arguments
    answer(in_agent.member, Pause.objects.get(), given)
    assert call_tool(in_agent, "chat_ask", arguments, "k").summary == text


def test_a_malformed_question_is_not_asked(in_agent, failure):
    for details in ({"form": {"type": "string"}}, {"form": {"properties": {"a": 1}}}):
        assert "JSON Schema" in failure("chat_ask", in_agent, question="?", **details)
    assert "not both" in failure("chat_ask", in_agent, question="?", options=["A"], form=FORM)
    assert not Pause.objects.exists()


def test_questions_are_not_offered_outside_a_run(context, failure):
    assert "chat_ask" not in [tool.name for tool in available_tools(context)]
    assert "no tool" in failure("chat_ask", question="?")


def test_memory_outlasts_a_conversation_and_is_kept_per_agent_and_person(builder, teammate, use):
    first, second = ((Via(make.agent(builder, name=name).key, ""),) for name in "AB")
    use(REMEMBER, make.context(builder, via=first), key="Time Zone", text="Oslo")
    later = make.context(builder, via=first)
    assert [each["text"] for each in use(RECALL, later, query="zone")["memories"]] == ["Oslo"]
    assert use(RECALL, later, query="diet")["memories"] == []
    for other in ({"via": second}, {"member": teammate}, {"participant": "slack:U1"}):
        assert use(RECALL, replace(later, **other))["memories"] == []
        assert not use(FORGET, replace(later, **other), key="time zone")["forgotten"]
    assert use(FORGET, later, key="time zone")["forgotten"]


@pytest.mark.postgres
def test_a_full_memory_takes_changes_but_no_new_notes(use, failure, monkeypatch):
    monkeypatch.setattr(agent_memory, "MAX_MEMORIES", 1)
    use(REMEMBER, key="a", text="one")
    assert "Memory is full" in failure(REMEMBER, key="b", text="two")
    use(REMEMBER, key="a", text="three")
    assert [each["text"] for each in use(RECALL)["memories"]] == ["three"]


def test_a_request_for_news_finds_the_web_search_by_its_words_alone():
    tools = embedded_tools()
    index = Index([Document(name, name, tool.description) for name, tool in tools.items()], {})
    [best] = index.search(make_query("search the web for AI news", None), list(tools), limit=1)
    assert best.id == SEARCH


async def searxng(request):
    assert (request.path, request.query["format"]) == ("/search", "json")
    match request.query["q"]:
        case "forbidden":
            return web.Response(status=403)
        case "page":
            return web.Response(text="<html>")
        case q:
            hit = {"title": q, "url": "https://example.com/", "content": "Text"}
            return web.json_response({"results": [{"url": "magnet:x"}, hit]})


def test_web_search_asks_searxng_when_one_is_set(use, failure, settings):
    with serving(searxng) as url:
        settings.PINKFISH_SEARXNG_URL = f"{url}/"
        assert use(SEARCH, q="R&D news")["results"] == [
            {"title": "R&D news", "url": "https://example.com/", "snippet": "Text"}
        ]
        assert "search.formats" in failure(SEARCH, q="forbidden")
        assert "not a list of results" in failure(SEARCH, q="page")


@pytest.fixture
def engines_asked(settings, monkeypatch):
    """Moves the keyless engines to loopback. Only DuckDuckGo and Mojeek ever find a page."""
    asked = []

    async def engine(request):
        asked.append(request.path.strip("/"))
        q = request.query.get("q") or (await request.post()).get("q")
        link = '<a href="https://example.com/">'
        page = "<!-- nothing -->"
        if q == "redirect":
            raise web.HTTPTemporaryRedirect("/elsewhere")
        if (q, request.path) == ("AI news", "/duckduckgo"):
            page = f'<div class="result__body"><h2>{q}</h2>{link}Text</a></div>'
        if (q, request.path) == ("rare", "/mojeek"):
            page = f'<ul class="results"><li><h2>{link}{q}</a></h2></li></ul>'
        return web.Response(text=page, content_type="text/html")

    settings.PINKFISH_SEARXNG_URL = ""
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with serving(engine) as url:
        for name in KEYLESS_ENGINES:
            monkeypatch.setattr(ENGINES["text"][name], "search_url", f"{url}/{name}")
        yield asked


def test_without_searxng_engines_are_asked_until_one_has_results(use, failure, engines_asked):
    assert use(SEARCH, q="AI news")["results"] == [
        {"title": "AI news", "url": "https://example.com/", "snippet": "Text"}
    ]
    assert engines_asked == ["duckduckgo"]
    assert use(SEARCH, q="rare")["results"][0]["title"] == "rare"
    assert "found nothing" in failure(SEARCH, q="nothing")


def test_a_keyless_engine_cannot_redirect_the_search(failure, engines_asked):
    assert "found nothing" in failure(SEARCH, q="redirect")
    assert engines_asked == list(KEYLESS_ENGINES)


def test_the_keyless_engines_are_the_https_hosts_that_the_manual_names():
    assert [ENGINES["text"][name].search_url for name in KEYLESS_ENGINES] == [
        "https://html.duckduckgo.com/html/",
        "https://search.brave.com/search",
        "https://www.mojeek.com/search",
    ]
