from typing import Any

from allauth.account import forms as allauth
from django import forms
from django.conf import settings
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError

from accounts.joining.first_admin import declared_admins
from accounts.models import User
from accounts.sign_in.email_ownership import reclaim_address

PASSWORD_HELP = f"At least {settings.PINKFISH_MIN_PASSWORD_LENGTH} characters, and hard to guess."


class NameForm(forms.Form):
    name = forms.CharField(
        label="Your name",
        max_length=100,
        required=False,
        widget=forms.TextInput({"autocomplete": "name"}),
    )


class NewPasswordForm(NameForm):
    password = forms.CharField(
        max_length=1000,
        strip=False,
        help_text=PASSWORD_HELP,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )

    def __init__(self, *args: Any, email: str = "", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.address = email

    def clean_password(self) -> str:
        given = self.cleaned_data
        person = User(email=given.get("email", self.address), name=given.get("name", ""))
        validate_password(given["password"], person)
        return given["password"]


class SetupForm(NewPasswordForm):
    organization = forms.CharField(max_length=100, help_text="Your company or team.")
    email = forms.EmailField(max_length=254, widget=forms.EmailInput({"autocomplete": "username"}))

    field_order = ["organization", "name", "email", "password"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.admins = list(dict.fromkeys(admin.email for admin in declared_admins()))
        if self.admins:
            del self.fields["organization"]
            self.initial["email"] = self.admins[0]

    def clean_email(self) -> str:
        email = User.objects.normalize_email(self.cleaned_data["email"])
        if self.admins and email not in self.admins:
            raise ValidationError(f"Enter the address of an admin: {', '.join(self.admins)}.")
        return email


class OrganizationForm(forms.Form):
    name = forms.CharField(max_length=100, widget=forms.TextInput({"autofocus": True}))


class ResetPasswordKeyForm(allauth.ResetPasswordKeyForm):
    def save(self) -> None:
        # The link came by mail, which shows whose address it is.
        reclaim_address(self.user, self.cleaned_data["password1"])
