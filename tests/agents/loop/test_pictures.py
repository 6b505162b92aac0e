import base64

import pytest
from mcp import types

from agents.conversations import send_with_files, start_conversation
from agents.models import LanguageModel
from approvals.pauses import answer
from core.web.uploads import File
from tests.support import invoices, make, workflows
from tests.support.model_server import call, fail, say
from tests.support.resources import resource
from tools.resources.files import save_file
from tools.servers.sync import store_tools


@pytest.fixture
def send(builder):
    def attach(name, content, agent=None, text="Read this."):
        conversation = start_conversation(builder, agent or make.agent(builder), "chat")
        return make.work(send_with_files(conversation, text, [File(name, content)]))

    return attach


@pytest.fixture
def no_ocr(monkeypatch):
    for module in ("agents.loop.pictures", "tools.files.reading"):
        monkeypatch.setattr(f"{module}.has_ocr", lambda: False)


def test_pages_past_the_limit_are_named_and_can_be_asked_for(
    send, model, model_server, monkeypatch
):
    monkeypatch.setattr("agents.loop.pictures.MAX_PICTURES", 2)
    look = call("artifacts_read_artifact", {"artifact": "scan.pdf", "page_image": 3})
    model_server.script(look, say("Seen."))
    run = send("scan.pdf", invoices.scan(3))
    first, second = model_server.requests
    assert len(first.images) == 2
    assert "from page 3 on" in first.user_messages[0]
    assert len(second.turns[-1].images) == 1
    assert run.warnings == [
        "The model was shown 2 of the 3 scanned pages of “scan.pdf”. "
        "It sees the others only if it asks for them."
    ]


def test_a_scan_in_a_filestore_reaches_a_model_that_can_see(builder, model, model_server, no_ocr):
    drive = resource(builder, "filestore", "Drive")
    save_file(builder, drive, "scan.pdf", invoices.scan(2))
    reads = (call("filestore_read_file", {"name": "scan.pdf"} | e) for e in ({}, {"page_image": 2}))
    model_server.script(*reads, say("Seen."))
    make.chat(builder, make.agent(builder, drive))
    _, told, shown = model_server.requests
    assert "last page is 2" in told.tool_results[0] and "page_image" in told.tool_results[0]
    assert len(shown.images) == 1


def test_an_image_in_a_tools_result_is_shown(builder, crm, upstream, model, model_server):
    data = base64.b64encode(invoices.photo()).decode()
    result = types.CallToolResult(
        content=[types.ImageContent(type="image", data=data, mime_type="image/jpeg")]
    )
    upstream.add_tool("snap", handler=lambda _: result)
    store_tools(crm, upstream.listing())
    make.connection(builder, crm)
    model_server.script(call("crm_snap"), say("Seen."))
    make.chat(builder, make.agent(builder, crm))
    assert len(model_server.requests[1].images) == 1


def test_a_model_that_refuses_pictures_gets_no_more_and_the_person_is_told(
    send, model, model_server, no_ocr, builder, signed_in
):
    model_server.script(fail(400, "This model does not support images."), say("No."), say("No."))
    for name in ("a.jpg", "b.jpg"):
        run = send(name, invoices.photo())
        assert run.warnings[0].startswith(f"“{name}” is a picture or has scanned pages")
    assert [len(each.images) for each in model_server.requests] == [1, 0, 0]
    assert "Do not guess" in model_server.requests[1].user_messages[0]
    assert run.warnings[0] in signed_in(builder).get(f"/monitor/{run.pk}/").text
    stored = LanguageModel.objects.get()
    stored.model = "another"
    assert stored.can_see


def test_a_typed_step_fails_rather_than_guess_at_a_scan(builder, model, no_ocr):
    LanguageModel.objects.update(sees_images=False)
    step = {"id": "a", "agent": make.agent(builder).slug, "message": "Go"}
    step |= {"files": ["{{ inputs.invoice }}"], "output_schema": invoices.SCHEMA}
    made = workflows.workflow(builder, step, inputs={"invoice": {"type": "file"}})
    run = workflows.run(builder, made, files=[File("a.pdf", invoices.scan(), field="invoice")])
    assert "which this agent cannot read: its model cannot see" in run.error


def test_with_no_model_the_file_is_shown_and_its_fields_are_offered(send, builder):
    assert "Purchase order: PO-48213" in send("a.pdf", invoices.text_pdf(), text="").output
    typed = make.agent(builder, name="Typed", output_schema=invoices.SCHEMA)
    run = send("a.pdf", invoices.text_pdf(), typed)
    question = run.pauses().get()
    offered = {name: e["default"] for name, e in question.details["form"]["properties"].items()}
    answer(builder, question, offered)
    assert make.work(run).output == invoices.FIELDS
