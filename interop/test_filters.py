"""Every row filter, and RE2's meaning for patterns over bytes."""

from collections.abc import Callable
from datetime import UTC, datetime

import pytest
from google.api_core.exceptions import InvalidArgument, NotFound
from google.cloud.bigtable.data import ReadRowsQuery
from google.cloud.bigtable.data import row_filters as rf

from harness.cells import Cell, show
from harness.python_client import Clients, Table

CELLS = A3, A2, A1, B2, GA, OTHER = [
    "r f:a@3000=three",
    "r f:a@2000=two",
    "r f:a@1000=one",
    "r f:b@2000=bee",
    "r g:a@1000=gee",
    "s f:b@1000=two",
]
PASS, BLOCK = rf.PassAllFilter(True), rf.BlockAllFilter(True)
STRIP, SINK = rf.StripValueTransformerFilter(True), rf.SinkFilter(True)
NEWEST, FIRST = rf.CellsColumnLimitFilter(1), rf.CellsRowLimitFilter(1)
IS_TWO, IN_G = rf.ValueRegexFilter("two"), rf.FamilyNameRegexFilter("g")


def chain(*filters: rf.RowFilter) -> rf.RowFilter:
    return rf.RowFilterChain(list(filters))


def interleave(*filters: rf.RowFilter) -> rf.RowFilter:
    return rf.RowFilterUnion(list(filters))


def nested(depth: int) -> rf.RowFilter:
    return chain(PASS, nested(depth - 1)) if depth else PASS


def at(millis: int) -> datetime:
    return datetime(1970, 1, 1, microsecond=millis * 1000, tzinfo=UTC)


@pytest.fixture(scope="module")
def filled(clients: Clients, settle: Callable[[Table], None]) -> Table:
    table = clients.create_table()
    table.write(*CELLS)
    settle(table)
    return table


@pytest.mark.parametrize(
    ("row_filter", "expected"),
    [
        (PASS, CELLS),
        (BLOCK, []),
        (rf.RowKeyRegexFilter("s|t"), [OTHER]),
        (IN_G, [GA]),
        (rf.FamilyNameRegexFilter("x.*"), []),
        (rf.ColumnQualifierRegexFilter("b"), [B2, OTHER]),
        (rf.ColumnRangeFilter("f", b"a", b"b", True, False), [A3, A2, A1]),
        (rf.ColumnRangeFilter("f", b"a", b"b", False, True), [B2, OTHER]),
        (rf.ColumnRangeFilter("g"), [GA]),
        (rf.TimestampRangeFilter(at(2), at(3)), [A2, B2]),
        (rf.TimestampRangeFilter(at(2)), [A3, A2, B2]),
        (rf.ValueRegexFilter(".ee"), [B2, GA]),
        (rf.LiteralValueFilter("one"), [A1]),
        (rf.ValueRangeFilter(b"gee", b"three", False, True), [A3, A1]),
        (rf.ValueBitmaskFilter(b"\x10\x00\x00"), [A2, OTHER]),
        (NEWEST, [A3, B2, GA, OTHER]),
        (rf.CellsRowLimitFilter(2), [A3, A2, OTHER]),
        (rf.CellsRowOffsetFilter(3), [B2, GA]),
        (chain(IN_G, STRIP), ["r g:a@1000="]),
        (chain(IN_G, rf.ApplyLabelFilter("x-1"), STRIP), ["r g:a@1000#x-1="]),
        # Each stage of a chain sees only what the one before it left.
        (chain(IS_TWO, NEWEST), [A2, OTHER]),
        (chain(NEWEST, IS_TWO), [OTHER]),
        (chain(STRIP, IS_TWO), []),
        # An interleave keeps duplicates, and limits count them.
        (interleave(IN_G, IS_TWO, IN_G), [A2, GA, GA, OTHER]),
        (chain(interleave(PASS, PASS), rf.CellsRowLimitFilter(3)), [A3, A3, A2, OTHER, OTHER]),
        (rf.ConditionalRowFilter(IN_G, FIRST, STRIP), [A3, "s f:b@1000="]),
        (rf.ConditionalRowFilter(IN_G, false_filter=PASS), [OTHER]),
        # What reaches a sink escapes the rest of the filter.
        (chain(interleave(PASS, chain(IN_G, SINK)), IS_TWO), [A2, GA, OTHER]),
        (nested(15), CELLS),
    ],
)
def test_a_filter_yields(filled: Table, row_filter: rf.RowFilter, expected: list[str]) -> None:
    assert filled.read(row_filter) == expected


def test_the_row_limit_counts_only_rows_that_pass(filled: Table) -> None:
    query = ReadRowsQuery(limit=1, row_filter=chain(NEWEST, IS_TWO))
    assert show(filled.cells(query)) == [OTHER]


def test_a_sample_keeps_about_its_share_of_whole_rows(table: Table) -> None:
    table.load([Cell(b"%04d" % row, family, b"", 0, b"") for row in range(1000) for family in "fg"])
    cells = table.cells(ReadRowsQuery(row_filter=rf.RowSampleFilter(0.25)))
    rows = len({cell.key for cell in cells})
    assert len(cells) == 2 * rows
    assert 150 < rows < 350  # Seven standard deviations either way.


SUBJECTS = [b"", b"<a>", b"A", b"a", b"a\n", b"a\x0b", b"a&", b"a.", b"abc", b"a{", b"a\xff"]
SUBJECTS += [b"grosse", "größe".encode(), b"\xc9", b"\xe9"]


@pytest.fixture(scope="module")
def subjects(clients: Clients, settle: Callable[[Table], None]) -> Table:
    table = clients.create_table()
    table.load([Cell(b"r", "f", subject, 0, subject) for subject in SUBJECTS])
    settle(table)
    return table


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (b"", [b""]),
        (b"b", []),
        (b"a|abc", [b"a", b"abc"]),
        ("größe".encode(), ["größe".encode()]),
        (b"gr....e", ["größe".encode()]),
        (b"a.", [b"a\x0b", b"a&", b"a.", b"a{", b"a\xff"]),
        (rb"a\C", [b"a\n", b"a\x0b", b"a&", b"a.", b"a{", b"a\xff"]),
        (rb"a[^\x0b-\xfe]", [b"a\n", b"a\xff"]),
        (b"a\xff", [b"a\xff"]),
        (rb"a\s", [b"a\n"]),
        (rb"\<a\>", [b"<a>"]),
        (rb"\Qa.\E", [b"a."]),
        (rb"\101", [b"A"]),
        (b"a{", [b"a{"]),
        (b"a[x&&y]", [b"a&"]),
        (b"(?i)\xe9", [b"\xc9", b"\xe9"]),
        (rb"\pL", [b"A", b"a", b"\xc9", b"\xe9"]),
    ],
)
def test_a_pattern_matches_whole_byte_strings(
    subjects: Table, pattern: bytes, expected: list[bytes]
) -> None:
    for row_filter in rf.ColumnQualifierRegexFilter(pattern), rf.ValueRegexFilter(pattern):
        cells = subjects.cells(ReadRowsQuery(row_filter=row_filter))
        assert [cell.value for cell in cells] == expected


def test_the_client_can_quote_every_byte(table: Table) -> None:
    value = bytes(range(256))
    match = Cell(b"r", "f", b"match", 0, value)
    table.write(match, Cell(b"r", "f", b"other", 0, value[:-1]))
    assert table.cells(ReadRowsQuery(row_filter=rf.LiteralValueFilter(value))) == [match]


@pytest.mark.parametrize(
    "row_filter",
    [
        rf.PassAllFilter(False),
        rf.BlockAllFilter(False),
        chain(PASS),
        interleave(PASS),
        rf.CellsRowLimitFilter(-1),
        rf.CellsRowOffsetFilter(-1),
        rf.CellsColumnLimitFilter(-1),
        rf.RowSampleFilter(1.5),
        rf.FamilyNameRegexFilter("f:"),
        rf.ValueRegexFilter("("),
        rf.ValueRegexFilter("x)|(y"),
        rf.ValueRegexFilter("(?x)a"),
        rf.ValueRegexFilter("a{1001}"),
        rf.ValueRegexFilter("a" * 30_000),
        rf.ValueBitmaskFilter(b""),
        rf.ApplyLabelFilter("Capital"),
        chain(rf.ApplyLabelFilter("a"), rf.ApplyLabelFilter("b")),
        rf.ConditionalRowFilter(PASS, SINK),
        nested(25),
    ],
)
def test_a_bad_filter_fails_even_on_an_empty_table(table: Table, row_filter: rf.RowFilter) -> None:
    with pytest.raises(InvalidArgument):
        table.read(row_filter)


@pytest.mark.parametrize("typo", [rf.FamilyNameRegexFilter("typo"), rf.ColumnRangeFilter("typo")])
def test_naming_a_missing_family_is_not_found(table: Table, typo: rf.RowFilter) -> None:
    with pytest.raises(NotFound, match="Requested column family not found"):
        table.read(typo)
