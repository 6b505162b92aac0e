from django.db import migrations

import core.db.fields


class Migration(migrations.Migration):
    dependencies = [
        ("workflows", "0004_machine_edits"),
    ]

    operations = [
        migrations.AddField(
            model_name="workflowrun",
            name="samples",
            field=core.db.fields.ExactJSONField(blank=True, editable=False, null=True),
        ),
    ]
