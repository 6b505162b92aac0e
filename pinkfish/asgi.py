import os

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "pinkfish.settings")
django.setup(set_prefix=False)

# These import models, so they come after Django is set up.
from channels.auth import AuthMiddlewareStack  # noqa: E402
from channels.routing import ProtocolTypeRouter, URLRouter  # noqa: E402

from agents.chat import sockets as chat  # noqa: E402
from approvals import inbox as approvals  # noqa: E402
from core.web.asgi import PagesHandler, same_origin_only  # noqa: E402
from gateway import asgi as gateway  # noqa: E402
from triggers.callers.deferred_responses import with_deferred_responses  # noqa: E402

socket_routes = [*approvals.socket_routes, *chat.socket_routes]

application = ProtocolTypeRouter(
    {
        "http": gateway.with_gateway(with_deferred_responses(PagesHandler())),
        "websocket": same_origin_only(AuthMiddlewareStack(URLRouter(socket_routes))),
    }
)
