"""Whether each tool is on, whether it needs approval, and who gives that."""

from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpResponse
from django.utils.text import Truncator

from accounts.access import MemberRequest
from accounts.models import Member
from approvals.rules import Rule, check_condition, parse_time_to_decide
from core.errors import Refused
from core.web.stale_saves import attach_guard, changed_since
from pinkfish.console.base import (
    ConsoleForm,
    MembersField,
    NavigationEntry,
    badge,
    column,
    confirmation_page,
    two_lines,
)
from pinkfish.console.mixins import SwitchableAdmin, SwitchFilter
from pinkfish.console.servers import ServerFilter
from tools.embedded.provider import embedded_tool_settings, embedded_tools
from tools.models import Approval, EmbeddedToolSetting, ServerTool
from tools.tool_settings import change_tool_setting, clean_destinations, require_arguments

APPROVERS_HELP = "With none chosen, the person whom the run runs as decides."
# The form's names differ from the model's, so that it leaves the stored rule to the action.
RULE_FIELDS = {"condition": "when", "deadline": "expires_in", "not_asker": "by_others"}
SELECTION_FIELDS = ("action", "select_across", "_selected_action")


class ToolSettingForm(ConsoleForm):
    deciders = MembersField(label="Approvers", help_text=APPROVERS_HELP)
    condition = forms.CharField(
        label="Only ask when",
        required=False,
        help_text="JMESPath over the arguments, such as amount > `5000`. A call also asks if this "
        "cannot be worked out.",
    )
    deadline = forms.CharField(
        label="Expires after",
        max_length=20,
        required=False,
        help_text="Such as 30m, 2h or 7d, in place of 24 hours. Deciders are reminded halfway.",
    )
    not_asker = forms.BooleanField(
        label="Not by the person who asked",
        required=False,
        help_text="Another approver decides. With none chosen, another admin does.",
    )
    marked = forms.CharField(
        label="Arguments that say where data goes",
        max_length=1000,
        required=False,
        help_text="Such as channel or body.account, separated by commas. A call asks if outside "
        "text chose their value. URLs and mail addresses count without being listed.",
    )

    class Meta:
        help_texts = {"approval": "Whoever holds a public link can decide without signing in."}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        dict[str, Any](self.fields)["deciders"].offer(self.actor, self.instance.approvers.all())
        written = self.instance.rule.as_written()
        self.initial.update({field: written[name] or "" for field, name in RULE_FIELDS.items()})
        self.initial["marked"] = ", ".join(self.instance.destinations)

    def clean_marked(self) -> list[str]:
        tool = self.instance if isinstance(self.instance, ServerTool) else None
        try:
            names = clean_destinations(self.cleaned_data["marked"].split(","))
            schema = (tool or embedded_tools()[self.instance.name]).input_schema
            require_arguments(set(names) - set(self.instance.destinations), schema)
        except Refused as refusal:
            raise forms.ValidationError(str(refusal)) from None
        return names

    def clean_condition(self) -> str:
        try:
            if text := self.cleaned_data["condition"]:
                check_condition(text)
        except Refused as refusal:
            raise forms.ValidationError(str(refusal)) from None
        return text

    def clean_deadline(self) -> timedelta | None:
        try:
            text = self.cleaned_data["deadline"]
            return parse_time_to_decide(text) if text else None
        except Refused as refusal:
            raise forms.ValidationError(str(refusal)) from None

    def clean(self) -> None:
        super().clean()
        is_typed = any(self.cleaned_data.get(e) and e in self.changed_data for e in RULE_FIELDS)
        if is_typed and self.cleaned_data.get("approval") == Approval.NONE:
            self.add_error("approval", "A rule counts only for a tool that needs approval.")

    @property
    def rule(self) -> Rule:
        return Rule(**{name: self.cleaned_data[field] for field, name in RULE_FIELDS.items()})


class ApproversForm(forms.Form):
    approvers = MembersField(help_text=APPROVERS_HELP)


class ToolSettingAdmin(SwitchableAdmin):
    may = ("change",)
    form = ToolSettingForm
    readonly_fields = ("about", "switch_state")
    list_per_page = 100
    actions = ("ask", "ask_by_link", "do_not_ask", "set_approvers", *SwitchableAdmin.actions)

    def get_queryset(self, request: MemberRequest) -> QuerySet[Any]:
        return super().get_queryset(request).prefetch_related("approvers__user")

    def get_fieldsets(self, request: MemberRequest, obj: Any = None) -> Any:
        folded = () if obj and obj.rule != Rule() else ("collapse",)
        return [
            (None, {"fields": (*self.readonly_fields, "approval", "deciders", "marked")}),
            ("Approval rule", {"fields": tuple(RULE_FIELDS), "classes": folded}),
        ]

    @admin.display(description="approval", ordering="approval")
    def approval_state(self, tool: Any) -> str:
        if tool.approval == Approval.NONE:
            return badge(tool.get_approval_display())
        approvers = ", ".join(sorted(map(str, tool.approvers.all())))
        asks = badge(tool.get_approval_display(), "warning")
        return two_lines(
            asks, " · ".join(filter(None, [approvers and f"by {approvers}", str(tool.rule)]))
        )

    def switch(self, actor: Member, obj: Any, enabled: bool) -> None:
        change_tool_setting(actor, obj, enabled=enabled)

    def save_model(self, request: MemberRequest, obj: Any, form: Any, change: bool) -> None:
        stored, approvers = self.get_object(request, obj.pk), form.cleaned_data["deciders"]
        # Naming approvers or arguments alone is no choice of whether the tool asks.
        only_names = form.changed_data and set(form.changed_data) <= {"deciders", "marked"}
        change_tool_setting(
            request.member,
            stored,
            approval=None if only_names else obj.approval,
            approvers=approvers,
            rule=form.rule,
            destinations=form.cleaned_data["marked"],
        )

    @admin.action(description="Require approval")
    def ask(self, request: MemberRequest, chosen: QuerySet[Any]) -> None:
        self._change_all(request, chosen, approval=Approval.REQUIRED.value)

    @admin.action(description="Require approval, also by public link")
    def ask_by_link(self, request: MemberRequest, chosen: QuerySet[Any]) -> None:
        self._change_all(request, chosen, approval=Approval.PUBLIC.value)

    @admin.action(description="Run without asking")
    def do_not_ask(self, request: MemberRequest, chosen: QuerySet[Any]) -> None:
        self._change_all(request, chosen, approval=Approval.NONE.value)

    @admin.action(description="Set approvers…")
    def set_approvers(self, request: MemberRequest, chosen: QuerySet[Any]) -> HttpResponse | None:
        form = ApproversForm(request.POST if "confirmed" in request.POST else None)
        dict[str, Any](form.fields)["approvers"].offer(request.member)
        stored = {str(tool): [each.email for each in tool.approvers.all()] for tool in chosen}
        unseen = changed_since(form.data, stored)
        theirs = {f"approvers of {name}": ", ".join(stored[name]) for name in unseen}
        attach_guard(form, stored, theirs)
        if form.is_valid():
            self._change_all(request, chosen, approvers=list(form.cleaned_data["approvers"]))
            return None
        selection = [
            (name, each) for name in SELECTION_FIELDS for each in request.POST.getlist(name)
        ]
        return confirmation_page(
            request,
            f"Approvers for {self.describe_selection(list(chosen))}",
            "They replace the present ones, and count where a tool needs approval.",
            "Set approvers",
            request.get_full_path(),
            form=form,
            hidden=[*selection, ("confirmed", "yes")],
        )

    @transaction.atomic
    def _change_all(self, request: MemberRequest, chosen: QuerySet[Any], **setting: Any) -> None:
        for tool in chosen:
            change_tool_setting(request.member, tool, **setting)
        messages.success(request, f"Saved {self.describe_selection(list(chosen))}.")


@admin.register(ServerTool)
class ServerToolAdmin(ToolSettingAdmin):
    route = "tools"
    navigation = NavigationEntry("Building blocks", 60, "Tools", "tool")
    intro = "A setting here holds for every agent, script and gateway call. Tick tools to set many."
    when_empty = "Add a server and connect an account, and its tools appear here."
    organization_path = "server__organization"
    list_display = ("tool", "server", "marked", "approval_state", "switch_state")
    list_filter = (ServerFilter, "approval", SwitchFilter)
    search_fields = ("name", "title", "description", "server__name", "server__slug")
    ordering = ("server__name", "name")
    about = column("description", "description", empty="The server gives none.")
    marked = column("marked as", "marked_as", sortable=False)

    def get_queryset(self, request: MemberRequest) -> QuerySet[Any]:
        tools = super().get_queryset(request).filter(listed=True).select_related("server")
        return tools.defer("input_schema", "output_schema")

    @admin.display(description="tool", ordering="name")
    def tool(self, tool: ServerTool) -> str:
        return two_lines(tool.name, Truncator(tool.description).chars(80))


@admin.register(EmbeddedToolSetting)
class EmbeddedToolAdmin(ToolSettingAdmin):
    route = "embedded-tools"
    navigation = NavigationEntry("Building blocks", 70, "Embedded tools", "code")
    intro = "The tools that Pinkfish itself provides. They take the same settings as a server’s."
    list_display = ("tool", "approval_state", "switch_state")
    list_filter = ("approval", SwitchFilter)
    search_fields = ("name",)
    ordering = ("name",)

    def get_queryset(self, request: MemberRequest) -> QuerySet[Any]:
        present = embedded_tool_settings(request.member.organization)
        return super().get_queryset(request).filter(pk__in=present)

    @admin.display(description="tool", ordering="name")
    def tool(self, setting: EmbeddedToolSetting) -> str:
        return two_lines(embedded_tools()[setting.name].title, setting.name)

    @admin.display(description="description")
    def about(self, setting: EmbeddedToolSetting) -> str:
        return embedded_tools()[setting.name].description
