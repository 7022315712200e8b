"""Reads a search target. Rows are compared by `_source`, which has every value exactly."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from tailrace.compare.readers import WHOLE, Expected, Key, Page, Row, Span
from tailrace_writers.api import Column, Missing, TableName, from_json
from tailrace_writers.api.row_forms import RowForms, no_column, no_table, unfit_column
from tailrace_writers.targets.search import documents
from tailrace_writers.targets.search.client import Client
from tailrace_writers.targets.search.indexes import Indexes, alias_of
from tailrace_writers.targets.search.options import IndexOptions, SearchOptions
from tailrace_writers.targets.search.scroll import every_hit, refresh, search, whole

_SHARDS = "index.number_of_shards"  # Elastic's serverless hides it
_MOST_HITS = 1000  # well within `index.max_result_window`


class Place(NamedTuple):
    """A place in an index, whose shards each number their writes."""

    index_name: str
    shard: int = 0
    after: int = -1
    last: int | None = None  # the shard's highest number when its first page was read


class SearchReader:
    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self.options = SearchOptions.model_validate(options)
        self.client = Client(url, self.options)
        self.indexes = Indexes(self.client, self.options.prefix)
        self.table_options: Callable[[TableName], Any] = lambda _: IndexOptions()

    def open(self, expected: Expected) -> "SearchRows":
        name, table = expected.name, expected.table
        alias = alias_of(name, self.options.prefix)
        try:
            about = self.indexes.about(alias)[1]
        except Missing:
            raise no_table(name) from None
        stored = about["mappings"].get("properties", {})
        for field, mapping in documents.properties(table, self.table_options(table.name)).items():
            if field not in stored:
                raise no_column(name, field)
            if (found := stored[field].get("type", "object")) != (wanted := mapping.get("type", "object")):
                raise unfit_column(name, field, found, wanted)
        return SearchRows(self, alias, expected, shows_shards=_SHARDS in about.get("settings", {}))

    def close(self) -> None:
        self.client.close()


class SearchRows:
    def __init__(self, reader: SearchReader, alias: str, expected: Expected, *, shows_shards: bool) -> None:
        self._client, self._indexes, self._alias, self._table = reader.client, reader.indexes, alias, expected.table
        self._forms = RowForms(self._table, reader.options.zero_dates)
        self._fields = [documents.field(column.name) for column in self._table.columns]
        self._size = min(self._forms.most_rows, _MOST_HITS)
        self.pageable = self._forms.spells_keys and shows_shards

    def held_as(self, row: Row) -> Row:
        return self._forms.held_by_id(row)

    def find(self, keys: Collection[Key]) -> Iterator[Row]:
        """Yield the rows by their ids, which needs no refresh."""
        if not self._forms.spells_keys:
            yield from self.rows()
            return
        ids = [documents.id_of(self._table, self._forms.as_written(key)) for key in keys]
        yield from map(self._row, self._client.documents(self._alias, ids, self._size))

    def rows(self, span: Span = WHOLE) -> Iterator[Row]:
        """Yield the rows of one moment, by a scroll."""
        return map(self._row, every_hit(self._client, self._alias, self._size))

    def page(self, place: str, rows: int) -> Page:
        """Return documents in the order of their writes, the only one that every mapping allows.

        A document that is written meanwhile moves past the end and is left out, so a busy index's pages end too.
        """
        index, about = self._indexes.about(self._alias)
        at = msgspec.json.decode(place, type=Place) if place else Place(index)
        at = at if at.index_name == index else Place(index)
        on_shard, size = f"preference=_shards:{at.shard}", min(rows, self._size)
        if at.last is None:
            refresh(self._client, index)
            newest = self._hits(index, on_shard, {"size": 1, "sort": [{"_seq_no": "desc"}], "_source": False})
            at = at._replace(last=newest[0]["sort"][0] if newest else -1)
        query = {"range": {"_seq_no": {"gt": at.after, "lte": at.last}}}
        hits = self._hits(index, on_shard, {"size": size, "sort": ["_seq_no"], "query": query})
        following = at._replace(after=hits[-1]["sort"][0]) if len(hits) == size else Place(index, at.shard + 1)
        ended = following.shard >= int(about["settings"][_SHARDS])
        return Page(map(self._row, hits), None if ended else msgspec.json.encode(following).decode())

    def _hits(self, name: str, parameter: str, body: dict[str, Any]) -> Any:
        return whole(search(self._client, name, parameter, body | {"track_total_hits": False}))["hits"]["hits"]

    def _row(self, hit: Mapping[str, Any]) -> Row:
        values = tuple(map(hit.get("_source", {}).get, self._fields))
        row = self._forms.read_as(map(_from_json, self._table.columns, values))
        in_place = documents.document_id(self._forms.key_of(values)) == hit["_id"]
        return row if in_place else self._forms.misplaced(row)


def _from_json(column: Column, value: Any) -> Any:
    """Convert a value back. One that the writer cannot have written stays as it is."""
    try:
        return from_json(column, value)
    except (TypeError, ValueError, ArithmeticError, AttributeError):
        return value
