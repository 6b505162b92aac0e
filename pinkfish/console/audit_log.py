import csv
import io
import json
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any

from asgiref.sync import sync_to_async
from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.core.handlers.asgi import ASGIRequest
from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast
from django.http import StreamingHttpResponse
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html, format_html_join
from django.utils.text import Truncator, smart_split

from accounts.access import MemberRequest
from accounts.audit import audit
from accounts.models import AuditEntry
from core.db.fields import storable
from core.errors import Refused
from pinkfish.console.base import Button, ConsoleAdmin, NavigationEntry, column, site, two_lines
from tools.files.writing.delimited import escape_formula

ROWS_PER_BATCH = 1000
COLUMNS = ["time", "actor", "action", "target", "target_id", "details"]


def _json(value: Any) -> str:
    return storable(json.dumps(value, ensure_ascii=False))


def _csv(rows: Iterable[list[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(escape_formula, row) for row in rows)
    return text.getvalue()


def _csv_batches(entries: QuerySet[AuditEntry]) -> Iterator[str]:
    """The export in pieces. Each is a query of its own, so that a slow download holds no cursor."""
    # The byte order mark tells Excel that this is UTF-8.
    yield "\ufeff" + _csv([COLUMNS])
    rest = entries = entries.order_by("-id")
    while batch := list(rest[:ROWS_PER_BATCH]):
        yield _csv(
            [e.created_at.isoformat(), e.actor, e.action, e.target, e.target_id, _json(e.details)]
            for e in batch
        )
        rest = entries.filter(id__lt=batch[-1].pk)


async def _as_async(batches: Iterator[str]) -> AsyncIterator[str]:
    """Under ASGI, Django would read an ordinary iterator to its end before sending any of it."""
    while batch := await sync_to_async(lambda: next(batches, ""))():
        yield batch


def _details(entry: AuditEntry) -> list[tuple[str, str]]:
    return [
        (name.replace("_", " "), storable(value) if isinstance(value, str) else _json(value))
        for name, value in entry.details.items()
    ]


@admin.register(AuditEntry)
class AuditAdmin(ConsoleAdmin):
    route = "audit"
    navigation = NavigationEntry("Oversight", 30, "Audit log", "book")
    intro = "Who changed what, and when. Nobody can edit it here."
    list_display = ("time", "actor", "action", "subject")
    list_filter = ("created_at", "actor", "action")
    link_lookups = ("target_id",)
    search_fields = ("actor", "action", "target", "target_id", "details")
    sortable_by = ()
    fields = ("time", "actor", "action", "target", "target_id", "all_details")
    time = column("time", "created_at")

    def get_search_results(
        self, request: MemberRequest, entries: QuerySet[AuditEntry], search: str
    ) -> tuple[QuerySet[AuditEntry], bool]:
        """Each word must be in the row, or in the address of the member whom the row is about."""
        entries = entries.alias(details_text=Cast("details", TextField()))
        members = request.member.organization.members
        for word in smart_split(search):
            word = word.strip("\"'")
            named = members.filter(user__email__icontains=word).values_list("pk", flat=True)
            entries = entries.filter(
                Q(actor__icontains=word)
                | Q(action__icontains=word)
                | Q(target__icontains=word)
                | Q(target_id__in=[word.lower(), *map(str, named)])
                # As it is stored, with escapes for all but ASCII.
                | Q(details_text__icontains=json.dumps(word)[1:-1])
            )
        return entries, False

    @admin.display(description="target")
    def subject(self, entry: AuditEntry) -> str:
        details = ", ".join(f"{name}: {value}" for name, value in _details(entry))
        return two_lines(entry.target, Truncator(details).chars(90))

    @admin.display(description="details")
    def all_details(self, entry: AuditEntry) -> str:
        rows = format_html_join("", "<dt>{}</dt><dd>{}</dd>", _details(entry))
        return format_html('<dl class="facts">{}</dl>', rows) if rows else "–"

    def list_buttons(self, request: MemberRequest) -> list[Button]:
        url = reverse(f"admin:{self.url_name('export')}")
        return [Button("Export CSV", f"{url}?{request.GET.urlencode()}")]

    def get_urls(self) -> list[URLPattern]:
        export = path("export/", site.admin_view(self.export), name=self.url_name("export"))
        return [export, *super().get_urls()]

    def export(self, request: Any) -> Any:
        try:
            batches = _csv_batches(self.get_changelist_instance(request).queryset)
        except IncorrectLookupParameters:
            raise Refused("The audit log has no such filter or page.") from None
        organization = request.member.organization
        audit(request.member, "audit_log_exported", organization, filters=request.GET.dict())
        return StreamingHttpResponse(
            _as_async(batches) if isinstance(request, ASGIRequest) else batches,
            content_type="text/csv; charset=utf-8",
            headers={
                "Content-Disposition": f'attachment; filename="{organization.slug}-audit.csv"'
            },
        )
