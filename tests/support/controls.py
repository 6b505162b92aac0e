"""Using a page's controls in a browser."""


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def insert(within, field, choice):
    """Choose a value from a field's Insert menu, in the workflow editor."""
    within.get_by_label(f"Insert into {field}", exact=True).click()
    press(within, choice)
