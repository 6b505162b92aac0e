from django.dispatch import Signal

# Sent inside the transaction, with `connection`, when one got working credentials.
connection_ready = Signal()

# Likewise, when its narrow shares came to cover more people, days or versions.
narrowly_lent = Signal()

# Sent inside the transaction, with `actor`, `server` and `former_url`, when an address was edited.
server_moved = Signal()
