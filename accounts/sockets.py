"""Sockets for a signed-in member. A socket outlives a sign-out, so its access is read afresh."""

from typing import Any

from django.contrib.sessions.backends.base import SessionBase
from django.contrib.sessions.models import Session
from django.db.models import Exists
from django.db.models.functions import Now
from django.http import QueryDict

from accounts.middleware import ORGANIZATION_FIELD, current_member
from accounts.models import Member
from accounts.models.people import MemberQuerySet
from accounts.sign_in.open_pages import sign_in_group
from accounts.sign_in.required_sign_on import is_signed_on
from core.errors import ControlFlow
from core.stages import in_stage
from core.web.live_updates import LiveConsumer

# Tells the page not to connect again.
ACCESS_LOST = 4403


class AccessLost(ControlFlow):
    """The viewer may not see this, or not any more."""


class MemberConsumer(LiveConsumer):
    member: Member
    session: SessionBase
    # Holds `member` for as long as they are active and signed in, for use inside other queries.
    viewers: MemberQuerySet

    def open(self, **route: Any) -> str:
        """Returns the group to follow, or raises `AccessLost`."""
        raise NotImplementedError

    def read(self) -> dict[str, Any] | None:
        """Returns the next message for the page, if it has one, or raises `AccessLost`."""
        raise NotImplementedError

    async def connect(self) -> None:
        try:
            group = await in_stage(self._sign_in)
        except AccessLost:
            # A refused handshake would look like a network fault, and the page would keep trying.
            await self.accept()
            await self.close(ACCESS_LOST)
        else:
            await self.follow(group, sign_in_group(self.member.user_id))

    def _sign_in(self) -> str:
        scope: Any = self.scope
        user, session = scope["user"], scope["session"]
        named = QueryDict(scope["query_string"]).get(ORGANIZATION_FIELD)
        member = current_member(user, session, named)
        if member is None:
            raise AccessLost
        signed_in = Session.objects.filter(pk=session.session_key, expire_date__gt=Now())
        self.member, self.session = member, session
        self.viewers = Member.objects.active().filter(
            Exists(signed_in), pk=member.pk, user__password=user.password
        )
        if not is_signed_on(session):
            self.viewers = self.viewers.filter(organization__requires_single_sign_on=False)
        return self.open(**scope["url_route"]["kwargs"])

    async def refresh(self) -> None:
        try:
            news = await in_stage(self.read)
        except AccessLost:
            await self.close(ACCESS_LOST)
        else:
            if news is not None:
                await self.send_json(news)

    async def receive(self, *_: Any, **__: Any) -> None:
        """A page acts through its views."""
