from pathlib import PurePosixPath
from uuid import UUID

from django.contrib import messages
from django.http import FileResponse, Http404, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from accounts.access import MemberRequest, access
from core.db.fields import storable
from core.errors import Refused
from core.web.links import refusal_shown_on
from core.web.stale_saves import guard_edit
from tools.artifacts import safe_file_name
from tools.embedded.views import as_download, picked_encoding, render_preview
from tools.files.reading import read_source_text
from tools.files.writing.formats import make_file
from tools.resources import files
from tools.resources.forms import EditFileForm, TextFileForm
from tools.resources.models import Kind, Passage, Resource, StoredFile
from tools.resources.uploads import Upload
from tools.resources.views.resources import require_writable, return_to_resource

EDITABLE_SUFFIXES = (".txt", ".md", ".markdown", ".html", ".htm", ".json", ".yaml", ".yml")
MAX_EDITED_BYTES = 500_000
REPLACED_NAMED = 5


@require_POST
def upload(request: MemberRequest, slug: str) -> HttpResponse:
    resource = _writable_resource(request, slug)
    done = Upload(request.member, resource).save_all(request.FILES.getlist("files"))
    saved, replaced = len(done.added), [f"“{each}”" for each in done.replaced]
    if request.headers.get("Accept") == "application/json":
        return JsonResponse({"added": saved, "replaced": len(replaced), "problems": done.problems})
    for problem in done.problems:
        messages.error(request, problem)
    if replaced:
        which = ", ".join(replaced) if len(replaced) <= REPLACED_NAMED else f"{len(replaced)} files"
        messages.success(request, f"{which} {'were' if replaced[1:] else 'was'} replaced.")
    if saved:
        messages.success(request, f"{saved} file{'s were' if saved > 1 else ' was'} uploaded.")
    return return_to_resource(request, resource)


@require_http_methods(["GET", "POST"])
def write(request: MemberRequest, slug: str) -> HttpResponse:
    return _write(
        request, _writable_resource(request, slug), TextFileForm(request.POST or None), ""
    )


@require_http_methods(["GET", "POST"])
def edit(request: MemberRequest, pk: UUID) -> HttpResponse:
    """Each save makes a new row, so the form names its file by place: `resource/name`."""
    slug, _, name = storable(request.POST.get("place", "")).partition("/")
    if name:
        resource = _writable_resource(request, slug)
        stored = resource.files.filter(name=name).first()
    else:
        stored = _readable_file(request, pk)
        resource, name = require_writable(request, stored.resource), stored.name
    if stored and not _is_editable(stored):
        if request.method == "GET":
            raise Http404
        raise Refused(f"“{name}” cannot be edited here. Upload it instead.")
    text = read_source_text(stored) if stored else ""
    initial = {"name": name, "text": text, "place": f"{resource.slug}/{name}"}
    form = EditFileForm(request.POST or None, initial=initial)
    guard_edit(form)
    return _write(request, resource, form, name)


@require_GET
def preview(request: MemberRequest, pk: UUID) -> HttpResponse:
    stored = _readable_file(request, pk)
    may_write = stored.resource.is_writable_by(request.member)
    may_edit = may_write and _is_editable(stored)
    return render_preview(
        request,
        stored,
        download_url=reverse("resources:download", args=[pk]),
        edit_url=reverse("resources:edit_file", args=[pk]) if may_edit else "",
        encoding_url=reverse("resources:set_encoding", args=[pk]) if may_write else "",
    )


@require_POST
def set_encoding(request: MemberRequest, pk: UUID) -> HttpResponse:
    stored = _readable_file(request, pk)
    resource = require_writable(request, stored.resource)
    encoding = picked_encoding(request, stored)
    files.save_file(request.member, resource, stored.name, stored.read(), encoding=encoding)
    return return_to_resource(request, resource)


@require_GET
def download(request: MemberRequest, pk: UUID) -> FileResponse:
    stored = _readable_file(request, pk)
    return as_download(stored.file.open("rb"), stored.name, stored.media_type)


@require_POST
def delete(request: MemberRequest, pk: UUID) -> HttpResponse:
    stored = _readable_file(request, pk)
    resource = require_writable(request, stored.resource)
    files.delete_file(request.member, stored)
    messages.success(request, f"“{stored}” was deleted.")
    return return_to_resource(request, resource)


@require_GET
def passage(request: MemberRequest, pk: UUID) -> HttpResponse:
    readable = Passage.objects.filter(
        document__resource__in=Resource.objects.restrict(request.member)
    )
    found = readable.select_related("document__resource").filter(pk=pk).first()
    if found is None:
        if not request.htmx:
            raise Http404
        reason = "That passage was removed or replaced, or is not shared with you."
        return HttpResponse(reason, status=404, content_type="text/plain; charset=utf-8")
    around = found.document.passages.filter(number__range=(found.number - 1, found.number + 1))
    template = "resources/passage_dialog.html" if request.htmx else "resources/passage_page.html"
    return render(request, template, {"passage": found, "around": around})


def _write(
    request: MemberRequest, resource: Resource, form: TextFileForm, replaced: str
) -> HttpResponse:
    if form.is_valid():
        name, text = safe_file_name(form.cleaned_data["name"]), form.cleaned_data["text"]
        with refusal_shown_on(form):
            if name != replaced and resource.files.filter(name=name).exists():
                raise Refused(f"There is already a file “{name}”.")
            content, _ = make_file(name, text.replace("\r\n", "\n"), None)
            files.save_file(request.member, resource, name, content, encoding="utf-8")
            return return_to_resource(request, resource)
    return render(request, "dialog_form.html", {"form": form, "title": replaced or "New file"})


def _writable_resource(request: MemberRequest, slug: str) -> Resource:
    kinds = [Kind.FILESTORE, Kind.KNOWLEDGE_BASE]
    return require_writable(request, access(Resource, request.member, slug=slug, kind__in=kinds))


def _readable_file(request: MemberRequest, pk: UUID) -> StoredFile:
    readable = Resource.objects.restrict(request.member)
    return get_object_or_404(StoredFile, pk=pk, resource__in=readable)


def _is_editable(stored: StoredFile) -> bool:
    suffix = PurePosixPath(stored.name).suffix.lower()
    return suffix in EDITABLE_SUFFIXES and stored.size <= MAX_EDITED_BYTES
