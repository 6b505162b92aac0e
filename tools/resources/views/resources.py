from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_http_methods
from django_htmx.http import HttpResponseClientRedirect

from accounts.access import MemberRequest, access
from accounts.change_impact import impact_of_deleting
from accounts.models import Level
from core.db.fields import storable
from core.web.stale_saves import guard_edit
from tools.files.formats import SUFFIXES
from tools.resources import actions
from tools.resources.datastore.records import search_records
from tools.resources.datastore.rows import cell_text
from tools.resources.forms import NewResourceForm, ResourceForm
from tools.resources.models import Indexing, Kind, RecordImport, Resource

ROWS_A_PAGE = 50
PASSAGES_SHOWN = 5


@require_GET
def resource_list(request: MemberRequest) -> HttpResponse:
    search = _search(request)
    resources = Resource.objects.restrict(request.member).filter(
        Q(name__icontains=search) | Q(description__icontains=search)
    )
    page = _page(request, resources.select_related("owner__user"))
    return render(request, "resources/list.html", {"page": page, "search": search})


@require_http_methods(["GET", "POST"])
def new(request: MemberRequest) -> HttpResponse:
    member = request.member
    blank = Resource(organization=member.organization, owner=member, kind=Kind.KNOWLEDGE_BASE)
    form = NewResourceForm(request.POST or None, instance=blank)
    if form.is_valid():
        return return_to_resource(request, actions.create_resource(member, form.instance))
    context = {"form": form, "title": "New resource", "verb": "Create"}
    return render(request, "dialog_form.html", context)


@require_GET
def detail(request: MemberRequest, slug: str) -> HttpResponse:
    resource, search = access(Resource, request.member, slug=slug), _search(request)
    context = {
        "resource": resource,
        "search": search,
        "may_manage": resource.allows(request.member, Level.MANAGE),
        "may_write": resource.is_writable_by(request.member),
    }
    if resource.kind == Kind.DATASTORE:
        context |= _datastore_context(request, resource, search)
    elif resource.kind == Kind.KNOWLEDGE_BASE:
        context |= _knowledge_base_context(request, resource, search)
    else:
        context["page"] = _page(request, resource.files.filter(name__icontains=search))
    return render(request, f"resources/{resource.kind}.html", context)


@require_http_methods(["GET", "POST"])
def settings(request: MemberRequest, slug: str) -> HttpResponse:
    resource = access(Resource, request.member, Level.MANAGE, slug=slug)
    form = ResourceForm(request.POST or None, instance=resource)
    guard_edit(form)
    if form.is_valid():
        actions.change_resource(request.member, resource)
        return return_to_resource(request, resource)
    return render(request, "dialog_form.html", {"form": form, "title": "Settings"})


@require_http_methods(["GET", "POST"])
def delete(request: MemberRequest, slug: str) -> HttpResponse:
    resource = access(Resource, request.member, Level.MANAGE, slug=slug)
    if request.method == "GET":
        context = {"resource": resource, "breakages": impact_of_deleting(request.member, resource)}
        return render(request, "resources/delete.html", context)
    actions.delete_resource(request.member, resource)
    messages.success(request, f"“{resource}” was deleted.")
    return return_to_resource(request, None)


def require_writable(request: MemberRequest, resource: Resource) -> Resource:
    if not resource.is_writable_by(request.member):
        raise Http404
    return resource


def return_to_resource(request: MemberRequest, resource: Resource | None) -> HttpResponse:
    """End a dialog on the resource's page, at the search and page that it was opened from."""
    leave = redirect("resources:detail", resource.slug) if resource else redirect("resources:list")
    if not request.htmx:
        return leave
    here = request.htmx.current_url_abs_path or ""
    return HttpResponseClientRedirect(here if here.partition("?")[0] == leave.url else leave.url)


def _datastore_context(request: MemberRequest, datastore: Resource, search: str) -> dict[str, Any]:
    job = RecordImport.objects.filter(resource=datastore).first()
    paginator = Paginator(search_records(datastore, search).defer("words"), ROWS_A_PAGE)
    if not search:
        # After the import was read, which may have ended meanwhile.
        datastore.refresh_from_db()
        paginator.count = datastore.record_count
    page = paginator.get_page(request.GET.get("page"))
    rows = [
        (each, [cell_text(each.fields.get(name)) for name in datastore.columns]) for each in page
    ]
    return {"page": page, "rows": rows, "import": job}


def _knowledge_base_context(
    request: MemberRequest, knowledge_base: Resource, search: str
) -> dict[str, Any]:
    # Imported here to keep NumPy out of start-up.
    from tools.discovery.retrieval_model import embedder_loader
    from tools.resources.knowledge.search import search_passages

    documents = knowledge_base.files.select_related("indexing")
    return {
        "page": _page(request, documents),
        "unfinished": documents.filter(indexing__state__in=Indexing.UNFINISHED).count(),
        "passages": search_passages([knowledge_base], search, PASSAGES_SHOWN) if search else [],
        "is_lexical": embedder_loader().status().state != "ready",
        "accepted": ",".join([*SUFFIXES, ".zip"]),
    }


def _search(request: MemberRequest) -> str:
    return storable(request.GET.get("q", "")).strip()[:200]


def _page(request: MemberRequest, rows: Any) -> Any:
    return Paginator(rows, ROWS_A_PAGE).get_page(request.GET.get("page"))
