from django.db import transaction

from accounts.audit import Actor, audit
from accounts.models import Member
from core.errors import Refused
from tools.resources.models import Resource

SETTINGS = ["name", "description", "run_can_write"]


@transaction.atomic
def create_resource(actor: Actor, resource: Resource) -> Resource:
    resource.save()
    audit(actor, "created", resource, kind=resource.kind, run_can_write=resource.run_can_write)
    return resource


@transaction.atomic
def change_resource(actor: Actor, resource: Resource) -> None:
    resource.save(update_fields=SETTINGS)
    audit(actor, "changed", resource, run_can_write=resource.run_can_write)


@transaction.atomic
def delete_resource(actor: Actor, resource: Resource) -> None:
    audit(actor, "deleted", resource)
    resource.delete()


def check_may_write(member: Member, resource: Resource) -> None:
    if not resource.is_writable_by(member):
        raise Refused(
            f"You may only read “{resource}”. Ask someone who manages it to let you write to it."
        )


def lock_for_writing(member: Member, resource: Resource) -> Resource:
    """Lock it and return it afresh, so that two writers cannot pass a limit together.

    Raises `Refused` if it is gone or `member` may not write to it.
    """
    locked = Resource.objects.select_for_update(no_key=True).filter(pk=resource.pk).first()
    if locked is None:
        raise Refused(f"“{resource}” was deleted.")
    check_may_write(member, locked)
    return locked
