"""Having a person's open pages read their access again as soon as a sign-in may have ended.

Streamed text is passed on with no query, so they would otherwise get it until their next poll.
"""

from typing import Any

from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.models import Session
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver

from accounts.models import User
from core.web.live_updates import notify_pages


def sign_in_group(user_id: object) -> str:
    return f"sign-in.{user_id}"


@receiver(post_delete, sender=Session)
def notify_of_sign_out(instance: Session, **_: Any) -> None:
    if user_id := instance.get_decoded().get(SESSION_KEY):
        notify_pages(sign_in_group(user_id))


@receiver(post_save, sender=User)
def notify_of_new_password(instance: User, update_fields: Any, **_: Any) -> None:
    if "password" in (update_fields or ["password"]):
        notify_pages(sign_in_group(instance.pk))
