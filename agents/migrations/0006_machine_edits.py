from django.db import migrations

import core.db.fields


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0005_prices"),
    ]

    operations = [
        migrations.AddField(
            model_name="agent",
            name="machine_edits",
            field=core.db.fields.ExactJSONField(blank=True, default=dict, editable=False),
        ),
    ]
