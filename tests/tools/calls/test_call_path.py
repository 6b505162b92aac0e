import pytest

from approvals.models import Pause
from approvals.pauses import approve
from connections.actions import store_api_key
from connections.models import Connection
from tests.support import make
from tests.support.calls import call_tool
from tests.support.loopback import serving
from tests.support.upstream import Upstream
from tools.calls.arguments import MAX_ARGUMENT_BYTES, MAX_ARGUMENT_DEPTH, schema_error, shape_error
from tools.calls.summaries import MAX_INLINE_CHARACTERS
from tools.models import ToolCall

pytestmark = pytest.mark.postgres


@pytest.fixture
def context(builder, crm):
    make.connection(builder, crm)
    return make.context(builder, selection=make.selection(crm), attended=True)


def nested(depth):
    value = {}
    for _ in range(depth - 1):
        value = {"a": value}
    return value


def test_a_call_is_recorded_with_its_connection_and_result(context):
    call_tool(context, "crm_echo", {"text": "hi\x00there"}, "1")
    record = ToolCall.objects.get()
    assert (record.status, record.connection_name) == ("succeeded", "builder account")
    assert record.result.text == "hi\x00there"


def test_a_finished_call_is_never_made_again(context, upstream):
    first = call_tool(context, "crm_create_lead", {"company": "A"}, "1")
    again = call_tool(context, "crm_create_lead", {"company": "A"}, "1")
    assert (again.pk, again.result, len(upstream.calls)) == (first.pk, first.result, 1)


@pytest.mark.parametrize(
    ("name", "arguments", "told"),
    [
        ("crm_made_up", {}, "There is no tool"),
        ("nonsense\x00", {}, "There is no tool"),
        ("crm_echo", '{"text": ', "must be a JSON object"),
        ("crm_echo", {}, "'text' is a required property"),
        ("crm_echo", {"text": 1}, "text: 1 is not of type 'string'"),
        ("crm_echo", {"text": float("nan")}, "JSON cannot express"),
        ("crm_echo", {"text": "\ud800"}, "JSON cannot express"),
        ("crm_echo", {"text": "x" * MAX_ARGUMENT_BYTES}, "larger than"),
        ("crm_whoami", nested(MAX_ARGUMENT_DEPTH + 1), "nested more than"),
    ],
    ids=lambda value: ascii(value)[:16],
)
def test_a_bad_call_is_explained_and_nothing_goes_upstream(
    context, upstream, name, arguments, told
):
    record = call_tool(context, name, arguments)
    assert (record.status, upstream.calls) == ("refused", [])
    assert told in record.summary


def test_arguments_at_the_depth_limit_pass():
    assert shape_error(nested(MAX_ARGUMENT_DEPTH)) is None


def test_a_remote_reference_in_a_schema_is_never_fetched():
    fetched = []

    async def note(request):
        fetched.append(request.path)

    with serving(note) as url:
        assert schema_error({}, {"$ref": f"{url}/schema.json"}) is None
    assert fetched == []


def test_a_tool_outside_the_selection_or_switched_off_does_not_exist(builder, crm, upstream):
    make.connection(builder, crm)
    context = make.context(builder, selection=make.selection(crm, only=["whoami"]))
    assert call_tool(context, "crm_echo", {"text": "x"}).problem == "tool"
    crm.tools.filter(name="whoami").update(enabled=False)
    assert call_tool(context, "crm_whoami", {}).problem == "tool"
    assert upstream.calls == []


def test_a_model_cannot_pick_a_connection_and_pcid_is_not_sent(builder, crm, upstream):
    pinned, other = make.connection(builder, crm), make.connection(builder, crm, "service-key")
    context = make.context(builder, selection=make.selection(crm, pin=pinned))
    call_tool(context, "crm_whoami", {"PCID": str(other.pk)})
    assert [(each.credential, each.arguments) for each in upstream.calls] == [("builder-key", {})]


def test_each_call_reaches_the_server_that_was_meant(builder):
    with Upstream() as first, Upstream() as second:
        for upstream, own_name in ((first, "c"), (second, "b_c")):
            upstream.add_tool(own_name)
            upstream.add_tool("list_issues")
        make.server(builder, first, name="a_b", auth="none")
        make.server(builder, second, name="a", auth="none")
        for name in ("a-b_c", "a_b_c", "a-b_list_issues", "a_list_issues"):
            call_tool(make.context(builder), name, {})
        assert [each.tool for each in first.calls] == ["c", "list_issues"]
        assert [each.tool for each in second.calls] == ["b_c", "list_issues"]


def test_a_result_of_5_mb_becomes_an_artifact_with_its_head_in_the_summary(context):
    record = call_tool(context, "crm_big", {"size": 5_000_000})
    artifact = record.artifacts.get()
    assert artifact.read().decode() == record.result.text and artifact.size == 5_000_000
    assert len(record.summary) < MAX_INLINE_CHARACTERS and str(artifact.pk) in record.summary


def test_an_image_in_a_result_becomes_an_artifact(context):
    record = call_tool(context, "crm_image", {})
    assert record.artifacts.get().read().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "arguments", "status", "made"),
    [("crm_create_lead", {"company": "A"}, "unknown", 1), ("crm_whoami", {}, "succeeded", 2)],
)
def test_after_a_crash_only_a_repeatable_call_is_made_again(
    context, upstream, name, arguments, status, made
):
    call_tool(context, name, arguments, "1")
    ToolCall.objects.update(status="started")
    assert (call_tool(context, name, arguments, "1").status, len(upstream.calls)) == (status, made)


def test_a_key_that_the_server_refuses_asks_to_reconnect_and_the_call_goes_on(context, upstream):
    connection = Connection.objects.get()
    store_api_key(context.member, connection, "withdrawn-key")
    assert call_tool(context, "crm_create_lead", {"company": "A"}, "1").status == "waiting"
    assert Pause.objects.get().details["reconnect"]["id"] == str(connection.pk)
    store_api_key(context.member, connection, "builder-key")
    assert Pause.objects.get().status == "ANSWERED"
    assert call_tool(context, "crm_create_lead", {"company": "A"}, "1").status == "succeeded"
    assert len(upstream.calls) == 1


def test_with_nobody_to_ask_a_missing_connection_is_an_error_with_the_link(teammate, crm):
    record = call_tool(make.context(teammate), "crm_whoami", {})
    assert (record.status, record.problem) == ("refused", "connection")
    assert "Connection Required" in record.summary and "/crm/" in record.summary


def test_an_approved_call_runs_with_the_arguments_and_connection_it_showed(context, crm, upstream):
    call_tool(context, "crm_delete_contact", {"id": "1"}, "1")
    approve(context.member, Pause.objects.get())
    make.connection(context.member, crm, "service-key")
    call_tool(context, "crm_delete_contact", {"id": "2"}, "1")
    assert [(each.arguments, each.credential) for each in upstream.calls] == [
        ({"id": "1"}, "builder-key")
    ]


def test_a_call_that_waited_for_its_connection_runs_once_approved(teammate, crm, upstream):
    context = make.context(teammate, selection=make.selection(crm), attended=True)
    call_tool(context, "crm_delete_contact", {"id": "1"}, "1")
    make.connection(teammate, crm)
    call_tool(context, "crm_delete_contact", {"id": "1"}, "1")
    approve(teammate, Pause.objects.get(kind="approval"))
    make.connection(teammate, crm, "service-key")
    assert call_tool(context, "crm_delete_contact", {"id": "1"}, "1").status == "succeeded"
    assert [each.credential for each in upstream.calls] == ["teammate-key"]


def test_an_approval_does_not_follow_a_server_to_a_new_address(context, crm, upstream):
    call_tool(context, "crm_delete_contact", {"id": "1"}, "1")
    approve(context.member, Pause.objects.get())
    crm.url += "?moved"
    crm.save()
    store_api_key(context.member, Connection.objects.get(), "builder-key")
    assert call_tool(context, "crm_delete_contact", {"id": "1"}, "1").status == "refused"
    assert upstream.calls == []
