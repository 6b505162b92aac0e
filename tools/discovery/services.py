"""The two discovery tools, as models see them."""

from typing import Annotated

from pydantic import Field

from tools.calls.context import Call
from tools.discovery import capabilities as answers
from tools.discovery.ranking.documents import MAX_TEXT_LENGTH
from tools.discovery.sources import Kind, SkillContext
from tools.embedded.service import Service

# A tool's name starts with its service's slug, and these two differ there.
capabilities = Service("capabilities", "Discovery", "Find tools.", locked=True)
capability = Service("capability", "Discovery", "Read tools' schemas.", locked=True)

Types = Annotated[list[Kind] | None, Field(description="Only these kinds. By default, all.")]


@capabilities.tool("Discover Tools", read_only=True)
def discover(
    call: Call,
    request: Annotated[
        str,
        Field(min_length=1, max_length=MAX_TEXT_LENGTH, description="The task, in plain words."),
    ],
    types: Types = None,
    context: Annotated[
        SkillContext | None, Field(description="Only the skills that are meant for this.")
    ] = None,
) -> answers.Answer:
    """Find the tools, connections, resources and skills for a task, best first. You have more
    tools than you can see, so search here before you say that something cannot be done.

    Describe one step at a time. A confidence under 0.5 means that probably nothing fits: try other
    words."""
    return answers.discover(call.context, request, types, context)


@capability.tool("Get Tool Details", read_only=True)
def details(
    call: Call,
    items: Annotated[
        list[str],
        Field(
            min_length=1,
            max_length=answers.MAX_ITEMS,
            description="Names from capabilities_discover: tools[].name, not serverName.",
        ),
    ],
    types: Types = None,
) -> answers.Answer:
    """Get the description and full parameter schema of tools, and the text of their skills.
    Connections, resources and skills can be named too."""
    return answers.details(call.context, items, types)
