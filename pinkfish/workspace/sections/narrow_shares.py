"""A connection's `narrow_shares`. A file sets them, but only a member can accept a version."""

from datetime import date

from django.utils import timezone

from accounts.audit import OPERATOR
from accounts.sharing import audience_label
from agents.models import Agent
from connections.models import Connection
from connections.narrow_shares import end_narrow_share, share_narrowly
from core.errors import Refused
from pinkfish.access_preview.connection_shares import through_agent
from pinkfish.workspace.entries import Email, Spec, WorkspaceContext, find_audience


class NarrowShareSpec(Spec):
    to: Email
    through: str = ""
    until: date | None = None


def set_narrow_shares(
    context: WorkspaceContext, connection: Connection, specs: list[NarrowShareSpec]
) -> None:
    present = {(each.audience, each.through): each for each in connection.narrow_shares.all()}
    wanted = set()
    for index, spec in enumerate(specs):
        with context.at("narrow_shares", index):
            audience = find_audience(context, spec.to, "to")
            agent = context.find(Agent, spec.through, "through") if spec.through else None
            key = (audience, agent.key if agent else "")
            if key in wanted:
                raise Refused("This share is listed twice.")
            if key in present and present[key].until == spec.until:
                wanted.add(key)
            elif spec.until and spec.until < timezone.now().date():
                context.warn("Its last day has passed, so it is not shared.", "until")
            else:
                wanted.add(key)
                through = through_agent(agent, None) if agent else None
                share_narrowly(OPERATOR, connection, audience, through, spec.until)
                if agent and key not in present:
                    context.warn(
                        f"It takes effect once {connection.owner} accepts the agent’s version, "
                        "in the connection’s Share dialog."
                    )
    for key in present.keys() - wanted:
        end_narrow_share(OPERATOR, present[key])


def export_narrow_shares(
    context: WorkspaceContext, connection: Connection
) -> list[NarrowShareSpec]:
    shares = list(connection.narrow_shares.all())
    slugs = {agent.key: agent.slug for agent in context.rows(Agent)} if shares else {}
    return [
        NarrowShareSpec(
            to=audience_label(each.audience), through=slugs.get(each.through, ""), until=each.until
        )
        for each in shares
    ]
