import uuid

import django.db.models.deletion
from django.db import migrations, models

import core.db.fields


class Migration(migrations.Migration):
    dependencies = [("gateway", "0002_tool_sets")]

    operations = [
        migrations.CreateModel(
            name="RelayedQuestion",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("job", models.CharField(db_index=True, max_length=80)),
                ("subject", models.CharField(blank=True, max_length=64)),
                ("questions", core.db.fields.ExactJSONField()),
                ("answers", core.db.fields.ExactJSONField(null=True)),
                ("reply", core.db.fields.ExactJSONField(null=True)),
                ("leased_until", models.DateTimeField()),
                (
                    "member",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.member",
                    ),
                ),
            ],
        ),
    ]
