"""Where each setting of a pipeline file has an effect. A writer says the same of its options, in their `scopes`."""

from tailrace.config.scopes import ANYWHERE, Scope, Use
from tailrace.findings import Severity
from tailrace_writers import drivers
from tailrace_writers.api.abilities import Adopting
from tailrace_writers.api.soft_deletes import lacks_for_soft_deletes


def _can_copy(use: Use) -> bool:
    return use.pipeline.source.can_copy


def _has_ddl(use: Use) -> bool:
    return use.pipeline.source.format != "ogg"


def _is_mirror(use: Use) -> bool:
    """Whether the target is a mirror. A setting outside `targets` needs only one that is."""
    return any(map(drivers.may_mirror, [use.target] if use.target else use.pipeline.targets.values()))


def _has_dead_letters(use: Use) -> bool:
    """A history can leave out only the changes that cannot be read, or that lack columns which its writer needs."""
    return _is_mirror(use) or use.source == "feed" or (use.source == "postgresql" and not use.writer.sparse)


def _can_compare(use: Use) -> bool:
    return any(map(drivers.may_be_verified, use.pipeline.targets.values()))


_NO_DATABASE = "a feed without source.copy_from has no database to read"
_OR_COPY_FROM = "remove it, or set source.copy_from"
_NO_DDL = "GoldenGate's messages carry no DDL"
_APPENDS = "a history or a Kafka target only appends changes"

_COPIES = Scope(_can_copy, _NO_DATABASE, severity=Severity.IDLE, remedy=_OR_COPY_FROM)
_SCRUB = (
    Scope(_can_copy, _NO_DATABASE, remedy="write `scrub: off`, or set source.copy_from"),
    Scope(_can_compare, "no target can be compared with the source", remedy="write `scrub: off`"),
)
_VALIDATED = ANYWHERE  # reading the file, or connecting to the target, already refuses it where it has no effect

_OF_ANY_RULE: dict[str, Scope | tuple[Scope, ...]] = {
    **dict.fromkeys(("where", "columns", "mask", "rename", "rename_columns", "round"), ANYWHERE),
    **dict.fromkeys(("types", "add_columns", "future"), ANYWHERE),
    "options": _VALIDATED,
    "deletes": (
        Scope(_is_mirror, f"{_APPENDS}, and deletes nothing", ("hard",)),
        Scope(
            lambda use: not (use.writer and lacks_for_soft_deletes(use.writer)),
            "this target's writer cannot read its rows back, which takes the methods read and read_back",
            ("hard",),
        ),
    ),
    "synced_at": Scope(_is_mirror, f"{_APPENDS}, each with its own time", (False,)),
}

# By each setting's path, in which `*` stands for a target's name or a rule's pattern.
SCOPES: dict[str, Scope | tuple[Scope, ...]] = {
    **dict.fromkeys(
        ("name", "channels", "transactions", "kafka", "redis", "mask_secret", "console.listen", "console.token"),
        ANYWHERE,
    ),
    **{
        f"{section}.{name}": ANYWHERE
        for section in ("schema_registry", "alerts.webhook")
        for name in ("url", "ca_file")
    },
    **{f"alerts.{name}": ANYWHERE for name in ("stall", "lag", "retention_left")},
    "alerts.wal_retained_gb": Scope(
        lambda use: use.source == "postgresql", "only a PostgreSQL source has a slot that keeps WAL"
    ),
    **{f"source.{name}": ANYWHERE for name in ("tables", "start")},
    **{f"source.{name}": _VALIDATED for name in ("format", "url", "topics", "kafka", "copy_from", "timezone")},
    **{f"source.{name}": _VALIDATED for name in ("on_new_column", "on_repeat", "finer_times", "schema_name")},
    **{f"source.{name}": _VALIDATED for name in ("decimals", "binary", "time_unit", "unavailable_value")},
    **{f"source.{name}": _VALIDATED for name in ("json_columns", "output_nulls")},
    "source.cascades": Scope(_has_ddl, f"{_NO_DDL}, and so show no foreign key", ("sent",), Severity.IDLE),
    "copy.chunk_rows": _COPIES,
    "copy.rows_per_second": _COPIES,
    "copy.readers": (
        _COPIES,
        Scope(lambda use: use.source != "feed", "source.copy_from is read on one connection", (1,), Severity.IDLE),
    ),
    "copy.lock_keyless": Scope(
        lambda use: use.source == "mysql", "only a MySQL source is ever locked for a copy", (False,), Severity.IDLE
    ),
    **{f"topics.{name}": ANYWHERE for name in ("retention", "partitions", "replication")},
    "topics.bundle_copies": Scope(_can_copy, _NO_DATABASE, (False,), Severity.IDLE),
    "topics.baseline_every": Scope(_can_copy, _NO_DATABASE, remedy=_OR_COPY_FROM),
    **dict.fromkeys(("scrub", "scrub.every", "scrub.share", "scrub.repair"), _SCRUB),
    **{f"{prefix}rules.*.{name}": each for prefix in ("", "targets.*.") for name, each in _OF_ANY_RULE.items()},
    "rules.*.key": ANYWHERE,
    "rules.*.channel": Scope(lambda use: use.source != "feed", "a feed's tables cannot be spread", only=("spread",)),
    **{f"targets.*.{name}": ANYWHERE for name in ("url", "tables", "mode", "flush")},
    **{f"targets.*.{name}": _VALIDATED for name in ("options", "commit")},
    "targets.*.on_error": Scope(
        _has_dead_letters, "a history has no holes, so a refused row holds its table", ("hold",)
    ),
    "targets.*.on_drop": (
        Scope(_is_mirror, f"{_APPENDS}, and drops nothing"),
        Scope(_has_ddl, f"{_NO_DDL}, and so drop no table", severity=Severity.IDLE),
    ),
    "targets.*.on_existing": (
        Scope(_is_mirror, f"{_APPENDS}, and neither adopts nor replaces a table", ("refuse",)),
        Scope(
            lambda use: issubclass(use.writer, Adopting),
            "this target's writer cannot adopt a table",
            remedy="remove it, or write `replace`",
            only=("adopt",),
        ),
    ),
    # The Helm chart reads these, whatever the source and the target are.
    **{f"targets.*.deploy.{name}": ANYWHERE for name in ("image", "replicas", "resources", "env", "volumes")},
    **{f"targets.*.deploy.{name}": ANYWHERE for name in ("node_selector", "tolerations", "service_account")},
    **{f"targets.*.deploy.autoscale.{name}": _VALIDATED for name in ("prometheus", "lag", "max_replicas")},
}
