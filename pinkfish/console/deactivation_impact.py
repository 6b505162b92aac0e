"""What stops with a member, beside the agents, workflows and triggers that `impact_of` finds."""

from django.db.models import QuerySet

from accounts.change_impact import Breakage
from accounts.models import Member
from tools.models import Approval, EmbeddedToolSetting, ServerTool
from triggers.lifecycle.deactivation import with_key_made_by


def open_invitations(admin: Member) -> list[Breakage]:
    return [
        Breakage("invitation", each.email, why=f"{admin} sent it")
        for each in admin.organization.invitations.open().filter(invited_by=admin)
    ]


def tools_without_approver(leaver: Member) -> list[Breakage]:
    organization = leaver.organization
    others = organization.members.active().exclude(pk=leaver.pk)
    settings: list[QuerySet] = [
        ServerTool.objects.filter(server__organization=organization, listed=True),
        EmbeddedToolSetting.objects.filter(organization=organization),
    ]
    return [
        Breakage("tool", str(tool), why=f"{leaver} is its only approver. Name another first")
        for tools in settings
        for tool in tools.filter(enabled=True, approvers=leaver)
        .exclude(approval=Approval.NONE)
        .exclude(approvers__in=others)
    ]


def keys_of_colleagues(leaver: Member) -> list[Breakage]:
    return [
        Breakage("trigger", each.name, why=f"{leaver} made its key, which will be revoked")
        for each in with_key_made_by(leaver)
    ]
