"""Discovery with the real retrieval model: stored vectors, and learning from use."""

from pathlib import Path

import pytest

from accounts.models import AuditEntry
from tests.support import make
from tests.support.catalog import listed_server
from tests.support.model_server import call, say
from tools.discovery import tasks
from tools.discovery.capabilities import discover
from tools.discovery.learning import record_tool_use
from tools.discovery.live_index import embed_batch, live_index
from tools.discovery.models import StoredVector, Trace
from tools.discovery.ranking.embedder import DEFAULT_MODEL, TOKENIZER_FILE, Embedder
from tools.discovery.retrieval_model import embedder_loader
from tools.discovery.tool_index import tool_index
from tools.servers.sync import store_tools

pytestmark = pytest.mark.peers

TOOLS = [
    {"name": "get_forecast", "description": "The weather for a city over the next days"},
    {"name": "refund_payment", "description": "Return a charge to the customer"},
    {"name": "zx81", "description": "Legacy endpoint"},
]
JARGON = "book holiday leave"


@pytest.fixture(scope="module")
def model_folder():
    from huggingface_hub import try_to_load_from_cache

    Embedder()
    return str(Path(try_to_load_from_cache(DEFAULT_MODEL, TOKENIZER_FILE)).parent)


@pytest.fixture(autouse=True)
def retrieval_model(settings, model_folder):
    settings.PINKFISH_RETRIEVAL_MODEL = model_folder
    return embedder_loader().wait()


def indexed_server(owner):
    server = listed_server(owner, "Desk", tools=())
    store_tools(server, TOOLS)
    tasks.index_changed_tools()
    return server


@pytest.fixture
def desk(builder):
    return indexed_server(builder)


def best(member, request):
    return discover(make.context(member), request)["tools"][0]


def restart():
    tool_index.cache_clear()
    live_index.cache_clear()


def queued():
    ids = StoredVector.objects.filter(vector=None).values_list("document_id", flat=True)
    return [each.partition("/")[2] for each in ids]


def test_tools_are_found_by_meaning_and_confidence_is_low_when_nothing_fits(builder, crm, desk):
    assert best(builder, "will it rain tomorrow?")["name"] == "desk_get_forecast"
    assert best(builder, "search the web for AI news")["name"] == "web-search_search"
    assert best(builder, "peel six potatoes")["confidence"] < 0.3


def test_a_search_only_queues_vectors_and_only_for_changed_tools(builder, desk, retrieval_model):
    restart()
    assert best(builder, "will it rain tomorrow?")["name"] == "desk_get_forecast"
    assert queued() == []
    store_tools(desk, [*TOOLS[:2], {"name": "zx81", "description": "Translate a text"}])
    assert best(builder, "translate")["name"] == "desk_zx81"
    assert queued() == ["zx81"]
    embed_batch(retrieval_model)
    assert best(builder, "say it in French")["name"] == "desk_zx81"


def test_use_teaches_the_organization_alone_until_an_admin_resets_it(
    admin, builder, teammate, outsider, desk, signed_in
):
    indexed_server(outsider)
    context = make.context(builder)
    discover(context, JARGON)
    restart()  # the call may reach another process
    record_tool_use(context, "desk_zx81")
    assert best(teammate, "book my holiday")["name"] == "desk_zx81"
    assert best(outsider, "book my holiday")["name"] != "desk_zx81"
    assert "holiday" not in repr(list(Trace.objects.values()))
    assert "matches by meaning" in signed_in(admin).get("/admin/discovery/").text
    signed_in(outsider).post("/admin/discovery/reset/")
    assert signed_in(builder).post("/admin/discovery/reset/").status_code == 403
    assert Trace.objects.exists()
    signed_in(admin).post("/admin/discovery/reset/")
    assert best(teammate, "book my holiday")["name"] != "desk_zx81"
    assert AuditEntry.objects.filter(action="organization.discovery_reset", actor=admin.email)


def test_a_test_run_teaches_nothing(builder, desk):
    context = make.context(builder, on_samples=True)
    discover(context, JARGON)
    record_tool_use(context, "desk_zx81")
    assert not Trace.objects.exists()


def test_what_each_member_teaches_counts_from_the_next_search(builder, teammate, desk):
    lessons = {builder: JARGON, teammate: "order printer toner"}
    for member, request in lessons.items():
        context = make.context(member)
        assert discover(context, request)["tools"][0]["name"] != "desk_zx81"
        record_tool_use(context, "desk_zx81")
    assert [best(builder, request)["name"] for request in lessons.values()] == ["desk_zx81"] * 2


def test_a_discovery_is_credited_once_and_not_to_general_tools(
    builder, desk, django_assert_num_queries
):
    context = make.context(builder)
    with django_assert_num_queries(0):
        record_tool_use(context, "desk_zx81")
    discover(context, "will it rain tomorrow?")
    for name in ("capabilities_discover", "code-execution_execute", "desk_get_forecast"):
        record_tool_use(context, name)
    with django_assert_num_queries(0):
        record_tool_use(context, "desk_get_forecast")
    assert Trace.objects.get().document_id == f"{desk.pk}/get_forecast"


def test_an_agents_successful_call_teaches_and_its_failed_call_does_not(builder, crm, model):
    make.connection(builder, crm)
    model.script(
        call("capabilities_discover", {"request": "which account is this?"}),
        call("crm_create_lead", {}),
        call("crm_whoami", {}),
        say("Done."),
    )
    make.chat(builder, make.agent(builder, crm))
    assert Trace.objects.get().document_id == f"{crm.pk}/whoami"


def test_vectors_and_traces_go_with_their_server(builder, desk):
    context, prefix = make.context(builder), str(desk.pk)
    discover(context, JARGON)
    record_tool_use(context, "desk_zx81")
    kept = [each.objects.filter(document_id__startswith=prefix) for each in (StoredVector, Trace)]
    assert [each.count() for each in kept] == [3, 1]
    desk.delete()
    assert [each.count() for each in kept] == [0, 0]
