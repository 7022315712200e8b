"""What a connection remembers of the catalog while it holds locks."""

from support.tables import INT, table_of


def test_a_further_lock_shows_what_its_last_holder_did(bench):
    bench.create(table_of({"id": INT}))
    other = bench.open()
    with bench.target.exclusive("first", 1):
        assert bench.target.stamp(bench.name) == "first"
        with other.exclusive("second", 1):
            other.tables.drop(bench.name)
        with bench.target.exclusive("second", 1):
            assert bench.target.stamp(bench.name) is None
