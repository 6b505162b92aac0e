"""What a key can do: each tool that a trigger reaches, and the account that it would use."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from connections.resolver import Connect, PickOne, Reconnect, Resolution, Unavailable, Use
from tools.catalog import Tool, available_tools
from tools.resources.access import reachable_resources
from triggers.kinds import kind_of, lends_accounts
from triggers.models import Trigger
from triggers.review.dependencies import ServerUse, call_context, without_switched_off
from workflows.definition import RESOURCE, resource_kind
from workflows.dependencies import Dependency
from workflows.models import TARGETS, WorkflowVersion


@dataclass
class KeyPermission:
    name: str
    through: Dependency | None  # None for what the trigger calls itself
    account: str = ""
    problem: str = ""
    tools: list[Tool] = field(default_factory=list)
    # The names of those that it never calls without approval.
    approved: set[str] = field(default_factory=set)
    resources: list[str] = field(default_factory=list)
    is_switched_off: bool = False  # out of reach until an admin switches something on


def key_permissions(
    trigger: Trigger, dependencies: list[Dependency], picks: Mapping[str, str]
) -> list[KeyPermission]:
    """A row for each server of each dependency, and one for built-in tools, as a run gets them."""
    rows: dict[tuple[str, str], KeyPermission] = {}
    for dependency in dependencies:
        for tool in _callable_tools(trigger, dependency):
            place = (dependency.target.key, tool.toolset_key if tool.server else "")
            if place not in rows:
                rows[place] = _new_row(trigger, dependency, tool, picks)
            rows[place].tools.append(tool)
            always_asks = tool.needs_approval and not tool.rule.when
            if always_asks or _every_step_needs_approval(dependency, tool):
                rows[place].approved.add(tool.name)
        if built_in := rows.get((dependency.target.key, "")):
            built_in.resources = _resource_names(trigger, dependency)
    running = {each.target.key for each in without_switched_off(dependencies)}
    for (key, _), row in rows.items():
        row.is_switched_off = key not in running
    own = [
        _with_account(KeyPermission(str(tool.server), None, tools=[tool]), answer)
        for tool, answer in kind_of(trigger).own_calls(trigger)
    ]
    return own + sorted(rows.values(), key=lambda row: not (row.account or row.problem))


def _callable_tools(trigger: Trigger, dependency: Dependency) -> list[Tool]:
    version = dependency.version
    return [
        tool
        for tool in available_tools(call_context(trigger, dependency))
        if tool.toolset_key.partition(":")[0] not in TARGETS
        and (not isinstance(version, WorkflowVersion) or tool.name in version.bindings)
    ]


def _every_step_needs_approval(dependency: Dependency, tool: Tool) -> bool:
    return isinstance(dependency.version, WorkflowVersion) and all(
        step.asks
        for step in dependency.version.parsed.calling_steps
        if tool.name in step.tool_names
    )


def _resource_names(trigger: Trigger, dependency: Dependency) -> list[str]:
    if not isinstance(dependency.version, WorkflowVersion):
        return [each.name for each in reachable_resources(call_context(trigger, dependency))]
    steps = dependency.version.parsed.calling_steps
    named = [str(step.arguments.get(RESOURCE)) for step in steps if resource_kind(step.calls)]
    if any(resource_kind(name) for step in steps for name in step.tools):
        named.append("any that a script names")
    return list(dict.fromkeys(named))


def _new_row(
    trigger: Trigger, dependency: Dependency, tool: Tool, picks: Mapping[str, str]
) -> KeyPermission:
    if tool.server is None:
        return KeyPermission("Built-in tools", dependency)
    use = ServerUse(dependency, tool.server)
    if tool.server.needs_connection and not lends_accounts(trigger):
        if use.pin:
            return KeyPermission(
                tool.server.name, dependency, problem="Pinned, so no caller can use it"
            )
        return KeyPermission(tool.server.name, dependency, account="Each caller’s own")
    answer = use.resolve(trigger, picks, own_only=True)
    return _with_account(KeyPermission(tool.server.name, dependency), answer)


def _with_account(row: KeyPermission, answer: Resolution) -> KeyPermission:
    match answer:
        case Use(connection):
            row.account = connection.name if connection else "No sign-in needed"
        case Reconnect(connection):
            row.problem = f"“{connection.name}” needs reconnecting"
        case PickOne():
            row.problem = "Several connections fit"
        case Connect():
            row.problem = "No connection"
        case Unavailable(what):
            row.problem = f"The {'pinned' if what == 'pin' else 'chosen'} connection is gone"
    return row
