from django.apps import AppConfig


class ConnectionsConfig(AppConfig):
    name = "connections"

    def ready(self) -> None:
        from connections import bulk_resolver, narrow_shares, servers, upstream  # noqa: F401
