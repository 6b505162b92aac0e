"""What each person will get when they run an agent or workflow, as the resolver answers it."""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from uuid import UUID

from accounts.access import Holders
from accounts.change_impact import WorkingAccess, register_access_source
from accounts.models import Member, Organization
from agents.models import Agent
from agents.skills import skills_of
from connections.models import Connection, Server
from connections.resolver import Connect, PickOne, Reconnect, Resolution, Unavailable, Use
from tools.resources.models import Resource
from tools.skills.models import Skill
from workflows.dependencies import DRAFT, AccessMap, Dependency, draft_of
from workflows.models import Target

MAX_PEOPLE_SHOWN = 50


@dataclass(frozen=True)
class Cell:
    label: str
    tone: str = ""  # a badge's class


NO_ACCESS = Cell("No access", "error")
CAN_RUN = Cell("Can run it", "success")
CAN_USE = Cell("Can use it", "success")


@dataclass(frozen=True)
class BrokenPin:
    agent: Target
    inside: Target | None  # the nested agent or workflow that holds the pin
    server: Server
    connection: Connection | None  # None: deleted, out of service, or for another server
    people: tuple[Member, ...]


@dataclass(frozen=True)
class Preview:
    version: str  # an id, or DRAFT
    columns: list[str]
    rows: list[tuple[Member, list[Cell]]]
    left_out: int
    broken_pins: list[BrokenPin]


def build_previews(viewer: Member, target: Target) -> list[Preview]:
    """A preview of the published version, and one of the draft if its tools differ."""
    access = AccessMap(target.organization)
    access.forecast.assume_accepted(viewer, target.key, DRAFT)
    published = target.published
    roots = [Dependency(target, published)] if published else []
    if not published or published.selection != target.selection:
        roots.append(draft_of(target))
    return [_build_preview(access, viewer, root) for root in roots]


def broken_pins(organization: Organization) -> list[BrokenPin]:
    """The pins of published agents and workflows that fail for someone who may run them."""
    access = AccessMap(organization)
    broken: list[BrokenPin] = []
    for target in access.targets.values():
        if target.enabled and target.published:
            dependencies = access.walk_published(Dependency(target, target.published))
            reaching = access.members_reaching(dependencies)
            for each in dependencies:
                broken += _broken_pins_in(access, target, each, reaching[each.target.key])
    return broken


def _build_preview(access: AccessMap, viewer: Member, root: Dependency) -> Preview:
    runners = access.runners[root.target.pk]
    people = [each for each in access.forecast.holders.members if each.pk in runners]
    columns: list[tuple[str, list[Cell]]] = []
    broken: list[BrokenPin] = []

    def is_visible(target: Target) -> bool:
        return target == root.target or viewer.pk in access.runners[target.pk]

    def heading(target: Target) -> str:
        return target.name if is_visible(target) else "One not shared with you"

    def cells_for(served: set[UUID], cell: Cell) -> list[Cell]:
        return [cell if each.pk in served else NO_ACCESS for each in people]

    dependencies = access.walk_published(root)
    reaching_each = access.members_reaching(dependencies)
    for dependency in dependencies:
        reaching = reaching_each[dependency.target.key]
        if dependency.caller:
            columns.append((heading(dependency.target), cells_for(reaching, CAN_RUN)))
        if not is_visible(dependency.target):
            continue
        broken += _broken_pins_in(access, root.target, dependency, reaching)
        place = f" in {dependency.target}" if dependency.caller else ""
        for use in access.servers(dependency):
            answers = {pk: use.answers.get(pk) for pk in reaching}
            cells = [_connection_cell(each, answers.get(each.pk)) for each in people]
            columns.append((use.server.name + place, cells))
        for name, users in _attachments(access, viewer, dependency):
            columns.append((name + place, cells_for(users & reaching, CAN_USE)))
    for target in _selected_but_not_entered(access, dependencies):
        cell = Cell("Not published" if target.enabled else "Switched off", "error")
        columns.append((heading(target), [cell] * len(people)))
    rows = [(each, [cells[at] for _, cells in columns]) for at, each in enumerate(people)]
    rows.sort(key=lambda row: not any(cell.tone == "error" for cell in row[1]))
    return Preview(
        version=str(root.version.pk),
        columns=[name for name, _ in columns],
        rows=rows[:MAX_PEOPLE_SHOWN],
        left_out=len(rows[MAX_PEOPLE_SHOWN:]),
        broken_pins=broken,
    )


def _selected_but_not_entered(access: AccessMap, dependencies: list[Dependency]) -> list[Target]:
    entered = {each.target.key for each in dependencies}
    selected = dict.fromkeys(key for each in dependencies for key in each.nested_keys)
    return access.load([key for key in selected if key not in entered])


def _attachments(
    access: AccessMap, viewer: Member, dependency: Dependency
) -> Iterator[tuple[str, set[UUID]]]:
    """An agent's resources and skills that `viewer` can see, each with those who may use it."""
    agent, selection = dependency.target, dependency.version.selection
    if not isinstance(agent, Agent):
        return
    resources = Resource.objects.restrict(viewer).filter(pk__in=selection.ids("resource"))
    skills = [each.pk for each in skills_of(viewer, agent, selection)]
    for attached in (resources, Skill.objects.filter(pk__in=skills).only("name")):
        users = access.forecast.holders.of(attached) if attached else {}
        yield from ((f"{each} ({each._meta.verbose_name})", users[each.pk]) for each in attached)


def _connection_cell(person: Member, resolution: Resolution | None) -> Cell:
    """The cell for a resolver's answer. It names no connection, as that may be private."""
    match resolution:
        case None:
            return NO_ACCESS
        case Unavailable():
            return Cell("Broken pin", "error")
        case Reconnect():
            return Cell("Needs reconnecting", "warning")
        case Connect():
            return Cell("Asked to connect")
        case PickOne():
            return Cell("Picks an account")
        case Use(None):
            return Cell("No sign-in needed", "success")
        case Use(because="pin"):
            return Cell("Pinned account", "success")
        case Use(because="organization"):
            return Cell("Organization account", "success")
    is_own = resolution.connection and resolution.connection.owner_id == person.pk
    return Cell("Their own account" if is_own else "A shared account", "success")


def _broken_pins_in(
    access: AccessMap, root: Target, dependency: Dependency, reaching: set[UUID]
) -> Iterator[BrokenPin]:
    for use in access.servers(dependency):
        if not use.pin:
            continue
        people = tuple(
            each
            for each in access.forecast.holders.members
            if each.pk in reaching and isinstance(use.answers.get(each.pk), Unavailable)
        )
        pinned = access.forecast.connections.get(use.pin)
        fitting = pinned if pinned and pinned.server_id == use.server.pk else None
        if people:
            inside = dependency.target if dependency.caller else None
            yield BrokenPin(root, inside, use.server, fitting, people)


@register_access_source
def working_agents_and_workflows(organization: Organization) -> Iterator[WorkingAccess]:
    """Lets a change warn of what it would break."""
    access = AccessMap(organization)
    for target in (each for each in access.targets.values() if each.enabled):
        yield from _working_parts(access, draft_of(target), access.editors[target.pk])
        if target.published:
            published = Dependency(target, target.published)
            yield from _working_parts(access, published, access.runners[target.pk])


def _working_parts(
    access: AccessMap, root: Dependency, starters: Set[UUID]
) -> Iterator[WorkingAccess]:
    dependencies = access.walk_published(root)
    reaching = access.members_reaching(dependencies)
    for each in dependencies:
        people = reaching[each.target.key] & starters
        place = f"{root.version.pk} {each.target.key}"
        yield WorkingAccess(root.target, people, place)
        for use in access.servers(each):
            served = {pk for pk in people if isinstance(use.answers.get(pk), Use | PickOne)}
            yield WorkingAccess(root.target, served, f"{place} {use.server.pk}")


@register_access_source
def agents_with_resources_and_skills(organization: Organization) -> Iterator[WorkingAccess]:
    holders = Holders(organization)
    readers = holders.of(Resource.objects.filter(organization=organization))
    agents = Agent.objects.filter(organization=organization, enabled=True).exclude(published=None)
    runners = holders.of(agents)
    for agent in agents.select_related("published"):
        for each in agent.published.selection.ids("resource") if agent.published else ():
            yield WorkingAccess(agent, runners[agent.pk] & readers[UUID(each)], each)
    skills = Skill.objects.filter(organization=organization)
    users, by_key = holders.of(skills), {agent.key: agent for agent in agents}
    for skill_id, ties in skills.values_list("pk", "agents"):
        for agent in filter(None, map(by_key.get, ties)):
            yield WorkingAccess(agent, runners[agent.pk] & users[skill_id], str(skill_id))
