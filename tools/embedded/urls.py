from django.urls import path

from tools.embedded import views

app_name = "artifacts"
urlpatterns = [
    path("<uuid:pk>/", views.preview, name="preview"),
    path("<uuid:pk>/download/", views.download, name="download"),
    path("<uuid:pk>/encoding/", views.set_encoding, name="set_encoding"),
]
