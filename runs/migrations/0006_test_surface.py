from django.db import migrations, models

SURFACES = [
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
    ("gateway", "Gateway"),
    ("test", "Test"),
]


class Migration(migrations.Migration):
    dependencies = [("runs", "0005_replaced_runs")]

    operations = [
        migrations.AlterField(
            model_name=model,
            name="surface",
            field=models.CharField(choices=SURFACES, max_length=20),
        )
        for model in ("conversation", "run")
    ]
