import time

from django.db import transaction

from accounts.audit import Actor, audit
from accounts.models import Member
from core.errors import Refused
from tools.resources.models import RecordImport, Resource, StoredRecord

SETTINGS = ["name", "description", "run_can_write"]

DELETED_AT_ONCE = 2_500
# Between two batches. A writer of another process finds SQLite free only by trying again.
PAUSE_SECONDS = 0.01


@transaction.atomic
def create_resource(actor: Actor, resource: Resource) -> Resource:
    resource.save()
    audit(actor, "created", resource, kind=resource.kind, run_can_write=resource.run_can_write)
    return resource


@transaction.atomic
def change_resource(actor: Actor, resource: Resource) -> None:
    resource.save(update_fields=SETTINGS)
    audit(actor, "changed", resource, run_can_write=resource.run_can_write)


def delete_resource(actor: Actor, resource: Resource) -> None:
    if resource.all_records.order_by()[DELETED_AT_ONCE:].exists():
        _empty_datastore(actor, resource)
    with transaction.atomic():
        audit(actor, "deleted", resource)
        resource.delete()


def _empty_datastore(actor: Actor, datastore: Resource) -> None:
    """To its readers it is empty at once. Other writers get their turn between the batches."""
    locking = Resource.objects.select_for_update(no_key=True).filter(pk=datastore.pk)
    with transaction.atomic():
        if (locked := locking.first()) is None:
            return
        RecordImport.objects.filter(resource=locked).delete()
        fresh = locked.revision + 1
        # Should this process die, the background sweep deletes the rest.
        locking.update(
            revision=fresh, generation=fresh, record_count=0, record_size=0, has_leftovers=True
        )
        audit(actor, "records_replaced", locked, count=0)
    batch = datastore.all_records.filter(generation__lt=fresh).order_by().values("pk")
    while True:
        with transaction.atomic():
            locking.first()
            if not StoredRecord.objects.filter(pk__in=batch[:DELETED_AT_ONCE]).delete()[0]:
                return
        time.sleep(PAUSE_SECONDS)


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
