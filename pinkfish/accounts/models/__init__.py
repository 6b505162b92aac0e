from pinkfish.accounts.models import invitations, submits, tokens  # noqa: F401
from pinkfish.accounts.models.audit import AuditEntry
from pinkfish.accounts.models.people import Member, Organization, Team, User
from pinkfish.accounts.models.shareable import Level, Shareable

__all__ = ["AuditEntry", "Level", "Member", "Organization", "Shareable", "Team", "User"]
