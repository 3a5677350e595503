"""Every way to change a row. A refused request names its cause and changes nothing."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.api_core.exceptions import FailedPrecondition, InvalidArgument, NotFound
from google.cloud.bigtable import data
from google.cloud.bigtable.data import row_filters as rf
from google.cloud.bigtable.data.read_modify_write_rules import AppendValueRule, IncrementRule

from harness.cells import Cell, from_rows, int64, show
from harness.python_client import Clients, Message, Table, aggregate_family

INT64_MAX = 2**63 - 1


def set_cell(family: str = "f", micros: int = 0, qualifier: bytes = b"new") -> Message:
    cell = {"family_name": family, "column_qualifier": qualifier, "timestamp_micros": micros}
    return {"set_cell": cell}


def fold(verb: str, family: str, value: Message, micros: int = 0) -> Message:
    column = {"family_name": family, "column_qualifier": {"raw_value": b"n"}}
    return {verb: {**column, "timestamp": {"raw_timestamp_micros": micros}, "input": value}}


def values(table: Table) -> list[bytes]:
    return [cell.value for cell in table.cells()]


@pytest.fixture
def totals(clients: Clients) -> Table:
    """The plain family `f`, and the aggregate families `max`, `min` and `sum`."""
    return clients.create_table(
        {"f": {}} | {it: aggregate_family(it) for it in ("max", "min", "sum")}
    )


def test_the_same_coordinates_overwrite(table: Table, settle: Callable[[Table], None]) -> None:
    table.write("r f:q@0=first", "r f:q@1000=kept")
    settle(table)
    table.write("r f:q@0=second")
    assert table.read() == ["r f:q@1000=kept", "r f:q@0=second"]


def test_server_time_is_one_whole_millisecond(table: Table) -> None:
    before = time.time_ns() // 10**6 * 1000
    table.data.mutate_row("r", [data.SetCell(family, "q", "v", -1) for family in "fg"])
    first, second = (cell.micros for cell in table.cells())
    assert before <= first == second <= time.time_ns() // 1000
    assert first % 1000 == 0


def test_granularity_decides_what_becomes_of_microseconds(clients: Clients, table: Table) -> None:
    automatic = set_cell(micros=1999) | {"timestamp_origin": "CLIENT_AUTO_GENERATED"}
    table.call("mutate_row", row_key=b"r", mutations=[automatic])
    assert table.read() == ["r f:new@1000="]
    fine = clients.create_table(granularity="MICROS")
    fine.write("r f:q@20060815=v")
    assert fine.read() == ["r f:q@20060815=v"]


ROW = Q3, Q2, Q1, Z1, G1 = [f"r {it}000=v" for it in ("f:q@3", "f:q@2", "f:q@1", "f:z@1", "g:q@1")]


@pytest.mark.parametrize(
    ("delete", "left"),
    [
        (data.DeleteRangeFromColumn("f", "q"), [Z1, G1]),
        (data.DeleteRangeFromColumn("f", "q", 2000, 3000), [Q3, Q1, Z1, G1]),
        (data.DeleteRangeFromColumn("f", "q", 2000), [Q1, Z1, G1]),
        (data.DeleteRangeFromColumn("f", "absent"), ROW),
        (data.DeleteAllFromFamily("f"), [G1]),
        (data.DeleteAllFromRow(), []),
    ],
)
def test_a_delete_leaves(
    table: Table, settle: Callable[[Table], None], delete: data.Mutation, left: list[str]
) -> None:
    table.write(*ROW)
    settle(table)
    table.data.mutate_row("r", delete)
    assert table.read() == left
    settle(table)
    assert table.read() == left


def test_a_delete_never_hides_a_later_write(table: Table, settle: Callable[[Table], None]) -> None:
    table.write("r f:q@5000=old", "r g:q@5000=old")
    settle(table)
    table.data.mutate_row("r", [data.DeleteAllFromRow(), data.SetCell("f", "q", "same", 5000)])
    table.write("r f:q@1000=older")
    assert table.read() == ["r f:q@5000=same", "r f:q@1000=older"]


INVERTED = {"start_timestamp_micros": 3000, "end_timestamp_micros": 1000}


@pytest.mark.parametrize(
    ("bad", "error", "cause"),
    [
        (set_cell("typo"), NotFound, "typo.*Requested column family not found"),
        ({"delete_from_family": {"family_name": "typo"}}, NotFound, "typo"),
        (set_cell(micros=1001), InvalidArgument, "Timestamp granularity mismatch"),
        (set_cell(micros=-1000), InvalidArgument, "-1000"),
        (set_cell(qualifier=bytes(16385)), InvalidArgument, "qualifier"),
        (
            {"delete_from_column": {"family_name": "f", "time_range": INVERTED}},
            InvalidArgument,
            "3000",
        ),
        (set_cell("sum"), InvalidArgument, "aggregate"),
        (fold("add_to_cell", "f", {"int_value": 1}), InvalidArgument, "aggregate"),
        ({}, InvalidArgument, "(?i)mutation"),
    ],
)
def test_one_bad_mutation_stops_them_all(
    totals: Table, bad: Message, error: type[Exception], cause: str
) -> None:
    totals.write("r f:@2000=kept")
    with pytest.raises(error, match=cause):
        totals.call("mutate_row", row_key=b"r", mutations=[set_cell(), bad])
    assert totals.read() == ["r f:@2000=kept"]


@pytest.mark.parametrize(
    ("method", "fields", "cause"),
    [
        ("mutate_row", {"row_key": b"r"}, "No mutations provided"),
        ("mutate_row", {"mutations": [set_cell()]}, "Row keys must be non-empty"),
        ("mutate_row", {"row_key": bytes(65537), "mutations": [set_cell()]}, "65537"),
        ("mutate_rows", {}, "No mutations provided"),
        ("check_and_mutate_row", {"row_key": b"r"}, "No mutations provided"),
        ("read_modify_write_row", {"row_key": b"r"}, "rule"),
    ],
)
def test_an_incomplete_write_is_refused(
    table: Table, method: str, fields: Message, cause: str
) -> None:
    with pytest.raises(InvalidArgument, match=cause):
        table.call(method, **fields)
    assert table.read() == []


def test_a_missing_family_fails_only_its_own_entry(table: Table) -> None:
    cells = ["a f:q@0=v", "b typo:q@0=v", "c g:q@0=v"]
    with pytest.raises(data.MutationsExceptionGroup) as failure:
        table.load([Cell.parse(cell) for cell in cells])
    [entry] = failure.value.exceptions
    assert isinstance(entry, data.FailedMutationEntryError)
    assert (entry.index, type(entry.__cause__)) == (1, NotFound)
    assert table.read() == [cells[0], cells[2]]


def test_a_malformed_entry_fails_its_whole_batch(table: Table) -> None:
    entries = [{"row_key": b"r", "mutations": [set_cell(micros=it)]} for it in (1000, 1001)]
    with pytest.raises(InvalidArgument, match="Timestamp granularity mismatch"):
        list(table.call("mutate_rows", entries=entries))
    assert table.read() == []


def test_the_batcher_loads_many_tablets(clients: Clients) -> None:
    table = clients.create_table(splits=[b"1", b"2", b"25"])
    cells = [Cell(b"%04d" % row, "f", b"q", 0, b"%d" % row) for row in range(3000)]
    with table.data.mutations_batcher(flush_limit_mutation_count=250) as batcher:
        for cell in cells[::2] + cells[1::2]:
            batcher.append(data.RowMutationEntry(cell.key, cell.mutation()))
    assert table.cells() == cells


@pytest.mark.parametrize(
    ("key", "predicate", "matches"),
    [
        ("r", None, True),
        ("r", rf.ValueRegexFilter("v"), True),
        ("r", rf.ValueRegexFilter("w"), False),
        ("r", rf.ValueBitmaskFilter(b"\x80"), False),
        ("r", rf.BlockAllFilter(True), False),
        ("s", None, False),
        ("s", rf.PassAllFilter(True), False),
    ],
)
def test_a_condition_picks_one_list(
    table: Table, key: str, predicate: rf.RowFilter | None, matches: bool
) -> None:
    table.write("r f:q@0=v")
    matched = table.data.check_and_mutate_row(
        key,
        predicate,
        true_case_mutations=data.SetCell("g", "True", "", 0),
        false_case_mutations=data.SetCell("g", "False", "", 0),
    )
    assert matched == matches
    assert table.read() == ["r f:q@0=v", f"{key} g:{matches}@0="]


def test_one_of_many_racing_claims_wins(table: Table) -> None:
    def lost(claimant: int) -> bool:
        claim = data.SetCell("f", str(claimant), "", 0)
        return table.data.check_and_mutate_row("lock", None, false_case_mutations=claim)

    with ThreadPoolExecutor(16) as pool:
        [winner] = [it for it, loss in enumerate(pool.map(lost, range(16))) if not loss]
    assert table.read() == [f"lock f:{winner}@0="]


def test_rules_see_each_other(table: Table, settle: Callable[[Table], None]) -> None:
    table.write("r g:log@1000=a", "r g:other@1000=untouched")
    settle(table)
    row = table.data.read_modify_write_row(
        "r",
        [
            AppendValueRule("g", "log", "b"),
            IncrementRule("f", "n", INT64_MAX),
            AppendValueRule("g", "log", "c"),
            IncrementRule("f", "n", 1),
        ],
    )
    changed = list(from_rows([row]))
    assert [cell.value for cell in changed] == [int64(-INT64_MAX - 1), b"abc"]
    assert table.read() == [*show(changed), "r g:log@1000=a", "r g:other@1000=untouched"]


def test_a_rule_overwrites_a_cell_from_the_future(table: Table) -> None:
    table.write(f"r f:q@{10**18}=a")
    table.data.read_modify_write_row("r", AppendValueRule("f", "q", "b"))
    assert table.read() == [f"r f:q@{10**18}=ab"]


def test_incrementing_text_changes_nothing(table: Table) -> None:
    table.write("r f:q@0=text")
    with pytest.raises(FailedPrecondition, match="f:q"):
        table.data.read_modify_write_row("r", [IncrementRule("f", "a"), IncrementRule("f", "q")])
    assert table.read() == ["r f:q@0=text"]


def test_racing_increments_each_see_a_new_number(table: Table) -> None:
    def increment(_: int) -> int:
        return int(table.data.read_modify_write_row("r", IncrementRule("f", "n")).cells[0])

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(increment, range(200))) == list(range(1, 201))


def test_aggregates_fold_their_inputs(totals: Table, settle: Callable[[Table], None]) -> None:
    for number in 5, -7, 12:
        adds = [data.AddToCell(family, "n", number, 0) for family in ("max", "min", "sum")]
        totals.data.mutate_row("r", [*adds])
        settle(totals)
    assert values(totals) == [int64(12), int64(-7), int64(10)]


def test_each_timestamp_sums_alone_until_deleted(totals: Table) -> None:
    totals.data.mutate_row("r", [data.AddToCell("sum", "n", 2, it) for it in (0, 1000, 0, 1000)])
    restart = [data.DeleteRangeFromColumn("sum", "n", 1000), data.AddToCell("sum", "n", 1, 1000)]
    totals.data.mutate_row("r", restart)
    assert values(totals) == [int64(1), int64(4)]


def test_a_state_merges_and_null_does_nothing(totals: Table) -> None:
    states: list[Message] = [{"raw_value": int64(40)}, {}, {"raw_value": int64(2)}]
    merges = [fold("merge_to_cell", "sum", state) for state in states]
    totals.call("mutate_row", row_key=b"r", mutations=merges)
    assert values(totals) == [int64(42)]


def test_a_repeated_token_adds_once(totals: Table, settle: Callable[[Table], None]) -> None:
    for token in b"first token", b"first token", b"second token":
        add = fold("add_to_cell", "sum", {"int_value": 1})
        totals.call("mutate_row", row_key=b"r", mutations=[add], idempotency={"token": token})
        settle(totals)
    assert values(totals) == [int64(2)]
