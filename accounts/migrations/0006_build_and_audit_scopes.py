from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0005_token_tool_set"),
    ]

    operations = [
        migrations.AlterField(
            model_name="token",
            name="scope",
            field=models.CharField(
                choices=[
                    ("gateway", "MCP gateway"),
                    ("api", "REST API"),
                    ("approve", "Deciding approvals"),
                    ("knowledge", "Filling knowledge bases"),
                    ("build", "Drafting agents and workflows"),
                    ("audit", "Reading the audit feed"),
                ],
                max_length=10,
            ),
        ),
        # In two steps, so that the tokens which exist get False.
        migrations.AddField(
            model_name="token",
            name="reaches_coworker",
            field=models.BooleanField(default=False, editable=False),
        ),
        migrations.AlterField(
            model_name="token",
            name="reaches_coworker",
            field=models.BooleanField(default=True, editable=False),
        ),
    ]
