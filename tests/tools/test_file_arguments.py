import base64
import json

import pytest

from approvals.models import Pause
from approvals.pauses import approve
from approvals.public_links import public_link
from core.web.uploads import File
from tests.support import make, workflows
from tests.support.calls import call_tool
from tools.artifacts import describe_artifact, save_artifact
from tools.models import ServerTool
from tools.servers.sync import store_tools

PDF = b"%PDF-1.7 \xff" * 50_000
TEXT, BYTES = {"type": "string"}, {"type": "string", "format": "byte", "pattern": "^[\\w+/=]*$"}


@pytest.fixture
def context(builder, crm):
    make.connection(builder, crm)
    return make.context(builder)


@pytest.fixture
def upload(context, crm, upstream):
    """Calls a tool whose one argument has the given schema. `upload.got` is what it was sent."""

    def keep(call):
        send.got.append(call.arguments["file"])
        return "Stored."

    def send(value, schema=TEXT, approval="none"):
        upstream.add_tool(
            "upload", schema={"type": "object", "properties": {"file": schema}}, handler=keep
        )
        store_tools(crm, upstream.listing())
        ServerTool.objects.filter(name="upload").update(approval=approval, set_by="person")
        return call_tool(context, "crm_upload", {"file": value}, "1")

    send.got = []
    return send


def saved(context, content, name="invoice.pdf"):
    return save_artifact(context.member, context.scope, name, content)


@pytest.mark.parametrize(
    "mark, schema, content, is_encoded",
    [
        ("artifact", TEXT, b"a,b\r\n", False),
        ("artifact", BYTES, b"a,b", True),
        ("artifact", TEXT | {"description": "The file, Base64-encoded."}, PDF, True),
        ("artifact", TEXT | {"description": "Text, or base64 for the rest."}, b"a,b", False),
        ("artifact", TEXT | {"description": "Text, or base64 for the rest."}, PDF, True),
        ("artifact-base64", TEXT, PDF, True),
    ],
    ids=range(6),
)
def test_the_tool_gets_the_content_and_the_record_only_the_id(
    context, upload, mark, schema, content, is_encoded
):
    record = upload(f"{mark}:{saved(context, content).pk}", schema)
    assert upload.got == [(base64.b64encode(content) if is_encoded else content).decode()]
    assert len(json.dumps(record.arguments)) < 100


def test_a_files_object_stands_for_it_at_any_depth(context, upload):
    schema = {"type": "array", "items": {"type": "object", "properties": {"data": BYTES}}}
    upload([{"data": describe_artifact(saved(context, b"abc"))}], schema)
    assert upload.got == [[{"data": "YWJj"}]]


def test_other_text_stays_text(upload):
    upload("artifact: a clay pot")
    assert upload.got == ["artifact: a clay pot"]


@pytest.mark.parametrize(
    "scope, named, said",
    [
        ("", "{0.pk}", "is not UTF-8 text"),
        ("", "{0.name}", "Name a file by its id"),
        ("another chat", "{0.pk}", "There is no artifact"),
    ],
)
def test_what_cannot_be_sent_exactly_is_refused(context, upload, scope, named, said):
    file = save_artifact(context.member, scope or context.scope, "a.pdf", PDF)
    assert said in upload(f"artifact:{named.format(file)}").summary
    assert upload.got == []


def test_an_approval_covers_the_very_bytes(context, upload):
    named = f"artifact:{saved(context, b'approved', 'a.txt').pk}"
    upload(named, approval="required")
    [shown] = Pause.objects.get().details["files"]
    assert (shown["name"], shown["argument"], shown["excerpt"]) == ("a.txt", "file", "approved")
    saved(context, b"swapped", "a.txt")
    approve(context.member, Pause.objects.get(), "")
    upload(named, approval="required")
    assert upload.got == ["approved"]


def test_an_approval_of_text_is_not_one_of_base64(context, upload):
    named = f"artifact:{saved(context, b'approved').pk}"
    upload(named, approval="required")
    approve(context.member, Pause.objects.get(), "")
    assert "changed while" in upload(named, BYTES, approval="required").summary


def test_a_condition_reads_what_the_file_holds(context, upload):
    upload("x")
    ServerTool.objects.filter(name="upload").update(
        approval="required", when="contains(file, 'secret')"
    )
    arguments = {"file": f"artifact:{saved(context, b'a secret').pk}"}
    assert call_tool(context, "crm_upload", arguments, "2").status == "waiting"


def test_an_approver_and_a_public_link_reach_the_file_only_while_it_waits(
    context, upload, teammate, admin, signed_in, client
):
    file, other = saved(context, b"approved", "a.txt"), saved(context, b"private", "b.txt")
    upload(f"artifact:{file.pk}", approval="public")
    pause = Pause.objects.get()
    pause.approvers.add(teammate)
    by_link, by_page = f"{public_link(pause)}files/", f"/approvals/{pause.pk}/files/"
    assert "<pre>approved</pre>" in client.get(public_link(pause)).text
    assert signed_in(admin).get(f"{by_page}{file.pk}/").status_code == 404
    ways = [(client, by_link), (signed_in(teammate), by_page)]
    for browser, path in ways:
        assert browser.get(f"{path}{file.pk}/").getvalue() == b"approved"
        assert browser.get(f"{path}{other.pk}/").status_code == 404
    approve(teammate, pause, "")
    assert [browser.get(f"{path}{file.pk}/").status_code for browser, path in ways] == [404, 404]


def test_a_step_and_a_script_hand_a_file_input_to_a_tool(context, upload):
    upload("AAAA", BYTES)
    given = {"file": "{{ inputs.file }}"}
    by_step = {"id": "step", "tool": "crm_upload", "arguments": given}
    by_script = {"id": "script", "code": 'call_tool("crm_upload", {"file": file})'}
    by_script |= {"values": given, "tools": ["crm_upload"]}
    made = workflows.workflow(context.member, by_step, by_script, inputs={"file": {"type": "file"}})
    run = workflows.run(context.member, made, files=[File("a.pdf", b"abc", field="file")])
    assert upload.got == ["AAAA", "YWJj", "YWJj"], run.error
