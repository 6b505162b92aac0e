import uuid

from django.contrib import messages
from django.http import FileResponse, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from accounts.access import MemberRequest, access
from core.errors import Refused
from core.web.links import refusal_shown_on
from core.web.stale_saves import guard_edit
from tools.embedded.views import as_download
from tools.files.content import CSV, XLSX
from tools.resources.datastore import imports
from tools.resources.datastore.records import delete_record, put_records
from tools.resources.datastore.spreadsheets import ImportOptions
from tools.resources.forms import ImportForm, RecordForm
from tools.resources.models import Kind, RecordImport, Resource
from tools.resources.views.resources import require_writable, return_to_resource

MAX_NOTES_SHOWN = 8


@require_http_methods(["GET", "POST"])
def edit(request: MemberRequest, datastore_slug: str, pk: int | None = None) -> HttpResponse:
    datastore = require_writable(request, _datastore(request, datastore_slug))
    record = None if pk is None else get_object_or_404(datastore.records, pk=pk)
    form = RecordForm(request.POST or None, datastore, record)
    if record:
        guard_edit(form, saves_only_changes=True)
    if form.is_valid():
        key = record.key if record else form.cleaned_data["key"] or uuid.uuid4().hex[:12]
        with refusal_shown_on(form):
            if record is None and datastore.records.filter(key=key).exists():
                raise Refused(f"There is already a record with the key “{key}”.")
            put_records(request.member, datastore, {key: form.changes()}, merge=True)
            return return_to_resource(request, datastore)
    title = f"Edit “{record}”" if record else "New record"
    return render(request, "dialog_form.html", {"form": form, "title": title})


@require_POST
def delete(request: MemberRequest, datastore_slug: str, pk: int) -> HttpResponse:
    datastore = require_writable(request, _datastore(request, datastore_slug))
    record = get_object_or_404(datastore.records, pk=pk)
    delete_record(request.member, datastore, record.key)
    messages.success(request, f"“{record}” was deleted.")
    return return_to_resource(request, datastore)


@require_http_methods(["GET", "POST"])
def import_file(request: MemberRequest, datastore_slug: str) -> HttpResponse:
    datastore = require_writable(request, _datastore(request, datastore_slug))
    if request.method == "GET":
        return render(
            request, "resources/import.html", {"form": ImportForm(), "datastore": datastore}
        )
    form = ImportForm(request.POST, request.FILES)
    try:
        if not form.is_valid():
            raise Refused(str(next(iter(form.errors.values()))[0]))
        file = form.cleaned_data.pop("file")
        done = imports.start_import(
            request.member, datastore, file, ImportOptions(**form.cleaned_data)
        )
    except Refused as refusal:
        # Only the reason is swapped in, so that the chosen file stays in the form.
        return render(request, "resources/import_problem.html", {"problem": refusal})
    if not done.is_finished:
        return return_to_resource(request, datastore)
    count = done.total_count
    messages.success(request, f"Imported {count:,} record{pluralize(count)}.")
    for note in done.notes[:MAX_NOTES_SHOWN]:
        messages.warning(request, note)
    if left_out := len(done.notes[MAX_NOTES_SHOWN:]):
        messages.warning(request, f"Check the other columns too: {left_out} more had such a note.")
    return return_to_resource(request, datastore)


@require_GET
def import_progress(request: MemberRequest, datastore_slug: str) -> HttpResponse:
    datastore = require_writable(request, _datastore(request, datastore_slug))
    job = RecordImport.objects.filter(resource=datastore).first()
    if job is None or job.is_finished:
        return return_to_resource(request, datastore)
    context = {"resource": datastore, "import": job}
    return render(request, "resources/import_progress.html", context)


@require_POST
def dismiss_import(request: MemberRequest, datastore_slug: str, pk: uuid.UUID) -> HttpResponse:
    datastore = require_writable(request, _datastore(request, datastore_slug))
    try:
        imports.dismiss_import(request.member, datastore, pk)
    except Refused as refusal:
        messages.error(request, str(refusal))
    return return_to_resource(request, datastore)


@require_GET
def export_file(request: MemberRequest, datastore_slug: str, suffix: str) -> FileResponse:
    datastore = _datastore(request, datastore_slug)
    file = imports.export_records(request.member, datastore, suffix)
    return as_download(file, f"{datastore.slug}.{suffix}", CSV if suffix == "csv" else XLSX)


def _datastore(request: MemberRequest, datastore_slug: str) -> Resource:
    return access(Resource, request.member, slug=datastore_slug, kind=Kind.DATASTORE)
