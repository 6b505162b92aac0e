from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("chat_apps", "0003_repliers_and_accounts")]

    operations = [migrations.RenameField("chatthread", "stirred", "has_new_work")]
