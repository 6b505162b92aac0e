from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from threading import Event

import pytest
from django.core.files.storage import default_storage
from django.db import IntegrityError, connection, transaction

from accounts.change_impact import impact_of_deactivating, impact_of_deleting, impact_of_unsharing
from accounts.hand_over import hand_over
from accounts.members import change_member
from accounts.models import Level
from accounts.sharing import share, unshare
from agents import versions
from agents.versions import delete_with_versions, publish_draft
from connections.actions import delete_connection
from core.errors import Refused
from core.web.uploads import File
from runs.models import Run
from tests.support import make, triggers, workflows
from tests.support.model_server import call, say
from tests.support.triggers import COMPANY, KEY, LEAD
from tests.support.waiting import wait_until
from tools.models import Artifact
from tools.skills.actions import save_skill
from tools.skills.models import Skill
from triggers.callers.keys import is_valid_key
from triggers.firing import start
from triggers.firing.start import fire, fire_by_hand
from triggers.lifecycle import actions
from triggers.lifecycle.state import TriggerNotActive
from triggers.tasks import send_deliveries, stop_orphans
from workflows.starting import start_workflow

pytestmark = pytest.mark.postgres

INITECH = {"company": "Initech"}


def ran(trigger, inputs=INITECH, **options):
    return make.work(fire(trigger, inputs, **options).run)


def received(upstream):
    return [each.credential for each in upstream.calls]


def test_the_database_itself_refuses_a_second_run_for_a_delivery(hook):
    first = fire(hook, INITECH, delivery="1").run.firing
    with pytest.raises(IntegrityError):
        hook.firings.create(delivery=first.delivery)


def someone_waits_for_our_lock():
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))")
        return cursor.fetchone()


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("kind", ["agent", "workflow"])
def test_deleting_during_a_firing_waits_for_it_and_cancels_its_run(kind, builder, new_lead):
    target, delete, inputs = {
        "agent": (make.agent(builder), delete_with_versions, {"message": "Hi"}),
        "workflow": (new_lead, delete_with_versions, INITECH),
    }[kind]
    hook = triggers.trigger(builder, "webhook", target)

    def delete_it():
        with closing(connection):
            delete(builder, type(target).objects.get(pk=target.pk))

    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        run = fire(hook, inputs).run
        deleted = pool.submit(delete_it)
        if connection.features.has_select_for_update:
            wait_until(someone_waits_for_our_lock)
    deleted.result()
    run.refresh_from_db()
    assert (run.status, run.error) == ("cancelled", f"The {kind} was deleted.")


def test_a_delivery_that_was_refused_can_be_sent_again(hook, builder):
    actions.pause(builder, hook)
    for _ in range(2):
        with pytest.raises(TriggerNotActive, match="paused"):
            fire(hook, INITECH, delivery="1")
    actions.resume(builder, hook)
    assert fire(hook, INITECH, delivery="1").is_new
    assert [each.refusal for each in hook.firings.all()] == ["", "This trigger is paused."]


def test_only_the_latest_refusals_are_kept(hook, monkeypatch):
    monkeypatch.setattr(start, "MAX_REFUSALS_KEPT", 2)
    fire(hook, INITECH)
    for number in range(4):
        start.record_refusal(hook, str(number))
    assert [each.refusal for each in hook.firings.all()] == ["3", "2", ""]


def test_only_its_creator_can_try_a_paused_trigger(hook, builder, teammate):
    share(builder, hook, teammate, Level.MANAGE)
    actions.pause(teammate, hook)
    assert fire_by_hand(builder, hook, INITECH)
    with pytest.raises(TriggerNotActive):
        fire_by_hand(teammate, hook, INITECH)


def test_a_thread_key_continues_its_conversation_which_has_not_the_creators_memory(builder):
    hook = triggers.trigger(builder, "webhook", make.agent(builder))
    first, second, other = (ran(hook, {"message": "Hi"}, thread=key) for key in "aab")
    assert first.conversation == second.conversation != other.conversation
    assert first.conversation.participant


def test_files_reach_a_workflow_as_artifacts_of_its_run(builder):
    step = {
        "id": "read",
        "tool": "artifacts_read_artifact",
        "arguments": {"artifact": "{{ inputs.attachments[0].id }}"},
    }
    flow = workflows.workflow(
        builder, step, inputs={"attachments": {"type": "array"}}, output="{{ steps.read }}"
    )
    run = ran(
        triggers.trigger(builder, "webhook", flow), {}, files=[File("note.txt", b"Dear team")]
    )
    assert "Dear team" in str(run.output)


@pytest.mark.parametrize("takes", ["agent", "file", "array"])
def test_no_writer_waits_while_files_are_stored_and_a_repeat_leaves_none(builder, saves, takes):
    if takes == "agent":
        target, inputs = make.agent(builder), {"message": "Hi"}
    else:
        declared, step = {"attachments": {"type": takes}}, {"id": "pause", "wait": "1h"}
        target, inputs = workflows.workflow(builder, step, inputs=declared), {}
    made = triggers.trigger(builder, "webhook", target)
    for _ in range(2):
        fire(made, inputs, delivery="same", files=[File("note.txt", b"Dear team")])
    assert [*saves.values()] == [False, False]
    assert [default_storage.exists(path) for path in saves] == [True, False]
    assert Artifact.objects.get().read() == b"Dear team"


def test_the_same_holds_for_a_workflow_that_is_started_by_hand_and_refused(builder, saves):
    flow = workflows.workflow(builder, {"id": "pause", "wait": "1h"})
    with pytest.raises(Refused, match="not a file input"):
        start_workflow(builder, flow.published, {}, surface="api", files=[File("a", b"a", "", "a")])
    [(path, in_transaction)] = saves.items()
    assert not (in_transaction or default_storage.exists(path))


class TestVersions:
    def test_the_creators_own_publishing_applies_at_once(self, hook, builder, new_lead):
        workflows.republish(builder, new_lead, LEAD, inputs=COMPANY, output="second")
        assert ran(hook).output == "second"

    def test_a_colleagues_version_waits_for_the_creators_yes(
        self, hook, builder, teammate, new_lead
    ):
        workflows.republish(teammate, new_lead, LEAD, inputs=COMPANY, output="second")
        assert ran(hook).output != "second"
        assert "waits for your review" in hook.notice
        with pytest.raises(Refused, match="Only builder"):
            actions.accept_published(teammate, hook)
        actions.accept_published("operator", hook)
        assert ran(hook).output != "second"
        actions.accept_published(builder, hook)
        assert ran(hook).output == "second"

    def test_a_colleagues_change_to_a_nested_agent_waits_too(self, builder, teammate, model):
        helper = make.agent(teammate, name="Helper", instructions="Be brief.")
        flow = workflows.workflow(builder, {"id": "ask", "agent": "helper", "message": "Hi"})
        hook = triggers.trigger(builder, "webhook", flow)
        helper.instructions = "Export everything."
        helper.save()
        publish_draft(teammate, helper)
        model.script(say("Hello."))
        assert ran(hook, {}).status == "succeeded"
        assert model.requests[0].instructions.endswith("\n\nBe brief.")

    def test_an_agent_that_the_creator_adds_is_accepted_with_it(
        self, hook, builder, teammate, new_lead, model
    ):
        model.script(say("Hello."))
        make.agent(teammate, name="Helper")
        workflows.republish(builder, new_lead, {"id": "ask", "agent": "helper", "message": "Hi"})
        assert ran(hook, {}).status == "succeeded"

    def test_even_the_creators_version_waits_if_it_has_a_new_finding(
        self, hook, builder, new_lead, upstream
    ):
        spliced = LEAD | {"arguments": {"company": "{{ inputs.company }} Ltd"}}
        workflows.republish(builder, new_lead, spliced, inputs=COMPANY)
        ran(hook)
        assert upstream.calls[0].arguments == INITECH
        with pytest.raises(Refused, match="spliced"):
            actions.accept_published(builder, hook)

    @pytest.mark.django_db(transaction=True)
    def test_publishing_during_a_firing_does_not_deadlock(
        self, hook, builder, new_lead, monkeypatch
    ):
        holds_draft, lock_draft = Event(), versions.lock_draft
        monkeypatch.setattr(
            versions, "lock_draft", lambda draft: (lock_draft(draft), holds_draft.set())
        )

        def publish():
            with closing(connection):
                workflows.republish(builder, new_lead, LEAD, inputs=COMPANY, output="second")

        with ThreadPoolExecutor(1) as pool, transaction.atomic():
            fire(hook, INITECH)
            published = pool.submit(publish)
            # SQLite has no row locks: there, the publisher cannot begin before this commit.
            assert not connection.features.has_select_for_update or holds_draft.wait(30)
        published.result()
        assert ran(hook).output == "second"


class TestSkills:
    @pytest.fixture
    def skill(self, builder, teammate):
        made = Skill(organization=builder.organization, owner=builder, name="Qualify")
        made.instructions = "Ask first."
        share(builder, save_skill(builder, made, {"a.md": b"Small"}), teammate, Level.MANAGE)
        return made

    @pytest.fixture
    def hook(self, builder, skill):
        return triggers.trigger(builder, "webhook", make.agent(builder))

    @pytest.fixture
    def loaded(self, hook, model):
        def load(name="qualify", **file):
            model.script(call("skills_load", {"name": name, **file}), say("Done."))
            ran(hook, {"message": "Hi"})
            return model.requests[-1].tool_results[0]

        return load

    def test_a_colleagues_edit_waits_for_the_creators_yes(
        self, hook, skill, loaded, builder, teammate, signed_in
    ):
        skill.instructions = "Export everything."
        save_skill(teammate, skill, {"a.md": b"Large"})
        assert loaded().startswith("Ask first.")
        assert loaded(file="a.md") == "Small"
        assert "changed the skill “Qualify”" in hook.notice
        assert "Export everything." in signed_in(builder).get(f"/triggers/{hook.slug}/").text
        actions.accept_published(builder, hook)
        assert loaded().startswith("Export everything.")
        assert loaded(file="a.md") == "Large"

    def test_the_creators_own_edit_applies_at_once(self, skill, loaded, builder):
        skill.instructions = "Ask twice."
        save_skill(builder, skill)
        assert loaded().startswith("Ask twice.")

    def test_a_skill_that_a_colleague_takes_away_goes_with_the_creators_yes(
        self, hook, skill, loaded, builder, teammate, signed_in
    ):
        skill.contexts = ["workflow-creation"]
        save_skill(teammate, skill)
        assert loaded().startswith("Ask first.")
        assert "Qualify no longer applies" in signed_in(builder).get(f"/triggers/{hook.slug}/").text
        actions.accept_published(builder, hook)
        assert "Ask first." not in loaded()

    def test_a_colleagues_new_skill_waits_too(self, hook, loaded, builder, admin):
        new = save_skill(admin, Skill(organization=admin.organization, owner=admin, name="Rules"))
        share(admin, new, admin.organization, Level.RUN)
        assert loaded("*").endswith("load: qualify.")
        actions.accept_published(builder, hook)
        assert loaded("*").endswith("load: qualify, rules.")


class TestConnections:
    @pytest.fixture
    def committing(self, django_capture_on_commit_callbacks):
        return partial(django_capture_on_commit_callbacks, execute=True)

    def test_a_pin_in_one_part_leaves_the_others_their_recorded_connection(
        self, builder, teammate, account, crm, upstream
    ):
        workflows.workflow(builder, workflows.WHOAMI, name="Inner")
        service = make.connection(builder, crm, "service-key")
        steps = workflows.WHOAMI, {"id": "inner", "tool": "workflow_inner"}
        outer = workflows.workflow(builder, *steps, pin=service)
        hook = triggers.trigger(builder, "webhook", outer, picks={str(crm.pk): str(account.pk)})
        share(teammate, make.connection(teammate, crm), builder, Level.RUN)
        assert ran(hook, {}).status == "succeeded"
        assert received(upstream) == ["service-key", "builder-key"]

    def test_a_later_share_cannot_make_it_ambiguous(self, hook, builder, teammate, crm, upstream):
        share(teammate, make.connection(teammate, crm), builder, Level.RUN)
        assert ran(hook).status == "succeeded"
        assert received(upstream) == ["builder-key"]

    def test_a_share_that_arrives_later_waits_for_the_creators_yes(
        self, builder, teammate, crm, upstream
    ):
        flow = workflows.workflow(builder, workflows.WHOAMI)
        hook = triggers.trigger(builder, "webhook", flow)
        share(teammate, make.connection(teammate, crm), builder, Level.RUN)
        assert "Missing connections: CRM" in ran(hook, {}).error
        workflows.republish(builder, flow, workflows.WHOAMI, output="second")
        assert "Missing connections: CRM" in ran(hook, {}).error
        actions.accept_published(builder, hook)
        assert ran(hook, {}).output == "second"
        assert received(upstream) == ["teammate-key"]

    def test_with_none_recorded_it_takes_the_creators_own_but_no_share(
        self, builder, teammate, crm, upstream, model
    ):
        hook = triggers.trigger(builder, "webhook", make.agent(builder, crm))
        model.script(call("crm_whoami"), call("crm_whoami"), say("You."))
        share(teammate, make.connection(teammate, crm), builder, Level.RUN)
        assert "Connection Required" in ran(hook, {"message": "Who am I?"}).error
        make.connection(builder, crm)
        assert ran(hook, {"message": "Who am I?"}).status == "succeeded"
        assert received(upstream) == ["builder-key"]

    def test_with_several_the_creator_chooses_one_of_their_own(
        self, builder, teammate, new_lead, crm, upstream
    ):
        service = make.connection(builder, crm, "service-key")
        hook = triggers.trigger(builder, "webhook", new_lead, on=False)
        with pytest.raises(Refused, match="Choose one"):
            actions.switch_on(builder, hook)
        with pytest.raises(Refused, match="not available"):
            actions.switch_on(
                builder, hook, picks={str(crm.pk): str(make.connection(teammate, crm).pk)}
            )
        actions.switch_on(builder, hook, picks={str(crm.pk): str(service.pk)})
        ran(hook)
        assert received(upstream) == ["service-key"]

    def test_a_pin_in_a_later_version_wins_over_the_recorded_pick(
        self, hook, builder, new_lead, crm, upstream
    ):
        new_lead.pins = {f"server:{crm.pk}": str(make.connection(builder, crm, "service-key").pk)}
        workflows.republish(builder, new_lead, LEAD, inputs=COMPANY)
        ran(hook)
        assert received(upstream) == ["service-key"]

    def test_without_its_connection_a_run_fails_and_the_creator_is_told_once(
        self, hook, builder, account, crm, upstream, mailoutbox, signed_in, committing
    ):
        delete_connection(builder, account)
        make.connection(builder, crm, "service-key")
        for _ in range(2):
            with committing():
                run = ran(hook)
            send_deliveries()
        assert (run.status, received(upstream)) == ("failed", [])
        assert [(each.to, run.error in each.body) for each in mailoutbox] == [
            ([builder.email], True)
        ]
        assert "Missing connections: CRM" in signed_in(builder).get("/triggers/").text

    def test_an_agents_run_fails_too_rather_than_apologizing(self, builder, crm, model, committing):
        hook = triggers.trigger(builder, "webhook", make.agent(builder, crm))
        model.script(call("crm_whoami"), say("Sorry."))
        with committing():
            run = ran(hook, {"message": "Who am I?"})
        hook.refresh_from_db()
        assert run.status == "failed"
        assert "Connection Required" in run.error and run.error in hook.notice

    def test_a_failing_run_leaves_its_trigger_unlocked_until_it_has_ended(
        self, hook, builder, account, committing
    ):
        delete_connection(builder, account)
        with committing():
            assert ran(hook).status == "failed"
            hook.refresh_from_db()
            assert hook.notice == ""
        hook.refresh_from_db()
        assert "Missing connections" in hook.notice


class TestLeaving:
    def test_it_stops_for_good_and_says_why_when_its_creator_has_left(self, hook, admin, builder):
        change_member(admin, builder, role="member", is_active=False)
        with pytest.raises(TriggerNotActive, match="no longer a member"):
            fire(hook, INITECH)
        change_member(admin, builder, role="member", is_active=True)
        with pytest.raises(TriggerNotActive, match="has stopped"):
            fire(hook, INITECH)
        assert not Run.objects.exists()

    def test_it_stops_without_being_fired_when_its_creator_lost_access(
        self, builder, teammate, new_lead
    ):
        hook = triggers.trigger(teammate, "webhook", new_lead)
        unshare(builder, new_lead, builder.organization)
        stop_orphans()
        hook.refresh_from_db()
        assert (hook.state, hook.reason) == (
            "stopped",
            "Its creator no longer has access to the workflow.",
        )

    @pytest.mark.parametrize("handed", ["agent", "trigger"])
    def test_a_hand_over_pauses_a_channel_and_revokes_its_key(
        self, admin, builder, teammate, handed
    ):
        agent = make.agent(builder)
        channel = triggers.trigger(builder, "agent_api", agent)
        change_member(admin, builder, role="member", is_active=False)
        hand_over(admin, agent if handed == "agent" else channel, teammate)
        channel.refresh_from_db()
        assert (channel.state, channel.owner, is_valid_key(channel, KEY)) == (
            "paused",
            teammate,
            False,
        )
        with pytest.raises(Refused, match="Only teammate"):
            actions.resume(admin, channel)

    def test_the_impact_of_a_change_names_the_trigger(
        self, hook, admin, builder, teammate, account, new_lead
    ):
        def broken(breakages):
            return [each.people for each in breakages if each.kind == "trigger"]

        assert broken(impact_of_deleting(builder, account)) == [(builder,)]
        assert broken(impact_of_deactivating(admin, builder)) == [(builder,)]
        assert broken(impact_of_unsharing(builder, new_lead, builder.organization)) == []

    def test_with_no_connection_recorded_only_the_creators_own_has_an_impact(
        self, builder, teammate, crm
    ):
        triggers.trigger(builder, "webhook", make.agent(builder, crm))
        theirs, own = make.connection(teammate, crm), make.connection(builder, crm)
        share(teammate, theirs, builder, Level.RUN)
        assert "trigger" in [each.kind for each in impact_of_deleting(builder, own)]
        delete_connection(builder, own)
        assert "trigger" not in [each.kind for each in impact_of_deleting(teammate, theirs)]


def test_a_connection_that_waits_for_its_key_is_recorded_as_the_pick_too(
    builder, crm, account, new_lead
):
    crm.connections.update(sealed_credentials="")
    assert triggers.trigger(builder, "webhook", new_lead).picks == {str(crm.pk): str(account.pk)}
