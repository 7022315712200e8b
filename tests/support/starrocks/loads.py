"""What a backend makes of a Stream Load, and the labels that the frontend remembers."""

import json
import re
from collections import deque

from support.starrocks.sql import names
from support.starrocks.tables import Refusal, need, stored


class Loads:
    """Each of `faults` befalls one load, in turn:

    `publish`: it commits, and shows late. `lost`: it commits, and the reply is lost. `slow`: the reply is lost while it
    runs. `unheard`: it never arrives. `short`: it leaves a row out. Any other is a failure's message.
    """

    def __init__(self, catalog):
        self.catalog = catalog
        self.faults = deque()
        self.most_versions = None
        self.labels = {}  # each one's states, of which one passes at each look; a function is its rows going in
        self.answers = []

    def state(self, database, label):
        states = self.labels.get((database, label), ["UNKNOWN"])
        if callable(states[0]):
            states.pop(0)()
        return states.pop(0) if len(states) > 1 else states[0]

    def load(self, database, name, headers, body):
        """None for no reply."""
        label = headers.get("label", "generated")
        try:
            answer = self._load((database, label), name, headers, body)
        except Refusal as refusal:
            self.labels[database, label] = ["ABORTED"]
            answer = {"Status": "Fail", "Message": str(refusal), "NumberFilteredRows": 0}
        self.answers.append((label, answer and answer["Status"]))
        return answer

    def _load(self, label, name, headers, body):
        need(re.fullmatch(r"[-\w]{1,128}", label[1], re.ASCII), "Label format error")
        need(body, "all partitions have no load data")
        if (states := self.labels.get(label, ["ABORTED"])) != ["ABORTED"]:
            return {"Status": "Label Already Exists", "ExistingJobStatus": "RUNNING" if states[1:] else "FINISHED"}
        fault = self.faults.popleft() if self.faults else None
        if fault == "unheard":
            return None
        need(fault in (None, "publish", "lost", "slow", "short"), fault)
        table = self.catalog.table(label[0], name)
        if self.most_versions is not None and table.versions >= self.most_versions:
            raise Refusal(f"Too many versions. tablet_id: 1, version_count: {table.versions}")
        changes, filtered = self._changes(table, headers, body)
        if filtered > float(headers.get("max_filter_ratio", 0)) * (len(changes) + filtered):
            self.labels[label] = ["ABORTED"]
            return {"Status": "Fail", "Message": "too many filtered rows", "NumberFilteredRows": filtered}
        changes = changes[: -1 if fault == "short" else None]

        def publish():
            table.versions += 1
            for key, row in changes:
                table.rows.pop(key, None)
                table.rows.update({key: row} if row else {})

        if fault in ("publish", "slow"):
            self.labels[label] = [*["PREPARE"] * (fault == "slow"), "COMMITTED", publish, "VISIBLE"]
        else:
            self.labels[label] = ["VISIBLE"]
            publish()
        counts = {"NumberLoadedRows": len(changes), "NumberFilteredRows": filtered, "NumberUnselectedRows": 0}
        status = "Publish Timeout" if fault == "publish" else "Success"
        return None if fault in ("lost", "slow") else {"Status": status, "Message": "OK", **counts}

    def _changes(self, table, headers, body):
        need((headers.get("format"), headers.get("strip_outer_array")) == ("json", "true"), "Failed to parse the body")
        listed = headers.get("columns", "").encode("latin-1").decode()
        need(re.fullmatch(r"(`[^`]+`,?)+(__op)?", listed), "Getting syntax error in columns")
        columns, changes, filtered = names(listed), [], 0
        need({*columns} == {*table.columns}, "The columns are not the table's")  # the server would load defaults
        for record in json.loads(body):
            row = {}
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
