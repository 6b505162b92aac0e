"""Where the Bot Connector sends activities."""

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_POST

from triggers.callers.admission import endpoint, parse_object, read_body
from triggers.chat_apps.work_queue import find_bot
from triggers.teams.activities import receive_activity
from triggers.teams.authentication import check_origin, signed_service_url, unauthorized


@endpoint
@require_POST
def messages(request: HttpRequest, organization: str, trigger: str | None = None) -> HttpResponse:
    bot = find_bot("teams", organization, trigger)
    if bot is None:
        raise unauthorized()
    service_url = signed_service_url(bot, request.headers.get("Authorization", ""))
    activity = parse_object(read_body(request))
    check_origin(bot, activity, service_url)
    receive_activity(bot, activity)
    return HttpResponse()
