from django.apps import AppConfig


class SignInConfig(AppConfig):
    name = "gateway.sign_in"
    label = "gateway_sign_in"
