"""No save goes over a change that the person has not seen. A new route is covered on arrival."""

from fnmatch import fnmatch
from urllib.parse import parse_qsl, urlencode

import pytest
from django.db import transaction
from django.urls import get_resolver

from accounts.audit import OPERATOR
from accounts.members import change_member
from accounts.models import AuditEntry, Level
from accounts.sharing import share
from agents.models import Agent
from pinkfish.console.base import admin_url
from tests.support import make, workflows
from tests.support.page_forms import form_of, forms_of
from tests.support.resources import resource
from tests.support.routes import addresses
from tools.resources.datastore.records import put_records
from tools.resources.files import save_file
from tools.skills.actions import save_skill
from tools.skills.models import Skill
from workflows.models import Workflow

NOTICE = "Someone else changed the"
BUTTON = "(.//button[@name and @value])[1]"

# A route that takes a POST has a form with `_seen`, or is in one of these lists.
NOT_PAGES = ["/a2a/*", "/api/*", "/hooks/*", "/inbound-mail/*", "/slack/*", "/teams/*"]
SIGNING_IN = [
    "/accounts/[!p]*",
    "/accounts/password/*",
    "/approve/*",
    "/invitations/*",
    "/setup/*",
    "/oauth/*/start/",
    *(f"/oauth/{step}" for step in ("authorize", "register", "revoke", "token")),
]
ADD_SOMETHING = ["*/new/*", "*/add/", "*/duplicate/", "*/clone/", "*/write/", "*/invite/"]
ADD_SOMETHING += ["/workflows/from-chat/*"]
# The button names the whole change, and brings no value from the page with it.
DO_WHAT_THEY_SAY = [
    *(f"*/{verb}/" for verb in ("on", "off", "pause", "resume", "activate", "deactivate")),
    *(f"*/{verb}/" for verb in ("delete", "remove", "revoke", "forget", "end", "dismiss")),
    *(f"*/{verb}/" for verb in ("test", "test-bot", "sync", "list-tools", "reset", "mail")),
    *(f"*/{verb}/" for verb in ("switch", "make-default", "hand-over", "key", "new-address")),
    *(f"*/{verb}/" for verb in ("reconnect", "upload", "import", "run", "fire", "stop")),
    "*/encoding/",
    "/admin/domains/required/",
    "/tools/consents/withdraw/",
    "/admin/sharing/*/revoke/*",
    "/approvals/*",
    "/monitor/calls/*/settle/",
    "/chat/*",
    "/share/*/change/",
    "/tokens/",
    "/workflows/*/test/fields/",
    "/tools/waiting/*",
]
# They send the value or the version that they showed, which their own tests check.
GUARD_THEMSELVES = [
    "*/save/",
    "*/machine-edits/",
    "/triggers/thing/",
    "*/connections/*/accept/",
    "*/connections/*/share/",
]


def among(path, *lists):
    return any(fnmatch(path, pattern) for patterns in lists for pattern in patterns)


def visit(client, path):
    with transaction.atomic():
        cookies = client.cookies.copy()
        response = client.get(path)
        client.cookies.update(cookies)
        transaction.set_rollback(True)
    return response


def holds_values(form):
    """Not a read-only page of the console, nor one of its lists, whose actions name the change."""
    has_controls = form.element.xpath(".//button[not(@type='button')] | .//select")
    return has_controls and form.element.get("id") != "changelist-form"


def typed_into(form):
    """A change to one field of `form`, as {name: value}. Empty if it has only buttons."""
    for field in form.element.xpath(".//input[@type='text' or @type='number'] | .//textarea"):
        if field.name and "disabled" not in field.attrib:
            return {field.name: "4242"}
    for field in form.element.xpath(".//select"):
        return {field.name: next(each for each in field.value_options if each != field.value)}
    for field in form.element.xpath(".//input[@type='checkbox']"):
        button = {each.get("name"): each.get("value") for each in form.element.xpath(BUTTON)}
        return {field.name: [] if field.checked else field.get("value", "on")} | button
    return {}


def test_each_form_that_edits_refuses_a_save_over_an_unseen_change(scene, builder, signed_in):
    change_member(OPERATOR, builder, role="admin", is_active=True)
    Agent.objects.update(instructions="Not published yet.")
    Workflow.objects.update(published=None)
    client = signed_in(builder)
    paths = {path for path, _ in addresses(get_resolver().url_patterns)}
    paths = sorted(path for path in paths if not among(path, NOT_PAGES, SIGNING_IN))
    paths += [f"/triggers/{slug}/settings/" for slug in ("partners", "bot")]
    pages = {path: visit(client, path) for path in paths}
    forms = [form for page in pages.values() for form in forms_of(page)]
    guarded = {form.action: form for form in forms if "_seen" in form.values()}
    # What a form posts to, and what only scripts and buttons can.
    posted = {form.action for form in forms if form.action not in guarded and holds_values(form)}
    posted |= {path for path, page in pages.items() if page.status_code == 405} - guarded.keys()
    listed = (NOT_PAGES, SIGNING_IN, ADD_SOMETHING, DO_WHAT_THEY_SAY, GUARD_THEMSELVES)
    unguarded = sorted(path for path in posted if not among(path.partition("?")[0], *listed))
    faults = [f"{path} takes a POST, and no form for it has _seen" for path in unguarded]

    for action, form in guarded.items():
        with transaction.atomic():
            if NOTICE in form.send(client).text:
                faults.append(f"{action} sees a change where there is none")
            transaction.set_rollback(True)
        typed = typed_into(form)
        if action.startswith("/share/"):
            continue  # only a change to the chosen person's share counts, as a test below shows
        if not typed and form.element.xpath(".//input[@type='password']"):
            continue  # it holds only secrets, and leaves those alone that are not typed
        names = [*dict(parse_qsl(form.values()["_seen"][0])), *typed, "organization_account"]
        stale = urlencode(dict.fromkeys(names, "other"))
        with transaction.atomic():
            entries = AuditEntry.objects.count()
            answer = form.send(client, _seen=stale, **typed).text
            if NOTICE not in answer or AuditEntry.objects.count() != entries:
                faults.append(f"{action} saves over an unseen change")
            elif "4242" in typed.values() and "4242" not in answer:
                faults.append(f"{action} loses what was typed")
            transaction.set_rollback(True)
    assert not faults, "\n".join(faults)


def test_keeping_mine_undoes_only_what_i_changed(builder, signed_in):
    skill = Skill(organization=builder.organization, owner=builder, name="Qualify")
    skill.description, skill.instructions = "For leads", "Ask."
    address, client = f"/tools/skills/{save_skill(builder, skill).slug}/edit/", signed_in(builder)
    stale = form_of(client.get(address))
    theirs = {
        "description": "For prospects",
        "instructions": "Theirs",
        "used_for": "agent-execution",
    }
    form_of(client.get(address)).send(client, **theirs)

    answer = stale.send(client, instructions="Mine")
    assert f"{NOTICE} description, instructions and use it for while" in answer.text
    assert "<pre>Theirs</pre>" in answer.text and Skill.objects.get().instructions == "Theirs"
    form_of(answer).send(client)
    kept = Skill.objects.values_list("description", "instructions", "contexts").get()
    assert kept == ("For prospects", "Mine", ["agent-execution"])


@pytest.mark.parametrize("kind", ["knowledge_base", "filestore"])
def test_a_document_that_was_saved_meanwhile_is_not_overwritten(builder, signed_in, kind):
    holder, client = resource(builder, kind, "Notes"), signed_in(builder)
    first = save_file(builder, holder, "a.md", b"First")
    stale = form_of(client.get(f"/resources/files/{first.pk}/edit/"))
    save_file(builder, holder, "a.md", b"Theirs")
    answer = stale.send(client, text="Mine")
    assert f"{NOTICE} text" in answer.text and holder.files.get().read() == b"Theirs"
    form_of(answer).send(client)
    assert holder.files.get().read().strip() == b"Mine"


def test_a_record_conflicts_only_in_a_field_that_both_changed(builder, signed_in):
    table, client = resource(builder, "datastore", "Leads"), signed_in(builder)
    put_records(builder, table, {"ada": {"city": "Oslo", "stage": "new"}})
    stale = form_of(client.get(f"/resources/leads/records/{table.records.get().pk}/"))
    put_records(builder, table, {"ada": {"stage": "won"}}, merge=True)
    assert f"{NOTICE} stage" in stale.send(client, **{"field:stage": "lost"}).text
    stale.send(client, **{"field:city": "Rome"})
    assert table.records.get().fields == {"city": "Rome", "stage": "won"}


def test_adding_someone_does_not_lower_the_share_that_they_just_got(builder, teammate, signed_in):
    agent, client = make.agent(builder, shared=False), signed_in(builder)
    stale = form_of(client.get(f"/share/agent/{agent.slug}/shares/"))
    share(builder, agent, teammate, Level.MANAGE)
    answer = stale.send(client, audience=f"member:{teammate.pk}", level="run")
    assert f"{NOTICE} share of teammate@example.com" in answer.text
    assert agent.allows(teammate, Level.MANAGE)


def test_a_secret_typed_into_a_stale_form_is_asked_for_again(admin, model_server, signed_in):
    model, client = make.language_model(admin.organization, model_server), signed_in(admin)
    stale = form_of(client.get(admin_url(model)))
    type(model).objects.update(name="Renamed")
    answer = stale.send(client, api_key="a-new-key-of-mine").text
    assert "Enter this again" in answer and "a-new-key-of-mine" not in answer


@pytest.mark.parametrize("kind", ["agents", "workflows"])
def test_a_stale_editor_publishes_nothing(builder, signed_in, kind):
    if kind == "agents":
        target, change = make.agent(builder), {"field": "instructions", "value": "Unseen"}
    else:
        target = workflows.workflow(builder, {"id": "first", "code": "1"})
        change = {"field": "yaml", "value": "steps: [{id: unseen, code: '2'}]"}
    editor, client = f"/{kind}/{target.slug}/", signed_in(builder)
    stale = form_of(client.get(editor), f"{editor}publish/")
    assert client.post(f"{editor}save/", change, "application/json").status_code == 200
    answer = stale.send(client)
    assert (answer.status_code, target.versions.count()) == (412, 1) and NOTICE in answer.text
    review = form_of(client.get(editor), f"{editor}publish/").send(client)
    form_of(review).send(client)
    assert target.versions.count() == 2


def test_setting_approvers_in_bulk_does_not_replace_unseen_ones(admin, teammate, crm, signed_in):
    tool, client = crm.tools.get(name="delete_contact"), signed_in(admin)
    ticked = {"index": 0, "action": "set_approvers", "_selected_action": tool.pk}
    stale = form_of(client.post("/admin/tools/", ticked))
    tool.approvers.set([teammate])
    answer = stale.send(client, approvers=admin.pk)
    assert NOTICE in answer.text and tool.approvers.get() == teammate
    form_of(answer).send(client)
    assert tool.approvers.get() == admin
