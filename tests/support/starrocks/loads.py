"""What a backend makes of a Stream Load transaction, and the labels that the frontend remembers."""

import json
import re
from collections import deque

from support.starrocks.sql import names
from support.starrocks.tables import Refusal, need, stored

_STATES_BEFORE = {
    "load": ["PREPARE"],
    "prepare": ["PREPARE"],
    "commit": ["PREPARED"],
    "rollback": ["PREPARE", "PREPARED"],
}


class Transaction:
    def __init__(self, table, fault):
        self.table, self.fault, self.state = table, fault, "PREPARE"
        self.changes, self.filtered, self.tolerated = [], 0, 0

    def publish(self):
        self.state = "VISIBLE"
        self.table.versions += 1
        for key, row in self.changes:
            self.table.rows.pop(key, None)
            self.table.rows.update({key: row} if row else {})


class Loads:
    """Each of `faults` befalls one load, in turn:

    `publish`: it commits, and shows late. `lost`: it commits, and the reply is lost. `slow`: the reply to its rows is
    lost. `unheard`: its commit never arrives. `short`: it leaves a row out. Any other is a failure's message.
    """

    def __init__(self, catalog):
        self.catalog = catalog
        self.faults = deque()
        self.most_versions = None
        self.may_insert = True
        self.transactions = {}  # by database and label

    def state(self, database, label):
        if (transaction := self.transactions.get((database, label))) is None:
            return "UNKNOWN"
        if (state := transaction.state) == "COMMITTED":
            transaction.publish()
        return state

    def request(self, step, headers, body):
        """None for no reply."""
        label = headers["db"], headers["label"]
        transaction = self.transactions.get(label)
        if step == "begin" and transaction:
            return {"Status": "LABEL_ALREADY_EXISTS"}
        if step != "begin" and not (transaction and transaction.state in _STATES_BEFORE[step]):
            return {"Status": "FAILED", "Message": "Transcation State Invalid" if transaction else "TXN_NOT_EXISTS"}
        try:
            return getattr(self, f"_{step}")(transaction or label, headers, body)
        except Refusal as refusal:
            if transaction:
                transaction.state = "ABORTED"
            return {"Status": "FAILED", "Message": str(refusal)}

    def _begin(self, label, headers, body):
        need(re.fullmatch(r"[-\w]{1,128}", label[1], re.ASCII), "Label format error")
        need(self.may_insert, "Access denied; the user lacks INSERT")
        table = self.catalog.table(label[0], headers["table"].encode("latin-1").decode())
        self.transactions[label] = Transaction(table, self.faults.popleft() if self.faults else None)
        return {"Status": "OK"}

    def _load(self, transaction, headers, body):
        need(body, "all partitions have no load data")
        need(transaction.fault in (None, "publish", "lost", "slow", "unheard", "short"), transaction.fault)
        versions = transaction.table.versions
        need(self.most_versions is None or versions < self.most_versions, f"Too many versions. count: {versions}")
        changes, transaction.filtered = self._changes(transaction.table, headers, body)
        transaction.changes = changes[: -1 if transaction.fault == "short" else None]
        transaction.tolerated = float(headers.get("max_filter_ratio", 0)) * (len(changes) + transaction.filtered)
        return None if transaction.fault == "slow" else {"Status": "OK"}

    def _prepare(self, transaction, headers, body):
        need(transaction.filtered <= transaction.tolerated, "too many filtered rows")
        transaction.state = "PREPARED"
        counts = {"Loaded": len(transaction.changes), "Filtered": transaction.filtered, "Unselected": 0}
        return {"Status": "OK", **{f"Number{which}Rows": count for which, count in counts.items()}}

    def _commit(self, transaction, headers, body):
        if transaction.fault == "publish":
            transaction.state = "COMMITTED"
            return {"Status": "FAILED", "Message": "publish timeout"}
        if transaction.fault != "unheard":
            transaction.publish()
        return None if transaction.fault in ("lost", "unheard") else {"Status": "OK"}

    def _rollback(self, transaction, headers, body):
        transaction.state = "ABORTED"
        return {"Status": "OK"}

    def _changes(self, table, headers, body):
        need((headers.get("format"), headers.get("strip_outer_array")) == ("json", "true"), "Failed to parse the body")
        listed = headers.get("columns", "").encode("latin-1").decode()
        need(re.fullmatch(r"(`[^`]+`,?)+(__op)?", listed), "Getting syntax error in columns")
        columns, changes, filtered = names(listed), [], 0
        need(
            {*columns} == {*table.columns} - table.added, "The columns are not the table's"
        )  # the server would load defaults
        for record in json.loads(body):
            row = dict.fromkeys(table.added)
            for column in columns:
                try:
                    row[column] = stored(table.columns[column], record.get(column), self.catalog.version)
                except (ValueError, ArithmeticError):
                    row[column] = None
                    if headers.get("strict_mode") == "true":
                        filtered += 1
                        break
            else:
                changes.append((table.key_of(row), None if listed.endswith("__op") and record["__op"] == 1 else row))
        return changes, filtered
