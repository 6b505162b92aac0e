"""The files of a call that waits for approval, for those who may see its card."""

from io import BytesIO
from typing import Any
from uuid import UUID

from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponseBase
from django.shortcuts import get_object_or_404
from django.urls import path
from django.views.decorators.http import require_safe

from accounts.access import MemberRequest
from approvals.models import Pause
from approvals.public_links import pause_for_token
from tools.embedded.views import as_download, render_preview
from tools.files.content import UnreadableFile
from tools.files.reading import page_images
from tools.models import Artifact


@require_safe
def for_member(request: MemberRequest, pk: UUID, file: UUID) -> HttpResponseBase:
    artifact = _file_of(Pause.objects.visible_to(request.member).filter(pk=pk).first(), file)
    if request.GET.get("as") == "preview":
        return render_preview(request, artifact, download_url=request.path)
    return _respond(request, artifact)


@login_not_required
@require_safe
def for_link(request: HttpRequest, token: str, file: UUID) -> HttpResponseBase:
    return _respond(request, _file_of(pause_for_token(token), file))


def _file_of(pause: Pause | None, file: UUID) -> Artifact:
    """An approver may see another member's file only while there is something to decide."""
    listed = pause.details.get("files", ()) if pause and pause.is_pending else ()
    if str(file) not in (each["id"] for each in listed):
        raise Http404
    return get_object_or_404(Artifact, pk=file)


def _respond(request: HttpRequest, artifact: Artifact) -> HttpResponseBase:
    if request.GET.get("as") != "picture":
        return as_download(artifact.file.open("rb"), artifact.name, artifact.media_type)
    try:
        [first] = page_images(artifact.name, artifact.read(), artifact.media_type)
    except UnreadableFile:
        raise Http404 from None
    return as_download(BytesIO(first.content), "page.jpg", first.media_type)


app_name = "approval_files"
urlpatterns: list[Any] = [
    path("approvals/<uuid:pk>/files/<uuid:file>/", for_member, name="for_member"),
    path("approve/<str:token>/files/<uuid:file>/", for_link, name="for_link"),
]
