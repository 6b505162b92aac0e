from django.db import models

from accounts.models import Member
from core.db.stored_files import FileRecord, delete_file_with_row


class Artifact(FileRecord):
    """A file that belongs to a run-as member, within one scope such as a conversation."""

    FOLDER = "artifacts"

    member = models.ForeignKey(Member, models.CASCADE, related_name="artifacts")
    scope = models.CharField(max_length=80, db_index=True)
    # The tool call that made it, if one did.
    call = models.ForeignKey("tools.ToolCall", models.SET_NULL, null=True, related_name="artifacts")

    class Meta:
        ordering = ["created_at"]


delete_file_with_row(Artifact)
