import uuid

import django.db.models.deletion
from django.db import migrations, models

import core.db.fields
import core.secrets


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="ChatThread",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("key", models.CharField(max_length=64)),
                (
                    "address",
                    core.db.fields.ExactJSONField(blank=True, default=dict, editable=False),
                ),
                ("is_direct", models.BooleanField()),
                ("active_at", models.DateTimeField()),
                ("initiator", models.TextField(blank=True)),
                ("owes_notice", models.BooleanField(default=False)),
                (
                    "held",
                    core.db.fields.ExactJSONField(blank=True, default=list, editable=False),
                ),
                (
                    "restarts",
                    core.db.fields.ExactJSONField(blank=True, default=dict, editable=False),
                ),
                ("lease", models.UUIDField(null=True)),
                ("due_at", models.DateTimeField(db_index=True, null=True)),
                ("stirred", models.BooleanField(default=False)),
                ("failures", models.PositiveIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Incoming",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=64)),
                ("is_click", models.BooleanField()),
                (
                    "content",
                    core.db.fields.ExactJSONField(blank=True, editable=False, null=True),
                ),
                ("sent_at", models.DateTimeField()),
                ("created_at", models.DateTimeField(auto_now_add=True, db_index=True)),
            ],
            options={
                "ordering": ["sent_at", "pk"],
            },
        ),
        migrations.CreateModel(
            name="Post",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("position", models.PositiveIntegerField()),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("text", "Text"),
                            ("pause", "Pause"),
                            ("pause_link", "Pause Link"),
                            ("pause_note", "Pause Note"),
                            ("agents", "Agents"),
                        ],
                        max_length=12,
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[("unsent", "Unsent"), ("open", "Open"), ("done", "Done")],
                        default="unsent",
                        max_length=10,
                    ),
                ),
                ("text", models.TextField(blank=True)),
                ("asker", models.TextField(blank=True)),
                (
                    "agents",
                    core.db.fields.ExactJSONField(blank=True, default=list, editable=False),
                ),
                ("tried_at", models.DateTimeField(null=True)),
                (
                    "sent",
                    core.db.fields.ExactJSONField(blank=True, editable=False, null=True),
                ),
            ],
            options={
                "ordering": ["position"],
            },
        ),
        migrations.CreateModel(
            name="Reply",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("asker", models.TextField()),
                ("seen", models.PositiveIntegerField(default=0)),
                ("posted", models.PositiveIntegerField(default=0)),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Bot",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("app_name", models.CharField(max_length=20)),
                ("enabled", models.BooleanField(default=True)),
                (
                    "shared_settings",
                    core.db.fields.ExactJSONField(blank=True, default=dict, editable=False),
                ),
                (
                    "sealed_secrets",
                    core.secrets.SealedField(blank=True, default="", editable=False),
                ),
                ("identified", models.CharField(blank=True, max_length=64)),
                ("workspace", models.TextField(blank=True)),
                ("workspace_name", models.TextField(blank=True)),
                ("bot_user", models.TextField(blank=True)),
                ("heard_at", models.DateTimeField(null=True)),
                ("problem", models.TextField(blank=True)),
                ("problem_at", models.DateTimeField(null=True)),
                (
                    "organization",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="bots",
                        to="accounts.organization",
                    ),
                ),
            ],
        ),
    ]
