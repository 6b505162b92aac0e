from django.urls import path

from approvals import inbox, views
from approvals.pauses import allow_for_chat, approve, reject
from approvals.public_page import public_page

app_name = "approvals"
urlpatterns = [
    path("approvals/", inbox.inbox, name="inbox"),
    path("approvals/decide/", views.decide_several, name="decide_several"),
    path("approvals/<uuid:pk>/", inbox.pause_page, name="pause"),
    path("approvals/<uuid:pk>/approve/", views.decide, {"action": approve}, name="approve"),
    path(
        "approvals/<uuid:pk>/allow/",
        views.decide,
        {"action": allow_for_chat},
        name="allow_for_chat",
    ),
    path("approvals/<uuid:pk>/ask-again/", views.ask_again, name="ask_again"),
    path("approvals/<uuid:pk>/reject/", views.decide, {"action": reject}, name="reject"),
    path("approvals/<uuid:pk>/answer/", views.answer, name="answer"),
    path("approve/<str:token>/", public_page, name="public"),
    # Mail programs may drop the last slash, and the redirect that adds it could be cached.
    path("approve/<str:token>", public_page),
]
