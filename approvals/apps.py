from django.apps import AppConfig


class ApprovalsConfig(AppConfig):
    name = "approvals"

    def ready(self) -> None:
        from approvals.link_redaction import keep_tokens_out_of_logs

        keep_tokens_out_of_logs()
