"""Keeping what discovery holds in step with the things that it describes."""

from collections.abc import Collection
from typing import Any

from django.db.models import F
from django.db.models.signals import post_save
from django.dispatch import receiver

from accounts.models import Shareable
from connections.models import Server
from tools.discovery.models import StoredVector, Trace


@receiver(post_save, sender=Server)
def raise_tools_revision(
    instance: Server, created: bool, update_fields: Collection[str] | None, **_: Any
) -> None:
    """Have a server's tools indexed again, since its name and description are indexed with them."""
    if not created and {"slug", "name", "description"}.intersection(update_fields or ["name"]):
        Server.objects.filter(pk=instance.pk).update(tools_revision=F("tools_revision") + 1)
        instance.refresh_from_db(fields=["tools_revision"])


def delete_vectors(instance: Shareable, **_: Any) -> None:
    for model in (StoredVector, Trace):
        model.objects.filter(
            organization=instance.organization_id, document_id__startswith=str(instance.pk)
        ).delete()
