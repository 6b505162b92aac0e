from core.background import every
from gateway.sign_in.clients import delete_unused_clients
from gateway.sign_in.consents import end_unclaimed_consents


@every(seconds=300)
def sweep() -> None:
    end_unclaimed_consents()
    delete_unused_clients()
