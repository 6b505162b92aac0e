"""Microsoft's Teams SDK, sending through the guarded outbound client."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2
from django.conf import settings
from django.core.cache import cache
from microsoft_teams.api import Account, ClientCredentials, TeamsChannelAccount, TypingActivityInput
from microsoft_teams.api.activities.message.message import MessageActivityInput
from microsoft_teams.api.auth.cloud_environment import PUBLIC
from microsoft_teams.api.clients.bot.token_client import BotTokenClient
from microsoft_teams.api.clients.conversation.client import ConversationClient
from microsoft_teams.api.clients.conversation.params import CreateConversationParams
from microsoft_teams.api.models.attachment.attachment import Attachment
from microsoft_teams.common.http import Client, ClientOptions

from core.event_loop import wait_for
from core.json_values import digest
from core.outbound import BlockedAddress, http_client
from core.secrets import seal, unseal
from triggers.chat_apps.adapter import (
    Address,
    Card,
    ChatAppError,
    ChatAppRefused,
    ChatAppUnavailable,
)
from triggers.chat_apps.bots import honour_rate_limit, rate_limit_error
from triggers.chat_apps.models import Bot
from triggers.teams.adaptive_cards import CONTENT_TYPE, adaptive_card
from triggers.teams.authentication import require_allowed_service_url

T = TypeVar("T")

TIMEOUT_SECONDS = 15
RENEW_TOKEN_SECONDS = 300
KEEP_DOMAINS_SECONDS = 3600
PAGE_SIZE = 500
MAX_PAGES = 4


class TeamsRefused(ChatAppRefused):
    def __init__(self, answer: httpx2.Response) -> None:
        super().__init__(
            f"Microsoft answered {answer.status_code}. {_error_reason(answer)}".strip()
        )
        self.status = answer.status_code


class Connector:
    """A bot's calls about one conversation."""

    def __init__(self, bot: Bot, place: Address) -> None:
        require_allowed_service_url(place["service_url"])
        self.bot, self.service_url = bot, place["service_url"]
        self.conversation = _quote_segment(place["conversation"])
        # The people of a thread in a channel are those of the channel.
        self.roster = self.conversation.partition(";")[0]

    def send(self, content: str | Card, post_id: str = "") -> str:
        activity = _build_activity(content, post_id)
        return self._call(lambda api: api.create_activity(self.conversation, activity)).id

    def update(self, activity_id: str, card: Card, post_id: str) -> None:
        activity = _build_activity(card, post_id).with_id(activity_id)
        which = _quote_segment(activity_id)
        self._call(lambda api: api.update_activity(self.conversation, which, activity))

    def show_typing(self) -> None:
        self._call(lambda api: api.create_activity(self.conversation, TypingActivityInput()))

    def member(self, person_id: str) -> TeamsChannelAccount:
        return self._call(lambda api: api.get_member_by_id(self.roster, _quote_segment(person_id)))

    def has_member(self, person_id: str) -> bool:
        try:
            return bool(self.member(person_id))
        except TeamsRefused as error:
            if error.status == 404:
                return False
            raise

    def find_member(self, email: str) -> TeamsChannelAccount | None:
        async def find(api: ConversationClient) -> TeamsChannelAccount | None:
            after = None
            for _ in range(MAX_PAGES):
                page = await api.get_paged_members(self.roster, PAGE_SIZE, after)
                found = [each for each in page.members if (each.email or "").lower() == email]
                if found or not (after := page.continuation_token):
                    return found[0] if found else None
            return None

        return self._call(find)

    def open_chat(self, person_id: str) -> str:
        tenant = self.bot.settings["tenant_id"]
        wanted = CreateConversationParams(
            members=[Account(id=person_id)],
            tenant_id=tenant,
            channel_data={"tenant": {"id": tenant}},
        )
        return self._call(lambda api: api.create(wanted)).id

    def _call(self, request: Callable[[ConversationClient], Awaitable[T]]) -> T:
        def attempt(token: str) -> T:
            return _call_sdk(lambda sdk: request(ConversationClient(self.service_url, sdk)), token)

        with honour_rate_limit(self.bot):
            if kept := cache.get(_token_name(self.bot)):
                try:
                    return attempt(unseal(kept))
                except TeamsRefused as error:
                    if error.status != 401:
                        raise
            return attempt(sign_in(self.bot))


def sign_in(bot: Bot) -> str:
    ids, secret = bot.settings, bot.secrets().get("client_secret")
    if not (secret and ids.get("app_id") and ids.get("tenant_id")):
        raise ChatAppRefused("The app ID, the tenant ID and the client secret are not all set.")
    app = ClientCredentials(
        client_id=ids["app_id"], client_secret=secret, tenant_id=ids["tenant_id"]
    )
    scope = f"{settings.PINKFISH_TEAMS_ISSUER}/.default"
    cloud = replace(PUBLIC, login_endpoint=settings.PINKFISH_TEAMS_LOGIN_URL, bot_scope=scope)
    issued = _call_sdk(lambda sdk: BotTokenClient(sdk, cloud=cloud).get(app))
    cache.set(_token_name(bot), seal(issued.access_token), issued.expires_in - RENEW_TOKEN_SECONDS)
    return issued.access_token


def owns_domain(tenant: str, domain: str) -> bool:
    """Whether the tenant has proved to Entra ID that the domain is its own."""
    url = f"{settings.PINKFISH_TEAMS_LOGIN_URL}/{_quote_segment(domain)}"
    name = f"teams-domain:{digest(url, tenant)}"
    if cache.get(name):
        return True
    try:
        about = _call_sdk(
            lambda sdk: _get_json(sdk, f"{url}/v2.0/.well-known/openid-configuration")
        )
    except TeamsRefused:
        return False
    if is_own := tenant in str(about.get("issuer")).split("/"):
        cache.set(name, True, KEEP_DOMAINS_SECONDS)
    return is_own


async def _get_json(sdk: Client, url: str) -> dict[str, Any]:
    return dict((await sdk.get(url)).json())


def _call_sdk(request: Callable[[Client], Awaitable[T]], token: str | None = None) -> T:
    async def guarded() -> T:
        # The SDK is written for httpx, whose interface this has.
        web: Any = http_client(timeout=TIMEOUT_SECONDS, follow_redirects=False)
        async with web:
            return await request(Client(ClientOptions(token=token), _http=web))

    try:
        return wait_for(guarded())
    except httpx2.HTTPStatusError as error:
        raise _error_for(error.response) from None
    except (BlockedAddress, httpx2.LocalProtocolError, httpx2.InvalidURL, UnicodeError) as error:
        raise ChatAppRefused(f"Microsoft could not be called. {error}") from None
    except httpx2.HTTPError as error:
        was_sent = not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
        raise ChatAppUnavailable(
            f"Microsoft could not be reached. {error}", maybe_done=was_sent
        ) from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ChatAppRefused("Microsoft’s answer could not be read.") from None


def _error_for(answer: httpx2.Response) -> ChatAppError:
    wait = answer.headers.get("Retry-After", "")
    if answer.status_code == 429 or wait:
        return rate_limit_error("Teams", wait)
    # 412 is what Teams answers when two changes to a conversation cross.
    if answer.status_code == 412 or answer.status_code >= 500:
        return ChatAppUnavailable(f"Microsoft had an internal error ({answer.status_code}).")
    return TeamsRefused(answer)


def _error_reason(answer: httpx2.Response) -> str:
    """Entra ID and the Bot Connector each word an error in their own way."""
    try:
        body = answer.json()
        reason = body.get("error_description") or body.get("message") or body["error"]["message"]
        return str(reason).partition("Trace ID")[0][:400]
    except (ValueError, LookupError, TypeError, AttributeError):
        return ""


def _build_activity(content: str | Card, post_id: str) -> MessageActivityInput:
    """With no entities, which alone can mention someone."""
    if isinstance(content, str):
        return MessageActivityInput(text=content, text_format="xml")
    card = Attachment(content_type=CONTENT_TYPE, content=adaptive_card(content, post_id))
    return MessageActivityInput(attachments=[card])


def _token_name(bot: Bot) -> str:
    return f"teams-token:{bot.fingerprint}"


def _quote_segment(name: str) -> str:
    """An id, escaped for a path, since the SDK puts ids there as they are."""
    return quote(name, safe=":@;=", errors="replace")
