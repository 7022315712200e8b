"""The store of child rows opens at the commit that Kafka has, or else empty."""

import pytest

from tailrace_capture.cascading.store import RowStore


def rows(store, n):
    return [found.row for found in store.find(n, 0, b"p", 0, 1 << 20)]


@pytest.fixture
def committed(tmp_path):
    """A set's number, and the tokens of three commits."""
    store = RowStore(tmp_path, "")
    n, tokens = store.create(1, keyed=True), []
    for added, removed in [("ab", ""), ("c", "a"), ("bd", "c")]:
        state = str(len(tokens))
        store.change(n, [(key.encode(), 0, (key + state).encode(), b"p") for key in added], map(str.encode, removed))
        tokens.append(store.commit(state, None))
    store.close()
    return n, tokens


@pytest.mark.parametrize(("commit", "expected"), [(2, [b"b2", b"d2"]), (1, [b"b0", b"c1"])])
def test_it_opens_at_either_of_its_last_commits(tmp_path, committed, commit, expected):
    n, tokens = committed
    for _ in range(2):
        store = RowStore(tmp_path, tokens[commit])
        assert (store.state, rows(store, n)) == (str(commit), expected)
        store.close()


def test_it_begins_empty_at_any_other(tmp_path, committed):
    assert RowStore(tmp_path, committed[1][0]).state == ""


def test_it_begins_empty_beside_a_process_that_still_has_the_file(tmp_path, committed):
    first = RowStore(tmp_path, committed[1][2])
    assert (first.state, RowStore(tmp_path, committed[1][2]).state) == ("2", "")


def test_it_begins_empty_if_the_file_is_damaged(tmp_path, committed):
    next(tmp_path.iterdir()).write_bytes(b"no database" * 1000)
    assert RowStore(tmp_path, committed[1][2]).state == ""


def test_a_file_of_another_label_is_removed(tmp_path, committed):
    assert RowStore(tmp_path, committed[1][2], "other").state == ""
    assert all("other" in path.name for path in tmp_path.iterdir())
