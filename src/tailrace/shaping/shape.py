"""One rule, applied to one version of a table."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from tailrace.config.rules import TargetRule
from tailrace.errors import in_row
from tailrace.model.table import Column, Kind, Table
from tailrace.model.table_diff import Changes
from tailrace.shaping.collation import Collation
from tailrace.shaping.conversions import keeps_values
from tailrace.shaping.definition import ORIGIN_ID, with_names, with_origin, with_treatments
from tailrace.shaping.retyping import UNFIT, Retyping, UnfitValue, added_columns, retypings, stored_as, with_types
from tailrace.shaping.rows import RowShaper, Unfit
from tailrace.shaping.scales import COLLATED
from tailrace.shaping.syntax import Comparison, In, leaves, names_in
from tailrace.shaping.treatments import matches, text_width, treatment_of
from tailrace.shaping.where import Binder, parsed
from tailrace.wire.values import decode_event, encode

_WIDENED = frozenset({Kind.INTEGER, Kind.DECIMAL, Kind.CHAR, Kind.VARCHAR, Kind.TEXT, Kind.VARBINARY, Kind.BLOB})


class Shape:
    """Applies `where`, `columns`, `mask`, `round`, `types`, `rename_columns`, `add_columns` and then the origin.

    It raises Refused if the rule does not fit the table.
    """

    source: Table
    table: Table
    plain: bool  # rows pass unchanged
    condition: str | None  # the filter as MySQL's SQL, in parentheses, for a session in UTC
    filtered_by: frozenset[int]
    hidden: frozenset[int]  # excluded or masked
    altered: frozenset[int]  # hidden, rounded, or computed by the target
    retyped: dict[int, Retyping]

    def __init__(
        self,
        table: Table,
        rule: TargetRule,
        collations: Callable[[str], Collation],
        *,
        secret: bytes = b"",
        origin: str | None = None,
    ) -> None:
        self.source = table
        self._secret = secret
        self._filter, self.condition = None, None
        self._read: list[int] = []  # the columns of the filter, as often as it names them
        if rule.where is not None:
            where, binder = parsed(table, rule.where), Binder(table, collations)
            self._filter, self.condition = binder.bind(where)
            self._read = [binder.column(name).id for name in names_in(where)]
        self._treatments = {column.id: treatment_of(column, table, rule) for column in table.columns}
        self.filtered_by = frozenset(self._read)
        self.hidden = frozenset(id for id, how in self._treatments.items() if how != "keep" and isinstance(how, str))
        computed = {name for name, stored in stored_as(rule).items() if stored.type is None}
        self._treatments |= {column.id: "exclude" for column in table.columns if column.name in computed}
        self.altered = frozenset(id for id, treatment in self._treatments.items() if treatment != "keep")
        if self.altered:
            table = with_treatments(table, self._treatments, secret)
        self.retyped = retypings(table, rule)
        if self.retyped:
            table = with_types(table, self.retyped)
        if rule.rename_columns:
            table = with_names(table, rule.rename_columns)
        added = added_columns(table, rule, ORIGIN_ID + 1)
        self.table, self._constants = (
            replace(table, columns=(*table.columns, *added)) if added else table,
            [*added.values()],
        )
        if origin is not None:
            self.table = with_origin(self.table, origin)
            self._constants.append(encode(self.table.columns[-1:], [origin]))
        self.plain = rule.where is None and not (self.altered or self.retyped or self._constants)

    @cached_property
    def kernel(self) -> RowShaper:
        treatments, converters = [*self._treatments.values()], {id: it.converter for id, it in self.retyped.items()}
        return RowShaper(self.source, self._filter, treatments, self._secret, converters, self._constants)

    def payload(self, payload: bytes, dropped: list[tuple[int, int]] | None = None) -> bytes:
        """Return a frame's events after the rule; there may be none left. `dropped` is as for `RowShaper`.

        Raise Refused if a new row lacks a column that the filter needs, and UnfitValue if a value cannot be converted.
        """
        try:
            return self.kernel.payload(payload, dropped)
        except Unfit as unfit:
            raise self._refusal(self.retyped[self.source.columns[unfit.place].id], unfit.event) from None

    def _refusal(self, retyping: Retyping, event: bytes) -> UnfitValue:
        images = [image for image in decode_event(self.source, event) if image]
        null = retyping.required and any(image.get(retyping.old.id, 0) is None for image in images)
        key = ", ".join(
            f"{column.name}={'(masked)' if column.id in self.hidden else images[-1].get(column.id)!s:.100}"
            for column in self.source.key_columns
        )
        return UnfitValue("target", in_row(retyping.cause(null=null), key), retyping.remedy)

    def converted(self, columns: Sequence[int], values: Sequence[Any]) -> tuple[Any, ...] | None:
        """Return the source's values of these columns as the target has them, or None if one does not fit."""
        return self._each(Retyping.forward, columns, values)

    def unconverted(self, columns: Sequence[int], values: Sequence[Any]) -> tuple[Any, ...] | None:
        """Return the target's values of these columns as the source has them, or None if one stands for none."""
        return self._each(Retyping.back, columns, values)

    def is_reversible(self, columns: Iterable[int]) -> bool:
        return all(self.retyped[id].is_reversible for id in columns if id in self.retyped)

    def changes_values(self, columns: Iterable[int]) -> bool:
        """Whether a target's values of some of these columns may be encoded differently from the published ones."""
        return any(id in self.altered or id in self.retyped for id in columns)

    def _each(
        self, convert: Callable[[Retyping, Any], Any], columns: Sequence[int], values: Sequence[Any]
    ) -> tuple[Any, ...] | None:
        pairs = zip(columns, values, strict=True)
        found = tuple(convert(self.retyped[id], value) if id in self.retyped else value for id, value in pairs)
        return None if any(value is UNFIT for value in found) else found

    def follows(self, earlier: "Shape") -> bool:
        """Whether a plain ALTER from `earlier.table`, made by the same rule, leaves the right rows."""
        if self._read != earlier._read:
            return False
        changes = Changes.between(earlier.source, self.source)
        added = (self.retyped[column.id] for column in changes.added if column.id in self.retyped)
        if any(each.old.fill is not None and each.new.fill is None for each in added):
            return False
        for was, now in changes.kept:
            treatment = self._treatments[now.id]
            if not _converts_alike(earlier.retyped.get(now.id), self.retyped.get(now.id), was, now):
                return False
            if treatment not in ("exclude", earlier._treatments[now.id]):
                return False
            derived = now.id in self.filtered_by or treatment not in ("keep", "exclude", "null")
            if derived and not _same_values(was, now):
                return False
        return True


def _converts_alike(before: Retyping | None, after: Retyping | None, was: Column, now: Column) -> bool:
    """Whether the stored values of a column are what its present conversion would make of the source's."""
    if before is None and after is None:
        return True
    if not _same_values(replace(was, nullable=False), replace(now, nullable=False)) or was.nullable > now.nullable:
        return False
    if before and after and before.type == after.type:
        return True
    return after is None and before is not None and keeps_values(before.old.type, before.type)


def _same_values(was: Column, now: Column) -> bool:
    """Whether every value is sure to print and compare as it did."""
    old, new = was.type, now.type
    if (was.nullable and not now.nullable) or was.generated != now.generated or text_width(old) != text_width(new):
        return False
    if old.kind in _WIDENED and old.size <= new.size:
        old = replace(old, size=new.size, width=new.width)
    return old == replace(new, labels=new.labels[: len(old.labels)])


def unknown_columns(table: Table, rule: TargetRule) -> list[str]:
    """Return the rule's names and globs that match no column."""
    names = [*(names_in(parsed(table, rule.where)) if rule.where is not None else ()), *(rule.rename_columns or ())]
    globs = [*(glob.removeprefix("!") for glob in rule.columns or ()), *(rule.mask or ()), *(rule.round or ())]
    globs += [glob for glob in rule.types or () if glob.lower() not in map(str.lower, rule.add_columns or ())]
    unknown = [name for name in names if not table.find(name)]
    unknown += [glob for glob in globs if not any(matches(glob, column.name) for column in table.columns)]
    return list(dict.fromkeys(unknown))


def needed_collations(table: Table, rule: TargetRule) -> set[str]:
    """Return the collations that a `Shape` may ask for."""
    tests = leaves(parsed(table, rule.where)) if rule.where is not None else ()
    columns = (table.find(test.left.name) for test in tests if isinstance(test, Comparison | In))
    return {column.type.collation for column in columns if column and column.type.kind in COLLATED}
