from typing import Any

from django import forms

from accounts.models import Member
from tools.catalog import all_toolsets
from tools.skills.matching import managed_by
from tools.skills.models import Skill

# A name, and each tie with its label.
ToolGroup = tuple[str, list[tuple[str, str]]]


class SkillForm(forms.ModelForm):
    used_for = forms.MultipleChoiceField(
        label="Use it for",
        choices=Skill.Context.choices,
        widget=forms.CheckboxSelectMultiple,
        required=False,
        help_text="With neither checked, it serves both.",
    )
    tied_agents = forms.MultipleChoiceField(
        label="Agents",
        widget=forms.CheckboxSelectMultiple,
        required=False,
        help_text="Those that you manage. Each can load the skill, whatever its tools.",
    )
    tied_tools = forms.MultipleChoiceField(label="Tools", required=False)

    class Meta:
        model = Skill
        fields = ["name", "description", "instructions"]
        widgets = {
            "name": forms.TextInput({"placeholder": "Qualify a lead"}),
            "description": forms.Textarea({"rows": 2}),
            "instructions": forms.Textarea({"rows": 18}),
        }
        help_texts = {
            "description": "What it is for, and when to use it. An agent sees only this at first.",
            "instructions": "Markdown. An agent reads this once it has chosen the skill.",
        }

    def __init__(self, member: Member, data: Any, skill: Skill) -> None:
        initial = {
            "used_for": skill.contexts,
            "tied_agents": skill.agents,
            "tied_tools": skill.tools,
        }
        super().__init__(data, instance=skill, initial=initial)
        self.fields["description"].required = self.fields["instructions"].required = True
        self.agent_names = {agent.key: agent.name for agent in managed_by(member, "agent")}
        self.groups = _tool_groups(member, skill.tools)
        self._offer("tied_agents", list(self.agent_names.items()))
        self._offer("tied_tools", [option for _, options in self.groups for option in options])

    def _offer(self, name: str, choices: list[tuple[str, str]]) -> None:
        self.fields[name].choices = choices  # type: ignore[attr-defined]

    def tool_groups(self) -> list[dict[str, Any]]:
        checked = set(self["tied_tools"].value() or ())
        return [
            {
                "name": name,
                "options": [(tie, label, tie in checked) for tie, label in options],
                "count": sum(tie in checked for tie, _ in options),
            }
            for name, options in self.groups
        ]

    def edited_skill(self) -> Skill:
        skill, given = self.instance, self.cleaned_data
        # Ties to agents that others manage are theirs to undo.
        kept = [key for key in skill.agents if key not in self.agent_names]
        skill.agents = kept + given["tied_agents"]
        skill.tools, skill.contexts = given["tied_tools"], given["used_for"]
        skill.description = " ".join(skill.description.split())
        skill.instructions = skill.instructions.replace("\r\n", "\n")
        return skill


class ImportForm(forms.Form):
    file = forms.FileField(
        help_text="A SKILL.md, or a zip of the skill's folder.",
        widget=forms.FileInput({"accept": ".md,.markdown,.txt,.zip,.skill"}),
    )
    replace = forms.BooleanField(
        label="Replace my skill of the same name",
        required=False,
        help_text="It keeps its shares, tools and agents.",
    )


def _tool_groups(member: Member, tied: list[str]) -> list[ToolGroup]:
    groups = [
        (each.name, [(each.slug, "All tools"), *((tool.name, tool.title) for tool in each.tools)])
        for each in all_toolsets(member)
        if each.kind in ("server", "service") and each.slug != "skills"
    ]
    known = {tie for _, options in groups for tie, _ in options}
    if others := [(tie, tie) for tie in tied if tie not in known]:
        groups.append(("Not available to you", others))
    return groups
