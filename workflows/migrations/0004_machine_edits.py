from django.db import migrations

import core.db.fields


class Migration(migrations.Migration):
    dependencies = [
        ("workflows", "0003_cancelled_writes"),
    ]

    operations = [
        migrations.AddField(
            model_name="workflow",
            name="machine_edits",
            field=core.db.fields.ExactJSONField(blank=True, default=dict, editable=False),
        ),
    ]
