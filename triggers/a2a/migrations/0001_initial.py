import uuid

import django.db.models.deletion
from django.db import migrations, models

import core.db.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("runs", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Exchange",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="a2a",
                        serialize=False,
                        to="runs.run",
                    ),
                ),
                ("context_id", models.CharField(max_length=200)),
                (
                    "history",
                    core.db.fields.ExactJSONField(blank=True, default=list, editable=False),
                ),
            ],
        ),
        migrations.CreateModel(
            name="OutsideCaller",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("digest", models.CharField(max_length=64)),
                ("issuer", models.CharField(max_length=500)),
                ("subject", models.CharField(max_length=500)),
                ("last_call_at", models.DateTimeField(auto_now=True)),
                (
                    "member",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.member",
                    ),
                ),
            ],
            options={
                "ordering": ["-last_call_at"],
            },
        ),
    ]
