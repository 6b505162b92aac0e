import mimetypes
import re

from django.core.files.base import ContentFile

from accounts.models import Member
from core.errors import Refused
from tools.models import Artifact, ToolCall

MAX_ARTIFACT_BYTES = 50_000_000

_NOT_IN_NAMES = re.compile("[\x00-\x1f\x7f/\\\\\ud800-\udfff]")


def save_artifact(
    member: Member,
    scope: str,
    name: str,
    content: bytes,
    media_type: str = "",
    call: ToolCall | None = None,
) -> Artifact:
    """Store `content` as a file of `member` in `scope`. Raises `Refused` if it is too large."""
    if len(content) > MAX_ARTIFACT_BYTES:
        raise Refused(f"A file may have at most {MAX_ARTIFACT_BYTES // 1_000_000} MB.")
    name = safe_file_name(name)
    if not re.fullmatch(r"[a-z]{1,20}/[a-z0-9.+-]{1,90}", media_type):
        media_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
    artifact = Artifact(
        member=member, scope=scope, call=call, name=name, media_type=media_type, size=len(content)
    )
    artifact.file.save(name, ContentFile(content))
    return artifact


def safe_file_name(name: str) -> str:
    return _NOT_IN_NAMES.sub("_", name).strip()[-200:] or "file"


def artifact_reference(name: str, artifact_id: object) -> str:
    return f'artifact "{name}" (id {artifact_id})'
