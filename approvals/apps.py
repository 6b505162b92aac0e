from django.apps import AppConfig


class ApprovalsConfig(AppConfig):
    name = "approvals"

    def ready(self) -> None:
        from approvals.public_links import keep_tokens_out_of_logs

        keep_tokens_out_of_logs()
