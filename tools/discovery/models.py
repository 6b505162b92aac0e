import uuid

from django.db import models
from django.db.models import F

from accounts.models import Member, Organization
from core.db.fields import ExactJSONField


class Revisions(models.Model):
    """Counts changes, so that one read tells a process whether its index is out of date."""

    organization = models.OneToOneField(
        Organization, models.CASCADE, primary_key=True, related_name="+"
    )
    vectors = models.PositiveBigIntegerField(default=0)
    traces = models.PositiveBigIntegerField(default=0)
    resets = models.PositiveBigIntegerField(default=0)  # times that traces were deleted

    class Meta:
        verbose_name_plural = "revisions"

    @classmethod
    def raise_count(cls, organization_id: uuid.UUID, field: str) -> None:
        cls.objects.get_or_create(organization_id=organization_id)
        cls.objects.filter(organization=organization_id).update(**{field: F(field) + 1})


class AboutDocument(models.Model):
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+")
    # The id of the thing, and for a tool `<id of its toolset>/<its own name>`.
    document_id = models.CharField(max_length=400)

    class Meta:
        abstract = True


class StoredVector(AboutDocument):
    kind = models.CharField(max_length=12)
    fingerprint = models.CharField(max_length=64)
    # A row holds its document until a worker replaces that with the vector.
    document = ExactJSONField(null=True)
    vector = models.BinaryField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["organization", "document_id"], name="stored_vector")
        ]
        indexes = [
            models.Index(fields=["id"], condition=models.Q(vector=None), name="vector_wanted")
        ]


class Trace(AboutDocument):
    """The requests after which one member used one tool, as a single vector."""

    member = models.ForeignKey(Member, models.CASCADE, related_name="+")
    model_identity = models.CharField(max_length=16)
    vector = models.BinaryField()
    # The organization's `Revisions.traces` at its last change.
    revision = models.PositiveBigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["member", "document_id"], name="trace")]
        indexes = [
            models.Index(fields=["organization", "revision"], name="trace_revision"),
            models.Index(fields=["organization", "document_id"], name="trace_document"),
        ]
