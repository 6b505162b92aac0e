from typing import Any

from django.urls import path

from accounts.sockets import AccessLost, MemberConsumer
from approvals.inbox import count_approvals, inbox_version
from approvals.pauses import inbox_group


class InboxConsumer(MemberConsumer):
    _sent: dict[str, Any] | None = None

    def open(self, **route: Any) -> str:
        return inbox_group(self.member.user_id)

    def read(self) -> dict[str, Any] | None:
        member = self.viewers.select_related("user").first()
        if member is None:
            raise AccessLost
        count = count_approvals(member)
        before, self._sent = self._sent, {"count": count, "version": inbox_version(member)}
        return None if before == self._sent else self._sent


_inbox: Any = InboxConsumer.as_asgi()

socket_routes: list[Any] = [path("ws/approvals/", _inbox)]
