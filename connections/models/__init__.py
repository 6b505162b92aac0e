from connections.models import oauth  # noqa: F401
from connections.models.connection import Connection
from connections.models.server import ApiDescription, Server

__all__ = ["ApiDescription", "Connection", "Server"]
