"""What a browser may say about a server. A command is never among it."""

from typing import Any

from django import forms

from connections.models import Server


class HiddenQueryForm(forms.ModelForm):
    """Some servers take a secret in the query, so no form shows it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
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


class NewServerForm(ServerForm):
    for_everyone = forms.BooleanField(
        label="Share with the whole organization",
        help_text="Otherwise it is yours until you share it. Each person connects an account.",
        required=False,
    )
