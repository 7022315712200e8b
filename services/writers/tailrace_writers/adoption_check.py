"""For `check`: says where tables will land, and what adopting those that are there would do."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tailrace.config.rules import TargetRule
from tailrace.errors import Blocked, Refused, TailraceError
from tailrace.findings import Finding, Severity
from tailrace.model.table import Column, Kind, Table, TableName
from tailrace.shaping import ORIGIN_ID, Collation, Shape
from tailrace.shaping.retyping import AdaptedRule, StoredAs
from tailrace.wire.constants import constant_value
from tailrace_writers.api.abilities import Adopting
from tailrace_writers.api.column_case import with_distinct_names
from tailrace_writers.api.guards import Guard, KeepsGuards
from tailrace_writers.connection.target import Target
from tailrace_writers.schema.adaptation import adaptation
from tailrace_writers.sql.type_fit import cannot_adopt


def adoption_findings(target: Target, tables: Sequence[Table]) -> Iterator[Finding]:
    """Yield the findings about tables that are about to be adopted."""
    writer, converted, guards, unseen = target.need(Adopting), 0, set[Guard](), set[str]()
    for table in map(with_distinct_names, tables) if target.writer.ignores_column_case else tables:
        try:
            stored = adaptation(writer, table.name, Shape(table, TargetRule(), _no_collation), table)
            if reasons := writer.shortcomings(table.name, _adapted(table, stored)):
                raise cannot_adopt(table.name, reasons)
            found = writer.guards_of(table.name) if isinstance(writer, KeepsGuards) else []
        except (Blocked, Refused) as error:
            yield Finding(error)
            continue
        converted += sum(each.type not in (None, table.column(id).type) for id, each in stored.items())
        guards.update(found or ())
        unseen |= {table.name.schema} if found is None else set()
    cause = f"{_count(len(tables), 'table')} will be adopted"
    if converted:
        cause += f", and the values of {_count(converted, 'column')} converted to the types that they have there"
    if kinds := Counter(guard.kind for guard in guards):
        aside = " and ".join(_count(number, kind) for kind, number in sorted(kinds.items()))
        cause += f"; {aside} will be set aside until `promote` or `destroy`"
    yield _note(cause)
    for schema in sorted(unseen):
        cause = f"its user cannot see the triggers in {schema}, and a table that has any will be held"
        yield _note(cause, f"grant it TRIGGER on {schema}")


def _adapted(table: Table, stored: dict[int, StoredAs]) -> Table:
    """Return the table with the adopted one's types. Raise Refused if a value of `add_columns` does not fit."""
    if not stored:
        return table
    constants = {column.name: _value(column) for column in table.columns if column.id > ORIGIN_ID}
    rule = AdaptedRule(add_columns=constants, stored_as={table.column(id).name: each for id, each in stored.items()})
    rest = tuple(column for column in table.columns if column.id <= ORIGIN_ID)
    return Shape(replace(table, columns=rest), rule, _no_collation).table


def _value(column: Column) -> bool | float | str:
    text, plain = column.default or "", column.type.kind in (Kind.BOOLEAN, Kind.INTEGER, Kind.DOUBLE)
    return constant_value(text, column.type) if plain else text


def _no_collation(name: str) -> Collation:
    raise AssertionError("only a filter compares text")


def landing_findings(target: Target, name: str, tables: Sequence[TableName]) -> Iterator[Finding]:
    """Yield where the tables that are new to the target will be, and whether it has their namesakes elsewhere."""
    schemas = Counter(table.schema for table in tables)
    places = [f"{_count(number, 'table')} in the schema {schema}" for schema, number in sorted(schemas.items())]
    yield _note("it will have " + ", ".join(places[:5]) + f", and more in {len(places) - 5} others" * (len(places) > 5))
    if found := target.need(Adopting).namesakes(tables):
        schema = next(table.schema for table in tables if table.table == found[0].table)
        alike = f"{_count(len(found), 'table')} of the same names"
        cause = f"{found[0].schema} has {alike}, such as {found[0]}, which will not be filled"
        rule = f'"{schema}.*": {{rename: "{found[0].schema}.*"}}'
        yield _note(
            cause, f"to fill those, set targets.{name}.on_existing: adopt, and give that target the rule {rule}"
        )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def _note(cause: str, remedy: str = "") -> Finding:
    return Finding(TailraceError("target", cause, remedy), Severity.NOTE)
