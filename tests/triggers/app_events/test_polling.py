import pytest
from django.utils import timezone

from accounts.change_impact import impact_of_deleting
from accounts.models import Level
from accounts.sharing import share
from connections.actions import delete_connection
from core.errors import Refused
from runs.models import Run
from tests.support import make
from tests.support.kinds import configured, make_due, settings_form
from tests.support.upstream import READ_ONLY, taking
from tools.models import ServerTool, ToolCall
from tools.servers.sync import sync_server
from triggers.app_events import polling
from triggers.app_events.models import Poll
from triggers.app_events.polled_tool import MAX_ITEMS, items_by_key
from triggers.lifecycle.actions import change_trigger, pause, resume, switch_on

DEALS = {"tool": "crm_deals", "arguments": {"stage": "won"}}


@pytest.fixture
def deals(upstream, crm, account):
    """What the tool `deals` lists. Two are there from the start."""
    listed = [deal(1), deal(2)]
    schema, answer = taking(stage="string"), lambda _: {"deals": listed, "page": 1}
    upstream.add_tool("deals", schema=schema, annotations=READ_ONLY, handler=answer)
    sync_server(crm, account)
    return listed


@pytest.fixture
def watch(builder, new_lead, deals):
    """Makes a trigger, and lets it poll for the first time."""

    def make_trigger(**written):
        check(made := configured(builder, "poll", new_lead, **DEALS | written))
        return made

    return make_trigger


def deal(number, **fields):
    return {"id": number, "company": f"Company {number}", **fields}


def check(trigger):
    make_due()
    polling.poll_if_due(str(trigger.pk))
    trigger.refresh_from_db()


def companies():
    return sorted(run.input["company"] for run in Run.objects.all())


def test_only_items_that_come_after_the_first_poll_start_runs_each_once(watch, deals, upstream):
    trigger = watch()
    assert companies() == []
    deals[:] = [deal(3), deal(3), deal(1, note="edited")]
    check(trigger)
    deals.append(deal(2))
    check(trigger)
    assert companies() == ["Company 3"]
    assert [call.arguments for call in upstream.calls] == [{"stage": "won"}] * 3
    assert ToolCall.objects.filter(member=trigger.creator, surface="app_event").count() == 3


def test_an_empty_list_counts_as_a_first_poll(watch, deals):
    deals.clear()
    trigger = watch()
    deals.append(deal(1))
    check(trigger)
    assert companies() == ["Company 1"]


def test_a_filter_and_a_key_of_several_fields_catch_changes(watch, deals):
    trigger = watch(item_key="[id, state]", filter="event.state == 'signed'")
    deals[:] = [deal(1, state="signed"), deal(2, state="lost")]
    check(trigger)
    assert companies() == ["Company 1"]


def test_a_flood_is_spread_over_polls_and_what_is_remembered_is_bounded(watch, deals, monkeypatch):
    monkeypatch.setattr(polling, "MAX_RUNS_A_POLL", 2)
    monkeypatch.setattr(polling, "MAX_KEYS_KEPT", 4)
    trigger = watch(minutes=60)
    deals[:] = [deal(1), deal(3), deal(4), deal(5)]
    check(trigger)
    assert len(companies()) == 2
    assert Poll.objects.get().due_at <= timezone.now() + polling.CATCH_UP_DELAY
    check(trigger)
    check(trigger)
    assert companies() == ["Company 3", "Company 4", "Company 5"]
    assert len(Poll.objects.get().seen) == 4


def test_a_task_that_is_sent_twice_makes_one_call(watch, upstream):
    polling.poll_if_due(str(watch().pk))
    assert len(upstream.calls) == 1


def test_neither_a_pause_nor_other_arguments_bring_a_flood(builder, watch, deals, upstream):
    pause(builder, trigger := watch())
    deals.append(deal(3))
    check(trigger)
    assert len(upstream.calls) == 1
    resume(builder, trigger)
    check(trigger)
    deals.append(deal(4))
    other = trigger.settings | {"arguments": {"stage": "open"}}
    change_trigger(builder, trigger, name="x", settings=other, secrets={}, identity_provider=None)
    check(trigger)
    deals.append(deal(5))
    check(trigger)
    assert companies() == ["Company 5"]


def test_the_connection_is_picked_when_it_is_switched_on_and_never_swapped(
    builder, teammate, crm, account, watch, upstream
):
    trigger = watch()
    share(teammate, make.connection(teammate, crm), builder, Level.RUN)
    check(trigger)
    with pytest.raises(Refused, match="Choose one in the trigger’s settings"):
        watch()
    delete_connection(builder, account)
    check(trigger)
    assert (trigger.state, "no longer has access" in trigger.notice) == ("stopped", True)
    assert [call.credential for call in upstream.calls] == ["builder-key"] * 2
    switch_on(builder, trigger)
    check(trigger)
    assert upstream.calls[-1].credential == "teammate-key"


def test_a_connection_can_be_chosen(builder, crm, deals, upstream):
    chosen = make.connection(builder, crm, "service-key").slug
    check(configured(builder, "poll", make.agent(builder), **DEALS, connection=chosen))
    assert [call.credential for call in upstream.calls] == ["service-key"]


@pytest.mark.parametrize(
    ("change", "problem"),
    [({"annotations": {}}, "read-only"), ({"approval": "required"}, "approval")],
)
def test_a_tool_that_stops_being_safe_to_poll_is_not_called(watch, upstream, change, problem):
    trigger = watch()
    ServerTool.objects.filter(name="deals").update(**change)
    check(trigger)
    assert problem in Poll.objects.get().problem
    assert len(upstream.calls) == 1


def test_a_failure_loses_no_item_and_its_creator_hears_if_it_lasts(watch, deals):
    trigger = watch()
    deals += [deal(3), {"company": "Without an id"}]
    check(trigger)
    assert (trigger.notice, trigger.firings.count()) == ("", 1)
    check(trigger)
    assert ("keeps failing" in trigger.notice, trigger.firings.count()) == (True, 1)
    assert Poll.objects.get().problem == "An item has no “id”. Its fields are: company."
    deals.pop()
    check(trigger)
    assert (companies(), Poll.objects.get().problem) == (["Company 3"], "")


def test_a_mistake_in_the_settings_is_named(builder, new_lead, deals):
    for written, message in [
        ({"tool": "crm_create_lead", "arguments": {}}, "not marked read-only"),
        ({"tool": "crm_dealz"}, "There is no tool"),
        ({"tool": "erp_deals"}, "There is no tool"),
        ({"arguments": {}}, "'stage' is a required property"),
        ({"connection": "someone-elses"}, "someone-elses"),
        ({"minutes": 0}, "greater than or equal to 1"),
    ]:
        [[error]] = settings_form(builder, "poll", new_lead, **DEALS | written).errors.values()
        assert message in error


def test_choosing_a_tool_shows_its_arguments_and_only_ones_own_connections(
    builder, teammate, crm, deals, signed_in
):
    make.connection(teammate, crm)
    page = signed_in(builder).get("/triggers/poll/tool-fields/", {"tool": "crm_deals"}).text
    assert 'name="arguments-stage"' in page
    assert ("builder account" in page, "teammate account" in page) == (True, False)


@pytest.mark.parametrize(
    ("result", "path", "outcome"),
    [
        ([{"id": 0}], "", [{"id": 0}]),
        ({"result": ["a.txt", "b.txt"]}, "", ["a.txt", "b.txt"]),
        ({"data": {"rows": [{"id": 1}]}}, "data.rows", [{"id": 1}]),
        ({"total": 0}, "messages", []),
        ("", "", []),
        ({"a": [], "b": []}, "", "Say where in the result the list is. Its fields are: a, b."),
        ({"rows": []}, "row", "no list at “row”"),
        ("Two deals", "", "answers with text"),
        (list(range(MAX_ITEMS + 1)), "", "more than 1,000 items"),
    ],
)
def test_the_list_is_found_in_a_result_or_the_trouble_is_named(result, path, outcome):
    settings = {"items": path, "item_key": "id"}
    if isinstance(outcome, list):
        assert list(items_by_key(result, settings).values()) == outcome
    else:
        with pytest.raises(Refused, match=outcome):
            items_by_key(result, settings)


def test_the_review_lists_the_polled_tool_with_its_account(builder, new_lead, deals, signed_in):
    trigger = configured(builder, "poll", new_lead, on=False, **DEALS)
    review = signed_in(builder).get(f"/triggers/{trigger.slug}/").context["review"]
    listed = [([tool.name for tool in row.tools], row.account) for row in review.key_permissions()]
    assert listed == [(["crm_deals"], "builder account"), (["crm_create_lead"], "builder account")]


def test_deleting_the_connection_that_it_polls_with_first_names_the_trigger(
    builder, account, deals
):
    trigger = configured(builder, "poll", make.agent(builder), **DEALS)
    listed = {(each.kind, each.name) for each in impact_of_deleting(builder, account)}
    assert listed == {("connection", account.name), ("trigger", trigger.name)}


PAGINGS = {
    "cursor": ({"cursor": {"type": "string"}}, lambda given: int(given.get("cursor", 0))),
    "page": ({"page": {"type": "integer"}}, lambda given: (given.get("page", 1) - 1) * 3),
    "offset": ({"offset": {"type": "integer"}}, lambda given: given.get("offset", 0)),
    "none": ({}, lambda _: 0),
}


@pytest.fixture
def paged(upstream, crm, account, builder, new_lead):
    """Makes a trigger on a tool that lists deals 7 to 1, three on a page. Returns the list too."""

    def watch_pages(way):
        listed, (properties, start_of) = [deal(n) for n in range(7, 0, -1)], PAGINGS[way]

        def answer(call):
            end = start_of(call.arguments) + 3
            after = {"meta": {"next_cursor": str(end) if listed[end:] else ""}}
            return {"deals": listed[end - 3 : end]} | (after if way == "cursor" else {})

        schema = {"type": "object", "properties": properties}
        upstream.add_tool("deals", schema=schema, annotations=READ_ONLY, handler=answer)
        sync_server(crm, account)
        check(made := configured(builder, "poll", new_lead, tool="crm_deals"))
        return made, listed

    return watch_pages


@pytest.mark.parametrize("way", ["cursor", "page", "offset"])
def test_it_reads_on_while_whole_pages_are_new(paged, way, monkeypatch, upstream):
    monkeypatch.setattr(polling, "MAX_RUNS_A_POLL", 4)
    trigger, listed = paged(way)
    for batch in (range(17, 10, -1), range(19, 17, -1), ()):
        listed[:0] = map(deal, batch)
        check(trigger)
    assert (companies(), trigger.notice) == ([f"Company {n}" for n in range(11, 20)], "")
    upstream.calls.clear()
    check(trigger)
    assert len(upstream.calls) == 1


def test_it_says_so_where_it_cannot_read_the_next_page(paged):
    trigger, listed = paged("none")
    listed[:0] = map(deal, range(15, 10, -1))
    check(trigger)
    assert len(companies()) == 3 and "may have missed" in trigger.notice
