"""The inventory's definitions, and how it is stored."""

from tailrace.model.objects import SourceObject
from tailrace.model.table import TableName
from tailrace.wire import versioned_json
from tailrace_capture.sources.mysql.inventory.table_parts import table_parts
from tailrace_capture.state.inventory import Inventory

PRINTED = """CREATE TABLE `t` (
  `a` int DEFAULT ((1 + 2)) COMMENT 'DEFAULT (x), CHECK (y)',
  `b` char(36) DEFAULT uuid() CHECK (`b` <> ''),
  `c` varchar(9) DEFAULT 'x',
  `d` datetime(6) DEFAULT CURRENT_TIMESTAMP(6),
  PRIMARY KEY (`a`),
  KEY `prefix` (`c`(3),`a`),
  UNIQUE KEY `folded` (`a`,(lower(`c`)) DESC),
  CONSTRAINT `kept` CHECK ((`c` <> _utf8mb4'it\\'s')),
  CONSTRAINT `ignored` CHECK ((`a` > 0)) /*!80016 NOT ENFORCED */
) ENGINE=InnoDB"""


def stored(inventory):
    return {key: versioned_json.dump(entry).encode() for key, entry in inventory.entries().items() if entry}


def test_the_expressions_of_a_printed_table():
    assert [(each.kind, each.name, each.value) for each in table_parts(TableName("s", "t"), PRINTED)] == [
        ("default expression", "a", "(1+2)"),
        ("check constraint", "b", "`b`<>''"),
        ("default expression", "b", "uuid()"),
        ("uniqueness of", "folded", "(`a`,(lower(`c`))DESC)"),
        ("check constraint", "kept", "(`c`<>_utf8mb4 'it''s')"),
    ]


def test_an_inventory_without_definitions_loads():
    entries = {
        "inventory": b'{"format":1,"value":{"time":5}}',
        "inventory/15": b'{"format":1,"value":{"items":[["view","s","","v",""]]}}',
    }
    assert Inventory.load(entries) == Inventory(5, [SourceObject("view", "s", "", "v")])


def test_a_large_inventory_fits_in_messages_and_leaves_nothing_to_a_smaller_one():
    large = Inventory(1, sorted(SourceObject("view", "s", "", f"v{n}", "x" * 10_000, ("a=b",)) for n in range(2000)))
    entries = stored(large)
    assert Inventory.load(entries) == large and max(map(len, entries.values())) < 500_000
    small = Inventory(2, [SourceObject("routine", "s", "", "r", "x" * 2_000_000)])
    entries = {key: text for key, text in entries.items() if key not in small.entries()} | stored(small)
    assert Inventory.load(entries) == Inventory(2, [SourceObject("routine", "s", "", "r")])
