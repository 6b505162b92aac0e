"""Skills and resources. An admin can delete one, but not read what it holds."""

from django.contrib import admin

from pinkfish.console.base import NavigationEntry
from pinkfish.console.mixins import OwnedAdmin
from tools.resources.actions import delete_resource
from tools.resources.models import Resource
from tools.skills.actions import delete_skill
from tools.skills.models import Skill


@admin.register(Skill)
class SkillAdmin(OwnedAdmin):
    route = "skills"
    navigation = NavigationEntry("Building blocks", 80, "Skills", "book")
    intro = "Reusable instructions that agents load."
    when_empty = "Any member can write or import one, under Tools in the top bar."
    may = ("delete",)
    list_display = ("name", "owned_by", "description")
    fields = ("description", "owned_by")
    delete_action = staticmethod(delete_skill)


@admin.register(Resource)
class ResourceAdmin(OwnedAdmin):
    route = "resources"
    navigation = NavigationEntry("Building blocks", 75, "Resources", "data")
    intro = "Knowledge bases, datastores and filestores. Deleting one deletes all that it holds."
    when_empty = "Any member can create one, under Tools in the top bar."
    may = ("delete",)
    list_display = ("name", "kind", "owned_by")
    fields = ("description", "kind", "owned_by", "run_can_write")
    delete_action = staticmethod(delete_resource)
