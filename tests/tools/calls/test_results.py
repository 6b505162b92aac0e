"""Each shape of result, from a real server to a model, a script and a step."""

import base64
import json

import mcp_types
import pytest

from tests.support import make, workflows
from tests.support.calls import call_tool
from tests.support.upstream import PIXEL_PNG, READ_ONLY
from tools.calls.results import Result
from tools.calls.summaries import MAX_FILES
from tools.models import Artifact
from tools.servers.sync import sync_server

DEAL = {"deals": [{"name": "Café", "amount": 5}]}
IMAGE = {"type": "image", "data": PIXEL_PNG, "mimeType": "image/png"}
AUDIO = {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}
LINK = {"type": "resource_link", "uri": "crm://deal/1", "name": "Deal", "description": "Signed"}


def said(text):
    return {"type": "text", "text": text}


def file(uri="repo://README.md", **fields):
    return {"type": "resource", "resource": {"uri": uri, **fields}}


@pytest.fixture
def answering(builder, crm, upstream):
    """Makes crm_get answer with these blocks, and returns the record of a call of it."""
    connection = make.connection(builder, crm)

    def answering(*content, **fields):
        result = mcp_types.CallToolResult.model_validate({"content": content, **fields})
        upstream.add_tool("get", annotations=READ_ONLY, handler=lambda _: result)
        sync_server(crm, connection)
        return call_tool(make.context(builder), "crm_get", {})

    return answering


def script_value(member):
    code = {"code": "call_tool('crm_get', {})"}
    return call_tool(make.context(member), "code-execution_execute", code).result.value["result"]


@pytest.mark.parametrize("failed", [False, True])
def test_a_model_gets_the_text_and_the_structured_content(answering, failed):
    record = answering(said("Found 1 deal."), structuredContent=DEAL, isError=failed)
    assert record.summary == 'Found 1 deal.\n{"deals": [{"name": "Café", "amount": 5}]}'


@pytest.mark.parametrize(
    ("texts", "structured"),
    [
        ([json.dumps(DEAL, indent=2, sort_keys=True)], DEAL),
        (["Found 1 deal.", json.dumps(DEAL)], DEAL),
        ([f"Here:\n```json\n{json.dumps(DEAL)}\n```"], DEAL),
        (["Hello"], {"result": "Hello"}),
        (["5"], {"result": 5}),
        (['{"a": 1}', '{"a": 2}'], {"result": [{"a": 1}, {"a": 2}]}),
        (["A file's text"], {"content": "A file's text"}),
    ],
)
def test_structured_content_that_the_text_holds_is_not_doubled(texts, structured):
    result = Result({"content": list(map(said, texts)), "structuredContent": structured})
    assert result.as_text() == "\n".join(texts)


@pytest.mark.parametrize(
    ("resource", "value"),
    [
        (file(text="# Title\n" * 3000), "# Title\n" * 3000),
        (file(text=""), ""),
        (file(text=json.dumps(DEAL)), DEAL),
        (file(blob=base64.b64encode(b"a,b\n").decode(), mimeType="text/csv"), "a,b\n"),
    ],
    ids=["long", "empty", "json", "blob"],
)
def test_scripts_steps_and_polls_get_the_file_that_comes_with_a_notice(
    answering, builder, resource, value
):
    record = answering(said("successfully downloaded text file"), resource)
    assert record.summary.startswith("successfully downloaded text file\n[File: repo://README.md]")
    assert record.result.value == value
    assert script_value(builder) == value
    flow = workflows.workflow(builder, {"id": "get", "tool": "crm_get"}, output="{{ steps.get }}")
    assert workflows.run(builder, flow).output == value


def test_a_result_of_many_parts_loses_none(answering, builder):
    files = [file("repo://a", text="first"), file("repo://b", text="second")]
    pdf = file("repo://c.pdf", blob="AAAA", mimeType="application/pdf")
    record = answering(said("One"), said("Two"), *files, LINK, IMAGE, AUDIO, pdf)
    for told in (record.summary, script_value(builder)):
        assert told.startswith("One\nTwo\n[File: repo://a]\nfirst\n[File: repo://b]\nsecond\n")
        assert "crm://deal/1" in told and "Signed" in told
        assert told.count("Saved as artifact") == 3
        assert '"crm_get.pdf"' in told.splitlines()[-1] and "repo://c.pdf" in told


def test_an_object_keeps_its_fields_and_lists_what_came_beside_it(answering, builder):
    answering(said("Found."), file(text="Terms"), IMAGE, LINK, structuredContent=DEAL)
    value = script_value(builder)
    terms, image, link = value.pop("attachments")
    assert (value, terms["text"], link) == (DEAL, "Terms", LINK)
    assert Artifact.objects.get(pk=image["artifact"]).file.read() == base64.b64decode(PIXEL_PNG)


def test_text_that_an_sdk_wrapped_as_structured_content_is_no_remark(answering, builder):
    record = answering(said("Hello"), structuredContent={"result": "Hello"})
    assert (script_value(builder), record.result.remarks) == ({"result": "Hello"}, "")


def test_a_list_alone_stays_a_list(answering, builder):
    answering(said("[1, 2]"))
    assert script_value(builder) == [1, 2]


def test_a_list_with_files_becomes_an_object_that_has_both(answering, builder):
    answering(said("[1, 2]"), LINK)
    assert script_value(builder) == {"result": [1, 2], "attachments": [LINK]}


@pytest.mark.parametrize(
    ("content", "remarks"),
    [
        ([said("The first of 500.")], ["crm_get: The first of 500."]),
        ([said("The first of 500."), said(json.dumps(DEAL))], ["crm_get: The first of 500."]),
        ([said(json.dumps(DEAL))], None),
    ],
)
def test_a_scripts_caller_reads_what_a_tool_said_beside_its_data(
    answering, builder, content, remarks
):
    answering(*content, structuredContent=DEAL)
    code = {"code": "call_tool('crm_get', {})\ncall_tool('crm_get', {})"}
    report = call_tool(make.context(builder), "code-execution_execute", code).result.value
    assert (report["result"], report.get("toolRemarks")) == (DEAL, remarks)


def test_files_past_the_limit_are_said_to_be_missing_and_links_have_no_limit(answering):
    summary = answering(*[IMAGE] * (MAX_FILES + 1), *[LINK] * 30).summary
    assert (summary.count("Saved as"), summary.count("was not kept")) == (MAX_FILES, 1)
    assert summary.count("crm://deal/1") == 30


def test_a_block_of_an_unknown_kind_is_read_as_its_json():
    block = {"type": "table", "data": [[1, 2]]}
    assert Result({"content": [said("Sums"), block]}).value == f"Sums\n{json.dumps(block)}"
