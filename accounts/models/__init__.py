from accounts.models import invitations, submits, tokens  # noqa: F401
from accounts.models.audit import AuditEntry
from accounts.models.people import Member, Organization, Team, User
from accounts.models.shareable import Level, Shareable

__all__ = ["AuditEntry", "Level", "Member", "Organization", "Shareable", "Team", "User"]
