"""What agents add to the Share dialog: the access preview, and a connection's narrow shares."""

from typing import Any

from django import forms

from accounts.middleware import shareable_page_url
from accounts.models import Level, Member
from accounts.share_dialog.views import FORMS, Panel, ShareForm, add_panel, audience_name
from accounts.sharing import is_shared_with
from agents.models import Agent
from connections.models import Connection
from connections.models.connection import NarrowShare
from connections.narrow_shares import connections_covered_by, share_narrowly
from core.errors import Refused
from pinkfish.access_preview.connection_shares import through_agent
from pinkfish.access_preview.preview import build_previews
from workflows.dependencies import DRAFT
from workflows.models import Target, Workflow


class ConnectionShareForm(ShareForm):
    template_name = "access/connection_form.html"

    through = forms.ChoiceField(label="Only through", required=False)
    until = forms.DateField(
        label="Until (last day, UTC)", required=False, widget=forms.DateInput({"type": "date"})
    )

    def __init__(self, member: Member, target: Connection, data: Any = None) -> None:
        super().__init__(member, target, data)
        self.connection = target
        # By version, so that what is accepted is what was published when the form was drawn.
        agents = Agent.objects.restrict(member).exclude(published=None).select_related("published")
        self.agents = {str(agent.published_id): agent for agent in agents}
        choices = [(version, agent.name) for version, agent in self.agents.items()]
        if (posted := self["through"].data) and posted not in self.agents:
            # It stays selected: falling back to "Any agent" would widen the share unnoticed.
            choices.append((posted, "An earlier version"))
        self.fields["through"].choices = [("", "Any agent or client"), *choices]  # type: ignore[attr-defined]

    def clean_through(self) -> Agent | None:
        version = self.cleaned_data["through"]
        if version and version not in self.agents:
            raise forms.ValidationError("That agent has changed meanwhile. Choose it again.")
        return self.agents.get(version)

    def save(self) -> None:
        agent, until = self.cleaned_data["through"], self.cleaned_data["until"]
        if not (agent or until):
            return super().save()
        audience = self.cleaned_data["audience"]
        if self.cleaned_data["level"] == Level.MANAGE:
            raise Refused("Manage cannot be limited to an agent or a date. Choose Run.")
        if is_shared_with(self.connection, audience):
            name = audience_name(audience)
            raise Refused(f"{name} already has a share without limits. Remove that one first.")
        through = through_agent(agent, agent.published) if agent else None
        share_narrowly(self.member, self.connection, audience, through, until)


def preview_context(viewer: Member, target: Target) -> dict[str, Any]:
    usable = Connection.objects.restrict(viewer).values_list("pk", flat=True)
    managed = Connection.objects.restrict(viewer, Level.MANAGE).values_list("pk", flat=True)
    return {
        "previews": sorted(build_previews(viewer, target), key=lambda each: not each.broken_pins),
        "draft": DRAFT,
        "link": shareable_page_url(
            target.organization_id,
            "chat:new" if isinstance(target, Agent) else "workflows:run",
            target.slug,
        ),
        "usable": set(usable),
        "managed": set(managed),
        "for_everyone": is_shared_with(target, target.organization),
    }


def narrow_shares_context(viewer: Member, connection: Connection) -> dict[str, Any]:
    shares = connection.narrow_shares.select_related("member__user", "team")
    agents = Agent.objects.restrict(viewer).select_related("published__author__user")
    ids = [share.through.partition(":")[2] for share in shares if share.through]
    by_key = {agent.key: agent for agent in agents.filter(pk__in=ids)}
    waiting = {
        by_key[each.through]
        for each in shares
        if _awaits_acceptance(each, by_key.get(each.through))
    }
    return {
        "narrow": [(share, audience_name(share.audience)) for share in shares],
        "to_accept": [
            _version_summary(viewer, agent, connection)
            for agent in sorted(waiting, key=lambda a: a.name)
        ],
    }


def _awaits_acceptance(share: NarrowShare, agent: Agent | None) -> bool:
    if agent is None or agent.published_id is None or share.has_ended:
        return False
    return not connections_covered_by([share], [str(agent.published_id)])


def _version_summary(viewer: Member, agent: Agent, connection: Connection) -> dict[str, Any]:
    """What someone needs to see of a version before lending it their account."""
    assert agent.published
    choice = agent.published.selection.choices.get(f"server:{connection.server_id}")
    return {
        "agent": agent,
        "version": agent.published,
        "choice": choice,
        "tools": sorted(choice.only) if choice and choice.only is not None else None,
        "may_read": agent.allows(viewer, Level.MANAGE),
    }


add_panel(Agent, Panel("access/preview.html", preview_context))
add_panel(Workflow, Panel("access/preview.html", preview_context))
add_panel(Connection, Panel("access/narrow_shares.html", narrow_shares_context))
FORMS[Connection] = ConnectionShareForm
