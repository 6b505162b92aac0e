"""What a browser may say about a server. A command is never among it."""

from typing import Any

from django import forms

from connections.models import ApiDescription, Server
from connections.rest.importing import proposed_settings


class HiddenQueryForm(forms.ModelForm):
    """Some servers take a secret in the query, so no form shows it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        auth = self.fields.get("auth")
        if isinstance(auth, forms.ChoiceField) and not self.instance.openapi:
            auth.choices = [(each.value, each.label) for each in Server.MCP_AUTHS]
        if url := self.fields.get("url"):
            url.required = True
            self.initial["url"] = self.instance.shown_url
            if self.instance.url != self.instance.shown_url:
                url.help_text += " Its query is hidden, and stays while you leave this as it is."

    def clean_url(self) -> str:
        url = self.cleaned_data["url"]
        return self.instance.url if url == self.instance.shown_url else url


class ServerForm(HiddenQueryForm):
    class Meta:
        model = Server
        fields = ["name", "url", "auth", "api_key_name", "description"]
        widgets = {
            "url": forms.TextInput({"placeholder": "https://example.com/mcp", "inputmode": "url"}),
            "description": forms.Textarea({"rows": 2}),
        }
        help_texts = {
            "url": "Streamable HTTP, or the older SSE.",
            "description": "Builders search it, and people read it when they connect.",
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.command:
            for name in ("url", "auth", "api_key_name"):
                del self.fields[name]


class ApiServerForm(ServerForm):
    """Until its base address is confirmed, it shows what the description proposes."""

    class Meta(ServerForm.Meta):
        fields = [
            *("name", "url", "auth", "api_key_in", "api_key_name"),
            *("authorization_url", "token_url", "scopes", "description"),
        ]
        labels = {"url": "Base address", "api_key_name": "Name of the header or parameter"}
        widgets = ServerForm.Meta.widgets | {"url": forms.TextInput({"inputmode": "url"})}
        help_texts = ServerForm.Meta.help_texts | {
            "url": "Calls and credentials go only here, whatever the description says later."
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not self.instance.url:
            stored = ApiDescription.objects.filter(server=self.instance)
            proposes = stored.values_list("proposes", flat=True).first()
            self.initial.update(proposed_settings(proposes or {}))

    def clean(self) -> None:
        super().clean()
        chosen = Server(openapi=self.instance.openapi, auth=self.data.get("auth", ""))
        for name in chosen.provider_urls:
            if self.cleaned_data.get(name) == "":
                self.add_error(name, "This sign-in needs it.")


class NewServerForm(ServerForm):
    for_everyone = forms.BooleanField(
        label="Share with the whole organization",
        help_text="Otherwise it is yours until you share it. Each person connects an account.",
        required=False,
    )
