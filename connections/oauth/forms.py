from django import forms
from django.core.validators import RegexValidator

from connections.models.oauth import ProviderExceptions

PLAIN = RegexValidator(r"\A[ -~]*\Z", "Use one line of plain ASCII.")


class StartForm(forms.Form):
    name = forms.CharField(required=False, max_length=100)
    connection = forms.UUIDField(required=False)


class ClientForm(forms.Form):
    # The provider that the page showed, so that the secret goes to none but that one.
    issuer = forms.CharField(widget=forms.HiddenInput)
    client_id = forms.CharField(label="Client ID", max_length=1000, validators=[PLAIN])
    secret = forms.CharField(
        label="Client secret",
        required=False,
        max_length=4000,
        validators=[PLAIN],
        widget=forms.PasswordInput(attrs={"autocomplete": "new-password"}),
        help_text="Stored encrypted and never shown again. Leave empty to keep the stored one.",
    )
    scopes = forms.CharField(
        required=False,
        max_length=2000,
        help_text="Separated by spaces. Leave empty to ask for those that the server names.",
    )

    def clean_scopes(self) -> str:
        scopes = " ".join(self.cleaned_data["scopes"].replace(",", " ").split())
        PLAIN(scopes)
        return scopes


class ExceptionsForm(forms.ModelForm):
    class Meta:
        model = ProviderExceptions
        fields = ["issuer", "assume_pkce"]
