from connections.models import oauth  # noqa: F401
from connections.models.connection import Connection
from connections.models.server import Server

__all__ = ["Connection", "Server"]
