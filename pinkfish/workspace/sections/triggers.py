"""Triggers. Beside the keys that all have, each kind takes its settings and its secrets."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field

from accounts.audit import OPERATOR
from agents.models import Agent
from connections.models import Connection, Server
from core.errors import Refused
from pinkfish.workspace.entries import (
    AnyCase,
    Budgeted,
    Email,
    NamedEntry,
    SharedEntry,
    WorkspaceContext,
    export_shared,
)
from pinkfish.workspace.sections.tool_selection import DELETED_ID
from triggers.callers.keys import is_revoked, is_valid_key, set_key
from triggers.delivery.recipients import DeliveryForm, missing_setup
from triggers.firing.outside_approvers import MAX_ADDRESSES
from triggers.kinds import KINDS, Kind, kind_of
from triggers.lifecycle import actions
from triggers.lifecycle.state import set_state
from triggers.models import IdentityProvider, Trigger
from triggers.review.accepted_versions import dependencies_to_accept
from triggers.review.dependencies import accepted_dependencies
from triggers.review.unsafe_inputs import UnsafeInput, find_unsafe_inputs
from workflows.models import Target, Workflow

MIN_KEY_LENGTH = 16


class IdentityProviderEntry(NamedEntry):
    issuer: str
    audience: str
    jwks_url: str

    def declare(self, context: WorkspaceContext) -> None:
        fields = self.model_dump(include={"issuer", "audience", "jwks_url"})
        context.upsert(IdentityProvider, self.slug, name=self.display_name, **fields)

    @classmethod
    def export(cls, context: WorkspaceContext) -> Iterator[Self]:
        for row in context.rows(IdentityProvider).order_by("slug").values(*cls.model_fields):
            yield cls(**row)


class TriggerEntry(Budgeted, SharedEntry):
    model_config = ConfigDict(extra="allow")

    kind: Annotated[str, AnyCase]
    creator: Email
    agent: str | None = None
    workflow: str | None = None
    key_env: str | None = None
    identity_provider: str | None = None
    send_links_to: Annotated[list[Email], Field(max_length=MAX_ADDRESSES)] = []
    # Recipients of its output, under mail, slack or teams.
    deliver_to: dict[str, Any] = {}
    # The connection for a server where the creator has several, by their slugs.
    connections: dict[str, str] = {}
    # The inputs whose findings the operator accepts.
    accept_unsafe: list[str] = []
    # Left out, a trigger that someone paused stays so.
    paused: bool | None = None
    # Left out, it stays as an admin set it.
    enabled: bool | None = None

    def declare(self, context: WorkspaceContext) -> None:
        """All is done in `link`, as a trigger needs what the other sections publish there."""

    def link(self, context: WorkspaceContext) -> None:
        if self.kind not in KINDS:
            raise context.error(f"Expected one of {', '.join(sorted(KINDS))}.", "kind")
        kind = KINDS[self.kind]
        trigger, is_new = self._stored_or_new(context)
        settings, secrets = self._read_kind_keys(context, kind, trigger)
        provider = None
        if self.identity_provider:
            provider = context.find(IdentityProvider, self.identity_provider, "identity_provider")
        if is_new:
            trigger.settings, trigger.identity_provider = settings, provider
            trigger.full_clean(
                ["agent", "workflow", "identity_provider"], validate_constraints=False
            )
            actions.create_trigger(OPERATOR, trigger, secrets)
        context.upsert(Trigger, self.slug, name=self.display_name)
        actions.change_trigger(
            OPERATOR,
            trigger,
            name=self.display_name,
            settings=settings,
            secrets=secrets,
            identity_provider=provider,
            send_links_to=self.send_links_to,
            deliver_to=self._read_recipients(context, trigger),
        )
        self.set_shares(context, trigger)
        self.store_budget(context, trigger)
        self._set_key(context, trigger)
        if self.enabled is not None:
            actions.set_enabled(OPERATOR, trigger, self.enabled)
        self._switch_on(context, trigger)

    def _find_target(self, context: WorkspaceContext) -> Target:
        if self.agent and not self.workflow:
            return context.find(Agent, self.agent, "agent")
        if self.workflow and not self.agent:
            return context.find(Workflow, self.workflow, "workflow")
        raise Refused("A trigger has exactly one of agent and workflow.")

    def _stored_or_new(self, context: WorkspaceContext) -> tuple[Trigger, bool]:
        creator, target = context.find_member(self.creator, "creator"), self._find_target(context)
        stored = context.stored(Trigger, self.slug)
        if stored and stored.kind != self.kind:
            raise context.error(
                f"“{self.slug}” is of the kind {stored.kind}. Use another slug.", "kind"
            )
        if stored and (stored.creator, stored.target) == (creator, target):
            return stored, False
        fields = {"slug": self.slug, "name": self.display_name}
        wanted = actions.new_trigger(creator, self.kind, target, **fields)
        if stored is None:
            return wanted, True
        was_paused = stored.state == Trigger.State.PAUSED
        if stored.creator != creator:
            actions.hand_over_trigger(OPERATOR, stored, creator)
        stored.threads.all().delete()
        stored = context.upsert(Trigger, self.slug, agent=wanted.agent, workflow=wanted.workflow)
        if not was_paused:
            set_state(OPERATOR, stored, Trigger.State.OFF, "switched_off")
        return stored, False

    def _read_kind_keys(
        self, context: WorkspaceContext, kind: Kind, trigger: Trigger
    ) -> tuple[dict[str, Any], dict[str, str]]:
        written = self.model_extra or {}
        blank = kind.form(trigger=trigger)
        variables = {f"{name}_env": name for name in kind.secrets}
        unknown = [key for key in written if key not in blank.fields and key not in variables]
        unknown += ["key_env"] if self.key_env and not kind.has_key else []
        unknown += ["identity_provider"] if self.identity_provider and not kind.can_verify else []
        if unknown:
            raise context.error(f"This key is not known for the kind {kind.name}.", unknown[0])
        defaults = {field.name: field.initial for field in blank if field.initial is not None}
        form = kind.form(defaults | written, trigger=trigger)
        for name, errors in form.errors.items():
            raise context.error(str(errors[0]), *([name] if name in form.fields else []))
        secrets = {
            name: secret
            for key, name in variables.items()
            if key in written and (secret := self._live_secret(context, trigger, written[key], key))
        }
        return form.cleaned_data, secrets

    def _read_recipients(self, context: WorkspaceContext, trigger: Trigger) -> dict[str, list[str]]:
        if self.deliver_to and kind_of(trigger).is_channel:
            raise context.error("A channel answers whoever spoke to it.", "deliver_to")
        form = DeliveryForm(self.deliver_to, trigger)
        for way in self.deliver_to.keys() - form.fields.keys():
            raise context.error(f"Expected one of {', '.join(form.fields)}.", "deliver_to", way)
        for way, errors in form.errors.items():
            raise context.error(str(errors[0]), "deliver_to", way)
        for way in form.recipients:
            if missing := missing_setup(trigger, way):
                context.warn(missing, "deliver_to", way)
        return form.recipients

    def _live_secret(
        self, context: WorkspaceContext, trigger: Trigger, variable: object, key: str
    ) -> str:
        """The variable's value. Empty if the creator is deactivated, or a deactivation ended it."""
        secret = context.read_secret(str(variable), key)
        if not trigger.creator.is_active:
            return ""
        if is_revoked(trigger, secret):
            context.warn("This key ended when a member was deactivated. Use a new one.", key)
            return ""
        return secret

    def _set_key(self, context: WorkspaceContext, trigger: Trigger) -> None:
        key = self.key_env and self._live_secret(context, trigger, self.key_env, "key_env")
        if not key or is_valid_key(trigger, key):
            return
        if len(key) < MIN_KEY_LENGTH:
            context.warn(f"A key of under {MIN_KEY_LENGTH} characters may be guessed.", "key_env")
        set_key(OPERATOR, trigger, key)

    def _switch_on(self, context: WorkspaceContext, trigger: Trigger) -> None:
        """It stays as it is if it has a finding that neither the file nor its creator accepts."""
        picks = {}
        for server_slug, slug in self.connections.items():
            server = context.find(Server, server_slug, "connections", server_slug)
            picks[str(server.pk)] = (
                slug
                if DELETED_ID.fullmatch(slug)
                else str(context.find(Connection, slug, "connections", server_slug).pk)
            )
        findings = find_unsafe_inputs(trigger, dependencies_to_accept(OPERATOR, trigger))
        stays_paused = self.paused or (
            self.paused is None and trigger.state == Trigger.State.PAUSED
        )
        if stays_paused and trigger.awaits_creator:
            return None
        accept = actions.accept_published if stays_paused else actions.switch_on
        try:
            self._require_accepted(trigger, findings)
            accept(OPERATOR, trigger, picks=picks, findings=[each.id for each in findings])
        except Refused as refusal:
            outcome = "keeps what it had" if trigger.state == Trigger.State.ON else "is not on yet"
            return context.warn(f"This trigger {outcome}. {refusal}")
        if stays_paused and trigger.state != Trigger.State.PAUSED:
            set_state(OPERATOR, trigger, Trigger.State.PAUSED, "paused")

    def _require_accepted(self, trigger: Trigger, findings: list[UnsafeInput]) -> None:
        if trigger.agent_id and kind_of(trigger).names_its_callers(trigger):
            return
        unlisted = [
            each
            for each in findings
            if each.id not in trigger.accepted_findings and each.source not in self.accept_unsafe
        ]
        if unlisted:
            inputs = ", ".join(sorted({*self.accept_unsafe, *(each.source for each in unlisted)}))
            raise Refused(
                f"{' '.join(map(str, unlisted))} If you accept the risk, write "
                f"“accept_unsafe: [{inputs}]”."
            )

    @classmethod
    def export(cls, context: WorkspaceContext) -> Iterator[Self]:
        servers, connections = context.slugs_by_id(Server), context.slugs_by_id(Connection)
        for trigger in context.rows(Trigger).order_by("slug"):
            fields = export_shared(trigger)
            provider = trigger.identity_provider
            findings = find_unsafe_inputs(trigger, accepted_dependencies(trigger))
            yield cls(
                creator=fields.pop("owner"),
                **fields,
                kind=trigger.kind,
                agent=trigger.agent.slug if trigger.agent else None,
                workflow=trigger.workflow.slug if trigger.workflow else None,
                identity_provider=provider.slug if provider else None,
                send_links_to=trigger.send_links_to,
                deliver_to=trigger.deliver_to,
                connections={
                    servers[server]: connections.get(pick, pick)
                    for server, pick in trigger.picks.items()
                    if server in servers
                },
                accept_unsafe=sorted(
                    {each.source for each in findings if each.id in trigger.accepted_findings}
                ),
                paused=None if trigger.state == Trigger.State.ON else True,
                enabled=None if trigger.enabled else False,
                monthly_budget_usd=context.budgets.get(trigger.pk),
                **trigger.settings,
            )
