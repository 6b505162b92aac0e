"""A result for those who read it: bounded text for models, data for scripts and steps.

What does not fit, or is not text, becomes an artifact.
"""

import mimetypes
from typing import Any

from core.db.fields import storable
from tools.artifacts import MAX_ARTIFACT_BYTES, artifact_reference, save_artifact
from tools.calls.context import CallContext
from tools.calls.results import Attachment, Result
from tools.models import Artifact, ToolCall

MAX_INLINE_CHARACTERS = 20_000
HEAD_CHARACTERS = 4_000
MAX_FILES = 20


def summarize(context: CallContext, record: ToolCall, result: Result) -> str:
    """The text that models and pages get. Saves files, and text that is too long, as artifacts."""
    if not context.summarize:
        return storable(result.as_text()[:HEAD_CHARACTERS])
    saved = []
    for file in _binary_files(result):
        media_type = str(file.details.get("mimeType") or "").partition(";")[0]
        saved.append(_save_as_artifact(context, record, file.content or b"", media_type))
    text = storable(result.as_text(saved))
    if len(text) <= MAX_INLINE_CHARACTERS:
        return text
    whole = _save_as_artifact(context, record, text.encode(), "text/plain")
    return (
        f"{text[:HEAD_CHARACTERS]}\n\n[These are the first {HEAD_CHARACTERS:,} of {len(text):,} "
        f"characters. The whole result is {whole}; read on with artifacts_read_artifact.]"
    )


def result_value(record: ToolCall) -> Any:
    """What a script or a step gets from a summarized call. Data lists its attachments.

    A list has no place for them, so with any it becomes the `result` of an object.
    """
    result = record.result
    count = len(_binary_files(result))
    artifacts = list(record.artifacts.order_by("created_at")[:count]) if count else []
    value = result.as_data(artifact_reference(each.name, each.pk) for each in artifacts)
    if not result.attachments or result.file_text is not None or result.is_prose:
        return value
    if not isinstance(value, dict):
        value = {"result": value}
    key = "attachments"
    while key in value:
        key = f"_{key}"
    return value | {key: [_attachment_json(each, artifacts) for each in result.attachments]}


def _attachment_json(attachment: Attachment, artifacts: list[Artifact]) -> dict[str, Any]:
    """Describe an attachment. For a binary file, this pops the first of `artifacts`."""
    if attachment.text is not None:
        return attachment.details | {"text": attachment.text}
    if attachment.content is None:
        return attachment.details
    if not artifacts:
        return attachment.details | {"error": attachment.describe(None)}
    return attachment.details | {"artifact": str(artifacts.pop(0).pk)}


def _binary_files(result: Result) -> list[Attachment]:
    return [each for each in result.attachments if each.content is not None][:MAX_FILES]


def _save_as_artifact(
    context: CallContext, record: ToolCall, content: bytes, media_type: str
) -> str:
    name = record.name + (mimetypes.guess_extension(media_type) or "")
    artifact = save_artifact(
        context.member, context.scope, name, content[:MAX_ARTIFACT_BYTES], media_type, record
    )
    return artifact_reference(artifact.name, artifact.pk)
