"""The limits of tools, resources and skills that no test of a feature reaches."""

import io
import zipfile

import openpyxl
import pytest
from aiohttp import web

from core.errors import Refused
from tests.support import make
from tests.support.calls import call_tool
from tests.support.loopback import serving
from tests.support.resources import import_file, resource
from tests.tools.embedded.conftest import context, failure, use  # noqa: F401
from tools.calls import summaries
from tools.calls.context import ToolError
from tools.discovery import capabilities
from tools.embedded.sandbox import runner, workers
from tools.embedded.services import web_search
from tools.files import content
from tools.files.preview import Preview
from tools.files.writing.formats import make_file
from tools.resources.files import save_file
from tools.resources.knowledge.indexing import index_next
from tools.resources.models import Passage
from tools.resources.views import files as file_views
from tools.servers.sync import store_tools, sync_server
from tools.skills.bundles import read_bundle

RUN = "code-execution_execute"


def zipped(names):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, "")
    return packed.getvalue()


def test_an_argument_past_its_limit_is_a_tool_error_that_names_it(builder, failure, settings):
    settings.PINKFISH_SEARXNG_URL = settings.PINKFISH_SLACK_API_URL  # a closed port of our own
    resource(builder, "datastore", "Prices"), resource(builder, "knowledge_base", "Handbook")
    condition = {"field": "key", "value": 1}
    for tool, arguments, told in [
        (RUN, {"code": "1" * 100_001}, "code: "),
        ("artifacts_write_artifact_from_url", {"url": "x" * 8_001}, "url: "),
        ("agent-memory_remember", {"key": "k" * 101, "text": "a"}, "key: "),
        ("agent-memory_remember", {"key": "k", "text": "a" * 2_001}, "text: "),
        ("web-search_search", {"q": "x" * 501}, "is too long (at most 500)"),
        ("web-search_search", {"q": "x", "count": 21}, "count: "),
        ("knowledge-base_search", {"query": "a", "limit": 11}, "limit: "),
        ("datastore_filter", {"limit": 201}, "limit: "),
        ("datastore_filter", {"where": [condition] * 21}, "where: "),
        ("datastore_put", {"record": {"key": "k" * 201}, "resource": "prices"}, "1 to 200"),
    ]:
        assert told in failure(tool, **arguments), tool


def test_a_question_past_a_limit_is_a_tool_error(builder, failure):
    in_agent = make.context(builder, selection=make.selection())
    fields = {"properties": {f"f{n}": {"type": "string"} for n in range(201)}}
    for arguments, told in [
        ({"question": "?" * 4_001}, "question: "),
        ({"question": "?", "options": list(map(str, range(101)))}, "options: "),
        ({"question": "?", "options": ["a" * 1_001]}, "options"),
        ({"question": "?", "form": fields}, "at most 200 fields"),
    ]:
        assert told in failure("chat_ask", context=in_agent, **arguments)


def test_discovery_gives_ten_tools_and_details_of_fifty(crm, context):
    store_tools(crm, [{"name": f"invoice_{n}", "description": "An invoice."} for n in range(12)])
    assert len(capabilities.discover(context, "invoice")["tools"]) == 10
    for items in (["a"] * 51, ["a" * 401]):
        with pytest.raises(ToolError, match="1 to 50 names of at most 400"):
            capabilities.details(context, items)


def test_a_listed_tool_is_left_out_for_its_name_and_cut_for_its_description(builder, crm, upstream):
    upstream.add_tool("n" * 257)
    upstream.add_tool("n" * 256, description="d" * 10_001)
    assert sync_server(crm, make.connection(builder, crm))
    assert [len(each.description) for each in crm.tools.filter(name__startswith="nnn")] == [10_000]


def test_a_results_files_past_the_limit_are_named(builder, crm, context, monkeypatch):
    make.connection(builder, crm)
    monkeypatch.setattr(summaries, "MAX_FILES", 0)
    assert call_tool(context, "crm_image", {}).summary == "[A file of 70 bytes was not kept.]"


def test_an_office_file_past_a_limit_is_not_written():
    for attempt, told in [
        (lambda: make_file("a.xlsx", None, [[1] * 16_385]), "16,384 columns"),
        (lambda: make_file("a.xlsx", None, [["x" * 32_768]]), "32,767 characters"),
        (lambda: make_file("a.docx", "a\n\n" * 5_001), "5,000 paragraphs"),
        (lambda: make_file("a.docx", None, [["a"]] * 20_001), "20,000 cells"),
        (lambda: make_file("a.pptx", "## a\n" * 201), "200 slides"),
    ]:
        with pytest.raises(Refused, match=told):
            attempt()


def test_a_number_that_a_spreadsheet_would_round_is_written_as_text():
    content, _ = make_file("a.xlsx", None, [[10**15 - 1, 10**15]])
    book = openpyxl.load_workbook(io.BytesIO(content))
    assert list(book.active.values) == [(10**15 - 1, str(10**15))]


def test_a_preview_is_cut_in_every_direction():
    assert len(Preview("x" * 50_001).text) == 50_000
    assert len(Preview(content.Document([content.Paragraph("a")] * 301)).blocks) == 300
    preview = Preview(content.Spreadsheet([content.Table([["x" * 501] * 31] * 101)] * 11))
    table = preview.blocks[0]
    sizes = len(preview.blocks), 1 + len(table.body), len(table.header), len(table.header[0])
    assert preview.is_cut and sizes == (10, 100, 30, 500)


def test_a_script_may_not_sleep_or_hoard_past_its_limits(failure, monkeypatch):
    assert "sleep for 30 seconds" in failure(RUN, code="import time\ntime.sleep(31)")
    monkeypatch.setattr(runner, "MAX_SAVED_BYTES", 1)
    assert "too much data" in failure(RUN, code="artifacts_list_artifacts()\n" * 2)


def test_a_script_gets_a_deeply_nested_answer_as_text(use, monkeypatch):
    code = "isinstance(artifacts_list_artifacts(), str)"
    assert use(RUN, code=code)["result"] is False
    monkeypatch.setattr(runner, "MAX_ANSWER_DEPTH", 0)
    assert use(RUN, code=code)["result"] is True


def test_a_script_that_gets_no_worker_in_time_fails(failure, monkeypatch):
    monkeypatch.setattr(workers, "MAX_WORKERS_OF_A_MEMBER", 0)
    monkeypatch.setattr(workers, "MAX_WAIT_SECONDS", 0)
    assert "Too many scripts" in failure(RUN, code="1")


def test_a_search_cuts_its_snippets_and_refuses_a_huge_answer(use, failure, settings, monkeypatch):
    async def searxng(_):
        hit = {"title": "A", "url": "https://example.com/", "content": "x" * 501}
        return web.json_response({"results": [hit]})

    with serving(searxng) as settings.PINKFISH_SEARXNG_URL:
        assert len(use("web-search_search", q="a")["results"][0]["snippet"]) == 500
        monkeypatch.setattr(web_search, "MAX_ANSWER_BYTES", 100)
        assert "SearXNG" in failure("web-search_search", q="a")


def test_a_large_text_file_is_not_edited_in_the_browser(builder, signed_in, monkeypatch):
    stored = save_file(builder, resource(builder, "filestore", "Drive"), "a.txt", b"Hello")
    browser, path = signed_in(builder), f"/resources/files/{stored.pk}/edit/"
    assert "Hello" in browser.get(path).text
    monkeypatch.setattr(file_views, "MAX_EDITED_BYTES", 4)
    assert "Hello" not in browser.get(path).text


def test_a_long_heading_is_cut(builder):
    handbook = resource(builder, "knowledge_base", "Handbook")
    save_file(builder, handbook, "a.md", b"# " + b"h" * 121 + b"\n\nText.")
    index_next()
    assert Passage.objects.first().heading == "h" * 120


def test_an_import_keeps_long_figures_as_text_and_looks_for_its_header_near_the_top(builder):
    prices = resource(builder, "datastore", "Prices")

    def load(text):
        import_file(builder, prices, text)

    digits, fraction = "1" * 16, "0." + "1" * 39
    table = f"key,a,b,c\nk,{digits[1:]},{digits},{fraction}\n"
    load("Title,,,\n" * 20 + table)
    assert prices.records.get().fields == {"a": int(digits[1:]), "b": digits, "c": fraction}
    with pytest.raises(Refused, match="has no name on line 1"):
        load("Title,,,\n" * 21 + table)


def test_a_skill_with_a_huge_main_file_or_a_long_path_is_refused():
    with pytest.raises(Refused, match="at most 1,000,000 bytes"):
        read_bundle(b"x" * 1_000_001)
    with pytest.raises(Refused, match="too long a name"):
        read_bundle(zipped(["SKILL.md", "x" * 256]))
