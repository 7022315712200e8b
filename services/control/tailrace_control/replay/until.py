"""The moment that `--until` names."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from tailrace.errors import TailraceError
from tailrace.model.gtids import GtidSet, MariaDBPosition
from tailrace.model.position import LogPosition
from tailrace.wire.envelope import Origin
from tailrace.wire.marks import Mark

_GTIDS = re.compile(r"(?:[0-9a-f-]{36}(?::(?:\d+(?:-\d+)?|[a-z_]\w*))+,?)+", re.IGNORECASE)
_ONE_GTID = re.compile(r"([0-9a-f-]{36}(?::[a-z_]\w*)?):(\d+)", re.IGNORECASE)
_MARIADB = re.compile(r"(?:\d+-\d+-\d+,?)+")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_FORMS = (
    "write a time with its zone (2026-03-01T09:30:00Z), a GTID or GTID set, before:GTID, binlog.000042:157,"
    " an LSN such as 16/B374D848, or mark:N"
)


@dataclass(frozen=True)
class Until:
    text: str
    is_reached_by: Callable[[Mark], bool]  # whether all that is wanted lies at or before a finished mark's end
    excludes: Callable[[Origin], bool]
    time: int = 0  # in microseconds, if a time was given
    recurs: bool = False  # after a failover, another place can have the same name; the latest counts

    @classmethod
    def parse(cls, text: str) -> "Until":
        bare = "".join(text.split())
        if found := re.fullmatch(r"(?:mark:)?(\d+)", bare):
            number = int(found[1])
            return cls(text, lambda mark: mark.number >= number, lambda _: False)
        if _DATE.match(bare):
            return _time(text)
        if (gtid := bare.removeprefix("before:")) and (_GTIDS.fullmatch(gtid) or _MARIADB.fullmatch(gtid)):
            return _gtids(text, gtid, before=gtid != bare)
        if position := LogPosition.parse(text):
            return cls(
                text,
                lambda mark: LogPosition(mark.log, mark.offset).reached(position),
                lambda origin: origin.position.reached(position),
                recurs=True,
            )
        raise _unusable(text, "is not a moment")


def _time(text: str) -> Until:
    try:
        moment = datetime.fromisoformat(re.sub(r" +(?=[+-]\d|Z$)", "", text.strip().replace("UTC", "Z")))
    except ValueError:
        raise _unusable(text, "is not a time") from None
    if moment.tzinfo is None:
        raise _unusable(text, "has no zone")
    time = (moment - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)
    return Until(text, lambda mark: mark.commit_time > time, lambda origin: origin.commit_time > time, time)


def _gtids(text: str, gtids: str, *, before: bool) -> Until:
    """Return the end for a GTID set, which lists what is wanted, or for one GTID, which stands for all of its server's
    up to it.
    """
    kind = MariaDBPosition if _MARIADB.fullmatch(gtids) else GtidSet
    runs = kind(gtids).runs()
    if before and (len(runs) != 1 or (kind is GtidSet and not _ONE_GTID.fullmatch(gtids))):
        raise _unusable(text, "names more than one transaction")

    def is_reached_by(mark: Mark) -> bool:
        return (":" in mark.gtids) == (kind is GtidSet) and kind(mark.gtids).covers(runs)

    def scope(source: str) -> str:
        return source if kind is GtidSet else source.split("-")[0]  # MariaDB counts by domain

    def excludes(origin: Origin) -> bool:
        own = kind(origin.transaction).runs()
        if kind is GtidSet and not _ONE_GTID.fullmatch(gtids):
            return not kind(gtids).covers(own)
        last = {scope(source): number - before for source, _, number in runs}
        return any(number > last.get(scope(source), number) for source, _, number in own)

    return Until(text, is_reached_by, excludes)


def _unusable(text: str, cause: str) -> TailraceError:
    return TailraceError("tailrace", f"--until {text} {cause}", _FORMS)
