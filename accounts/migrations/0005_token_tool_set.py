from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("accounts", "0004_knowledge_scope")]

    operations = [
        migrations.AddField(
            model_name="token",
            name="tool_set_id",
            field=models.UUIDField(editable=False, null=True),
        ),
    ]
