from django.apps import AppConfig


class GatewayConfig(AppConfig):
    name = "gateway"

    def ready(self) -> None:
        from approvals import origins
        from gateway.pending_calls import describe_calls

        origins.register("gateway", describe_calls)
