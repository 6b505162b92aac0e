"""`GET /healthz`. It is middleware because probes come by IP address and without TLS."""

from collections.abc import Callable

from django.db import Error, connection
from django.http import HttpRequest, HttpResponse

View = Callable[[HttpRequest], HttpResponse]


def answer_health_checks(get_response: View) -> View:
    def answer(request: HttpRequest) -> HttpResponse:
        if request.path != "/healthz":
            return get_response(request)
        try:
            with connection.cursor() as cursor:
                cursor.execute("SELECT 1")
        except Error:
            return HttpResponse("The database is away.\n", "text/plain", status=503)
        return HttpResponse("ok\n", "text/plain")

    return answer
