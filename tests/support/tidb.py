"""A stand-in for TiDB: a proxy before a real MySQL. It has TiDB's version, refusals, limits and habits, from its docs,
its source and runs of the real one, and fails statements on request. It knows only plain, unencrypted text queries.
"""

import os
import re
import socket
import threading
from contextlib import closing, suppress

import pymysql

from support.proxy import Proxy
from tailrace.net.urls import Address
from tailrace_control.local.server import HOST

REAL = os.environ.get("TAILRACE_TEST_TIDB")  # the URL of a real TiDB

_QUERY, _SSL, _QUERY_ATTRIBUTES = 3, 1 << 11, 1 << 27
_LONGEST_PACKET = (1 << 24) - 1
_COLLATIONS = {
    *("ascii_bin", "binary", "gbk_bin", "gbk_chinese_ci", "latin1_bin", "utf8_bin", "utf8_general_ci"),
    *("utf8mb4_bin", "utf8mb4_general_ci", "utf8mb4_unicode_ci"),
}
_SINCE_7_4 = {"utf8mb4_0900_ai_ci", "utf8mb4_0900_bin"}
_LITERAL, _NAME = r"'(?:[^'\\]|\\.)*'", r"`(?:[^`]|``)+`"
_LACKING = {
    r"^XA |IS_USED_LOCK": 1064,
    r"^(CREATE|ALTER) TABLE .*` (geometry|point|linestring|polygon|multi\w+|geometrycollection|vector)\b": 1064,
    r"^(CREATE|ALTER) TABLE .*(FULLTEXT|SPATIAL) KEY": 8200,
    r"^(CREATE|ALTER) TABLE .*(DEFAULT \(|NULL INVISIBLE)": 1064,
    r"^ALTER TABLE .*(ADD PRIMARY KEY|DROP INDEX `PRIMARY`|ADD COLUMN [^,]*AUTO_INCREMENT)": 8200,
}


class TiDB(Proxy):
    """`faults` are (pattern, code): the next statement that matches fails so. With None it runs, unanswered.

    With "passes" it only lets the next fault wait for it.
    """

    def __init__(self, server, version="8.5.0"):
        self.server = server
        self.version = version
        self.entry_bytes, self.transaction_bytes = 6 << 20, 100 << 20  # counted here in statements' text
        self.faults = []
        self.refused = []  # codes
        self.committed = []  # each transaction's bytes
        self._lock = threading.Lock()
        super().__init__(server.port)

    @property
    def url(self):
        return f"mysql://root@{HOST}:{self.port}"

    def connect(self, **options):
        """Past the proxy."""
        return self.server.connect(**options)

    def _join(self, client):
        with client, suppress(OSError, EOFError), socket.create_connection((HOST, self.to)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            greeting = bytearray(_receive(server))
            at = greeting.index(0, 1) + 14
            greeting[at + 1] &= ~(_SSL >> 8)
            greeting[at + 6] &= ~(_QUERY_ATTRIBUTES >> 24)
            _send(client, greeting, 0)
            login = bytearray(_receive(client))
            login[3] &= ~(_QUERY_ATTRIBUTES >> 24)
            _send(server, login, 1)
            self._open |= {client, server}
            threading.Thread(target=self._carry, args=[server, client], daemon=True).start()
            try:
                self._relay(client, server)
            finally:
                self._open -= {client, server}
                server.shutdown(socket.SHUT_RDWR)

    def _relay(self, client, server):
        session = {"pessimistic": False, "bytes": 0}
        while True:
            payload, number = _receive(client, numbered=True)
            if number == 0 and payload[0] == _QUERY:
                sql = payload[1:].decode(errors="surrogateescape")
                code = self._fault(sql) or self._refusal(sql, session)
                if code == "unanswered":
                    client.shutdown(socket.SHUT_RDWR)
                elif code:
                    self.refused.append(code)
                    cut = b": \xf0\xa0" * (code == 1062)  # it may quote a key up to the middle of a character
                    _send(client, b"\xff" + code.to_bytes(2, "little") + b"#HY000TiDB refuses this" + cut, 1)
                    continue
                payload = payload[:1] + self._rewritten(sql).encode(errors="surrogateescape")
            _send(server, payload, number)

    def _fault(self, sql):
        with self._lock:
            if self.faults and re.match(self.faults[0][0], sql):
                code = self.faults.pop(0)[1]
                return None if code == "passes" else code or "unanswered"
        return None

    @property
    def _collations(self):
        return _COLLATIONS | (_SINCE_7_4 if self.version >= "7.4" else set())

    def _rewritten(self, sql):
        if sql.startswith("SET SESSION tidb_"):
            return "DO 0"
        if found := re.match(rf"INSERT INTO ({_NAME}\.{_NAME}) .* ON DUPLICATE KEY UPDATE ", sql, re.DOTALL):
            for name in self._wide_bits(found[1]):  # VALUES() reverses their bytes
                backwards = f"CAST(CONV(HEX(REVERSE(CAST(VALUES({name}) AS BINARY))), 16, 10) AS UNSIGNED)"
                sql = sql.replace(f"VALUES({name})", backwards)
        if sql.startswith(("INSERT", "UPDATE")):  # its JSON has no decimals, however a document is built
            sql = re.sub(r"(?<=[(,])-(0\.0+e\+00[,)])", r"\1", sql)  # and it stores a zero without its sign
            return re.sub(r"CAST\((JSON_(?:OBJECT|ARRAY)\(.*?\)) AS JSON\)", r"CAST(CAST(\1 AS CHAR) AS JSON)", sql)
        if "information_schema.TABLES" in sql:  # given several schemas and tables, it mixes them up and loses some
            sql = re.sub(rf"(TABLE_SCHEMA IN \({_LITERAL})(?:, {_LITERAL})+(\) AND TABLE_NAME IN)", r"\1\2", sql)
        if found := re.match(rf"SHOW FULL COLUMNS FROM ({_NAME})\.({_NAME})$", sql):
            return self._columns(sql, *(name[1:-1].replace("``", "`") for name in found.groups()))
        if sql == "SHOW ERRORS":
            return f"SELECT 'Error', {self.refused[-1]}, ''"
        if sql.endswith("COLLATION_CHARACTER_SET_APPLICABILITY"):
            return " UNION ".join(f"SELECT '{name}'" for name in self._collations)
        if sql.startswith("SELECT VERSION()"):
            return sql.replace("VERSION()", f"'{'8.0.11' if self.version >= '7.4' else '5.7.25'}-TiDB-v{self.version}'")
        return sql.replace("cluster_processlist", "processlist") if sql.startswith("SELECT state") else sql

    def _wide_bits(self, table):
        with closing(self.connect()) as link, link.cursor() as cursor, suppress(pymysql.Error):
            cursor.execute(f"SHOW COLUMNS FROM {table} WHERE Type RLIKE '^bit.(5[7-9]|6[0-4])'")
            return [f"`{row[0]}`" for row in cursor.fetchall()]
        return []

    def _columns(self, sql, schema, table):
        """It shows a backslash in a label as it is, where MySQL doubles it."""
        with closing(self.connect()) as link, link.cursor() as cursor:
            where = cursor.mogrify("TABLE_SCHEMA = %s AND TABLE_NAME = %s", (schema, table))
            listing = f"FROM information_schema.COLUMNS WHERE {where}"
            if not cursor.execute(f"SELECT 1 {listing} AND LOCATE(CHAR(92), COLUMN_TYPE)"):
                return sql
        type = r"REPLACE(COLUMN_TYPE, '\\\\', '\\')"
        rest = "COLLATION_NAME, IS_NULLABLE, COLUMN_KEY, COLUMN_DEFAULT, EXTRA, PRIVILEGES, COLUMN_COMMENT"
        return f"SELECT COLUMN_NAME, {type}, {rest} {listing} ORDER BY ORDINAL_POSITION"

    def _refusal(self, sql, session):
        session["pessimistic"] |= sql.startswith("SET SESSION tidb_txn_mode = 'pessimistic'")
        if sql.startswith(("INSERT", "UPDATE", "DELETE")):
            session["bytes"] += len(sql)
            return 8025 if len(sql) > self.entry_bytes else 8004 if session["bytes"] > self.transaction_bytes else None
        if sql in ("BEGIN", "COMMIT", "ROLLBACK"):
            self.committed += [session["bytes"]] * (sql == "COMMIT")
            session["bytes"] = 0
            return None if session["pessimistic"] else 1105  # the cluster's default may be optimistic
        bare = re.sub(_LITERAL, "''", re.sub(_NAME, lambda name: name[0].replace("'", "_"), sql))
        if not {*re.findall(r"COLLATE[ =](\w+)", bare)} <= self._collations:
            return 1273
        lacking = next((code for pattern, code in _LACKING.items() if re.search(pattern, bare)), None)
        return lacking or (8200 if sql.startswith("ALTER TABLE") and self._is_unsupported(bare) else None)

    def _is_unsupported(self, sql):
        """An ALTER that names a column or an index twice, drops a column of a composite index, or retypes the key."""

        def named(lead):
            return [name.lower() for name in re.findall(rf"{lead}({_NAME})", sql)]

        changed = [(old.lower(), new.lower()) for old, new in re.findall(rf"CHANGE COLUMN ({_NAME}) ({_NAME})", sql)]
        come_or_go = named("(?:ADD|DROP) COLUMN ") + [name for pair in changed if len({*pair}) > 1 for name in pair]
        columns = come_or_go + named("MODIFY COLUMN ") + [old for old, new in changed if old == new]
        indexes = named("(?:DROP INDEX|KEY) ")
        parts = re.findall(_NAME, "".join(re.findall(rf"KEY {_NAME} (\(.*?`(?:\(\d+\))?(?: DESC)?\))", sql)).lower())
        if len({*columns}) < len(columns) or len({*indexes}) < len(indexes):
            return True
        if {*named("AFTER ")} & {*come_or_go} or {*parts} & {*columns}:
            return True
        table = re.match(rf"ALTER TABLE ({_NAME}\.{_NAME})", sql)
        if not (table and columns):
            return False
        with closing(self.connect()) as link, link.cursor() as cursor:
            cursor.execute(f"SHOW INDEX FROM {table[1]}")
            found = [(row[2], f"`{row[4].lower()}`") for row in cursor.fetchall()]
            cursor.execute(f"SHOW COLUMNS FROM {table[1]}")
            types = {f"`{row[0].lower()}`": re.match(r"\w+", row[1])[0] for row in cursor.fetchall()}
        composite = {column for index, column in found if sum(index == other for other, _ in found) > 1}
        retyped = re.findall(rf"CHANGE COLUMN ({_NAME}) {_NAME} (\w+)", sql)
        return bool(composite & {*named("DROP COLUMN ")}) or any(
            ("PRIMARY", name) in found and types[name].endswith("int") != type.endswith("int") for name, type in retyped
        )


class RealTiDB:
    def __init__(self, url):
        self.url = url

    def connect(self):
        at = Address.parse(self.url)
        return pymysql.connect(host=at.host, port=at.port, user=at.user, password=at.password, autocommit=True)


def _receive(end, numbered=False):
    header = _exactly(end, 4)
    length = int.from_bytes(header[:3], "little")
    assert length < _LONGEST_PACKET
    return (_exactly(end, length), header[3]) if numbered else _exactly(end, length)


def _exactly(end, length):
    if len(data := end.recv(length, socket.MSG_WAITALL) if length else b"") < length:
        raise EOFError
    return data


def _send(end, payload, number):
    end.sendall(len(payload).to_bytes(3, "little") + bytes([number]) + payload)
