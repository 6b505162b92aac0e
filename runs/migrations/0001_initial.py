import uuid

import django.db.models.deletion
from django.db import migrations, models

import core.db.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("agents", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Conversation",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "surface",
                    models.CharField(
                        choices=[
                            ("chat", "Chat"),
                            ("preview", "Preview"),
                            ("api", "API"),
                            ("workflow", "Workflow"),
                            ("schedule", "Schedule"),
                            ("webhook", "Webhook"),
                            ("email", "Email"),
                            ("app_event", "App event"),
                            ("agent_api", "Agent API"),
                            ("slack", "Slack"),
                            ("teams", "Teams"),
                            ("a2a", "A2A"),
                        ],
                        max_length=20,
                    ),
                ),
                ("participant", models.CharField(blank=True, max_length=320)),
                ("title", models.CharField(blank=True, max_length=100)),
                (
                    "picks",
                    core.db.fields.ExactJSONField(blank=True, default=dict, editable=False),
                ),
                ("updated_at", models.DateTimeField(auto_now=True)),
                (
                    "agent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="conversations",
                        to="agents.agent",
                    ),
                ),
                (
                    "member",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="conversations",
                        to="accounts.member",
                    ),
                ),
            ],
            options={
                "ordering": ["-updated_at"],
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("started_by", models.CharField(max_length=320)),
                (
                    "surface",
                    models.CharField(
                        choices=[
                            ("chat", "Chat"),
                            ("preview", "Preview"),
                            ("api", "API"),
                            ("workflow", "Workflow"),
                            ("schedule", "Schedule"),
                            ("webhook", "Webhook"),
                            ("email", "Email"),
                            ("app_event", "App event"),
                            ("agent_api", "Agent API"),
                            ("slack", "Slack"),
                            ("teams", "Teams"),
                            ("a2a", "A2A"),
                        ],
                        max_length=20,
                    ),
                ),
                ("attended", models.BooleanField(default=True)),
                ("program", models.CharField(default="agent", max_length=20)),
                ("title", models.CharField(max_length=100)),
                ("position", models.PositiveIntegerField(default=0)),
                (
                    "picks",
                    core.db.fields.ExactJSONField(blank=True, default=dict, editable=False),
                ),
                (
                    "versions",
                    core.db.fields.ExactJSONField(blank=True, editable=False, null=True),
                ),
                (
                    "input",
                    core.db.fields.ExactJSONField(blank=True, default=dict, editable=False),
                ),
                (
                    "output",
                    core.db.fields.ExactJSONField(blank=True, editable=False, null=True),
                ),
                ("error", models.TextField(blank=True)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("waiting", "Waiting"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("lease", models.UUIDField(null=True)),
                ("due_at", models.DateTimeField(null=True)),
                ("wake_requested", models.BooleanField(default=False)),
                ("lapses", models.PositiveSmallIntegerField(default=0)),
                ("event_count", models.PositiveIntegerField(default=0)),
                ("input_tokens", models.PositiveBigIntegerField(default=0)),
                ("output_tokens", models.PositiveBigIntegerField(default=0)),
                ("active_seconds", models.FloatField(default=0)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="runs",
                        to="agents.agent",
                    ),
                ),
                (
                    "conversation",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="runs",
                        to="runs.conversation",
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
                (
                    "run_as",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="runs",
                        to="accounts.member",
                    ),
                ),
                (
                    "version",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="agents.agentversion",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("status", "Status"),
                            ("text", "Text"),
                            ("restart", "Restart"),
                            ("call", "Call"),
                            ("pause", "Pause"),
                            ("skip", "Skip"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "data",
                    core.db.fields.ExactJSONField(blank=True, default=dict, editable=False),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="events",
                        to="runs.run",
                    ),
                ),
            ],
            options={
                "ordering": ["number"],
            },
        ),
        migrations.CreateModel(
            name="Turn",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("thread", models.CharField(blank=True, max_length=400)),
                ("number", models.PositiveIntegerField()),
                ("reply", core.db.fields.ExactJSONField(blank=True, editable=False)),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="turns",
                        to="runs.run",
                    ),
                ),
            ],
            options={
                "ordering": ["number"],
            },
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                fields=["member", "surface", "-updated_at"], name="runs_conver_member__277a30_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["organization", "-created_at"], name="runs_run_organiz_73de5a_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["organization", "status", "-created_at"], name="runs_run_organiz_a9fd48_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["organization", "surface", "-created_at"],
                name="runs_run_organiz_a1a354_idx",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["run_as", "-created_at"], name="runs_run_run_as__3622e2_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["agent", "-created_at"], name="runs_run_agent_i_64687a_idx"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["agent", "run_as", "-created_at"], name="runs_run_agent_i_142805_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["status", "due_at"], name="runs_run_status_160da7_idx"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["finished_at"], name="runs_run_finishe_bbcf26_idx"),
        ),
        migrations.AddConstraint(
            model_name="event",
            constraint=models.UniqueConstraint(fields=("run", "number"), name="event_number"),
        ),
        migrations.AddConstraint(
            model_name="turn",
            constraint=models.UniqueConstraint(fields=("run", "thread", "number"), name="turn_key"),
        ),
    ]
