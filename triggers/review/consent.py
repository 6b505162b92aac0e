"""What its creator agrees to when they switch a trigger on or accept a new version."""

from typing import Any

from django import forms
from django.forms.boundfield import BoundField

from connections.models import Server
from tools.skills.models import SkillVersion
from triggers.models import Trigger
from triggers.review.dependencies import (
    accepted_dependencies,
    choose_connections,
    published_dependencies,
    server_uses,
    skills_in,
    version_ids,
)
from triggers.review.key_permissions import KeyPermission, key_permissions
from triggers.review.unsafe_inputs import UnsafeInput, find_unsafe_inputs
from workflows.dependencies import Dependency


class ReviewForm(forms.Form):
    """Shows what the published versions can do, and asks for connections and accepted risks."""

    seen = forms.JSONField(widget=forms.HiddenInput)

    def __init__(self, trigger: Trigger, data: Any = None) -> None:
        super().__init__(data)
        self.trigger = trigger
        self.dependencies = published_dependencies(trigger)
        self.initial["seen"] = version_ids(self.dependencies)
        self.picks = choose_connections(trigger, self.dependencies, trigger.picks)
        self._servers: list[str] = []
        uses = server_uses(trigger, self.dependencies)
        for server in dict.fromkeys(use.server for use in uses if not use.pin):
            self._add_connection_field(server)
        found = find_unsafe_inputs(trigger, self.dependencies)
        self._findings = [each for each in found if each.id not in trigger.accepted_findings]
        for finding in self._findings:
            self.fields[finding.id] = forms.BooleanField(
                label="I accept this risk",
                error_messages={"required": "Constrain it, escape it or accept it first."},
            )

    def _add_connection_field(self, server: Server) -> None:
        usable = server.connections.restrict(self.trigger.creator)
        choices = [(str(each.pk), each.name) for each in usable]
        name = str(server.pk)
        if name in self.picks and self.picks[name] not in dict(choices):
            others = {key: pick for key, pick in self.picks.items() if key != name}
            self.picks = choose_connections(self.trigger, self.dependencies, others)
        if server.needs_connection and len(choices) > 1:
            self._servers.append(name)
            self.fields[name] = forms.ChoiceField(
                label=f"Connection for {server.name}",
                choices=[("", "Choose…"), *choices],
                initial=self.picks.get(name),
            )

    def new_versions(self) -> list[Dependency]:
        accepted = self.trigger.versions
        return [
            each
            for each in self.dependencies
            if accepted.get(each.target.key) != str(each.version.pk)
        ]

    def new_skills(self) -> list[SkillVersion]:
        accepted = self.trigger.versions.values()
        return [
            each for each in skills_in(self.dependencies).values() if str(each.pk) not in accepted
        ]

    def dropped_skills(self) -> list[SkillVersion]:
        kept = skills_in(self.dependencies)
        accepted = skills_in(accepted_dependencies(self.trigger))
        return [each for key, each in accepted.items() if key not in kept]

    def is_due(self) -> bool:
        trigger = self.trigger
        is_current = version_ids(self.dependencies) == trigger.versions
        return trigger.awaits_creator or not is_current or self.picks != trigger.picks

    def key_permissions(self) -> list[KeyPermission]:
        return key_permissions(self.trigger, self.dependencies, self.picks)

    def connection_fields(self) -> list[BoundField]:
        return [self[name] for name in self._servers]

    def findings(self) -> list[tuple[UnsafeInput, BoundField]]:
        return [(each, self[each.id]) for each in self._findings]

    def accepted_arguments(self) -> dict[str, Any]:
        """The keyword arguments for `accept_published`."""
        return {
            "seen": self.cleaned_data["seen"],
            "picks": {name: self.cleaned_data[name] for name in self._servers},
            "findings": [each.id for each in self._findings],
        }
