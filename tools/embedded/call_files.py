"""The artifacts that a call of an embedded tool can find and make."""

import uuid
from typing import Any

from django.db.models import QuerySet

from core.db.fields import storable
from core.web.links import public_url
from tools.artifacts import describe_artifact, save_artifact
from tools.calls.context import Call, ToolError
from tools.models import Artifact


def keep_file(
    call: Call, name: str, content: bytes, media_type: str, source_url: str = ""
) -> dict[str, Any]:
    """Save an artifact that the call made, and describe it for the call's result."""
    context = call.context
    saved = save_artifact(
        context.member, context.scope, name, content, media_type, call.record, source_url
    )
    return describe_file(call, saved)


def visible_artifacts(call: Call) -> QuerySet[Artifact]:
    mine = Artifact.objects.filter(member=call.context.member, scope=call.context.scope)
    return mine.order_by("-created_at")


def find_artifact(call: Call, wanted: str) -> Artifact:
    """By id, or else the newest of that name."""
    artifacts, wanted = visible_artifacts(call), storable(wanted).strip()
    try:
        by_id = artifacts.filter(pk=uuid.UUID(wanted)).first()
    except ValueError:
        by_id = None
    found = (
        by_id
        or artifacts.filter(name=wanted).first()
        or artifacts.filter(name__iexact=wanted).first()
    )
    if found is None:
        raise ToolError(
            f'There is no artifact "{wanted}" here. '
            "Artifacts are this chat’s attachments and downloads, and artifacts_list_artifacts "
            "shows them all. Other files need the tool of the place that keeps them."
        )
    return found


def describe_file(call: Call, artifact: Artifact) -> dict[str, Any]:
    described = describe_artifact(artifact)
    # A run's page shows its files. A gateway caller has only this link to give to the person.
    if call.context.selection is None:
        described["downloadUrl"] = public_url("artifacts:download", artifact.pk)
    return described
