"""A result for those who read it: bounded text for models, data for scripts and steps.

What does not fit, or is not text, becomes an artifact.
"""

import mimetypes
from typing import Any

from core.db.fields import storable
from tools.artifacts import MAX_ARTIFACT_BYTES, reference, save_artifact
from tools.calls.context import CallContext
from tools.calls.results import Attachment, Result
from tools.models import Artifact, ToolCall

MAX_INLINE_CHARACTERS = 20_000
HEAD_CHARACTERS = 4_000
MAX_FILES = 20


def summarize(context: CallContext, record: ToolCall, result: Result) -> str:
    if not context.summarize:
        return storable(result.as_text()[:HEAD_CHARACTERS])
    saved = [_keep(context, record, each.content or b"", _type_of(each)) for each in _files(result)]
    text = storable(result.as_text(saved))
    if len(text) <= MAX_INLINE_CHARACTERS:
        return text
    whole = _keep(context, record, text.encode(), "text/plain")
    return (
        f"{text[:HEAD_CHARACTERS]}\n\n[These are the first {HEAD_CHARACTERS:,} of {len(text):,} "
        f"characters. The whole result is {whole}; read on with artifacts_read_artifact.]"
    )


def value_of(record: ToolCall) -> Any:
    """What a script or a step gets from a summarized call. An object lists its attachments."""
    result = record.result
    count = len(_files(result))
    artifacts = list(record.artifacts.order_by("created_at")[:count]) if count else []
    value = result.as_data(reference(each.name, each.pk) for each in artifacts)
    if not (isinstance(value, dict) and result.attachments and result.file_text is None):
        return value
    key = "attachments"
    while key in value:
        key = f"_{key}"
    return value | {key: [_as_object(each, artifacts) for each in result.attachments]}


def _as_object(attachment: Attachment, artifacts: list[Artifact]) -> dict[str, Any]:
    """A binary file takes the first of `artifacts` away."""
    if attachment.text is not None:
        return attachment.details | {"text": attachment.text}
    if attachment.content is None:
        return attachment.details
    if not artifacts:
        return attachment.details | {"error": attachment.describe(None)}
    return attachment.details | {"artifact": str(artifacts.pop(0).pk)}


def _files(result: Result) -> list[Attachment]:
    """Those that become artifacts."""
    return [each for each in result.attachments if each.content is not None][:MAX_FILES]


def _type_of(file: Attachment) -> str:
    return str(file.details.get("mimeType") or "").partition(";")[0]


def _keep(context: CallContext, record: ToolCall, content: bytes, media_type: str) -> str:
    name = record.name + (mimetypes.guess_extension(media_type) or "")
    artifact = save_artifact(
        context.member, context.scope, name, content[:MAX_ARTIFACT_BYTES], media_type, record
    )
    return reference(artifact.name, artifact.pk)
