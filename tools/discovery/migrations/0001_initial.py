import django.db.models.deletion
from django.db import migrations, models

import core.db.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Revisions",
            fields=[
                (
                    "organization",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="accounts.organization",
                    ),
                ),
                ("vectors", models.PositiveBigIntegerField(default=0)),
                ("traces", models.PositiveBigIntegerField(default=0)),
                ("resets", models.PositiveBigIntegerField(default=0)),
            ],
            options={
                "verbose_name_plural": "revisions",
            },
        ),
        migrations.CreateModel(
            name="StoredVector",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("document_id", models.CharField(max_length=400)),
                ("kind", models.CharField(max_length=12)),
                ("fingerprint", models.CharField(max_length=64)),
                (
                    "document",
                    core.db.fields.ExactJSONField(blank=True, editable=False, null=True),
                ),
                ("vector", models.BinaryField(null=True)),
                (
                    "organization",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.organization",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("vector", None)), fields=["id"], name="vector_wanted"
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("organization", "document_id"), name="stored_vector"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Trace",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("document_id", models.CharField(max_length=400)),
                ("model_identity", models.CharField(max_length=16)),
                ("vector", models.BinaryField()),
                ("revision", models.PositiveBigIntegerField(default=0)),
                (
                    "member",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.member",
                    ),
                ),
                (
                    "organization",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.organization",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["organization", "revision"], name="trace_revision"),
                    models.Index(fields=["organization", "document_id"], name="trace_document"),
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("member", "document_id"), name="trace")
                ],
            },
        ),
    ]
