from django.urls import path

from triggers.chat_apps import views

app_name = "chat_apps"
urlpatterns = [
    path("triggers/<slug:slug>/test-bot/", views.test_bot, name="test"),
    path("accounts/chat-apps/link/<str:token>/", views.link, name="link"),
    path("accounts/chat-apps/<uuid:pk>/unlink/", views.unlink, name="unlink"),
]
