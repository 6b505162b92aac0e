"""The two places where a call may wait for a person: its connection and its approval."""

import hashlib
import json
from collections.abc import Callable, Collection
from copy import copy
from datetime import datetime
from typing import Any, NamedTuple, NoReturn

from django.utils import timezone

from accounts.middleware import shareable_page_url
from accounts.models import Level, Member
from approvals.models import TIME_TO_DECIDE, Pause, PauseQuerySet
from approvals.pauses import open_pause, settle_all
from approvals.rules import Rule, reason_to_ask
from connections.models import Connection, Server
from connections.resolver import Connect, PickOne, Reconnect, Unavailable, Use, resolve
from core.durations import describe_duration
from core.errors import ControlFlow
from tools.calls.context import Ask, Call, CallContext, ToolError, WaitingForPerson
from tools.calls.file_arguments import describe_files, find_references
from tools.calls.records import save_status
from tools.catalog import Tool
from tools.models import Approval, ServerTool, ToolCall

Status, Problem = ToolCall.Status, ToolCall.Problem

CHANGED_WHILE_WAITING = "The tool or its connection changed while this call waited for approval."
NOBODY_ELSE = (
    "This call must be approved by someone other than the person who asked, and nobody else may "
    "decide it. An admin can name approvers for the tool."
)
NO_STEP_APPROVER = "None of the approvers that this step names may decide it."


class Reason(NamedTuple):
    """Why a call must wait, with what its pause is to keep in `details`."""

    text: str
    details: dict[str, Any]


# Returns a sentence that tells the decider why this call must wait, or None if it need not.
ApprovalRule = Callable[[CallContext, Tool, ToolCall], Reason | str | None]

_approval_rules: list[ApprovalRule] = []


def register_approval_rule(rule: ApprovalRule) -> None:
    """Make calls ask whatever their tool's setting is. Every call meets every rule."""
    _approval_rules.append(rule)


class CallBlocked(ControlFlow):
    """The call ends without having run."""

    def __init__(self, message: str, problem: str = "", status: str = Status.REFUSED) -> None:
        super().__init__(message)
        self.problem, self.status = problem, status


def pauses_of(record: ToolCall, kind: str) -> PauseQuerySet:
    return Pause.objects.filter(job=record.job, key=record.key, kind=kind)


def _latest_pause(record: ToolCall, kind: str) -> Pause | None:
    # A new call has asked nothing, and even an empty queryset costs a millisecond.
    return None if record._state.adding else pauses_of(record, kind).last()


def wait_for_person(
    context: CallContext, record: ToolCall, kind: str, title: str, **fields: Any
) -> NoReturn:
    """Store the call as waiting, open a pause for it, and raise `WaitingForPerson`."""
    with context.supervisor.writing():
        if record.status == Status.WAITING and not record._state.adding:
            # It may have waited for the very connection that this pause shows.
            record.save(update_fields=["connection_id", "connection_name"])
        save_status(context, record, Status.WAITING)
        pause = open_pause(context.member, kind, title, job=record.job, key=record.key, **fields)
        context.supervisor.paused(pause)
    raise WaitingForPerson


def require_approved(pause: Pause) -> None:
    """Raise `WaitingForPerson` while it is pending, and `CallBlocked` if rejected or expired."""
    if pause.is_pending:
        raise WaitingForPerson
    if pause.state == Pause.Status.EXPIRED:
        # A rule's deadline has a reminder, and any other is the usual one.
        is_ruled = pause.remind_at or pause.reminded
        when = "in time" if is_ruled else f"within {describe_duration(TIME_TO_DECIDE)}"
        raise CallBlocked(
            f"Nobody decided {when}, which counts as a rejection.", "", Status.REJECTED
        )
    if pause.state == Pause.Status.REJECTED:
        verb = "rejected this call" if pause.kind == Pause.Kind.APPROVAL else "declined"
        reason = f" Reason: {pause.reason}" if pause.reason else ""
        raise CallBlocked(f"The person {verb}.{reason}", "", Status.REJECTED)


def require_connection(context: CallContext, tool: Tool, record: ToolCall) -> Connection | None:
    """The connection for the call, or None if it needs none.

    Raises `WaitingForPerson` if someone must connect or choose, and `CallBlocked` if nobody can.
    """
    if tool.server is None:
        return None
    return resolve_connection(context, tool.server, tool.toolset_key, record)


def resolve_connection(
    context: CallContext, server: Server, toolset_key: str, record: ToolCall
) -> Connection | None:
    """`require_connection`, for any request to a server."""
    # Once a call has shown or used a connection, it is that one or none.
    bound = str(record.connection_id) if record.connection_id else None
    chosen = context.selection or context.tool_set
    pin = chosen.pin(toolset_key) if chosen else None
    if (
        context.tool_set
        and pin
        and (bound or context.supervisor.pick(str(server.pk)) or pin) != pin
    ):
        message = f'This tool set uses one connection of "{server.name}", and no other.'
        raise CallBlocked(message, Problem.CONNECTION)
    recorded = None if pin else context.supervisor.recorded_pick(str(server.pk))
    resolution = resolve(
        context.member,
        server,
        pick=bound or context.supervisor.pick(str(server.pk)) or recorded,
        pin=pin,
        through=context.via[-1].version if context.via else None,
        delegated_by=[each.version for each in context.via[:-1]],
        own_only=context.supervisor.accepted_versions() is not None,
    )
    match resolution:
        case Use(connection):
            if connection:
                record.connection_id, record.connection_name = connection.pk, connection.name
            if not record._state.adding:
                settle_all(pauses_of(record, Pause.Kind.CONNECTION), Pause.Status.ANSWERED)
            return connection
        case Unavailable():
            lost = Unavailable("pin", server) if bound and bound == pin else resolution
            raise CallBlocked(lost.message, Problem.CONNECTION)
        case _:
            _ask_for_connection(context, record, server, resolution)


def _ask_for_connection(
    context: CallContext, record: ToolCall, server: Server, need: PickOne | Connect | Reconnect
) -> NoReturn:
    broken = need.connection if isinstance(need, Reconnect) else None
    if broken and not broken.allows(context.member, Level.MANAGE):
        message = f'The connection "{broken.name}" needs reconnecting. Ask {broken.owner} to do so.'
        raise CallBlocked(message, Problem.CONNECTION)
    if not context.attended:
        raise CallBlocked(_connection_message(server, need), Problem.CONNECTION)
    if asked := _latest_pause(record, Pause.Kind.CONNECTION):
        require_approved(asked)
    choices = need.choices if isinstance(need, PickOne) else ()
    wait_for_person(
        context,
        record,
        Pause.Kind.CONNECTION,
        "Choose a connection" if choices else "Connection Required",
        subject=str(server.pk),
        details={
            "server": server.name,
            "server_id": str(server.pk),
            "choices": [
                {"id": str(each.pk), "name": _connection_label(context, each)} for each in choices
            ],
            "chain": [each.version for each in context.via],
            "reconnect": {"id": str(broken.pk), "name": broken.name} if broken else None,
        },
    )


def _connection_label(context: CallContext, connection: Connection) -> str:
    """The name, and who shared it: anyone can share a connection under a misleading name."""
    if connection.owner_id == context.member.pk or connection.owner is None:
        return connection.name
    return f"{connection.name}, shared by {connection.owner.email}"


def _connection_message(server: Server, need: PickOne | Connect | Reconnect) -> str:
    if isinstance(need, PickOne):
        choices = ", ".join(f'"{each.name}" ({each.pk})' for each in need.choices)
        return f'Several connections fit "{server.name}", so one must be chosen: {choices}.'
    link = shareable_page_url(server.organization_id, "tools:server", server.slug)
    if isinstance(need, Reconnect):
        return f'Connection Required: reconnect "{need.connection.name}" at {link}'
    return f'Connection Required: connect an account on "{server.name}" at {link}'


def require_approval(
    context: CallContext,
    tool: Tool,
    record: ToolCall,
    connection: Connection | None,
    ask: Ask | str | None,
    sent: dict[str, Any],
) -> None:
    """Return if the call needs no approval or has it. Otherwise wait for one, or block the call.

    Rules judge `sent`: the arguments with the content of their files.
    """
    if asked := _latest_pause(record, Pause.Kind.APPROVAL):
        require_approved(asked)
        if asked.not_run:
            raise CallBlocked(asked.not_run)
        if asked.subject != approval_fingerprint(tool, record, connection):
            raise CallBlocked(CHANGED_WHILE_WAITING)
        _require_step_approval(context, tool, record, asked)
        return
    ask = ask if isinstance(ask, Ask) else Ask(ask or Approval.NONE)
    judged = record if sent is record.arguments else copy(record)
    judged.arguments = sent
    found = [reason for rule in _approval_rules if (reason := rule(context, tool, judged))]
    reasons = [each if isinstance(each, str) else each.text for each in found]
    rule = tool.rule
    condition = reason_to_ask(rule.when, sent) if rule.when else None
    by_tool = Approval.NONE if rule.when and not condition else tool.approval
    by_step = Approval.REQUIRED if ask.approvers and ask.approval == Approval.NONE else ask.approval
    demands = {by_tool, by_step} - {Approval.NONE}
    if not (demands or reasons):
        return
    askers = _askers(context) if rule.by_others else []
    approvers = tool_approvers(tool, context.member.organization_id, askers)
    named = _step_approvers(context, ask, askers)
    tool_asks = by_tool != Approval.NONE or reasons
    if is_steps := bool(named) and (not tool_asks or _may_replace(context, tool, ask)):
        approvers, named = named, []
    if rule.by_others and not approvers:
        raise CallBlocked(NOBODY_ELSE)
    noted = {k: v for each in found if isinstance(each, Reason) for k, v in each.details.items()}
    if "consent" in noted:
        noted["consent"] |= {"is_only_reason": len(found) == 1 and not (demands or approvers)}
        # It is the member's to give, whoever else decides.
        named = named or [context.member] * bool(approvers)
    chat_key = ""
    if context.chat and tool.asks_by_default and not (reasons or approvers or by_step in demands):
        chat_key = approval_fingerprint(tool, record, connection, context.chat)
    if chat_key and Pause.objects.filter(chat_key=chat_key, allows_chat=True).exists():
        return
    files = describe_files(context, record.arguments, tool.input_schema)
    wait_for_person(
        context,
        record,
        Pause.Kind.APPROVAL,
        record.title,
        subject=approval_fingerprint(tool, record, connection),
        approvers=approvers,
        # A builder's demand never loosens an admin's.
        allow_public_access=demands == {Approval.PUBLIC} and not reasons,
        chat_key=chat_key,
        details={
            "tool": tool.name,
            "server": tool.server.name if tool.server else "",
            "arguments": record.arguments,
            "connection": record.connection_name,
            "why": " ".join([*reasons, condition] if condition else reasons),
            "via": {each.key: each.version for each in context.via},
            **noted,
            **({"files": files} if files else {}),
            **({"by_step": True} if is_steps else {}),
            **({"not_by": askers} if askers else {}),
            **({"then": [str(each.pk) for each in named]} if named else {}),
        },
        **_deadlines(rule),
    )


def _require_step_approval(
    context: CallContext, tool: Tool, record: ToolCall, given: Pause
) -> None:
    """Ask the step's own approvers next, unless one of them gave the tool's approval."""
    details = dict(given.details)
    if not (ids := details.pop("then", None)):
        return
    named = list(Member.objects.active().filter(pk__in=ids).select_related("user"))
    if not named:
        raise CallBlocked(NO_STEP_APPROVER)
    if given.decided_by not in {each.email for each in named}:
        why = f"Its step names its own approvers. {details.get('sends_to', '')}".strip()
        if "consent" in details and named == [context.member]:
            why = details["why"]
        wait_for_person(
            context,
            record,
            Pause.Kind.APPROVAL,
            record.title,
            subject=given.subject,
            approvers=named,
            allow_public_access=given.allow_public_access,
            details=details | {"why": why, "by_step": True},
            **_deadlines(tool.rule),
        )


def _deadlines(rule: Rule) -> dict[str, datetime]:
    if rule.expires_in is None:
        return {}
    now = timezone.now()
    return {"expires_at": now + rule.expires_in, "remind_at": now + rule.expires_in / 2}


def _askers(context: CallContext) -> list[str]:
    """The ids of the run-as member, and of the member who started the job, if one did."""
    address = context.supervisor.started_by.lower()
    starters = Member.objects.filter(
        organization=context.member.organization_id, user__email=address
    )
    return sorted({str(context.member.pk), *(str(each.pk) for each in starters)})


def tool_approvers(tool: Tool, organization_id: Any, askers: Collection[str]) -> list[Member]:
    """Those whom the tool names. If `askers` may not decide and it names nobody, the admins."""
    named = list(tool.setting.approvers.all()) if tool.setting else []
    if askers and not named:
        named = list(Member.objects.admins().filter(organization=organization_id))
    return [each for each in named if str(each.pk) not in askers]


def _step_approvers(context: CallContext, ask: Ask, askers: Collection[str]) -> list[Member]:
    if not ask.approvers:
        return []
    members = Member.objects.active().filter(
        organization=context.member.organization_id,
        user__email__in=[each.lower() for each in ask.approvers],
    )
    if not (named := list(members.exclude(pk__in=askers))):
        raise CallBlocked(NO_STEP_APPROVER)
    return named


def _may_replace(context: CallContext, tool: Tool, ask: Ask) -> bool:
    """Whether the run-as member alone would decide, and has chosen the step's approvers instead."""
    if tool.rule.by_others or (tool.setting and tool.setting.approvers.exists()):
        return False
    has_accepted = context.supervisor.accepted_versions() is not None
    return has_accepted or ask.author_id == context.member.pk


def approval_fingerprint(
    tool: Tool, record: ToolCall, connection: Connection | None, chat: str = ""
) -> str:
    """A hash of the tool, address, arguments and connection that an approval is valid for.

    With `chat`, it stands for any arguments in that chat.
    """
    address = tool.server.address if tool.server else ""
    arguments = None if chat else record.arguments
    parts: list[Any] = [chat] if chat else []
    parts += [tool.toolset_key, tool.own_name, address, arguments, str(record.connection_id)]
    # Left out while empty, so that approvals from before an upgrade still match.
    if connection and connection.credentials_id:
        parts.append(connection.credentials_id)
    # A changed description must not spend an approval on another operation.
    if isinstance(tool.setting, ServerTool) and tool.setting.request:
        parts.append(tool.setting.request)
    # A server that changes its schema must not turn an approved text into base64.
    parts += [each.form for each in find_references(arguments, tool.input_schema)]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def ask_person(call: Call, question: str, **details: Any) -> Any:
    """Suspend the call until the person answers; then return the answer."""
    if not call.context.attended:
        raise ToolError("Nobody is there to answer. Go on with what you know.")
    asked = pauses_of(call.record, Pause.Kind.QUESTION).last()
    if asked is None:
        details = {"question": question, **details}
        wait_for_person(call.context, call.record, Pause.Kind.QUESTION, question, details=details)
    require_approved(asked)
    return asked.answer
