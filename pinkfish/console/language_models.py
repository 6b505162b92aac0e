"""Models. A key can be entered and replaced here, but never read."""

from decimal import Decimal
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import OuterRef, QuerySet, Subquery, Sum
from django.db.models.functions import TruncMonth
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html, format_html_join

from accounts.access import MemberRequest
from accounts.models import Member
from agents.costs.budgets import MAX_BUDGET_TOKENS, set_budget
from agents.costs.prices import find_price
from agents.llm.actions import (
    MAX_HEADER_CHARACTERS,
    add_language_model,
    change_language_model,
    check_language_model,
    delete_language_model,
    make_default_model,
)
from agents.llm.messages import ModelError
from agents.models import Agent, Budget, DailyUsage, LanguageModel
from agents.models.costs import this_month
from agents.models.language_model import PRICES
from core.money import plain_number
from core.web.stale_saves import ENTER_AGAIN
from pinkfish.console.base import (
    Button,
    ConsoleAdmin,
    ConsoleForm,
    NavigationEntry,
    admin_url,
    badge,
    two_lines,
)
from pinkfish.console.budgets import budget_badge, budget_meter

Provider = LanguageModel.Provider
HOSTED = set(Provider.values) - {Provider.OLLAMA, Provider.COMPATIBLE, Provider.AZURE}
MONTHS_SHOWN = 12
HELP = {
    "model": "The provider’s own name for it, exactly as its API documentation spells it. "
    "For Azure OpenAI, the name of your deployment.",
    "base_url": "Needed for Azure OpenAI, and for an OpenAI-compatible provider, where it usually "
    "ends in /v1. For a private "
    "address, such as Ollama’s, the operator must list the host in PINKFISH_OUTBOUND_ALLOW.",
    "name": "What builders see. Leave it empty to use the model’s name.",
    "context_tokens": "Longer conversations are shortened to fit. Leave it empty for 128,000, or "
    "for the size that Ollama reports.",
    "sees_images": "A model that can see gets attached pictures and scanned pages. Automatic "
    "sends them until the provider says that this model takes none.",
    "input_usd": "Your own prices, in US dollars per million tokens. Leave them empty for the "
    "bundled ones. For a model that costs nothing, enter 0.",
    "cache_read_usd": "Leave these two empty if cached tokens cost as much as other input.",
    "monthly_token_budget": "Runs on this model are refused once it is used up, until the next "
    "month (UTC). Leave it empty for no limit.",
}


class SecretTextarea(forms.Textarea):
    """Empty again when its form comes back with an error, as a password field is."""

    def format_value(self, value: Any) -> None:
        return None


class LanguageModelForm(ConsoleForm):
    api_key = forms.CharField(
        label="API key",
        required=False,
        widget=forms.PasswordInput(attrs={"autocomplete": "new-password"}),
        help_text="Stored encrypted, and never shown again. Ollama needs none.",
    )
    remove_key = forms.BooleanField(label="Remove the stored key", required=False)
    headers = forms.CharField(
        label="Extra headers",
        max_length=MAX_HEADER_CHARACTERS,
        required=False,
        widget=SecretTextarea(
            attrs={
                "rows": 2,
                "autocomplete": "off",
                "spellcheck": "false",
                "class": "vLargeTextField",
            }
        ),
        help_text="Sent with each request. One a line, such as “anthropic-workspace-id: wrkspc_…”. "
        "Stored encrypted, and never shown again.",
    )
    remove_headers = forms.BooleanField(label="Remove the stored headers", required=False)
    monthly_token_budget = forms.IntegerField(
        required=False, min_value=0, max_value=MAX_BUDGET_TOKENS
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["name"].required = False
        for name, text in HELP.items():
            self.fields[name].help_text = text
        if budget := Budget.objects.filter(model=self.instance.pk).first():
            self.initial["monthly_token_budget"] = budget.limit
        for name in PRICES:
            if (price := self.initial.get(name)) is not None:
                self.initial[name] = Decimal(plain_number(price))
        automatic = "Automatic"
        if self.instance.refused_images_as == self.instance.fingerprint:
            automatic += " (no: it has refused one)"
        choices = [("unknown", automatic), ("true", "Yes"), ("false", "No")]
        self.fields["sees_images"].widget.choices = choices
        if self.instance.sealed_api_key:
            self.fields["api_key"].help_text = (
                "A key is stored. Leave this empty to keep it. "
                "Another provider or base URL needs the key entered again."
            )
        if stored := self.instance.headers():
            self.fields["headers"].help_text = (
                f"Stored: {', '.join(stored)}. Leave this empty to keep them, or enter all of them "
                "again, one a line, as “name: value”."
            )
        if self.data.get("headers"):  # the form is shown again only after an error
            self.fields["headers"].help_text = ENTER_AGAIN

    def clean_headers(self) -> dict[str, str]:
        headers = {}
        for line in filter(str.strip, self.cleaned_data["headers"].splitlines()):
            name, colon, value = line.partition(":")
            if not colon or name.strip().lower() in headers:
                raise forms.ValidationError("Write each header once, on a line, as “name: value”.")
            headers[name.strip().lower()] = value.strip()
        return headers

    def clean(self) -> dict[str, Any]:
        super().clean()
        data = self.cleaned_data
        data["name"] = data.get("name") or data.get("model", "")[:100]
        keeps_key = self.instance.sealed_api_key and not data.get("remove_key")
        is_hosted = data.get("provider") in HOSTED and not data.get("base_url")
        if is_hosted and not (data.get("api_key") or keeps_key):
            self.add_error("api_key", "This provider needs an API key.")
        return data


@admin.register(LanguageModel)
class LanguageModelAdmin(ConsoleAdmin):
    route = "models"
    navigation = NavigationEntry("Building blocks", 40, "Models", "bolt")
    intro = "Agents run on the default model unless their builder chooses another."
    when_empty = (
        "Until you add one, agents use the built-in router, which is not a language model. "
        "You need an API key from OpenAI, Anthropic or Google, or a model server of your own."
    )
    may = ("add", "change", "delete")
    object_posts = ("test", "make_default")
    form = LanguageModelForm
    list_display = ("name", "source", "use", "status")
    readonly_fields = ("use_by_month", "price")
    can_save_and_test = True

    def get_fieldsets(self, request: MemberRequest, obj: Any = None) -> list[Any]:
        key = ["api_key", "remove_key"] if obj and obj.sealed_api_key else ["api_key"]
        headers = ["headers", "remove_headers"] if obj and obj.sealed_headers else ["headers"]
        optional = ["name", "context_tokens", "sees_images", "monthly_token_budget", *headers]
        return [
            (None, {"fields": ["provider", "model", *key, "base_url"]}),
            ("Optional", {"fields": [*optional, "use_by_month"] if obj else optional}),
            ("Price", {"fields": ["price", *PRICES] if obj else PRICES}),
        ]

    def get_queryset(self, request: MemberRequest) -> QuerySet[Any]:
        models = super().get_queryset(request)
        usage = DailyUsage.objects.filter(
            organization=OuterRef("organization"), day__gte=this_month(), model=OuterRef("pk")
        )
        return models.select_related("budget").annotate(
            used=Subquery(usage.values("model").annotate(all=Sum("tokens")).values("all")),
            default_id=Subquery(models.values("pk")[:1]),
        )

    @admin.display(description="provider")
    def source(self, model: LanguageModel) -> str:
        return two_lines(model.get_provider_display(), model.model)

    @admin.display(description="tokens this month")
    def use(self, model: Any) -> str:
        if budget := getattr(model, "budget", None):
            return budget_meter(budget)
        return two_lines(f"{model.used or 0:,}", "No budget")

    def status(self, model: Any) -> str:
        return format_html(
            '<span class="row">{}{}</span>',
            badge("Default", "accent") if model.pk == model.default_id else "",
            budget_badge(model.budget) if hasattr(model, "budget") else "",
        )

    @admin.display(description="price that applies")
    def price(self, model: LanguageModel) -> str:
        # A form with errors has written them into `model`.
        if (price := find_price(LanguageModel.objects.get(pk=model.pk))) is None:
            return two_lines("Unknown", "Enter a price, or its runs will show no cost.")
        return two_lines(price, f"Bundled: {price.listed_as}" if price.listed_as else "Your own")

    @admin.display(description="tokens used")
    def use_by_month(self, model: LanguageModel) -> str:
        usage = DailyUsage.objects.filter(organization=model.organization_id, model=model.pk)
        months = usage.values_list(TruncMonth("day")).annotate(Sum("tokens"))
        latest = sorted(months, reverse=True)[:MONTHS_SHOWN]
        rows = ((f"{month:%B %Y}", f"{tokens:,}") for month, tokens in latest)
        return format_html_join("", "<div>{}: {}</div>", rows) or "None yet"

    def buttons(self, request: MemberRequest, obj: Any) -> list[Button]:
        test = Button("Test", admin_url(obj, "test"), posts=True)
        default = Button("Make default", admin_url(obj, "make_default"), posts=True)
        return [test] if obj.pk == obj.default_id else [default, test]

    def save_model(self, request: MemberRequest, obj: Any, form: Any, change: bool) -> None:
        key, headers = form.cleaned_data["api_key"], form.cleaned_data["headers"]
        if change:
            removed = "" if form.cleaned_data.get("remove_key") else None
            kept = not (headers or form.cleaned_data.get("remove_headers"))
            change_language_model(request.member, obj, key or removed, None if kept else headers)
        else:
            obj.organization = request.member.organization
            add_language_model(request.member, obj, key, headers)
        set_budget(request.member, obj, form.cleaned_data["monthly_token_budget"])

    def changeform_view(self, request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        response = super().changeform_view(request, *args, **kwargs)
        # Only now that the form's transaction has ended.
        saved = getattr(response, "saved", None)
        if saved and "_test" in request.POST:
            return self.test(request, self.get_object(request, saved.pk))
        return response

    def response_post_save_change(self, request: MemberRequest, obj: Any) -> HttpResponse:
        response = super().response_post_save_change(request, obj)
        response.saved = obj
        return response

    response_post_save_add = response_post_save_change
    delete_action = staticmethod(delete_language_model)

    def test(self, request: MemberRequest, model: LanguageModel) -> HttpResponse:
        try:
            reply = check_language_model(request.member, model)
        except ModelError as error:
            messages.error(request, f"The test failed. {error}")
        else:
            messages.success(
                request, f"The model works. It called a tool, then answered: “{reply}”"
            )
        return redirect(admin_url(model))

    def make_default(self, request: MemberRequest, model: LanguageModel) -> HttpResponse:
        make_default_model(request.member, model)
        messages.success(request, f"“{model}” is now the default.")
        return redirect(self.list_url)

    def effect_of_deleting(self, actor: Member, obj: LanguageModel) -> tuple[str, None]:
        following = actor.organization.language_models.exclude(pk=obj.pk).first()
        instead = f"“{following}”" if following else "the built-in router"
        agents = Agent.with_coworker.filter(published__model=obj)
        effect = f"Its key is deleted too. Agents on the default model will use {instead}."
        if names := ", ".join(agents.values_list("name", flat=True)):
            effect += f" It is the chosen model of {names}, which will fail until given another."
        return effect, None
