from agents.costs.budgets import clear_dead_reservations, mail_warnings, recount_new_budgets
from core.background import every


@every(seconds=60)
def review_budgets() -> None:
    clear_dead_reservations()
    recount_new_budgets()
    mail_warnings()
