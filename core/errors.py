class Refused(Exception):
    """An action was not carried out. The message tells the person why, and is safe to show."""
