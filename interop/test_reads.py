"""Which rows a read returns, in what order, and what it says about itself."""

import asyncio
from collections.abc import Callable

import pytest
from google.api_core.exceptions import InvalidArgument, NotFound
from google.cloud.bigtable.data import BigtableDataClientAsync, ReadRowsQuery, RowRange

from harness import INSTANCE, PROJECT
from harness.cells import Cell, from_rows, show
from harness.python_client import PARENT, Clients, Message, Table, aimed_at
from harness.server import Ebla


@pytest.fixture(scope="module")
def letters(clients: Clients, settle: Callable[[Table], None]) -> Table:
    """The rows `a` to `f`, in three tablets."""
    table = clients.create_table(splits=[b"c", b"e"])
    table.write(*(f"{key} f:q@1000={key}" for key in "fbdace"))
    settle(table)
    return table


def keys(cells: list[Cell]) -> str:
    return b"".join(cell.key for cell in cells).decode()


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (ReadRowsQuery(), "abcdef"),
        (ReadRowsQuery(["e", "a", "missing", "e"]), "ae"),
        (ReadRowsQuery(row_ranges=RowRange("b", "e")), "bcd"),
        (ReadRowsQuery(row_ranges=RowRange("b", "e", False, True)), "cde"),
        (ReadRowsQuery(row_ranges=RowRange("c", "c", True, True)), "c"),
        (ReadRowsQuery(row_ranges=RowRange(end_key="c")), "ab"),
        (ReadRowsQuery(row_ranges=RowRange(start_key="dd")), "ef"),
        (ReadRowsQuery(row_ranges=RowRange("x", "z")), ""),
        (ReadRowsQuery(["f", "c"], [RowRange("b", "d"), RowRange("a", "c")]), "abcf"),
        (ReadRowsQuery(limit=3), "abc"),
        (ReadRowsQuery(["a", "aa", "d", "f"], limit=2), "ad"),
    ],
)
def test_a_row_set_is_a_sorted_union(letters: Table, query: ReadRowsQuery, expected: str) -> None:
    assert keys(letters.cells(query)) == expected


@pytest.mark.parametrize(
    ("rows", "limit", "expected"),
    [
        ({}, 0, "fedcba"),
        ({}, 3, "fed"),
        ({"row_keys": [b"a", b"e", b"c"]}, 0, "eca"),
        ({"row_ranges": [{"start_key_closed": b"b", "end_key_open": b"e"}]}, 0, "dcb"),
        ({"row_ranges": [{"start_key_open": b"b", "end_key_closed": b"e"}]}, 2, "ed"),
    ],
)
def test_a_reversed_scan_descends(letters: Table, rows: Message, limit: int, expected: str) -> None:
    assert keys(letters.scan(rows=rows, rows_limit=limit, reversed=True)) == expected


@pytest.mark.parametrize("end", ["end_key_open", "end_key_closed"])
def test_an_empty_end_key_is_no_bound(letters: Table, end: str) -> None:
    assert keys(letters.scan(rows={"row_ranges": [{"start_key_closed": b"e", end: b""}]})) == "ef"


def test_cells_keep_their_order_in_either_direction(
    table: Table, settle: Callable[[Table], None]
) -> None:
    low = ["\x00 f:@0=", "\x00 f:a@2000=new", "\x00 f:a@1000=old", "\x00 f:\xff@0=", "\x00 g:@0="]
    high = ["\xff f:q@0=v"]
    table.write(*reversed(low + high))
    settle(table)
    assert table.read() == low + high
    assert show(table.scan(reversed=True)) == high + low


def test_a_missing_row_is_none(letters: Table) -> None:
    assert letters.data.read_row("bb") is None
    assert letters.data.row_exists("b")


def test_the_asyncio_client_reads(server: Ebla, letters: Table) -> None:
    async def read() -> list[Cell]:
        async with BigtableDataClientAsync(project=PROJECT) as client:
            table = client.get_table(INSTANCE, letters.id)
            return list(from_rows(await table.read_rows(ReadRowsQuery())))

    with aimed_at(server):
        assert keys(asyncio.run(read())) == "abcdef"


def test_stats_come_last_and_only_on_request(letters: Table) -> None:
    assert not any("request_stats" in it for it in letters.call("read_rows"))
    for value, returned in (b"[ae]", 2), (b"none", 0):
        *others, last = letters.call(
            "read_rows",
            filter={"value_regex_filter": value},
            request_stats_view="REQUEST_STATS_FULL",
        )
        assert not any("request_stats" in it for it in others)
        stats = last.request_stats.full_read_stats_view.read_iteration_stats
        assert (stats.rows_seen_count, stats.rows_returned_count) == (6, returned)
        assert (stats.cells_seen_count, stats.cells_returned_count) == (6, returned)


def test_samples_shard_a_scan(letters: Table) -> None:
    samples = letters.data.sample_row_keys()
    assert [key for key, _ in samples] == [b"c", b"e", b""]
    offsets = [offset for _, offset in samples]
    assert 0 < offsets[0] < offsets[1] < offsets[2]
    rows = letters.data.read_rows_sharded(ReadRowsQuery().shard(samples))
    assert keys(sorted(from_rows(rows))) == "abcdef"


def test_samples_of_a_range_end_with_its_end(letters: Table) -> None:
    samples = letters.data.sample_row_keys(row_range=RowRange("c", "f"))
    assert [key for key, _ in samples] == [b"e", b"f"]


def test_an_empty_table_samples_its_splits(clients: Clients, table: Table) -> None:
    assert [key for key, _ in table.data.sample_row_keys()] == [b""]
    split = clients.create_table(splits=[b"p", b"h", b"p"])
    assert [key for key, _ in split.data.sample_row_keys()] == [b"h", b"p", b""]


def test_ping_and_warm_answers(clients: Clients) -> None:
    assert not clients.rpc.ping_and_warm(name=PARENT)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"rows": {"row_keys": [b""]}}, "Row keys must be non-empty"),
        ({"rows": {"row_ranges": [{"start_key_closed": b"z", "end_key_open": b"a"}]}}, "start_key"),
        ({"rows": {"row_ranges": [{"start_key_closed": b"k", "end_key_open": b"k"}]}}, "start_key"),
        ({"rows_limit": -1}, "limit"),
        ({"table_name": "not-a-name"}, "not-a-name"),
    ],
)
def test_a_bad_read_names_its_fault(table: Table, fields: Message, cause: str) -> None:
    with pytest.raises(InvalidArgument, match=cause):
        table.scan(**fields)


def test_a_missing_table_is_not_found(clients: Clients) -> None:
    missing = Table(clients, "missing")
    for use in missing.read, missing.data.sample_row_keys, lambda: missing.write("r f:q@0=v"):
        with pytest.raises(NotFound, match="missing"):
            use()
