"""A connection's `narrow_shares`. A file sets them, but only a member can accept a version."""

from datetime import date

from django.utils import timezone

from accounts.audit import OPERATOR
from accounts.sharing import audience_label
from agents.models import Agent
from connections.models import Connection
from connections.narrow_shares import end_narrow_share, share_narrowly
from core.errors import Refused
from pinkfish.access_preview.pins import through_agent
from pinkfish.workspace.entries import Email, Part, Scene, audience_named


class NarrowSharePart(Part):
    to: Email
    through: str = ""
    until: date | None = None


def set_narrow_shares(scene: Scene, connection: Connection, parts: list[NarrowSharePart]) -> None:
    present = {(each.audience, each.through): each for each in connection.narrow_shares.all()}
    wanted = set()
    for index, part in enumerate(parts):
        with scene.at("narrow_shares", index):
            audience = audience_named(scene, part.to, "to")
            agent = scene.find(Agent, part.through, "through") if part.through else None
            key = (audience, agent.key if agent else "")
            if key in wanted:
                raise Refused("This share is listed twice.")
            if key in present and present[key].until == part.until:
                wanted.add(key)
            elif part.until and part.until < timezone.now().date():
                scene.warn("Its last day has passed, so it is not shared.", "until")
            else:
                wanted.add(key)
                through = through_agent(agent, None) if agent else None
                share_narrowly(OPERATOR, connection, audience, through, part.until)
                if agent and key not in present:
                    scene.warn(
                        f"It holds once {connection.owner} accepts the agent’s version, "
                        "in the connection’s Share dialog."
                    )
    for key in present.keys() - wanted:
        end_narrow_share(OPERATOR, present[key])


def narrow_shares_of(scene: Scene, connection: Connection) -> list[NarrowSharePart]:
    shares = list(connection.narrow_shares.all())
    slugs = {agent.key: agent.slug for agent in scene.all(Agent)} if shares else {}
    return [
        NarrowSharePart(
            to=audience_label(each.audience), through=slugs.get(each.through, ""), until=each.until
        )
        for each in shares
    ]
