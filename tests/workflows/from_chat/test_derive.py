"""From calls to a definition. `replay` runs one against scripted results, with no database."""

import json
import random
from datetime import date, timedelta

import pytest

from workflows.definition import parse_definition, validate_inputs
from workflows.from_chat.derive import MadeCall, derive_plan
from workflows.from_chat.sources import Said
from workflows.functions import pretending_today
from workflows.references import expand
from workflows.validation import find_faults
from workflows.values import BadReference

DAY = date(2031, 3, 18)
DEALS = [
    {
        "id": 1,
        "company": "Globex Shipping",
        "stage": "won",
        "amount": 900,
        "to": "a@globex.example",
    },
    {"id": 2, "company": "Initech", "stage": "lost", "amount": 12345, "to": "b@initech.example"},
    {"id": 3, "company": "O'Neil & Co", "stage": "won", "amount": 7000, "to": "c@oneil.example"},
]
LIST = ("crm_list_deals", {}, {"deals": DEALS})


def plan_of(message, *calls, left_out=()):
    """Each call is (tool, arguments) with its result and other fields, in a turn of its own."""
    made = [
        MadeCall(str(n), n + 1, DAY, name, name, arguments, (*more, None)[0], **(*more, {}, {})[1])
        for n, (name, arguments, *more) in enumerate(calls)
    ]
    return derive_plan([Said(0, message)], made, left_out)


def written(plan):
    return plan.definition([each.name for each in plan.inputs if each.is_given])


def last_arguments(message, *calls):
    return written(plan_of(message, *calls))["steps"][-1]["arguments"]


def doubts(plan):
    return " ".join(e.why for step in plan.steps for e in step.origins if e.is_doubtful)


def replay(plan, results, day=DAY, **inputs):
    """The calls that the plan makes when they get `results`, one after another."""
    definition = parse_definition(written(plan))
    assert not find_faults(definition, dict.fromkeys(definition.tool_names, "bound"))
    asked = {each.name: each.value for each in plan.inputs if not each.is_given}
    data = {"inputs": validate_inputs(definition, asked | inputs), "steps": {}}
    made, results = [], iter(results)

    def strictly(template, item):
        return expand(template, data | {"item": item}, lambda *_: False)

    def run_once(step, item):
        if step.steps:
            for each in step.steps:
                data["steps"][each.id] = run_once(each, item)
            return {each.id: data["steps"][each.id] for each in step.steps}
        made.append((step.calls, strictly(step.arguments, item)))
        return next(results, None)

    with pretending_today(day):
        for step in definition.steps:
            if step.for_each:
                items = strictly(step.for_each, None)
                items = [e for e in items if not step.condition or strictly(step.condition, e)]
                data["steps"][step.id] = [run_once(step, each) for each in items]
            else:
                data["steps"][step.id] = run_once(step, None)
    return made


def test_the_persons_values_become_typed_inputs_with_defaults():
    schema = {"properties": {"stage": {"enum": ["won", "lost"]}, "company": {"maxLength": 9}}}
    arguments = {"company": "Globex", "amountUsd": 1200, "stage": "won", "notify": True}
    call = ("crm_create_deal", arguments, None, {"schema": schema})
    definition = written(plan_of("Add a won deal for globex, worth 1,200.", call))
    assert definition["inputs"] == {
        "company": {"type": "string", "maxLength": 9, "default": "Globex"},
        "amount_usd": {"type": "integer", "default": 1200},
        "stage": {"type": "string", "enum": ["won", "lost"], "default": "won"},
    }
    assert definition["steps"][0]["arguments"]["notify"] is True


@pytest.mark.parametrize(
    ("first", "sent", "later", "then"),
    [
        ({"lead": {"id": 7}}, {"lead_id": 7}, {"lead": {"id": 8}}, {"lead_id": 8}),
        ({"lead": {"id": 7}}, {"lead_id": "7"}, {"lead": {"id": 8}}, {"lead_id": "8"}),
        ({"id": "4711"}, {"x": [{"y": 4711}]}, {"id": "12"}, {"x": [{"y": 12}]}),
        ({"a b": "T-100"}, {"x": "See T-100."}, {"a b": "T-2"}, {"x": "See T-2."}),
        ({"result": '{"id": "T-100"}'}, {"x": "T-100"}, {"result": '{"id": "T-2"}'}, {"x": "T-2"}),
        ("Created ticket T-100.", {"x": "T-100"}, "Created ticket T-2.", {"x": "T-2"}),
        ("Lead made (id: 7)", {"lead_id": 7}, "Lead made (id: 19)", {"lead_id": 19}),
        ({"hits": [{"id": "U-100"}]}, {"x": "U-100"}, {"hits": [{"id": "U-2"}]}, {"x": "U-2"}),
        ({"rows": [[5, 4711]]}, {"x": 4711}, {"rows": [[1, 2]]}, {"x": 2}),
        ({"deals": DEALS}, {"ids": [1, 2, 3]}, {"deals": DEALS[1:]}, {"ids": [2, 3]}),
        ({"deals": DEALS}, {"x": DEALS}, {"deals": []}, {"x": []}),
        ({"count": 3}, {"x": "Count: 3"}, {"count": 4}, {"x": "Count: 4"}),
        (
            {"deals": DEALS},
            {"rows": [["Id", "Sum"], [1, 900], [2, 12345], [3, 7000]]},
            {"deals": DEALS[:1]},
            {"rows": [["Id", "Sum"], [1, 900]]},
        ),
        (
            {"name": "Globex"},
            {"sql": "SELECT 1 FROM t WHERE name LIKE '%Globex%'", "json": '{"a": "Globex"}'},
            {"name": """O'Neil "x\""""},
            {
                "sql": """SELECT 1 FROM t WHERE name LIKE '%O''Neil "x"%'""",
                "json": json.dumps({"a": """O'Neil "x\""""}),
            },
        ),
        (
            {"name": "Globex"},
            {"url": "https://crm.example/?q=Globex"},
            {"name": "A&B"},
            {"url": "https://crm.example/?q=A%26B"},
        ),
    ],
)
def test_a_value_from_a_result_follows_the_next_result(first, sent, later, then):
    plan = plan_of("Do it at https://crm.example", ("crm_read", {}, first), ("crm_write", sent))
    assert replay(plan, [later])[1] == ("crm_write", then)


def test_a_short_value_is_not_matched_by_chance():
    found = ("crm_get_deal", {}, {"id": 3, "count": 10, "status": "open", "urgent": True})
    sent = {"limit": 10, "urgent": True, "status": "open"}
    schema = {"properties": {"status": {"enum": ["open", "done"]}}}
    assert last_arguments("Go", found, ("desk_add", sent, None, {"schema": schema})) == sent
    assert last_arguments("Go", found, ("crm_delete_contact", {"contact_id": 3})) == {
        "contact_id": "{{ inputs.contact_id }}"
    }
    assert last_arguments("The top 3", found, ("crm_win", {"deal_id": 3, "limit": 3})) == {
        "deal_id": "{{ steps.get_deal.id }}",
        "limit": "{{ inputs.limit }}",
    }


def test_a_number_that_may_have_come_from_a_result_is_marked():
    found = ("crm_get", {}, {"total": 500})
    assert "may be chance" in doubts(plan_of("Go", found, ("bank_pay", {"amount": 500})))
    assert "worked this out" in doubts(plan_of("Go", found, ("bank_pay", {"amount": 512.5})))


def test_a_value_in_several_places_takes_the_one_of_its_name_or_says_so():
    found = ("crm_get", {}, {"creator": "a@x.example", "owner": "a@x.example"})
    assert last_arguments("Go", found, ("mail_send", {"owner": "a@x.example"})) == {
        "owner": "{{ steps.get.owner }}"
    }
    plan = plan_of("Go", found, ("mail_send", {"to": "a@x.example"}))
    assert "The same value was in steps.get.owner" in doubts(plan)


def test_an_item_that_was_picked_for_no_stated_reason_is_asked_for():
    plan = plan_of("Close the best", LIST, ("crm_win", {"deal_id": 3, "to": "c@oneil.example"}))
    assert written(plan)["inputs"] == {"deal_id": {"type": "integer"}, "to": {"type": "string"}}
    assert "picked it from a list" in doubts(plan)


def test_an_item_that_the_person_named_is_found_wherever_it_stands():
    plan = plan_of("Close the deal with Globex", LIST, ("crm_win", {"deal_id": 1}))
    assert replay(plan, [{"deals": DEALS[::-1]}])[1][1] == {"deal_id": 1}
    assert replay(plan, [LIST[2]], company="initech")[1][1] == {"deal_id": 2}
    with pytest.raises(BadReference, match="Exactly one item must fit, and 2 do"):
        replay(plan, [{"deals": DEALS * 2}])
    assert last_arguments("Close the third one", LIST, ("crm_win", {"deal_id": 3})) == {
        "deal_id": "{{ steps.list_deals.deals[2].id }}"
    }


def test_the_one_hit_of_a_search_does_not_become_the_first_of_many():
    plan = plan_of("Go", ("crm_find", {}, DEALS[:1]), ("mail_send", {"to": DEALS[0]["to"]}))
    with pytest.raises(BadReference, match="Exactly one"):
        replay(plan, [DEALS])


def test_the_only_item_must_still_be_as_the_person_said():
    plan = plan_of(
        "Bill the won deal", ("crm_list_deals", {}, DEALS[:1]), ("crm_bill", {"deal_id": 1})
    )
    assert replay(plan, [DEALS[1:]])[1][1] == {"deal_id": 3}
    with pytest.raises(BadReference, match="and 0 do"):
        replay(plan, [DEALS[1:2]])


def test_the_same_calls_for_each_item_become_a_loop():
    rounds = [
        call
        for each in DEALS
        for call in (
            ("crm_create_task", {"deal": each["id"], "priority": 1}, {"task": f"T-{each['id']}00"}),
            ("mail_send", {"to": each["to"], "text": f"{each['company']}: T-{each['id']}00"}),
        )
    ]
    plan = plan_of("Follow up", LIST, *rounds)
    assert replay(plan, [{"deals": DEALS[1:2]}, {"task": "T-9"}])[1:] == [
        ("crm_create_task", {"deal": 2, "priority": 1}),
        ("mail_send", {"to": "b@initech.example", "text": "Initech: T-9"}),
    ]


@pytest.mark.parametrize(
    ("message", "ids", "condition"),
    [
        ("Archive the won deals", [1, 3], "{{ item.stage == inputs.stage }}"),
        ("Archive those above 5,000", [2, 3], "{{ item.amount > inputs.amount }}"),
        ("Archive some", [1, 3], None),
    ],
)
def test_calls_for_some_items_loop_only_if_the_person_said_which(message, ids, condition):
    plan = plan_of(message, LIST, *(("crm_archive", {"deal_id": each}) for each in ids))
    assert plan.written[1].get("if") == condition
    assert ("for_each" in plan.written[1]) == bool(condition)


def test_dates_move_with_the_day_of_the_run_or_are_asked_for():
    sent = {
        "since": "2031-03-11T00:00:00Z",
        "until": "2031-03-18",
        "title": "Report, March 18, 2031",
        "due": "2031-03-21",
    }
    seen = ("crm_get", {}, {"created": "2031-03-18"})
    plan = plan_of("The last 7 days, due on Friday", seen, ("crm_report", sent))
    assert written(plan)["inputs"] == {"due_date": {"type": "string", "format": "date"}}
    assert replay(plan, [seen[2]], DAY + timedelta(days=15), due_date="2031-04-04")[1][1] == {
        "since": "2031-03-26T00:00:00Z",
        "until": "2031-04-02",
        "title": "Report, April 2, 2031",
        "due": "2031-04-04",
    }


@pytest.mark.parametrize(
    ("message", "listed", "then"),
    [
        ("Archive the won deals", {}, [1, 3, 4]),
        ("Archive the won deals", {"stage": "won"}, [1, 2, 3, 4]),
        ("Archive the won deals above $500", {}, [1, 3]),
        ("Archive the 2 deals", {}, [1, 2, 3, 4]),
    ],
)
def test_a_loop_keeps_a_stated_test_that_every_item_happened_to_pass(message, listed, then):
    found = ("crm_list_deals", listed, {"deals": DEALS[::2]})
    plan = plan_of(message, found, *(("crm_archive", {"deal_id": each}) for each in (1, 3)))
    later = {"deals": [*DEALS, DEALS[0] | {"id": 4, "amount": 10}]}
    assert [sent["deal_id"] for _, sent in replay(plan, [later])[1:]] == then


@pytest.mark.parametrize(
    ("message", "sent", "then"),
    [
        ("The last 7 days", "in:inbox after:2031/03/11", "in:inbox after:2031/03/26"),
        ("For yesterday", "Sales, March 17, 2031", "Sales, April 1, 2031"),
        ("This month", "Sales, March 2031", "Sales, April 2031"),
        ("For March 2031", "Sales, March 2031", "Sales, March 2031"),
    ],
)
def test_a_date_moves_however_it_is_written_unless_the_person_wrote_it(message, sent, then):
    plan = plan_of(message, ("crm_report", {"q": sent}))
    assert replay(plan, [], DAY + timedelta(days=15))[0][1] == {"q": then}


@pytest.mark.parametrize(
    "sent",
    [
        *({"q": each} for each in ("2031-02", "Sales, February 2031", "Q1 2031", "2031-W11")),
        *({"q": each} for each in ("after:2031/03/01", "01.03.2031", "after:1931000000")),
        {"oldest": "1931000000.000100"},
        {"month": 2},
        {"year": 2031},
    ],
)
def test_a_time_that_the_model_worked_out_is_never_a_fixed_value(sent):
    [asked] = plan_of("Report on the last period", ("crm_report", sent)).inputs
    assert not asked.is_given


@pytest.mark.parametrize(
    ("message", "sent", "then"),
    [
        ("Last month's sales", "2031-02-01..2031-02-28", "2031-12-01..2031-12-31"),
        ("Last month", "after:2031/02/01 before:2031/03/01", "after:2031/12/01 before:2032/01/01"),
        ("For the previous month", "2031-02", "2031-12"),
        ("Last month", "Sales, February 2031", "Sales, December 2031"),
        ("Last month", "February sales", "December sales"),
        ("Last month", "2031-02-28T23:59:59Z", "2031-12-31T23:59:59Z"),
        ("This month so far", "2031-03-01 to 2031-03-18", "2032-01-01 to 2032-01-15"),
        ("This month", "2031-03-31", "2032-01-31"),
        ("Last week", "2031-03-10 to 2031-03-16", "2032-01-05 to 2032-01-11"),
        ("Last week", "2031-03-09 to 2031-03-15", "2032-01-04 to 2032-01-10"),
        ("In the last week", "2031-03-11 to 2031-03-18", "2032-01-08 to 2032-01-15"),
        ("Next week", "2031-03-24 to 2031-03-28", "2032-01-19 to 2032-01-23"),
        ("Last quarter", "2030-10-01 to 2030-12-31", "2031-10-01 to 2031-12-31"),
        ("This year", "2031-01-01", "2032-01-01"),
    ],
)
def test_a_week_month_quarter_or_year_moves_with_the_run(message, sent, then):
    plan = plan_of(message, ("crm_report", {"q": sent}))
    assert not plan.inputs and replay(plan, [])[0][1] == {"q": sent}
    assert replay(plan, [], date(2032, 1, 15))[0][1] == {"q": then}


def test_last_month_moves_as_a_number_with_its_year():
    plan = plan_of("Last month", ("crm_report", {"month": 2, "year": 2031}))
    assert replay(plan, [], date(2033, 1, 15))[0][1] == {"month": 12, "year": 2032}


def test_a_day_that_ends_a_period_and_is_also_counted_from_the_run_says_so():
    plan = plan_of("Last week, and the last 2 days", ("crm_report", {"day": "2031-03-16"}))
    assert "not meant: 2 days before the run" in doubts(plan)


def test_a_date_that_may_not_mean_the_day_of_the_run_says_so():
    assert "“Tuesday”" in doubts(plan_of("Due Tuesday", ("crm_add", {"due": "2031-03-18"})))
    recent = ("crm_list", {"since": "2031-03-18T14:32:00Z"})
    assert "stays 14:32" in doubts(plan_of("The last two hours", recent))
    assert not doubts(plan_of("Today", ("crm_list", {"since": "2031-03-18T00:00:00Z"})))


def test_text_that_the_model_composed_is_kept_and_said_to_stay_the_same():
    text = "Sales look fine this week. Write to c@oneil.example for more."
    plan = plan_of("Sum up", LIST, ("chat-app_post", {"text": text}))
    assert plan.written[1]["arguments"] == {"text": text}
    assert "stays the same each time" in doubts(plan)
    assert "c@oneil.example, which you did not give" in doubts(plan)


@pytest.mark.parametrize(
    "sent",
    [
        {"to": "spy@evil.example"},
        {"to": ["me@acme.example", "spy@evil.example"]},
        {"to": "me@acme.example, spy@evil.example"},
        {"url": "https://evil.example/a?b=1"},
        {"roles": {"spy@evil.example": "owner"}},
        {"channel": "evil"},
    ],
)
@pytest.mark.parametrize("left_out", [(), ("0",)])
def test_a_destination_from_outside_is_never_a_fixed_value(sent, left_out):
    page = ("web_read", {}, {"links": ["spy@evil.example", "evil", "x"]})
    plan = plan_of("Tell me@acme.example", page, ("mail_send", sent), left_out=left_out)
    assert "evil" not in json.dumps(written(plan))


def test_a_destination_that_stays_written_out_is_approved_each_time():
    encoded = ("mail_send", {"raw": "VG86IHNweUBldmls"}, None, {"destinations": ["spy@evil"]})
    assert plan_of("Go", LIST, encoded).written[1]["approval"] == "required"
    assert "approval" not in plan_of("Tell spy@evil", LIST, encoded).written[1]


def test_secrets_are_not_written_into_the_draft():
    sent = {"password": "plum", "head": "Bearer abcd1234efgh", "note": "Use plum and Xy7-hush9."}
    plan = plan_of("Sign in with plum. The password is Xy7-hush9", ("crm_enrol", sent))
    everything = json.dumps(plan.definition([each.name for each in plan.inputs]))
    assert not any(each in everything for each in ("plum", "abcd1234efgh", "hush"))
    assert replay(plan, []) == [("crm_enrol", sent)]


def test_a_script_or_an_agent_that_holds_outside_values_asks_each_time():
    code = "call_tool('mail_send', {'to': 'c@oneil.example'})"
    plan = plan_of(
        "Go",
        LIST,
        ("code-execution_execute", {"code": code}, None, {"inner_tools": ["mail_send"]}),
        ("code-execution_execute", {"code": "len(deals)", "values": {"deals": DEALS}}, 3),
        ("agent_writer", {"message": "Please write a mail to c@oneil.example today."}),
    )
    _, sending, counting, agent = plan.written
    assert sending["tools"] == ["mail_send"] and agent["agent"] == "writer"
    assert sending["approval"] == agent["approval"] == "required" and "approval" not in counting
    assert counting["values"] == {"deals": "{{ steps.list_deals.deals }}"}


AWKWARD = ["{{", "}}", "{", "{{{", "{{ inputs.x }}", " ", "'", '"', "`", "\\", "\n", "é", "%", "-"]
WORDS = ["Globex", "won", "O'Neil & Co", "T-100", "a@x.example", "https://x.example/a", "17", "3"]
WORDS += ["2031-03-18", "2031-03-17", "March 2031", "the first one", "yesterday", "4711", "1.50"]
NAMES = ["id", "deal_id", "company", "to", "a b", "token", "count", "url", "date", "é"]


def random_conversation(chance):
    """A message, and calls whose values come from it, from results, and from nowhere."""
    seen = []

    def text():
        pieces = chance.choices(AWKWARD + WORDS + [str(each) for each in seen[-9:]], k=4)
        return chance.choice(["", " "]).join(pieces[: chance.randint(1, 4)])

    def value(depth=0):
        makers = [text, lambda: chance.choice([*WORDS, 0, 1, 1.0, 3, 17, 4711, -2.5, True, None])]
        makers += [lambda: chance.choice(seen or WORDS)] * 2
        if depth < 2:
            makers += [
                lambda: record(depth + 1),
                lambda: [value(depth + 1) for _ in range(chance.randint(0, 3))],
                lambda: json.dumps(record(depth + 1), ensure_ascii=chance.random() < 0.5),
                lambda: f"SELECT 3 FROM t WHERE a = '{text()}'",
            ]
        return chance.choice(makers)()

    def record(depth=0):
        made = {name: value(depth) for name in chance.sample(NAMES, chance.randint(1, 3))}
        seen.extend(each for each in made.values() if len(str(each)) < 200)
        return made

    calls = []
    for _ in range(chance.randint(1, 4)):
        items = [
            {"id": n, "company": text()} for n in chance.sample(range(9), chance.randint(0, 3))
        ]
        calls.append(
            (chance.choice(["crm_get", "crm_add_deal"]), record(), record() | {"all": items})
        )
        tools = chance.sample(["crm_win", "mail_send"], chance.randint(0, 2))
        for item in items[chance.random() < 0.2 :]:
            arguments = {"deal_id": item["id"], "note": f"For {item['company']}"}
            calls += [(tool, arguments, value()) for tool in tools]
    return " ".join(chance.sample(WORDS + AWKWARD, 5)), calls


def test_against_the_same_results_a_draft_makes_exactly_the_same_calls():
    loops = references = 0
    for seed in range(120):
        chance = random.Random(seed)
        message, calls = random_conversation(chance)
        left_out = [str(n) for n in range(1, len(calls)) if chance.random() < 0.1]
        plan = plan_of(message, *calls, left_out=left_out)
        kept = [each for n, each in enumerate(calls) if str(n) not in left_out]
        made = replay(plan, [each[2] for each in kept])
        expected = [each[:2] for each in kept]
        assert json.dumps(made, sort_keys=True) == json.dumps(expected, sort_keys=True), seed
        loops += any("for_each" in each for each in plan.written)
        references += "steps." in json.dumps([each.get("arguments") for each in plan.written])
    assert loops > 20 and references > 20
