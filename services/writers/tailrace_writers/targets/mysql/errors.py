"""Translates MySQL's error codes into Tailrace's errors.

A server's message is passed on only if it cannot quote a row.
"""

from mysql.connector import Error, errorcode

from tailrace.errors import Blocked, Missing, Refused, RefusedRow, TailraceError, Unavailable
from tailrace.net.aws_login import login_remedy
from tailrace.net.mysql_login import FILE_REQUEST, refusal
from tailrace.net.urls import Address
from tailrace_writers.sql.remedies import CORRECT_ROW_OR_TABLE, CORRECT_THE_TABLE, DROP_THE_INDEX, GRANT_IT
from tailrace_writers.sql.state import IS_IT_UP

_NAMES = {code: name for name, code in vars(errorcode).items() if name.startswith(("ER_", "CR_"))}

_TRANSIENT = {
    "cannot be reached, or is restarting": {
        *(1047, 1053, 1152, 1154, 1156, 1158, 1159, 1160, 1161, 1184, 1317, 1927, 3032, 3169, 4031),
        *(2002, 2003, 2005, 2006, 2012, 2013, 2027, 2048, 2055),
    },
    "is out of connections or memory": {1037, 1038, 1040, 1041, 1129, 1135, 1203, 1226, 1637, 8176},
    "has used up the quota of the user's resource group": {8252},
    "is read-only": {1036, 1223, 1290, 1792, 1836, 1874},
    "is full, or cannot write to its disk": {3, 1004, 1021, 1026, 1030, 1114, 1180, 1598, 1878, 3675},
    "undid the transaction": {
        1020,
        1213,
        1412,
        3058,
        3100,
        3101,
        8002,
        8005,
        8022,
        8027,
        8028,
        8229,
        *range(9001, 9012),
    },
}
_BLOCKED = {1205, 3572}
_OVERSIZED = {8004, 8175}
_ENTRY_TOO_LARGE = 8025
_MISSING = {1017, 1049, 1051, 1146}
_DENIED = {1044, 1142, 1143, 1227}
_DUPLICATE = {1022, 1062, 1586}
_ROW_ERRORS = {
    *(1048, 1118, 1242, 1263, 1264, 1265, 1292, 1300, 1365, 1366, 1367, 1406, 1411, 1416, 1451, 1452, 1526, 1644),
    *(1117, 1690, 3037, 3140, 3141, 3156, 3157, 3643, 3751, 3752, 3819, 3854, 3903, 3904, 3988, 4025),
}
# The messages of these errors hold only names and limits.
_QUOTABLE = {
    *(1005, 1025, 1048, 1050, 1054, 1060, 1061, 1067, 1069, 1071, 1072, 1074, 1075, 1091, 1103, 1117, 1118, 1138),
    *(1153, 1166, 1170, 1197, 1263, 1264, 1265, 1301, 1347, 1364, 1406, 1416, 1665, 3105, 3730, 3750, 3819, 8200),
    *(1059, 1435, 3548, 3822, 3959),
}
_FEWER_COLUMNS = "drop some columns in the source; or leave some out by a `columns` rule, then run: tailrace apply FILE"
_VALID_SHAPES = (
    "leave the column out by a `columns` rule, then run: tailrace apply FILE; or correct the shape in the source, "
    "then run: tailrace recopy FILE TABLE --target TARGET"
)
_REMEDIES = {
    1117: _FEWER_COLUMNS,
    1118: f"set innodb_strict_mode = OFF in the target and restart the writer; or {_FEWER_COLUMNS}",
    1416: _VALID_SHAPES,
    1435: "drop the table's triggers (you can add them again afterwards), then run: tailrace resume FILE TARGET",
    3037: _VALID_SHAPES,
    3548: "run the source's CREATE SPATIAL REFERENCE SYSTEM in the target, then run: tailrace resume FILE TARGET",
    3616: _VALID_SHAPES,
    3617: _VALID_SHAPES,
}


class Denied(Refused):
    """A privilege is missing."""


class Oversized(Blocked):
    """A transaction has outgrown TiDB's limit. The table steps aside, and catches up in smaller ones."""


class Collision(RefusedRow):
    """A row conflicts with another on a unique index. Only the statement is undone."""


class Rejected(Refused):
    """Any other refusal, with the server's code."""

    code = 0


class RejectedRow(Rejected, RefusedRow):
    pass


def translated(error: Error, server: str) -> TailraceError:
    code = error.errno or 0
    label = f"error {code}" + (f", {_NAMES[code]}" if code in _NAMES else "")
    if code == FILE_REQUEST and (refused := refusal(error, code, "target", server)):
        return refused
    for what, codes in _TRANSIENT.items():
        if code in codes or code < 0:  # the driver's own errors, about a closed connection, have no code
            return Unavailable("target", f"{server} {what} ({label})")
    if code in _BLOCKED:
        return Blocked("target", "another session holds a lock on the table", "end that session's transaction")
    if code in _OVERSIZED:
        remedy = "if it persists, raise TiDB's tidb_mem_quota_query and txn-total-size-limit"
        return Oversized("target", f"a transaction is too large for {server} ({label})", remedy)
    if code == _ENTRY_TOO_LARGE:
        remedy = (
            "leave the column out by a `columns` rule, then run: tailrace apply FILE; or raise TiDB's "
            "txn-entry-size-limit and TiKV's raft-entry-max-size, then run: tailrace resume FILE TARGET"
        )
        return RefusedRow("target", f"a row is too large for {server} ({label})", remedy)
    if code in _MISSING:
        return Missing("target", f"{error.msg}", "run: tailrace recopy FILE TABLE --target TARGET")
    if code in _DENIED:
        return Denied(
            "target",
            f"{error.msg}",
            GRANT_IT,
        )
    if code in _DUPLICATE:
        return Collision(
            "target",
            "two rows have the same value in a unique index of the target",
            DROP_THE_INDEX,
        )
    rejected = (RejectedRow if code in _ROW_ERRORS else Rejected)(
        "target",
        f"{error.msg} ({label})" if code in _QUOTABLE else f"the server refused a statement ({label})",
        _REMEDIES.get(code, CORRECT_ROW_OR_TABLE if code in _ROW_ERRORS else CORRECT_THE_TABLE),
    )
    rejected.code = code
    return rejected


def connection_error(error: Error, address: Address) -> TailraceError:
    server = str(address)
    if refused := refusal(error, error.errno, "target", server):
        return refused
    found = translated(error, server)
    if isinstance(found, Unavailable):
        return Unavailable("target", found.cause, IS_IT_UP)
    remedy = "create the database, or leave it out of the URL" if error.errno == 1049 else "correct the target's URL"
    remedy = login_remedy(address, remedy) if error.errno == 1045 else remedy
    return TailraceError("target", f"{server} refused the connection: {error.msg}", remedy)
