"""Reading a skill when a task calls for it."""

from typing import Annotated

from pydantic import Field

from core.db.fields import storable
from tools.calls.context import Call, ToolError
from tools.embedded.paging import EncodingArgument
from tools.embedded.service import Service
from tools.files.formats import Format, format_of
from tools.files.parsing import Source
from tools.files.reading import read_file
from tools.skills.matching import available_skills

service = Service(
    "skills",
    "Skills",
    "Load reusable instructions.",
    locked=True,
    offered=lambda context: context.selection is None or bool(available_skills(context)),
)


@service.tool("Load Skill", read_only=True)
def load(
    call: Call,
    name: Annotated[str, Field(max_length=100, description="The skill's name.")],
    file: Annotated[
        str | None, Field(max_length=300, description="The path of one of the skill's files.")
    ] = None,
    encoding: EncodingArgument = "",
) -> str:
    """Load a skill's instructions, or one of its files. When a skill fits the task, load it before
    you begin, and follow it."""
    skills = {skill.slug: skill for skill in available_skills(call.context)}
    names = f"The skills that you may load: {', '.join(skills) or 'none'}."
    if name == "*":
        return names
    skill = skills.get(name.strip().lower())
    if skill is None:
        raise ToolError(f"There is no such skill. {names}")
    paths = list(skill.files.values_list("path", flat=True))
    files = f"This skill's files, which you can load with `file`: {', '.join(paths) or 'none'}."
    if not file:
        return f"{skill.instructions}\n\n{files}" if paths else skill.instructions or skill.summary
    found = skill.files.filter(path=storable(file).removeprefix("./")).first()
    if found is None:
        raise ToolError(f"There is no such file. {files}")
    content = bytes(found.content)
    if format_of(found.path) == Format.HTML:  # in a skill it is a template, wanted with its tags
        return Source(found.path, content, encoding=encoding).decode()
    return read_file(found.path, content, "", encoding, check=call.context.supervisor.check).text
