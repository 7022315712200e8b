"""No setting is accepted and ignored: each says where it applies, and is refused anywhere else."""

from importlib.metadata import entry_points
from typing import get_args, get_origin

import pytest
from pydantic import ValidationError

from tailrace.config.pipeline import Pipeline
from tailrace.config.source_section import Source
from tailrace.sections import Section
from tailrace_control.check.scopes import SCOPES
from tailrace_control.check.settings import idle_settings
from tailrace_writers.targets.hudi import options as hudi

FEED = {"topics": "t", "tables": "s.*"}
SOURCES = {
    "mysql": {"url": "mysql://127.0.0.1", "tables": "s.*"},
    "postgresql": {"url": "postgres://127.0.0.1/d", "tables": "s.*"},
    **{format: {"format": format, **FEED} for format in ("ogg", "debezium", "canal", "maxwell")},
    "copy_from": {"format": "debezium", "copy_from": "sqlite:///d", **FEED},
}
TARGETS = {
    **{name: {"url": f"{name}://127.0.0.1"} for name in ("mysql", "postgresql", "opensearch", "starrocks", "kafka")},
    "clickhouse": {"url": "clickhouse://127.0.0.1"},
    **{name: {"url": f"{name}:///d"} for name in ("sqlite", "oracle")},
    **{f"{name} history": {"url": f"{name}://127.0.0.1", "mode": "history"} for name in ("postgresql", "sqlite")},
}
DATABASES, READABLE = {"mysql", "postgresql"}, {"mysql", "postgresql", "copy_from"}
HISTORIES = {"kafka", "postgresql history", "sqlite history"}


def paths(section, prefix=""):
    """Yield the path of every setting, with `*` for the keys of a map of sections."""
    for name, field in section.model_fields.items():
        path, kinds = prefix + (field.alias or name), [field.annotation, *get_args(field.annotation)]
        if inner := [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Section)]:
            yield from paths(inner[0], path + (".*." if get_origin(field.annotation) is dict else "."))
        else:
            yield path


def findings(source, target, **settings):
    file = {"name": "p", "source": SOURCES[source], "targets": {"t": TARGETS[target] | settings.pop("own", {})}}
    file["source"] = file["source"] | settings.pop("in_source", {})
    return list(idle_settings(Pipeline.model_validate(file | settings)))


def test_every_setting_says_where_it_applies():
    assert {"scrub", *paths(Pipeline)} == SCOPES.keys(), "add the setting to SCOPES, and a case to this file"


def test_every_option_of_a_built_in_writer_says_where_it_applies():
    points = [p for p in entry_points(group="tailrace.writers") if p.dist.name == "tailrace" and p.name != "hudi"]
    models = [model for point in points for model in (point.load().Options, point.load().TableOptions)]
    for model in (*models, hudi.HudiOptions, hudi.TableOptions):  # whose writer needs an extra
        assert getattr(model, "scopes", {}).keys() == model.model_fields.keys(), model


@pytest.mark.parametrize(
    ("setting", "settings", "applies"),
    [
        ("scrub", {"scrub": "on"}, lambda s, t: s in READABLE and t not in HISTORIES),
        ("scrub", {"scrub": {"repair": False}}, lambda s, t: s in READABLE and t not in HISTORIES),
        ("copy.chunk_rows", {"copy": {"chunk_rows": 9}}, lambda s, t: s in READABLE),
        ("copy.rows_per_second", {"copy": {"rows_per_second": 9}}, lambda s, t: s in READABLE),
        ("copy.readers", {"copy": {"readers": 9}}, lambda s, t: s in DATABASES),
        ("copy.lock_keyless", {"copy": {"lock_keyless": True}}, lambda s, t: s == "mysql"),
        ("topics.baseline_every", {"topics": {"baseline_every": "1d"}}, lambda s, t: s in READABLE),
        ("alerts.wal_retained_gb", {"alerts": {"wal_retained_gb": 1}}, lambda s, t: s == "postgresql"),
        ('rules."s.*".channel', {"rules": {"s.*": {"channel": "spread"}}}, lambda s, t: s in DATABASES),
        ('rules."s.*".deletes', {"rules": {"s.*": {"deletes": "soft"}}}, lambda s, t: t not in HISTORIES),
        ('t.rules."s.*".synced_at', {"own": {"rules": {"s.*": {"synced_at": True}}}}, lambda s, t: t not in HISTORIES),
        ("t.on_error", {"own": {"on_error": "dead-letter"}}, lambda s, t: t not in HISTORIES or s not in DATABASES),
        ("t.on_drop", {"own": {"on_drop": "hold"}}, lambda s, t: t not in HISTORIES and s != "ogg"),
        ("t.on_existing", {"own": {"on_existing": "replace"}}, lambda s, t: t not in HISTORIES),
        ("t.on_existing", {"own": {"on_existing": "adopt"}}, lambda s, t: t in DATABASES),
    ],
)
def test_a_setting_is_refused_wherever_it_has_no_effect(setting, settings, applies):
    for source, target in ((source, target) for source in SOURCES for target in TARGETS):
        found = findings(source, target, **settings)
        assert len(found) == (not applies(source, target)), (source, target)
        assert all(f"{setting} has no effect, since " in each.error.cause and each.error.remedy for each in found)


@pytest.mark.parametrize(
    ("options", "refused_in", "accepted_in"),
    [
        ({"zero_dates": "null"}, ("postgresql", "postgresql"), ("mysql", "postgresql")),
        ({"zero_dates": "null"}, ("mysql", "postgresql history"), ("postgresql", "sqlite")),
        ({"zero_dates": "null"}, ("mysql", "sqlite history"), ("mysql", "kafka")),
        ({"nul": "strip"}, ("postgresql", "postgresql"), ("mysql", "postgresql history")),
        ({"empty_text": "null"}, ("mysql", "sqlite"), ("mysql", "oracle")),
        ({"unsigned_bigints": "precise"}, ("postgresql", "kafka"), ("canal", "kafka")),
        ({"lossy_values": "accept"}, ("mysql", "kafka"), ("postgresql", "kafka")),
        ({"text_types": ["interval"]}, ("debezium", "kafka"), ("postgresql", "kafka")),
        ({"tls": False, "ca_file": "ca.pem"}, ("mysql", "starrocks"), None),
        ({"quorum": 2}, ("mysql", "clickhouse"), None),
        ({"key_file": "key.pem"}, ("mysql", "opensearch"), None),
        ({"api_key": "k", "user": "u"}, ("mysql", "opensearch"), None),
    ],
)
def test_an_option_is_refused_where_it_has_no_effect(options, refused_in, accepted_in):
    (finding,) = findings(*refused_in, own={"options": options})
    assert f"targets.t.options.{list(options)[-1]} has no effect" in finding.error.cause
    assert not (accepted_in and findings(*accepted_in, own={"options": options}))


def test_values_that_ask_for_nothing_are_accepted_anywhere():
    rules = {"s.*": {"deletes": "hard", "synced_at": False}, "s.t": {"deletes": None}}
    own = {"on_error": "hold", "on_existing": "refuse", "rules": rules}
    settings = {"scrub": "off", "copy": {"lock_keyless": False}, "rules": {"s.*": {"channel": "critical"}}}
    assert not any(findings(source, target, own=own, **settings) for source in SOURCES for target in TARGETS)


def test_a_top_level_rule_needs_one_mirror_and_a_target_whose_url_is_not_known_may_be_one():
    for other in (TARGETS["mysql"], {"url": "${URL}"}):
        targets = {"t": TARGETS["kafka"], "other": other}
        assert not findings("mysql", "kafka", targets=targets, scrub="on", rules={"s.*": {"deletes": "soft"}})


def test_a_feeds_settings_are_refused_for_a_database():
    values = {"topics": "t", "kafka": "b:1", "copy_from": "sqlite:///d", "schema_name": "{schema}", "format": "ogg"}
    values |= {"decimals": "text", "binary": "hex", "time_unit": "microseconds", "json_columns": "text"}
    for name in Source.model_fields.keys() - {"urls", "tables", "start"}:
        with pytest.raises(ValidationError, match="a feed"):
            findings("mysql", "mysql", in_source={name: values.get(name, Source.model_fields[name].default)})
    assert findings("ogg", "mysql", in_source={"cascades": "hidden"})
