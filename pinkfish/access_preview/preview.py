"""What each person will get when they run an agent or workflow, as the resolver answers it."""

from collections.abc import Iterator
from dataclasses import dataclass
from uuid import UUID

from accounts.models import Member, Organization
from agents.models import Agent
from agents.skills import skills_of
from connections.models import Connection, Server
from connections.resolver import Connect, PickOne, Reconnect, Resolution, Unavailable, Use
from tools.resources.models import Resource
from tools.skills.models import Skill
from workflows.dependencies import DRAFT, Outlook, Part
from workflows.targets import Target

MAX_PEOPLE_SHOWN = 50


@dataclass(frozen=True)
class Cell:
    label: str
    tone: str = ""  # a badge's class


NO_ACCESS = Cell("No access", "error")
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


def previews(viewer: Member, target: Target) -> list[Preview]:
    """The published version's, and the draft's where publishing it would change the tools."""
    outlook = Outlook(target.organization)
    outlook.forecast.assume_accepted(viewer, target.key, DRAFT)
    roots = [published] if (published := outlook.published(target)) else []
    if not published or published.selection != target.selection:
        roots.append(Part(target, target.selection, (DRAFT,), outlook.runners[target.pk]))
    return [_preview(outlook, viewer, root) for root in roots]


def broken_pins(organization: Organization) -> list[BrokenPin]:
    """The pins of published agents and workflows that fail for someone who may run them."""
    outlook = Outlook(organization)
    return [
        pin
        for target in outlook.targets.values()
        if target.enabled and (root := outlook.published(target))
        for part in outlook.parts(root)
        for pin in _broken(outlook, root, part)
    ]


def _preview(outlook: Outlook, viewer: Member, root: Part) -> Preview:
    people = [each for each in outlook.forecast.holders.members if each.pk in root.people]
    columns: list[tuple[str, list[Cell]]] = []
    broken: list[BrokenPin] = []
    for part in outlook.parts(root):
        is_visible = viewer.pk in outlook.runners[part.target.pk] or not part.is_nested
        if part.is_nested:
            name = part.target.name if is_visible else "One not shared with you"
            columns.append((name, [_entry(each, part) for each in people]))
        if not is_visible:
            continue
        broken += _broken(outlook, root, part)
        for need in outlook.needs(part):
            name = f"{need.server} in {part.target}" if part.is_nested else need.server.name
            answers = {each: need.answers.get(each) for each in part.people}
            columns.append((name, [_cell(each, answers.get(each.pk)) for each in people]))
        for name, users in _attachments(outlook, viewer, part):
            name = f"{name} in {part.target}" if part.is_nested else name
            served = users & part.people
            columns.append((name, [CAN_USE if each.pk in served else NO_ACCESS for each in people]))
    rows = [(each, [cells[at] for _, cells in columns]) for at, each in enumerate(people)]
    rows.sort(key=lambda row: not any(cell.tone == "error" for cell in row[1]))
    return Preview(
        version=root.chain[0],
        columns=[name for name, _ in columns],
        rows=rows[:MAX_PEOPLE_SHOWN],
        left_out=len(rows[MAX_PEOPLE_SHOWN:]),
        broken_pins=broken,
    )


def _attachments(outlook: Outlook, viewer: Member, part: Part) -> Iterator[tuple[str, set[UUID]]]:
    """An agent's resources and skills that `viewer` can see, each with those who may use it."""
    if not isinstance(part.target, Agent):
        return
    resources = Resource.objects.restrict(viewer).filter(pk__in=part.selection.ids("resource"))
    skills = [each.pk for each in skills_of(viewer, part.target, part.selection)]
    for attached in (resources, Skill.objects.filter(pk__in=skills).only("name")):
        users = outlook.forecast.holders.of(attached) if attached else {}
        yield from ((f"{each} ({each._meta.verbose_name})", users[each.pk]) for each in attached)


def _entry(person: Member, part: Part) -> Cell:
    if not (part.target.enabled and part.target.published):
        return Cell("Not published" if part.target.enabled else "Switched off", "error")
    return Cell("Can run it", "success") if person.pk in part.people else NO_ACCESS


def _cell(person: Member, resolution: Resolution | None) -> Cell:
    """It names no connection, so it gives away nobody's private ones."""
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


def _broken(outlook: Outlook, root: Part, part: Part) -> Iterator[BrokenPin]:
    for need in outlook.needs(part):
        if not need.pin:
            continue
        people = tuple(
            each
            for each in outlook.forecast.holders.members
            if each.pk in part.people and isinstance(need.answers.get(each.pk), Unavailable)
        )
        pinned = outlook.forecast.connections.get(need.pin)
        fitting = pinned if pinned and pinned.server_id == need.server.pk else None
        if people:
            inside = part.target if part.is_nested else None
            yield BrokenPin(root.target, inside, need.server, fitting, people)
