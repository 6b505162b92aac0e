"""The form submits that were carried out. See `accounts.submit_once`."""

from django.db import models


class Submit(models.Model):
    """Both responses are encrypted with a key that only an exact repeat of the request has."""

    digest = models.CharField(max_length=64, primary_key=True)
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)
    answered_at = models.DateTimeField(null=True)
    # With its page and cookies, which may hold a secret. It is erased within minutes.
    whole_response = models.TextField(default="")
    # With neither. Empty where the response was a page.
    bare_response = models.TextField(default="")
