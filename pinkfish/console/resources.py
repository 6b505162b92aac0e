"""Resources in outline. Their contents are for those whom they are shared with."""

from django.contrib import admin

from accounts.access import MemberRequest
from pinkfish.console.filters import OwnerFilter
from pinkfish.console.owned import OwnedAdmin
from pinkfish.console.site import Place
from tools.resources.lifecycle import delete_resource
from tools.resources.models import Resource


@admin.register(Resource)
class ResourceAdmin(OwnedAdmin):
    route = "resources"
    place = Place("Building blocks", 75, "Resources", "data")
    intro = "Knowledge bases, datastores and filestores. Deleting one deletes all that it holds."
    when_empty = "Any member can create one, under Tools in the top bar."
    may = ("delete",)
    list_display = ("name", "kind", "owned_by")
    list_filter = (OwnerFilter,)
    fields = ("description", "kind", "owned_by", "run_can_write")

    def delete_model(self, request: MemberRequest, obj: Resource) -> None:
        delete_resource(request.member, obj)
