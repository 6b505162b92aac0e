"""Django's ASGI handler, for middleware and views that are all synchronous."""

from typing import Any

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIHandler


class PagesHandler(ASGIHandler):
    """Goes to a request's thread once. Django would go there and back for each middleware hook."""

    def load_middleware(self, is_async: bool = False) -> None:
        super().load_middleware(is_async=False)

    async def get_response_async(self, request: Any) -> Any:
        return await sync_to_async(self.get_response)(request)
