"""Saving, importing and deleting skills. Callers have checked Manage on a skill that exists."""

from collections.abc import Mapping

from django.core.exceptions import ValidationError
from django.db import transaction

from accounts.audit import Actor, audit
from accounts.models import Level, Member
from core.errors import Refused
from core.slugs import MAX_SLUG_LENGTH
from tools.skills.bundles import Bundle
from tools.skills.models import Skill, SkillFile


@transaction.atomic
def save_skill(actor: Actor, skill: Skill, files: Mapping[str, bytes] | None = None) -> Skill:
    """Save it and make a version. `files`, if given, replace those that it has."""
    verb = "created" if skill._state.adding else "changed"
    skill.save()
    if files is not None:
        rows = [SkillFile(skill=skill, path=path, content=each) for path, each in files.items()]
        skill.files.set(SkillFile.objects.bulk_create(rows))
    save_version(actor, skill)
    audit(actor, verb, skill, tools=skill.tools, agents=skill.agents)
    return skill


@transaction.atomic
def tie_skill(actor: Actor, skill: Skill, agent_key: str) -> None:
    """Add an agent to those that get the skill. The caller has checked Manage on it too."""
    skill.refresh_from_db(from_queryset=Skill.objects.select_for_update(no_key=True))
    skill.agents = [*skill.agents, agent_key]
    save_skill(actor, skill)


def save_version(actor: Actor, skill: Skill) -> None:
    """Make a new version, unless the skill is the same as its last one."""
    said = {name: getattr(skill, name) for name in ("instructions", "tools", "agents", "contexts")}
    said["description"] = skill.summary
    files, last = set(skill.files.values_list("pk", flat=True)), skill.versions.last()
    is_same = last and all(getattr(last, name) == value for name, value in said.items())
    if last and is_same and set(last.files.values_list("pk", flat=True)) == files:
        return
    author = actor if isinstance(actor, Member) else None
    version = skill.versions.create(number=last.number + 1 if last else 1, author=author, **said)
    version.files.set(files)


@transaction.atomic
def import_skill(member: Member, bundle: Bundle, *, replace: bool = False) -> Skill:
    """With `replace`, a skill of that name which the member manages takes the file's text and
    files, and keeps its shares and ties. Otherwise a name that is taken gets a number."""
    fields = dict(bundle.fields)
    slug = fields.pop("slug")[:MAX_SLUG_LENGTH].strip("-")
    managed = Skill.objects.restrict(member, Level.MANAGE)
    skill = managed.filter(slug=slug).first() if replace else None
    if skill:
        fields = {name: fields[name] for name in ("description", "instructions", "other_fields")}
    else:
        skill = Skill(organization=member.organization, owner=member)
        taken = Skill.objects.filter(organization=member.organization, slug=slug).exists()
        skill.slug = "" if taken or slug in Skill.RESERVED_SLUGS else slug
    vars(skill).update(fields)
    try:
        skill.clean_fields()
    except ValidationError as error:
        name, messages = next(iter(error.message_dict.items()))
        raise Refused(f"Check the skill's {name}. {messages[0]}") from None
    return save_skill(member, skill, bundle.files)


@transaction.atomic
def delete_skill(actor: Actor, skill: Skill) -> None:
    audit(actor, "deleted", skill)
    skill.delete()
