import io
from typing import Any

from django import forms
from django.contrib import messages
from django.http import FileResponse, HttpResponse
from django.shortcuts import redirect, render

from accounts.access import MemberRequest, access
from accounts.change_impact import impact_of_deleting
from accounts.models import Level, Member
from core.web.links import redirect_page, refusal_shown_on
from core.web.markdown import render_markdown
from core.web.stale_saves import guard_edit
from tools.catalog import PROVIDERS, all_toolsets
from tools.skills.actions import delete_skill, import_skill, save_skill
from tools.skills.bundles import MAX_BUNDLE_BYTES, read_bundle, write_bundle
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


def skill_list(request: MemberRequest) -> HttpResponse:
    skills = Skill.objects.restrict(request.member).select_related("owner__user")
    return render(request, "skills/list.html", {"skills": skills.defer("instructions")})


def detail(request: MemberRequest, slug: str) -> HttpResponse:
    member = request.member
    skill = access(Skill, member, slug=slug)
    ids = [key.partition(":")[2] for key in skill.agents]
    visible = [
        *PROVIDERS["agent"].toolsets(member, ids),
        *managed_by(member, "agent").filter(pk__in=ids),
    ]
    context = {
        "skill": skill,
        "instructions": render_markdown(skill.instructions),
        "agents": list({each.key: each.name for each in visible}.values()),
        "files": skill.files.values_list("path", flat=True),
        "may_manage": skill.allows(member, Level.MANAGE),
    }
    return render(request, "skills/detail.html", context)


def edit(request: MemberRequest, slug: str | None = None) -> HttpResponse:
    member = request.member
    skill = (
        access(Skill, member, Level.MANAGE, slug=slug)
        if slug
        else Skill(organization=member.organization, owner=member)
    )
    form = SkillForm(member, request.POST or None, skill)
    if slug:
        guard_edit(form)
    if not form.is_valid():
        return render(request, "skills/edit.html", {"form": form, "skill": skill})
    save_skill(member, form.edited_skill())
    messages.success(request, "Saved.")
    return redirect("skills:detail", skill.slug)


def upload(request: MemberRequest) -> HttpResponse:
    form = ImportForm(request.POST, request.FILES) if request.method == "POST" else ImportForm()
    if form.is_valid():
        with refusal_shown_on(form, "file"):
            bundle = read_bundle(form.cleaned_data["file"].read(MAX_BUNDLE_BYTES + 1))
            skill = import_skill(request.member, bundle, replace=form.cleaned_data["replace"])
            messages.success(request, f"Imported as “{skill.slug}”.")
            return redirect_page(request, "skills:detail", skill.slug)
    return render(request, "skills/import.html", {"form": form})


def export(request: MemberRequest, slug: str) -> FileResponse:
    name, content = write_bundle(access(Skill, request.member, slug=slug))
    return FileResponse(io.BytesIO(content), as_attachment=True, filename=name)


def delete(request: MemberRequest, slug: str) -> HttpResponse:
    skill = access(Skill, request.member, Level.MANAGE, slug=slug)
    if request.method != "POST":
        context = {"skill": skill, "breakages": impact_of_deleting(request.member, skill)}
        return render(request, "skills/delete.html", context)
    delete_skill(request.member, skill)
    messages.success(request, f"“{skill.name}” is deleted.")
    return redirect_page(request, "skills:list")
