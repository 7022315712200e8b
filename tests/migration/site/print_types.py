"""Prints the `types` rules that give a Django application's tables the types that it expects in PostgreSQL."""

import json

import django
from django.apps import apps
from django.db import connection

TYPES = {
    "BooleanField": "boolean",
    "DateTimeField": "timestamptz",
    "DurationField": "interval",
    "GenericIPAddressField": "inet",
    "TimeField": "time",
    "UUIDField": "uuid",
}

django.setup()
rules = {}
for model in apps.get_models(include_auto_created=True):
    for field in model._meta.local_concrete_fields:
        stored = field
        while stored.is_relation:
            stored = stored.target_field
        if type := TYPES.get(stored.get_internal_type()):
            table = f"{connection.settings_dict['NAME']}.{model._meta.db_table}"
            rules.setdefault(table, {"types": {}})["types"][field.column] = type
print(json.dumps(rules, indent=2))
