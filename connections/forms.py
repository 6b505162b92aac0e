from django import forms

from connections.actions import MAX_NAME_LENGTH


class KeyForm(forms.Form):
    key = forms.CharField(
        label="API key",
        help_text="It is stored encrypted, and never shown again.",
        widget=forms.PasswordInput({"autocomplete": "off", "autofocus": True}),
    )


class NewKeyForm(KeyForm):
    name = forms.CharField(
        max_length=MAX_NAME_LENGTH, required=False, help_text="To tell your accounts apart."
    )


class NameForm(forms.Form):
    name = forms.CharField(max_length=MAX_NAME_LENGTH, widget=forms.TextInput({"autofocus": True}))
