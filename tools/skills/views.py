import io

from django.contrib import messages
from django.http import FileResponse, HttpResponse
from django.shortcuts import redirect, render

from accounts.access import MemberRequest, access
from accounts.change_impact import impact_of_deleting
from accounts.models import Level
from core.web.links import redirect_page, refusal_shown_on
from core.web.markdown import render_markdown
from core.web.stale_saves import guard_edit
from tools.catalog import PROVIDERS
from tools.skills.actions import delete_skill, import_skill, save_skill
from tools.skills.bundles import MAX_BUNDLE_BYTES, read_bundle, write_bundle
from tools.skills.forms import ImportForm, SkillForm
from tools.skills.matching import managed_by
from tools.skills.models import Skill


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
