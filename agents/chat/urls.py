from django.urls import path

from agents.chat import views

app_name = "chat"
urlpatterns = [
    path("", views.index, name="index"),
    path("past/", views.past, name="past"),
    path("new/<slug:slug>/", views.new, name="new"),
    path("mentions/<slug:slug>/", views.mentions, name="mentions"),
    path("preview/<slug:slug>/mentions/", views.preview_mentions, name="preview_mentions"),
    path("preview/<slug:slug>/", views.preview, name="preview"),
    path("preview/<slug:slug>/new/", views.new_preview, name="new_preview"),
    path("preview/<slug:slug>/hints/", views.preview_hints, name="preview_hints"),
    path("<uuid:pk>/", views.conversation, name="conversation"),
    path("<uuid:pk>/before/<int:position>/", views.earlier, name="earlier"),
    path("<uuid:pk>/send/", views.send, name="send"),
    path("<uuid:pk>/again/", views.again, name="again"),
    path("<uuid:pk>/stop/", views.stop, name="stop"),
    path("<uuid:pk>/menu/", views.menu, name="menu"),
    path("<uuid:pk>/rename/", views.rename, name="rename"),
    path("<uuid:pk>/delete/", views.delete, name="delete"),
    path("<uuid:pk>/pick/<uuid:call>/", views.pick, name="pick"),
]
