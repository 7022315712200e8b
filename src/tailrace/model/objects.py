"""What a source has besides its tables' columns and rows. It is stored, so a new field needs a default."""

from typing import NamedTuple

from tailrace.model.table import TableName

# The kinds of object that `promote` acts on. It only lists the others.
ACTIONS = "actions"  # of a foreign key: "on delete,on update"; its options are its MATCH and DEFERRABLE clauses
CHECK = "check constraint"  # its condition
COUNTER = "counter"  # its next value
DEFAULT = "default expression"
DOMAIN = "domain of"  # a column whose type has constraints
EVENT = "event"
EXCLUSION = "exclusion constraint"
GENERATED = "generated column"
INDEX = "index"  # on expressions or on some rows, or not a plain btree: all that follows the table's name
POLICY = "policy"
ROUTINE = "routine"
TRIGGER = "trigger"
UNIQUE = "uniqueness of"  # a unique index that is not the key, with a value like that of INDEX
USER = "user"
VIEW = "view"  # its query

# The options of a UNIQUE.
PLAIN = "plain"  # it is a btree on whole columns and all rows, so the table's definition has it too
CONSTRAINT = "constraint"
PARTIAL = "partial"


class SourceObject(NamedTuple):
    """`value` is SQL as the source prints it, or is empty if the source did not show it.

    A trigger, routine or event of MySQL has its CREATE statement there, and the settings that it needs as options.
    """

    kind: str
    schema: str
    table: str
    name: str
    value: str = ""
    options: tuple[str, ...] = ()

    @property
    def place(self) -> TableName:
        return TableName(self.schema, self.table)

    def option(self, name: str) -> str:
        """Return the value of an option that is spelled `name=value`, or "" if there is none."""
        return next((each.partition("=")[2] for each in self.options if each.startswith(f"{name}=")), "")

    def __str__(self) -> str:
        return ".".join(filter(None, (self.schema, self.table, self.name)))
