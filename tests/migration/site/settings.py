"""A Wagtail site with a shop. DATABASE_URL chooses its database, and nothing else depends on which it is."""

import os
from urllib.parse import urlsplit

import pymysql

pymysql.version_info = (2, 2, 1, "final", 0)  # Django asks for mysqlclient's
pymysql.install_as_MySQLdb()

_url = urlsplit(os.environ["DATABASE_URL"])
DATABASES = {
    "default": {
        "ENGINE": f"django.db.backends.{_url.scheme}",
        "NAME": _url.path[1:],
        "USER": _url.username,
        "HOST": _url.hostname,
        "PORT": _url.port,
    }
}
_WAGTAIL = "contrib.forms contrib.redirects embeds sites users snippets documents images search admin"
INSTALLED_APPS = [
    "shop",
    *(f"wagtail.{name}" for name in _WAGTAIL.split()),
    "wagtail",
    "modelcluster",
    "taggit",
    *(f"django.contrib.{name}" for name in ("admin", "auth", "contenttypes", "sessions", "messages", "staticfiles")),
    "django.contrib.postgres",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "wagtail.contrib.redirects.middleware.RedirectMiddleware",
]
_PROCESSORS = [
    "django.template.context_processors.request",
    "django.contrib.auth.context_processors.auth",
    "django.contrib.messages.context_processors.messages",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {"context_processors": _PROCESSORS},
    }
]
ROOT_URLCONF = "urls"
SECRET_KEY = "only for tests"
ALLOWED_HOSTS = ["*"]
USE_TZ, TIME_ZONE = True, "UTC"
STATIC_URL = "/static/"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
WAGTAIL_SITE_NAME, WAGTAILADMIN_BASE_URL = "Shop", "http://localhost"
WAGTAIL_ENABLE_UPDATE_CHECK, WAGTAIL_GRAVATAR_PROVIDER_URL = False, None
