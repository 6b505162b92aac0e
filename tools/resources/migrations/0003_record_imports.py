import uuid
from typing import Any

import django.db.models.deletion
from django.db import migrations, models

import core.db.fields
import core.db.stored_files


def count_records(apps: Any, schema_editor: Any) -> None:
    records = apps.get_model("resources", "StoredRecord").objects.order_by().values("resource")
    for held in list(records.annotate(count=models.Count("id"), total=models.Sum("size"))):
        apps.get_model("resources", "Resource").objects.filter(pk=held["resource"]).update(
            record_count=held["count"], record_size=held["total"]
        )


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0003_member_revoked_at"),
        ("resources", "0002_file_encodings"),
    ]

    operations = [
        migrations.CreateModel(
            name="RecordImport",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("name", models.CharField(max_length=200)),
                ("media_type", models.CharField(max_length=120)),
                ("size", models.PositiveBigIntegerField()),
                ("file", models.FileField(upload_to=core.db.stored_files.storage_path)),
                ("encoding", models.CharField(blank=True, default="", max_length=40)),
                ("source_url", models.TextField(blank=True, default="")),
                (
                    "options",
                    core.db.fields.ExactJSONField(blank=True, default=dict, editable=False),
                ),
                ("generation", models.PositiveBigIntegerField(null=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("reading", "Reading"),
                            ("storing", "Storing"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                        ],
                        default="reading",
                        max_length=10,
                    ),
                ),
                ("total_count", models.PositiveIntegerField(default=0)),
                ("stored_count", models.PositiveIntegerField(default=0)),
                ("notes", core.db.fields.ExactJSONField(blank=True, default=list, editable=False)),
                ("problem", models.TextField(blank=True)),
                ("lease", models.UUIDField(null=True)),
                ("lease_ends_at", models.DateTimeField(null=True)),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.RemoveConstraint(
            model_name="storedrecord",
            name="record_key",
        ),
        migrations.RemoveIndex(
            model_name="storedrecord",
            name="resources_s_resourc_526dc1_idx",
        ),
        migrations.AddField(
            model_name="resource",
            name="generation",
            field=models.PositiveBigIntegerField(default=0, editable=False),
        ),
        migrations.AddField(
            model_name="resource",
            name="has_leftovers",
            field=models.BooleanField(default=False, editable=False),
        ),
        migrations.AddField(
            model_name="resource",
            name="record_count",
            field=models.PositiveIntegerField(default=0, editable=False),
        ),
        migrations.AddField(
            model_name="resource",
            name="record_size",
            field=models.PositiveBigIntegerField(default=0, editable=False),
        ),
        migrations.AddField(
            model_name="storedrecord",
            name="generation",
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="storedrecord",
            name="revision",
            field=models.PositiveBigIntegerField(null=True),
        ),
        migrations.AlterField(
            model_name="storedrecord",
            name="resource",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="all_records",
                to="resources.resource",
            ),
        ),
        migrations.AddIndex(
            model_name="storedrecord",
            index=models.Index(fields=["resource", "generation", "id"], name="record_order"),
        ),
        migrations.AddIndex(
            model_name="storedrecord",
            index=models.Index(
                condition=models.Q(("revision__isnull", False)),
                fields=["resource", "revision"],
                name="record_puts",
            ),
        ),
        migrations.AddConstraint(
            model_name="storedrecord",
            constraint=models.UniqueConstraint(
                fields=("resource", "generation", "key"), name="record_keys"
            ),
        ),
        migrations.AddField(
            model_name="recordimport",
            name="member",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.member"
            ),
        ),
        migrations.AddField(
            model_name="recordimport",
            name="resource",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="resources.resource",
            ),
        ),
        migrations.RunPython(count_records, migrations.RunPython.noop),
    ]
