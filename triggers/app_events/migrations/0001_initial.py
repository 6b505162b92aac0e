from django.db import migrations, models

import core.db.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Poll",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("source", models.CharField(max_length=64)),
                ("connection_id", models.UUIDField(null=True)),
                ("due_at", models.DateTimeField(db_index=True, null=True)),
                (
                    "seen",
                    core.db.fields.ExactJSONField(blank=True, editable=False, null=True),
                ),
                ("checked_at", models.DateTimeField(null=True)),
                ("item_count", models.PositiveIntegerField(default=0)),
                ("problem", models.TextField(blank=True)),
            ],
        ),
    ]
