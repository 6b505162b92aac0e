import uuid

import django.db.models.deletion
from django.db import migrations, models

import approvals.models
import core.db.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Pause",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("approval", "Approval"),
                            ("question", "Question"),
                            ("connection", "Connection"),
                        ],
                        max_length=12,
                    ),
                ),
                ("job", models.CharField(max_length=80)),
                ("key", models.CharField(max_length=400)),
                ("subject", models.CharField(blank=True, max_length=80)),
                ("title", models.CharField(max_length=300)),
                (
                    "details",
                    core.db.fields.ExactJSONField(blank=True, default=dict, editable=False),
                ),
                ("allow_public_access", models.BooleanField(default=False)),
                ("expires_at", models.DateTimeField(default=approvals.models.decision_deadline)),
                (
                    "email_due_at",
                    models.DateTimeField(default=approvals.models.unwatched_from, null=True),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("PENDING", "Pending"),
                            ("APPROVED", "Approved"),
                            ("REJECTED", "Rejected"),
                            ("EXPIRED", "Expired"),
                            ("ANSWERED", "Answered"),
                        ],
                        default="PENDING",
                        max_length=10,
                    ),
                ),
                (
                    "answer",
                    core.db.fields.ExactJSONField(blank=True, editable=False, null=True),
                ),
                ("reason", models.TextField(blank=True)),
                ("decided_by", models.CharField(blank=True, max_length=254)),
                ("decided_at", models.DateTimeField(blank=True, null=True)),
                (
                    "approvers",
                    models.ManyToManyField(blank=True, related_name="+", to="accounts.member"),
                ),
                (
                    "emailed",
                    models.ManyToManyField(blank=True, related_name="+", to="accounts.member"),
                ),
                (
                    "member",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="pauses",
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
            options={
                "verbose_name": "approval",
                "ordering": ["created_at"],
                "indexes": [
                    models.Index(fields=["job", "key"], name="approvals_p_job_382c4c_idx"),
                    models.Index(
                        condition=models.Q(("status", "PENDING")),
                        fields=["expires_at"],
                        name="pause_expiry",
                    ),
                    models.Index(
                        fields=["member", "status"], name="approvals_p_member__da5f3e_idx"
                    ),
                    models.Index(
                        fields=["member", "-created_at"], name="approvals_p_member__23e931_idx"
                    ),
                ],
            },
        ),
    ]
