"""What is sent of a run: its output as text, and links to its files."""

import json
import re

from django.core import signing
from django.http import FileResponse, Http404
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_safe

from accounts.access import MemberRequest
from core.db.fields import storable
from core.web.links import public_url
from runs.models import Run
from tools.embedded.views import as_download
from tools.models import Artifact
from triggers.chat_apps.posts import escape_markdown
from triggers.models import Delivery

_signer = signing.Signer(salt="delivered file")


def output_text(run: Run, *, as_markdown: bool = False) -> str:
    warnings = map(escape_markdown, run.warnings) if as_markdown else run.warnings
    return "\n\n".join([_output_alone(run, as_markdown), *warnings])


def _output_alone(run: Run, as_markdown: bool) -> str:
    if run.output is None or run.output == "":
        return "The run succeeded, and has no output."
    if isinstance(run.output, str):
        return storable(run.output)
    text = storable(json.dumps(run.output, indent=2, ensure_ascii=False))
    fence = "`" * max(3, *(len(each) + 1 for each in re.findall("`*", text)))
    return f"{fence}\n{text}\n{fence}" if as_markdown else text


def file_link(delivery: Delivery, file: Artifact) -> str:
    """For an app that takes no files. It opens for any member of the organization who has it."""
    return public_url("triggers:delivered_file", _signer.sign(f"{delivery.pk.hex}{file.pk.hex}"))


@require_safe
def download(request: MemberRequest, token: str) -> FileResponse:
    try:
        ids = _signer.unsign(token)
    except signing.BadSignature:
        raise Http404 from None
    get_object_or_404(Delivery, pk=ids[:32], trigger__organization=request.member.organization_id)
    file = get_object_or_404(Artifact, pk=ids[32:])
    return as_download(file.file.open("rb"), file.name, file.media_type)
