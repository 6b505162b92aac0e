import uuid

from django.conf import settings
from django.db import migrations, models

import core.db.fields
import core.slugs


def grant_model(name: str, holder: str, to: str) -> migrations.CreateModel:
    return migrations.CreateModel(
        name=name,
        fields=[
            (
                "id",
                models.BigAutoField(
                    auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                ),
            ),
            (
                "content_object",
                models.ForeignKey(
                    on_delete=models.CASCADE, related_name=f"{holder}_grants", to="gateway.toolset"
                ),
            ),
            (holder, models.ForeignKey(on_delete=models.CASCADE, to=to)),
            ("permission", models.ForeignKey(on_delete=models.CASCADE, to="auth.permission")),
        ],
        options={
            "abstract": False,
            "unique_together": {(holder, "permission", "content_object")},
        },
    )


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0005_token_tool_set"),
        ("auth", "0012_alter_user_first_name_max_length"),
        ("gateway", "0001_initial"),
        ("runs", "0004_gateway_surface"),
    ]

    operations = [
        migrations.CreateModel(
            name="ToolSet",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("slug", core.slugs.SlugField(blank=True, max_length=60)),
                ("name", models.CharField(max_length=100)),
                ("description", models.TextField(blank=True, max_length=2000)),
                ("tools", core.db.fields.ExactJSONField(blank=True, default=dict)),
                (
                    "organization",
                    models.ForeignKey(
                        on_delete=models.CASCADE,
                        related_name="%(class)ss",
                        to="accounts.organization",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        null=True,
                        on_delete=models.RESTRICT,
                        related_name="%(class)ss",
                        to="accounts.member",
                    ),
                ),
            ],
            options={
                "verbose_name": "tool set",
                "ordering": ["name"],
                "abstract": False,
                "default_permissions": ("run", "manage"),
                "constraints": [
                    models.UniqueConstraint(fields=("organization", "slug"), name="toolset_slug")
                ],
            },
        ),
        grant_model("ToolSetGroupGrant", "group", "auth.group"),
        grant_model("ToolSetUserGrant", "user", settings.AUTH_USER_MODEL),
        migrations.CreateModel(
            name="PendingRun",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("waiting_request", models.CharField(blank=True, max_length=64)),
                ("is_expected_back", models.BooleanField(default=False)),
                (
                    "run",
                    models.OneToOneField(on_delete=models.CASCADE, related_name="+", to="runs.run"),
                ),
            ],
        ),
    ]
