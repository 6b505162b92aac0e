"""What an agent remembers about a person from one conversation to the next."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from accounts.models import Member
from core.db.fields import storable
from tools.calls.context import Call, ToolError
from tools.embedded.models import MAX_KEY_CHARACTERS, UNVERIFIED, Memory
from tools.embedded.service import Service

MAX_MEMORIES = 100
MAX_TEXT_CHARACTERS = 2_000

service = Service(
    "agent-memory",
    "Agent Memory",
    "Remember facts and preferences across conversations, separately for each person.",
    offered=lambda context: context.participant != UNVERIFIED,
)

Key = Annotated[
    str,
    Field(
        max_length=MAX_KEY_CHARACTERS, pattern=r"\S", description="A short topic, such as timezone."
    ),
    AfterValidator(lambda key: " ".join(storable(key).lower().split())[:MAX_KEY_CHARACTERS]),
]


@service.tool("Remember", idempotent=True)
def remember(
    call: Call, key: Key, text: Annotated[str, Field(min_length=1, max_length=MAX_TEXT_CHARACTERS)]
) -> dict[str, Any]:
    """Save a fact, note or preference about this person to memory, for later conversations. It
    replaces what was saved under the same key."""
    scope = _memory_scope(call)
    with call.context.supervisor.writing():
        # The lock keeps two conversations from passing the limit together.
        Member.identities.select_for_update(no_key=True).get(pk=call.context.member.pk)
        if Memory.objects.filter(**scope).exclude(key=key).count() >= MAX_MEMORIES:
            raise ToolError(f"Memory is full at {MAX_MEMORIES} notes. Forget or replace one.")
        Memory.objects.update_or_create(**scope, key=key, defaults={"text": storable(text)})
    return {"remembered": key}


@service.tool("Recall", read_only=True)
def recall(
    call: Call,
    query: Annotated[
        str, Field(max_length=200, description="Words to look for. Leave it out to get all.")
    ] = "",
) -> dict[str, Any]:
    """Recall what was saved to memory about this person in earlier conversations, newest first."""
    words = query.lower().split()
    return {
        "memories": [
            {"key": each.key, "text": each.text, "saved": each.updated_at.date().isoformat()}
            for each in Memory.objects.filter(**_memory_scope(call)).order_by("-updated_at")
            if not words or any(word in f"{each.key} {each.text.lower()}" for word in words)
        ]
    }


@service.tool("Forget", destructive=True, idempotent=True)
def forget(call: Call, key: Key) -> dict[str, Any]:
    """Delete one saved note about this person from memory."""
    with call.context.supervisor.writing():
        deleted, _ = Memory.objects.filter(**_memory_scope(call), key=key).delete()
    return {"key": key, "forgotten": bool(deleted)}


def _memory_scope(call: Call) -> dict[str, Any]:
    context = call.context
    agent = context.via[-1].key if context.via else ""
    return {"member": context.member, "agent": agent, "participant": context.participant}
