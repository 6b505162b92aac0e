"""Deleting a conversation used to leave its approvals' arguments behind."""

from typing import Any

from django.db import migrations


def erase_arguments(apps: Any, schema_editor: Any) -> None:
    runs = apps.get_model("runs", "Run").objects.filter(program="agent", conversation=None)
    # A run of an agent has a message until its conversation is deleted.
    jobs = [f"run.{run.pk}" for run in runs.only("input").iterator() if not run.input]
    for job in jobs:
        for pause in apps.get_model("approvals", "Pause").objects.filter(job=job):
            kept = {name: pause.details.get(name) for name in ("tool", "server", "connection")}
            pause.details, pause.subject, pause.reason = kept, "", ""
            pause.save(update_fields=["details", "subject", "reason"])


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0002_allowed_chats_and_calls_not_run"),
        ("runs", "0001_initial"),
    ]

    operations = [migrations.RunPython(erase_arguments, migrations.RunPython.noop)]
