"""Turns Connect schemas into Avro's, as Connect's Avro converters do, so that they can turn them back."""

import re
from typing import Any

from tailrace_writers.api import Convert, Refused
from tailrace_writers.targets.kafka.values.fields import Schema

_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_TYPES = {"int16": "int", "int32": "int", "int64": "long"}
_NULL: Any = {"default": None}


def avro_name(name: str) -> str:
    """Return the name as Debezium's adjustment mode `avro` does."""
    return re.sub(r"^(?=[0-9])|[^A-Za-z0-9_]", "_", name) or "_"


def avro_schema(schema: Schema, defined: set[str] | None = None) -> Any:
    """Return the Avro schema. `defined` has the records so far, since Avro lets each be spelled out only once."""
    plain = _plain(schema, set() if defined is None else defined)
    if not schema.get("optional"):
        return plain
    return [plain, "null"] if "default" in schema else ["null", plain]  # a default is of a union's first type


def _plain(schema: Schema, defined: set[str]) -> Any:
    kind, name = schema["type"], schema.get("name")
    avro: Schema = {"type": _TYPES.get(kind, kind)}
    if kind == "struct":
        if (name := ".".join(map(avro_name, schema["name"].split(".")))) in defined:
            return name
        defined.add(name)
        namespace, _, own = name.rpartition(".")
        avro = {"type": "record", "name": own, "namespace": namespace, "fields": _fields(schema, defined)}
    elif kind == "array":
        avro["items"] = avro_schema(schema["items"], defined)
    elif kind == "int16":
        avro["connect.type"] = kind
    elif name == _DECIMAL:
        scale, digits = int(schema["parameters"]["scale"]), schema["parameters"].get("connect.decimal.precision", 64)
        avro |= {"logicalType": "decimal", "scale": scale, "precision": max(int(digits), scale)}
    avro |= {f"connect.{part}": schema[part] for part in ("version", "parameters") if part in schema}
    avro |= {"connect.default": _default(schema)} if "default" in schema else {}
    avro |= {"connect.name": name} if name else {}
    return avro if len(avro) > 1 else avro["type"]


def _fields(struct: Schema, defined: set[str]) -> list[Schema]:
    fields: dict[str, Schema] = {}
    for member in struct["fields"]:
        if (name := avro_name(member["field"])) in fields:
            cause = f"{member['field']} and another column would both have the name {name} in Avro"
            raise Refused("target", cause, "rename one of them, or leave it out with a rule")
        default = {"default": _default(member)} if "default" in member else _NULL if member["optional"] else {}
        fields[name] = {"name": name, "type": avro_schema(member, defined), **default}
    return list(fields.values())


def _default(schema: Schema) -> Any:
    return value.decode("latin-1") if isinstance(value := schema["default"], bytes) else value


def without_logical_types(avro: Any) -> Any:
    """Return a schema under which values are read and written as Connect's JSON has them: numbers and bytes."""
    if isinstance(avro, dict):
        return {key: without_logical_types(value) for key, value in avro.items() if key != "logicalType"}
    return list(map(without_logical_types, avro)) if isinstance(avro, list) else avro


def adjustment(schema: Schema) -> Convert | None:
    """Return what a value needs to fit the Avro schema, if anything: other names, or a number for the text "NaN"."""
    if schema["type"] in ("float", "double"):
        return float
    if schema["type"] == "array" and (item := adjustment(schema["items"])):
        return lambda values: [None if value is None else item(value) for value in values]
    members = ((each["field"], avro_name(each["field"]), adjustment(each)) for each in schema.get("fields", ()))
    changed = [(old, new, adjust) for old, new, adjust in members if adjust or old != new]

    def adjusted(record: dict[str, Any]) -> dict[str, Any]:
        return record | {
            new: adjust(record[old]) if adjust and record[old] is not None else record[old]
            for old, new, adjust in changed
        }

    return adjusted if changed else None
