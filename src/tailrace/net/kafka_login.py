"""Logging in to Kafka. The client only logs why a broker was refused, or refused it, and then tries again."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from tailrace.errors import TailraceError, Untrusted
from tailrace.net.aws_login import MskTokens
from tailrace.net.tls import ANOTHER_NAME

LOGIN_SECONDS = 5.0

_LOGIN = "correct sasl.mechanism, sasl.username and sasl.password"
_IAM_LOGIN = "use the cluster's IAM port, and allow the role kafka-cluster:Connect"
_MECHANISM = ("sasl.mechanism", "sasl.mechanisms")
_PROTOCOL = "set security.protocol to that of the broker's listener"
_CERTIFICATE = (
    "name the authority that signed the broker's certificate in ssl.ca.location, and check that it has not expired; "
    f"if that is right, {ANOTHER_NAME}"
)


def client_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the file's settings as the client takes them. It knows MSK's IAM login only as OAUTHBEARER."""
    if not any(str(settings.get(name)).upper() == "AWS_MSK_IAM" for name in _MECHANISM):
        return dict(settings)
    if str(settings.get("security.protocol")).upper() != "SASL_SSL":
        raise TailraceError("pipeline file", "Kafka's AWS_MSK_IAM needs TLS", "set security.protocol to SASL_SSL")
    others = {name: value for name, value in settings.items() if name not in _MECHANISM}
    return others | {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": MskTokens(str(settings["bootstrap.servers"]))}


def is_event_hubs(brokers: str) -> bool:
    return bool(re.search(r"\.servicebus\.(windows\.net|usgovcloudapi\.net|chinacloudapi\.cn)(:|,|$)", brokers, re.I))


def is_secured(settings: Mapping[str, Any]) -> bool:
    """Whether the settings use TLS or SASL.

    Settings that the client would ignore are refused, since it would connect with less security than they ask for.
    """
    protocol = str(settings.get("security.protocol", "plaintext")).lower()
    for kind, needed in (("sasl", "SASL_SSL"), ("ssl", "SSL or SASL_SSL")):
        if kind not in protocol and (idle := [name for name in settings if name.startswith(f"{kind}.")]):
            cause = f"Kafka's {min(idle)} has no effect while security.protocol is {protocol}"
            raise TailraceError("pipeline file", cause, f"set security.protocol to {needed}")
    unverified = str(settings.get("enable.ssl.certificate.verification")).lower() in ("false", "f", "0")
    if unverified and any(name.startswith("ssl.ca.") for name in settings):
        cause = "Kafka's settings name an authority, and turn enable.ssl.certificate.verification off"
        raise TailraceError("pipeline file", cause, "remove one of the two")
    return protocol != "plaintext"


def refusal(settings: Mapping[str, Any]) -> Untrusted | None:
    """Log in with a separate client, and explain the errors that it reports. Return None if any broker accepts it."""
    if tokens := settings.get("oauth_cb"):
        tokens.fetch()  # the client would not say why it has no token
    errors: list[KafkaError] = []
    listening: dict[str, Any] = {**settings, "error_cb": errors.append}
    client, deadline = AdminClient(listening), time.monotonic() + LOGIN_SECONDS
    while time.monotonic() < deadline and all(error.code() != KafkaError._ALL_BROKERS_DOWN for error in errors):
        with suppress(KafkaException):
            client.list_topics(timeout=0.3)
            return None
        client.poll(0)
    return next(filter(None, (_explained(error, _IAM_LOGIN if tokens else _LOGIN) for error in errors)), None)


def _explained(error: KafkaError, login: str) -> Untrusted | None:
    message = error.str().partition(" (after ")[0]  # the rest differs from one try to the next
    broker = message.partition(": ")[0].rpartition("/")[0]
    if error.code() == KafkaError._AUTHENTICATION:
        return Untrusted("kafka", f"the login was refused: {message}", login)
    if "certificate verify failed" in message:
        cause = f"the certificate of {broker} is not trusted: it is from another authority, or for another host name"
        return Untrusted("kafka", cause, _CERTIFICATE)
    if error.code() == KafkaError._SSL or "alert" in message:
        return Untrusted("kafka", message, f"{_PROTOCOL}, and check ssl.certificate.location and ssl.key.location")
    if "security.protocol" in message or "SSL handshake failed" in message:
        remedy = f"{_PROTOCOL}, and check that the broker is up"
        return Untrusted("kafka", f"{broker} ended the connection as it began", remedy)
    return None
