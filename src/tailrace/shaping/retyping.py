"""What `types`, `add_columns` and an adopted table's own types make of a table's columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time
from decimal import Decimal
from functools import cached_property
from typing import Any

from tailrace.config.rules import TargetRule, has_wildcard
from tailrace.errors import Refused, RefusedRow
from tailrace.model.table import BINARY, DATES, TEXTUAL, Column, Index, IndexPart, Kind, Table, Type
from tailrace.model.type_names import TEXT, parse_type, type_name
from tailrace.shaping.conversions import Flag, Method, plan_of
from tailrace.shaping.converter import Converter
from tailrace.shaping.treatments import matches
from tailrace.wire.constants import constant_text, constant_value
from tailrace.wire.values import decode, encode, parse_time

UNFIT = object()  # stands for a value that the other type cannot hold


@dataclass(frozen=True)
class StoredAs:
    """A column as an adopted table has it. It is stored in the table's record."""

    type: Type | None  # None if the target computes the column
    required: bool = False  # it does not allow NULL


class AdaptedRule(TargetRule):
    """A rule together with the columns that an adopted table has in its own way, by their names in the source."""

    stored_as: dict[str, StoredAs]


def stored_as(rule: TargetRule) -> Mapping[str, StoredAs]:
    return rule.stored_as if isinstance(rule, AdaptedRule) else {}


class UnfitValue(RefusedRow):
    """A row has a value that its column's new type cannot hold."""


@dataclass(frozen=True)
class Retyping:
    """One column before and after its conversion."""

    old: Column
    type: Type
    required: bool
    in_key: bool
    adopted: bool  # the type is that of the target's own column

    @cached_property
    def converter(self) -> Converter:
        plan = plan_of(self.old.type, self.type, in_key=self.in_key)
        assert plan
        flags = plan.flags | Flag.REQUIRED if self.required else plan.flags
        return Converter(self.old.type, self.type, plan._replace(flags=flags))

    @cached_property
    def new(self) -> Column:
        old, timed = self.old, self.type.kind in (Kind.DATETIME, Kind.TIMESTAMP)
        return replace(
            old,
            type=self.type,
            nullable=old.nullable and not self.required,
            default=self._constant(old.default),
            fill=self._constant(old.fill),
            default_now=old.default_now and timed,
            on_update_now=old.on_update_now and timed,
            auto_increment=old.auto_increment and self.type.kind is Kind.INTEGER,
        )

    def forward(self, value: Any) -> Any:
        """Return the converted value, or UNFIT."""
        cell = self.converter.cell(encode([self.old], [value]))
        return UNFIT if cell is None else decode(replace(self.old, type=self.type), cell)

    def back(self, value: Any) -> Any:
        """Return the source's value that became this one, or UNFIT if there is none or it cannot be known."""
        if (inverse := self._inverse) is None:
            return UNFIT
        return inverse.forward(value)

    @cached_property
    def _inverse(self) -> "Retyping | None":
        known = plan_of(self.type, self.old.type)
        return Retyping(replace(self.old, type=self.type), self.old.type, False, False, False) if known else None

    @property
    def is_reversible(self) -> bool:
        return self._inverse is not None and not self._merges_spellings

    @property
    def _merges_spellings(self) -> bool:
        """Whether texts that the source tells apart can become one value, as `1` and `1.0` can."""
        old, plan = self.old.type, plan_of(self.old.type, self.type)
        if self.in_key or old.kind not in TEXTUAL or old.native or not plan:
            return False
        if plan.method is Method.UUID:
            return Flag.HEX_SOURCE | Flag.ANY_CASE not in plan.flags
        return plan.method in (Method.INET, Method.JSON, Method.NUMBER)

    @property
    def compares_alike(self) -> bool:
        """Whether the new type's own equality is the source's, as far as the two types tell."""
        if self.type.native == "uuid":
            return True
        same_order = self.type.kind not in TEXTUAL or self.type.collation == self.old.type.collation
        return same_order and not self._merges_spellings

    def _constant(self, text: str | None) -> str | None:
        value = UNFIT if text is None else self.forward(constant_value(text, self.old.type))
        return None if value is UNFIT else constant_text(value, self.type)

    def cause(self, *, null: bool) -> str:
        what, wanted = ("NULL", " NOT NULL") if null else ("a value", "")
        source = f"column {self.old.name} is {type_name(self.old.type)} in the source"
        return f"{source}, and holds {what} that does not fit the target's {type_name(self.type)}{wanted}"

    @property
    def remedy(self) -> str:
        first = "correct the value in the source"
        if self.adopted:
            return f"{first}, or widen the column in the target; then run: tailrace recopy FILE TABLE --target TARGET"
        return (
            f"{first}, then run: tailrace recopy FILE TABLE --target TARGET; "
            "or change the column's type in `types`, then run: tailrace apply FILE"
        )


def retypings(table: Table, rule: TargetRule) -> dict[int, Retyping]:
    """Return the conversion of each column that needs one. Raise Refused if a rule asks for one that there is not."""
    found = {}
    for column in table.columns:
        in_key, own = column.id in table.key, stored_as(rule).get(column.name)
        type = own.type if own and own.type else ruled_type(table, column, rule)
        required = bool(own and own.required and column.nullable)
        if not plan_of(column.type, type, in_key=in_key):
            raise _no_conversion(table, column, type)
        if type != column.type or required:
            found[column.id] = Retyping(column, type, required, in_key, adopted=bool(own))
    return found


def ruled_type(table: Table, column: Column, rule: TargetRule) -> Type:
    """Return the type of the last glob that matches. One with wildcards passes over a column that it cannot convert."""
    for glob, name in reversed((rule.types or {}).items()):
        if matches(glob, column.name):
            type = like(column.type, _parsed(name))
            if not has_wildcard(glob) or plan_of(column.type, type, in_key=column.id in table.key):
                return type
    return column.type


def like(old: Type, new: Type) -> Type:
    """Return the new type, with the old one's character set and collation if both are plain text."""
    plain = {old.kind, new.kind} <= TEXTUAL and (not new.native or "." in new.native or "(" in new.native)
    return replace(new, charset=old.charset, collation=old.collation) if plain else new


def _parsed(name: str) -> Type:
    try:
        return parse_type(name)
    except ValueError as error:
        raise Refused("pipeline file", f"in `types`, {error}", "correct the name") from None


def _no_conversion(table: Table, column: Column, type: Type) -> Refused:
    what = f"{table.name}.{column.name} is {type_name(column.type)}" + " and in the key" * (column.id in table.key)
    return Refused("pipeline file", f"{what}, so it cannot become {type_name(type)}", "change its type in `types`")


def with_types(table: Table, retyped: Mapping[int, Retyping]) -> Table:
    columns = {column.id: retyped[column.id].new if column.id in retyped else column for column in table.columns}

    def part_of(part: IndexPart) -> IndexPart:
        if part.column is None or part.column not in retyped:
            return part
        type = retyped[part.column].type
        has_prefixes = type.kind in TEXTUAL | BINARY and not type.native and part.prefix < type.size
        return part if has_prefixes else replace(part, prefix=0)

    def stays(index: Index) -> bool:
        types = [retyped[id].type for id in index.columns if id in retyped]
        if index.kind in ("fulltext", "spatial"):
            return all(type.kind in (Kind.CHAR, Kind.VARCHAR, Kind.TEXT, Kind.GEOMETRY) for type in types)
        return not any(type.kind is Kind.JSON or type.native == "json" for type in types)

    indexes = (replace(index, parts=tuple(map(part_of, index.parts))) for index in table.indexes if stays(index))
    return replace(table, columns=tuple(columns.values()), indexes=tuple(indexes))


def added_columns(table: Table, rule: TargetRule, first_id: int) -> dict[Column, bytes]:
    """Return the columns of `add_columns`, each with its value's Avro."""
    added: dict[Column, bytes] = {}
    for id, (name, value) in enumerate((rule.add_columns or {}).items(), first_id):
        if name.lower().startswith("_tailrace") or table.find(name) or name.lower() in {c.name.lower() for c in added}:
            cause = f"`add_columns` gives {table.name} a column {name}, a name that is taken or reserved"
            raise Refused("pipeline file", cause, "choose another name")
        column = Column(id, name, _type_of(value), nullable=False)
        own = stored_as(rule).get(name)
        named = (_parsed(text) for glob, text in reversed((rule.types or {}).items()) if glob.lower() == name.lower())
        type = own.type if own and own.type else next(named, column.type)
        if (cell := _constant_cell(column, value, type)) is None:
            cause = f"the value that `add_columns` gives {table.name}.{name} does not fit {type_name(type)}"
            raise Refused("pipeline file", cause, "correct the value")
        column = replace(column, type=type)
        added[replace(column, default=constant_text(decode(column, cell), type))] = cell
    return added


def _type_of(value: bool | float | str) -> Type:
    types = {bool: Type(Kind.BOOLEAN), int: Type(Kind.INTEGER, 8), float: Type(Kind.DOUBLE), str: TEXT}
    return types[type(value)]


def _constant_cell(column: Column, value: Any, type: Type) -> bytes | None:
    """Convert a value from the pipeline file, which writes dates and times as text."""
    old = column.type
    try:
        if type.kind in DATES:
            moment = datetime.fromisoformat(str(value))
            old, value = Type(Kind.DATETIME, scale=6), moment.astimezone(UTC) if moment.tzinfo else moment
            value = value.replace(tzinfo=None)
        elif type.kind is Kind.TIME and isinstance(value, str):
            old, value = Type(Kind.TIME, scale=6), parse_time(time.fromisoformat(value).isoformat())
        elif type.kind in (Kind.FLOAT, Kind.DOUBLE):
            return encode([replace(column, type=type)], [float(value)])
        elif isinstance(value, int | float) and not isinstance(value, bool):
            old, value = Type(Kind.NUMBER, native="numeric"), Decimal(str(value))
    except (ValueError, OverflowError):
        return None
    plan = plan_of(old, type)
    return Converter(old, type, plan).cell(encode([replace(column, type=old)], [value])) if plan else None
