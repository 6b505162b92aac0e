"""The approval that Coworker asks for before it first uses a colleague's thing."""

from typing import Any

from django.dispatch import receiver

from accounts.members import member_deactivated
from accounts.models import Member, Shareable
from accounts.models.shareable import shareable_kinds
from approvals.models import Pause
from approvals.pauses import approve, pause_settled
from connections.models import Server
from tools.calls.context import CallContext, ToolError
from tools.calls.gates import Reason, pauses_of
from tools.catalog import Tool
from tools.consent.records import awaiting_consent, fingerprint, key_of, record_decision
from tools.models import Consent, ToolCall
from tools.resources.access import find_resource
from tools.resources.models import Kind
from tools.skills.matching import LOAD_SKILL, available_skills

RISKS = {
    "server": "Whoever runs it gets what Coworker sends there.",
    "connection": "What Coworker does there is done in their account.",
    "agent": "It gets what Coworker hands it, and follows their instructions with your accounts.",
    "workflow": "It gets what Coworker hands it, and runs their steps with your accounts.",
    "resource": "They can read what Coworker writes there.",
    "skill": "Coworker would follow their instructions with your accounts.",
}


def ask_before_first_use(context: CallContext, tool: Tool, record: ToolCall) -> Reason | None:
    """An approval rule. Outside Coworker's runs it makes no query."""
    if context.chosen is None:
        return None
    keys = filter(None, [_subject_key(context, tool, record), _account_key(context, tool, record)])
    # A connection that this very call asked for was not the member's own idea.
    was_prompted = not record._state.adding and pauses_of(record, Pause.Kind.CONNECTION).exists()
    waiting = awaiting_consent(context, keys, counts_connections=not was_prompted)
    subjects = {key: e for key, e in waiting.items() if not _caller_answers_for(context, e)}
    if not subjects:
        return None
    why = " ".join([*map(_describe, subjects.values()), "Your approval is remembered."])
    shown = {key: fingerprint(each) for key, each in subjects.items()}
    return Reason(why, {"consent": {"subjects": shown}})


def _describe(subject: Shareable) -> str:
    assert subject.owner
    kind = str(subject._meta.model_name)
    where = f" at {subject.shown_url}" if isinstance(subject, Server) and subject.url else ""
    return (
        f"The {kind} “{subject.name}”{where} belongs to {subject.owner.email}, and you have not "
        f"let Coworker use it yet. {RISKS[kind]}"
    )


def _account_key(context: CallContext, tool: Tool, record: ToolCall) -> str | None:
    """Of a connection that serves only because no other is shared with the member."""
    if not (tool.server and record.connection_id):
        return None
    settled = (tool.server.organization_account_id, context.supervisor.pick(str(tool.server.pk)))
    is_settled = str(record.connection_id) in map(str, settled)
    return None if is_settled else f"connection:{record.connection_id}"


def _subject_key(context: CallContext, tool: Tool, record: ToolCall) -> str | None:
    """Of what the call sends data to, or takes instructions from."""
    if not tool.toolset_key.startswith("service:"):
        return tool.toolset_key
    if tool.name == LOAD_SKILL and context.is_coworker:
        slug = record.arguments["name"].strip().lower()
        return next((f"skill:{e.pk}" for e in available_skills(context) if e.slug == slug), None)
    if tool.writes and tool.prefix in Kind.values:
        try:
            return key_of(
                find_resource(context, Kind(tool.prefix), record.arguments.get("resource"))
            )
        except ToolError:  # the call will say so itself
            return None
    return None


def _caller_answers_for(context: CallContext, subject: Shareable) -> bool:
    """Whether it is a tool of an agent or workflow that is its owner's too, or no colleague's."""
    if context.is_coworker:
        return False
    kind, _, pk = context.via[-1].key.partition(":")
    caller = shareable_kinds()[kind].objects.select_related("owner").filter(pk=pk).first()
    owner = caller.owner if caller else None
    return owner is not None and (owner == subject.owner or not context.member.is_colleague(owner))


@receiver(pause_settled)
def remember_decision(pause: Pause, **_: Any) -> None:
    """Only the member's own approval is a consent. It frees calls that wait for nothing else."""
    if not (asked := pause.details.get("consent")):
        return
    is_own = pause.decided_by == pause.member.email
    is_given = pause.status == Pause.Status.APPROVED
    if not is_own:
        # That they were asked is kept, so that a connection made meanwhile does not count.
        for key in asked["subjects"]:
            Consent.objects.get_or_create(member=pause.member, subject=key)
        return
    for key, shown in asked["subjects"].items():
        record_decision(pause.member, key, shown, is_given=is_given)
    if is_given:
        alike = asked | {"is_only_reason": True}
        others = Pause.objects.pending().filter(job=pause.job)
        # One, as its approval comes here in turn.
        if other := next((each for each in others if each.details.get("consent") == alike), None):
            approve(pause.member, other)


@receiver(member_deactivated)
def forget_on_deactivation(member: Member, **_: Any) -> None:
    member.consents.all().delete()


def forget_deleted(instance: Shareable, **_: Any) -> None:
    Consent.objects.filter(subject=key_of(instance)).delete()
