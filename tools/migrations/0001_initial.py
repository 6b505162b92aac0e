import uuid

import django.db.models.deletion
from django.db import migrations, models

import core.db.fields
import core.db.stored_files


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("connections", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="ToolCall",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("surface", models.CharField(max_length=20)),
                ("job", models.CharField(max_length=80)),
                ("key", models.CharField(max_length=400)),
                ("name", models.CharField(max_length=320)),
                ("title", models.CharField(max_length=320)),
                (
                    "arguments",
                    core.db.fields.ExactJSONField(blank=True, default=dict, editable=False),
                ),
                ("connection_id", models.UUIDField(null=True)),
                ("connection_name", models.CharField(blank=True, max_length=100)),
                ("repeatable", models.BooleanField(default=False)),
                (
                    "checkpoint",
                    core.db.fields.ExactJSONField(blank=True, editable=False, null=True),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("started", "Started"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("refused", "Refused"),
                            ("rejected", "Rejected"),
                            ("unknown", "Outcome unknown"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="waiting",
                        max_length=10,
                    ),
                ),
                (
                    "problem",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("tool", "Tool"),
                            ("arguments", "Arguments"),
                            ("connection", "Connection"),
                        ],
                        max_length=12,
                    ),
                ),
                (
                    "wire_result",
                    core.db.fields.ExactJSONField(blank=True, editable=False, null=True),
                ),
                ("summary", models.TextField(blank=True)),
                ("started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                ("digest", models.CharField(max_length=64, null=True)),
                ("leased_until", models.DateTimeField(null=True)),
                (
                    "member",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.member",
                    ),
                ),
                (
                    "organization",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.organization",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Artifact",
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
                ("scope", models.CharField(db_index=True, max_length=80)),
                (
                    "member",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="artifacts",
                        to="accounts.member",
                    ),
                ),
                (
                    "call",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="artifacts",
                        to="tools.toolcall",
                    ),
                ),
            ],
            options={
                "ordering": ["created_at"],
            },
        ),
        migrations.CreateModel(
            name="EmbeddedToolSetting",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=256)),
                ("enabled", models.BooleanField(default=True, verbose_name="on")),
                (
                    "approval",
                    models.CharField(
                        choices=[
                            ("none", "Runs without asking"),
                            ("required", "Needs approval"),
                            ("public", "Needs approval, also by public link"),
                        ],
                        default="none",
                        max_length=10,
                    ),
                ),
                (
                    "approvers",
                    models.ManyToManyField(
                        blank=True,
                        help_text="With none, the run-as member decides.",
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
                "verbose_name": "embedded tool",
                "constraints": [
                    models.UniqueConstraint(
                        fields=("organization", "name"), name="embedded_tool_name"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="ServerTool",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=256)),
                ("enabled", models.BooleanField(default=True, verbose_name="on")),
                (
                    "approval",
                    models.CharField(
                        choices=[
                            ("none", "Runs without asking"),
                            ("required", "Needs approval"),
                            ("public", "Needs approval, also by public link"),
                        ],
                        default="none",
                        max_length=10,
                    ),
                ),
                ("title", models.CharField(blank=True, max_length=200)),
                ("description", models.TextField(blank=True)),
                (
                    "input_schema",
                    core.db.fields.ExactJSONField(blank=True, default=dict, editable=False),
                ),
                (
                    "output_schema",
                    core.db.fields.ExactJSONField(blank=True, editable=False, null=True),
                ),
                (
                    "annotations",
                    core.db.fields.ExactJSONField(blank=True, default=dict, editable=False),
                ),
                ("listed", models.BooleanField(default=True)),
                (
                    "approvers",
                    models.ManyToManyField(
                        blank=True,
                        help_text="With none, the run-as member decides.",
                        related_name="+",
                        to="accounts.member",
                    ),
                ),
                (
                    "server",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tools",
                        to="connections.server",
                    ),
                ),
            ],
            options={
                "verbose_name": "tool",
                "ordering": ["id"],
                "indexes": [
                    models.Index(
                        condition=models.Q(("enabled", False)), fields=["server"], name="tool_off"
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("server", "name"), name="tool_name")
                ],
            },
        ),
        migrations.AddIndex(
            model_name="toolcall",
            index=models.Index(
                fields=["organization", "surface", "-created_at"],
                name="tools_toolc_organiz_54f4fb_idx",
            ),
        ),
        migrations.AddIndex(
            model_name="toolcall",
            index=models.Index(
                fields=["member", "surface", "-created_at"], name="tools_toolc_member__ffdda4_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="toolcall",
            index=models.Index(
                condition=models.Q(("finished_at", None)),
                fields=["status"],
                name="unfinished_calls",
            ),
        ),
        migrations.AddConstraint(
            model_name="toolcall",
            constraint=models.UniqueConstraint(fields=("job", "key"), name="call_key"),
        ),
        migrations.AddConstraint(
            model_name="toolcall",
            constraint=models.UniqueConstraint(
                condition=models.Q(("digest__isnull", False)),
                fields=("digest",),
                name="call_digest",
            ),
        ),
    ]
