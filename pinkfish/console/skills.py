"""Skills in outline. Their instructions are for those whom they are shared with."""

from django.contrib import admin

from accounts.access import MemberRequest
from pinkfish.console.filters import OwnerFilter
from pinkfish.console.owned import OwnedAdmin
from pinkfish.console.site import Place
from tools.skills.actions import delete_skill
from tools.skills.models import Skill


@admin.register(Skill)
class SkillAdmin(OwnedAdmin):
    route = "skills"
    place = Place("Building blocks", 80, "Skills", "book")
    intro = "Reusable instructions that agents load."
    when_empty = "Any member can write or import one, under Tools in the top bar."
    may = ("delete",)
    list_display = ("name", "owned_by", "description")
    list_filter = (OwnerFilter,)
    fields = ("description", "owned_by")

    def delete_model(self, request: MemberRequest, obj: Skill) -> None:
        delete_skill(request.member, obj)
