import pytest

from accounts.models import AuditEntry, Level
from accounts.sharing import share
from agents.models import Agent, LanguageModel
from tests.support import make
from tests.support.catalog import listed_server
from tools.servers.provider import server_key
from workflows.models import Workflow

pytestmark = pytest.mark.postgres


@pytest.fixture
def mail(builder):
    return listed_server(builder, "Mail")


def select(server, *tools, selected=True):
    return {"key": server_key(server), "selected": selected, "tools": tools or None}


def pin(server, connection):
    return {"key": server_key(server), "pin": connection and str(connection.pk)}


def test_a_change_goes_to_the_draft_and_leaves_the_live_version(builder, agent, save):
    answer = save(builder, {"field": "instructions", "value": "Be kind."}).json()
    assert (agent.instructions, agent.published.instructions) == ("Be kind.", "Be brief.")
    assert answer["state"]["label"] == "Unpublished changes"


def test_renaming_keeps_the_address(builder, agent, save):
    save(builder, {"field": "name", "value": " Closer "})
    assert (agent.name, agent.slug) == ("Closer", "sales-assistant")


def test_two_editors_changing_different_things_keep_both(builder, teammate, agent, mail, save):
    save(builder, {"field": "instructions", "value": "Be kind.", "was": "Be brief."})
    save(teammate, {"field": "description", "value": "Sells.", "was": ""})
    save(builder, [select(mail, "read")])
    save(teammate, [select(mail, "write")])
    assert (agent.instructions, agent.description) == ("Be kind.", "Sells.")
    assert agent.tools == {server_key(mail): {"only": ["read", "write"]}}


def test_a_stale_editor_is_told_before_overwriting_a_field(builder, teammate, agent, save):
    change = {"field": "instructions", "value": "Be kind.", "was": "Be brief."}
    assert [save(builder, change).status_code for _ in range(2)] == [200, 200]
    assert save(teammate, change | {"value": "Be bold."}).status_code == 412
    assert agent.instructions == "Be kind."
    save(teammate, {"field": "instructions", "value": "Be bold."})
    assert agent.instructions == "Be bold."


@pytest.mark.parametrize(
    "change",
    [
        {"field": "name", "value": "  "},
        {"field": "name", "value": "a\0b"},
        {"field": "name", "value": "\ud800"},
        {"field": "instructions", "value": "x" * 50_001},
        {"field": "description", "value": "x" * 2_001},
        {"field": "enabled", "value": ""},
        {"field": "model", "value": "nonsense"},
        [{"key": "server:nonsense", "selected": True}],
        [{"key": "nonsense", "selected": True}],
        [{"key": "server:"}],
        None,
    ],
    ids=range(11),
)
def test_a_bad_change_is_refused_and_changes_nothing(builder, agent, save, change):
    assert save(builder, change).status_code == 409
    assert (agent.name, agent.has_unpublished_changes) == ("Sales Assistant", False)


@pytest.mark.parametrize("model", [Agent, Workflow])
def test_a_change_sent_as_a_multipart_form_is_refused(builder, signed_in, model):
    draft = model.objects.create(organization=builder.organization, owner=builder, name="Old")
    answer = signed_in(builder).post(f"/{model.kind}s/old/save/", {"field": "name", "value": "New"})
    draft.refresh_from_db()
    assert (answer.status_code, draft.name) == (409, "Old")
    assert "That change was not understood." in answer.text


def test_only_the_organizations_own_models_can_be_chosen(builder, outsider, agent, save):
    ours, theirs = (
        LanguageModel.objects.create(organization=each.organization, slug="m", name="M")
        for each in (builder, outsider)
    )
    save(builder, {"field": "model", "value": str(ours.pk), "was": ""})
    assert save(builder, {"field": "model", "value": str(theirs.pk)}).status_code == 409
    assert agent.model == ours
    save(builder, {"field": "model", "value": "", "was": str(ours.pk)})
    assert agent.model is None


def test_unchecking_a_tool_turns_a_whole_server_into_a_subset(builder, agent, mail, save):
    account = make.connection(builder, mail)
    save(builder, [select(mail), pin(mail, account), select(mail, "read")])
    assert agent.tools == {server_key(mail): {"pin": str(account.pk)}}
    save(builder, [select(mail, "erase", selected=False)])
    assert agent.tools == {server_key(mail): {"only": ["read", "write"], "pin": str(account.pk)}}
    save(builder, [select(mail, "read", "write", selected=False)])
    assert agent.tools == {}


def test_a_builder_adds_only_what_they_may_use(builder, teammate, outsider, agent, mail, save):
    mail.tools.filter(name="erase").update(enabled=False)
    private_agent = make.agent(teammate, name="Private", shared=False)
    for change in [
        select(listed_server(teammate, "Private", shared=False)),
        select(listed_server(outsider, "Foreign")),
        select(mail, "erase"),
        select(mail, "imaginary"),
        {"key": private_agent.key, "selected": True},
        {"key": agent.key, "selected": True},
    ]:
        assert save(builder, [select(mail, "read"), change]).status_code == 409
        assert agent.tools == {}


def test_a_pin_needs_run_on_a_connection_of_that_server(builder, teammate, agent, mail, save):
    theirs = make.connection(teammate, mail)
    of_another_server = make.connection(builder, listed_server(builder, "Drive"))
    save(builder, [select(mail)])
    for connection in (theirs, of_another_server):
        assert save(builder, [pin(mail, connection)]).status_code == 409
    assert agent.tools == {server_key(mail): {}}
    share(teammate, theirs, builder, Level.RUN)
    save(builder, [pin(mail, theirs)])
    assert agent.selection.pin(server_key(mail)) == str(theirs.pk)
    save(builder, [pin(mail, None)])
    assert agent.tools == {server_key(mail): {}}


def test_a_colleagues_unseen_choices_and_pins_are_kept_and_never_named(
    builder, teammate, agent, mail, save, signed_in, tools_tab
):
    payroll = listed_server(teammate, "Payroll", tools=["list_salaries"], shared=False)
    account = make.connection(teammate, mail, name="Night shift")
    save(teammate, [select(payroll, "list_salaries"), select(mail, "read"), pin(mail, account)])

    answer = save(builder, [select(mail, "write")])

    assert agent.tools == {
        server_key(payroll): {"only": ["list_salaries"]},
        server_key(mail): {"only": ["read", "write"], "pin": str(account.pk)},
    }
    assert tools_tab(builder)["choices"][server_key(mail)]["pin"] == "unshared"
    page = signed_in(builder).get(f"/agents/{agent.slug}/tools/")
    for secret in ("Payroll", "list_salaries", "Night shift", str(account.pk)):
        assert secret not in page.text + answer.text
    assert save(builder, [select(payroll)]).status_code == 409
    save(builder, [select(payroll, selected=False)])
    assert list(agent.tools) == [server_key(mail)]


def test_a_deleted_connection_shows_as_a_broken_pin(builder, mail, save, tools_tab):
    account = make.connection(builder, mail)
    save(builder, [select(mail), pin(mail, account)])
    account.delete()
    save(builder, [select(mail, "erase", selected=False)])
    assert tools_tab(builder)["choices"][server_key(mail)]["pin"] == "broken"


def test_a_stretch_of_typing_is_one_audit_row(builder, mail, save):
    for value in ("B", "Be", "Bee"):
        save(builder, {"field": "instructions", "value": value})
    save(builder, [select(mail, "read")])
    rows = AuditEntry.objects.filter(action__in=["agent.edited", "agent.tools_changed"])
    assert [row.details for row in rows.order_by("id")] == [
        {"field": "instructions"},
        {"to": {server_key(mail): {"only": ["read"]}}},
    ]
