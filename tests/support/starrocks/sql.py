"""The frontend's SQL. An ALTER of columns is a job, which ends only after it has been asked about."""

import operator
import re
from copy import deepcopy
from dataclasses import replace

from support.starrocks.tables import INTEGERS, Refusal, Table, can_become, checked_column, need, stored

NAME, TEXT, TYPE = r"`[^`]+`", r"'(?:[^'\\]|\\.)*'", r"[A-Z]+(?:\([\d,]+\))?"
TABLE, NAMES = r"`([^`]+)`\.`([^`]+)`", rf"{NAME}(?:, {NAME})*"
ADD = rf"ADD COLUMN `([^`]+)` ({TYPE}) NULL(?: DEFAULT ({TEXT}))?"
TEST = rf"(^| OR | AND )`([^`]+)` ([=>]) ({TEXT}|-?\d+)"
STATEMENTS = {}


def statement(pattern):
    return lambda method: STATEMENTS.setdefault(re.compile(pattern, re.DOTALL), method)


def names(text):
    return re.findall(r"`([^`]+)`", text or "")


def unquoted(text):
    return re.sub(r"\\(.)", lambda found: found[1].replace("0", "\0"), text[1:-1]) if text[0] == "'" else text


class Catalog:
    def __init__(self, version):
        self.version = version
        self.databases = set()
        self.tables = {}
        self.jobs = []
        self.statements = []
        self.cancel_alters = False
        self.listed_backends = ["127.0.0.1"]  # None: the user may not see them

    def run(self, sql):
        """Returns rows and column names, or None."""
        self.statements.append(sql)
        for pattern, method in STATEMENTS.items():
            if found := pattern.fullmatch(sql):
                return method(self, *found.groups())
        raise Refusal("Getting syntax error")

    def table(self, *name, idle=False):
        need(name in self.tables, f"Unknown table '{'.'.join(name)}'")
        need(not (idle and self.tables[name].altering), "A schema change operation is in progress on the table")
        return self.tables[name]

    def _add(self, database, name, table):
        need(database in self.databases, f"Unknown database '{database}'")
        need((database, name) not in self.tables, f"Table '{name}' already exists")
        self.tables[database, name] = table

    @statement(r"SET NAMES .*|SET AUTOCOMMIT = \d")
    def _set(self):
        pass

    @statement(r"SELECT current_version\(\)")
    def _version(self):
        return [(".".join(map(str, self.version)) + "-0a1b2c3",)], ["current_version()"]

    @statement("SHOW DATABASES")
    def _databases(self):
        return [(name,) for name in self.databases], ["Database"]

    @statement("SHOW (BACKENDS|COMPUTE NODES|FRONTENDS)")
    def _nodes(self, which):
        need(self.listed_backends is not None, "Access denied; you need the OPERATE privilege")
        return [("1", host) for host in self.listed_backends if which == "BACKENDS"], ["BackendId", "IP"]

    @statement(
        rf"SELECT table_name FROM information_schema.tables WHERE table_schema = ({TEXT}) AND table_name = ({TEXT})"
    )
    def _find(self, *name):
        name = tuple(map(unquoted, name))
        return [name[1:]] * (name in self.tables), ["table_name"]

    @statement(r"CREATE DATABASE IF NOT EXISTS `([^`]+)`")
    def _create_database(self, name):
        need(
            re.fullmatch(r"([a-zA-Z]|_[a-zA-Z0-9])[\w~!@#$%^&<>=+-]{0,254}", name, re.ASCII), "Incorrect database name"
        )
        self.databases.add(name)

    @statement(
        rf"CREATE TABLE {TABLE} \((.*)\) PRIMARY KEY \(({NAMES})\)"
        rf"(?: PARTITION BY (\({NAME}\)|date_trunc\('(?:hour|day|month|year)', {NAME}\)))?"
        rf" DISTRIBUTED BY HASH \(({NAMES})\)(?: BUCKETS [1-9]\d*)?"
        rf"(?: PROPERTIES \({TEXT} = {TEXT}(?:, {TEXT} = {TEXT})*\))?"
    )
    def _create(self, database, name, body, key, partition, buckets):
        parts = re.findall(rf"`([^`]+)` ({TYPE}) (NOT NULL|NULL)", body)
        need(", ".join("`{}` {} {}".format(*part) for part in parts) == body, "Getting syntax error")
        columns, key = {name: checked_column(name, type) for name, type, _ in parts}, names(key)
        need(len({name.lower() for name in columns}) == len(parts), "Duplicate column name")
        need(
            [(n, null) for n, _, null in parts[: len(key)]] == [(n, "NOT NULL") for n in key], "Key columns come first"
        )
        need(not any(columns[name].startswith(("DEC", "FLOAT", "DOUBLE")) for name in key), "Invalid key column type")
        need({*names(partition), *names(buckets)} <= {*key}, "Partition and distribution columns must be key columns")
        if partition and partition.startswith("date_trunc"):
            need(columns[names(partition)[0]].startswith("DATE"), "Unsupported partition column type")
        self._add(database, name, Table(columns, key, self.statements[-1]))

    @statement(rf"CREATE TABLE {TABLE} LIKE {TABLE}")
    def _create_like(self, database, name, *model):
        self._add(database, name, deepcopy(replace(self.table(*model), rows={})))

    @statement(rf"INSERT INTO {TABLE} SELECT \* FROM {TABLE}")
    def _insert(self, database, name, *source):
        self.table(database, name).rows |= deepcopy(self.table(*source).rows)

    @statement(rf"INSERT OVERWRITE {TABLE} \(({NAMES})\) SELECT ({NAMES}) FROM {TABLE}")
    def _overwrite(self, database, name, listed, selected, *source):
        table, source = self.table(database, name, idle=True), self.table(*source)
        need(names(listed) == names(selected) and {*names(listed)} == {*source.columns}, "Column cannot be resolved")
        table.rows = {key: dict.fromkeys(table.columns) | row for key, row in source.rows.items()}

    @statement(rf"SHOW COLUMNS FROM {TABLE}")
    def _columns(self, *name):
        table = self.table(*name)
        rows = [(column, type.lower(), table.defaults.get(column)) for column, type in table.columns.items()]
        return rows, ["Field", "Type", "Default"]

    @statement(rf"SHOW INDEX FROM {TABLE}")
    def _indexes(self, *name):
        return list(self.table(*name).indexes.items()), ["Key_name", "Column_name"]

    @statement(
        r"SELECT privilege_type, grantee FROM sys.grants_to_(users|roles)"
        rf" WHERE object_database = ({TEXT}) AND object_name = ({TEXT})"
    )
    def _grants(self, which, *name):
        return self.table(*map(unquoted, name)).grants * (which == "users"), ["privilege_type", "grantee"]

    @statement(rf"DROP TABLE IF EXISTS {TABLE}")
    def _drop(self, *name):
        need(name[0] in self.databases, f"Unknown database '{name[0]}'")
        self.tables.pop(name, None)

    @statement(rf"TRUNCATE TABLE {TABLE}")
    def _truncate(self, *name):
        self.table(*name, idle=True).rows = {}

    @statement(rf"ALTER TABLE {TABLE} RENAME `([^`]+)`")
    def _rename(self, database, old, new):
        self._add(database, new, self.table(database, old, idle=True))
        del self.tables[database, old]

    @statement(rf"ALTER TABLE {TABLE} SWAP WITH `([^`]+)`")
    def _swap(self, database, one, other):
        tables = self.table(database, one, idle=True), self.table(database, other, idle=True)
        self.tables[database, other], self.tables[database, one] = tables

    @statement(rf"ALTER TABLE {TABLE} RENAME COLUMN `([^`]+)` TO `([^`]+)`")
    def _rename_column(self, database, name, old, new):
        need(self.version >= (3, 3, 2), "Getting syntax error")
        table = self.table(database, name, idle=True)
        need(old in table.columns and new not in table.columns, "Unknown or duplicate column")
        checked_column(new, table.columns[old])
        table.columns = {new if each == old else each: type for each, type in table.columns.items()}
        table.key = [new if each == old else each for each in table.key]
        table.defaults[new] = table.defaults.pop(old, None)
        table.retired.add(old)
        for row in table.rows.values():
            row[new] = row.pop(old)

    @statement(rf"ALTER TABLE {TABLE} ((?:ADD|DROP|MODIFY) COLUMN .*)")
    def _alter(self, database, name, clauses):
        table = self.table(database, name, idle=True)
        columns, defaults = dict(table.columns), {}
        if re.fullmatch(rf"DROP COLUMN {NAME}(, DROP COLUMN {NAME})*", clauses):
            for column in names(clauses):
                need(column not in table.key and columns.pop(column, None), "Can not drop this column")
        elif found := re.fullmatch(rf"MODIFY COLUMN `([^`]+)` ({TYPE}) NULL(?: DEFAULT ({TEXT}))?", clauses, re.DOTALL):
            column, type, default = found.groups()
            need(table.defaults.get(column) == (default and unquoted(default)), "Can not change default value")
            need(column not in table.key and can_become(columns[column], type), "Can not change this column")
            columns[column] = checked_column(column, type)
        else:
            need(re.fullmatch(rf"{ADD}(, {ADD})*", clauses, re.DOTALL), "Getting syntax error")
            for column, type, default in re.findall(ADD, clauses, re.DOTALL):
                need(column not in columns and column not in table.retired, "Can not add column which already exists")
                columns[column], defaults[column] = checked_column(column, type), unquoted(default) if default else None

        def finish():
            table.columns, table.defaults = columns, table.defaults | defaults
            for key, row in table.rows.items():
                table.rows[key] = {c: stored(t, (defaults | row)[c], self.version) for c, t in columns.items()}

        table.altering = True
        self.jobs.append(
            {"id": len(self.jobs) + 1, "name": (database, name), "state": "PENDING", "does": (table, finish)}
        )

    @statement(
        rf"SHOW ALTER TABLE COLUMN FROM `([^`]+)` WHERE TableName = ({TEXT}) ORDER BY CreateTime DESC LIMIT (\d+)"
    )
    def _jobs(self, database, name, limit):
        jobs = [job for job in reversed(self.jobs) if job["name"] == (database, unquoted(name))]
        shown = [(str(job["id"]), job["name"][1], job["state"]) for job in jobs]
        for job in jobs:
            if job["state"] == "PENDING":
                job["state"] = "RUNNING"
            elif job["state"] == "RUNNING":
                table, finish = job["does"]
                job["state"], table.altering = "CANCELLED" if self.cancel_alters else "FINISHED", False
                if not self.cancel_alters:
                    finish()
        return shown[: int(limit)], ["JobId", "TableName", "State"]

    @statement(rf"SELECT (\*|{NAMES}) FROM {TABLE}(?: WHERE (.*?))?(?: ORDER BY ({NAMES}) LIMIT (\d+))?")
    def _select(self, selected, database, name, where, order, limit):
        table = self.table(database, name)
        selected, choices = names(selected) or list(table.columns), [] if where else [[]]
        need({*selected} <= {*table.columns}, "Column cannot be resolved")

        def rank(column, text):
            return int(text) if table.columns[column] in INTEGERS else text.encode()

        for joint, column, sign, value in re.findall(TEST, where or "", re.DOTALL):
            choices += [[]] * (joint != " AND ")
            bound = rank(column, stored(table.columns[column], unquoted(value), self.version))
            choices[-1].append((column, operator.eq if sign == "=" else operator.gt, bound))
        rows = [
            row
            for row in table.rows.values()
            if any(all(test(rank(column, row[column]), bound) for column, test, bound in each) for each in choices)
        ]
        if order:
            rows = sorted(rows, key=lambda row: [rank(column, row[column]) for column in names(order)])[: int(limit)]
        return [tuple(row[column] for column in selected) for row in rows], selected
