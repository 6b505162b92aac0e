import uuid

import django.db.models.deletion
from django.db import migrations, models

import core.db.fields


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0003_typed_answers_and_sight"),
        ("runs", "0006_test_surface"),
    ]

    operations = [
        migrations.CreateModel(
            name="StoredCase",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("position", models.PositiveIntegerField()),
                ("content", core.db.fields.ExactJSONField(blank=True, editable=False)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="test_cases",
                        to="agents.agent",
                    ),
                ),
            ],
            options={
                "verbose_name": "test case",
                "ordering": ["position"],
            },
        ),
        migrations.CreateModel(
            name="Trial",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("script", core.db.fields.ExactJSONField(blank=True, editable=False)),
                ("fingerprint", models.CharField(blank=True, db_index=True, max_length=64)),
                (
                    "conversation",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="trial",
                        to="runs.conversation",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
    ]
