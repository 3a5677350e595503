"""Large replies arrive whole, though these clients accept only 4 MiB in one message.

The clients differ on a row that spans messages. Go, and so `cbt`, refuses one: no server can give
it a row past 4 MiB, and a smaller row must not be cut. Python takes one if each message opens
with the row's key, even in the middle of a value.
"""

import hashlib
import itertools
import random
from collections.abc import Callable, Iterable

import pytest

from harness.cbt import Cbt
from harness.cells import Cell
from harness.python_client import Clients, Table

MIB = 1 << 20


def noise(key: bytes, qualifier: bytes, size: int) -> Cell:
    return Cell(key, "f", qualifier, 0, random.Random(key + qualifier).randbytes(size))


def digests(cells: Iterable[Cell]) -> list[Cell]:
    """Stands in for values that would swamp the report of a failure."""
    return [cell._replace(value=hashlib.sha256(cell.value).digest()) for cell in cells]


def between_small_rows(cells: Iterable[Cell]) -> list[Cell]:
    return [noise(b"a", b"", 10), *cells, noise(b"c", b"", 10)]


def grid(rows: int, columns: int, size: int) -> list[Cell]:
    places = itertools.product(range(rows), range(columns))
    return [noise(b"b%05d" % row, b"%05d" % column, size) for row, column in places]


Shapes = dict[str, Callable[[], list[Cell]]]

ROWS_WITHIN_A_MESSAGE: Shapes = {
    "narrow rows": lambda: grid(3000, 1, 2000),
    "rows of several cells": lambda: grid(700, 7, 1000),
    "rows of nearly a message": lambda: grid(3, 3500, 1000),
    "values of nearly a message": lambda: grid(3, 1, 4 * MIB - 1000),
    "long names": lambda: [noise(b"b%02d" % n + b"k" * 65533, b"q" * 16384, 0) for n in range(70)],
}
ROWS_PAST_A_MESSAGE: Shapes = {
    "a wide row": lambda: grid(1, 20_000, 250),
    "large cells": lambda: [*grid(1, 5, MIB), noise(b"b00000", b"big", 5 * MIB)],
}


def check_python_reads(table: Table, cells: list[Cell]) -> None:
    assert digests(table.cells()) == digests(cells)
    descending = sorted(cells, key=lambda cell: cell.key, reverse=True)
    assert digests(table.scan(reversed=True)) == digests(descending)


@pytest.mark.parametrize("shape", ROWS_WITHIN_A_MESSAGE)
def test_every_client_reads_rows_that_fit_a_message(
    table: Table, cbt: Cbt, settle: Callable[[Table], None], shape: str
) -> None:
    cells = between_small_rows(ROWS_WITHIN_A_MESSAGE[shape]())
    table.load(cells)
    settle(table)
    assert digests(cbt.cells("read", table.id)) == digests(cells)
    check_python_reads(table, cells)


@pytest.mark.parametrize("shape", ROWS_PAST_A_MESSAGE)
def test_python_reads_rows_that_span_messages(
    table: Table, settle: Callable[[Table], None], shape: str
) -> None:
    cells = between_small_rows(ROWS_PAST_A_MESSAGE[shape]())
    table.load(cells)
    settle(table)
    check_python_reads(table, cells)


def test_one_write_may_be_far_past_the_message_size(table: Table) -> None:
    cell = noise(b"r", b"q", 32 * MIB)
    table.write(cell)
    assert digests(table.cells()) == digests([cell])


def test_an_abandoned_scan_holds_up_nothing(clients: Clients, table: Table) -> None:
    table.load([noise(b"%02d" % row, b"q", MIB) for row in range(24)])
    stream = table.call("read_rows")
    assert next(stream).chunks[0].row_key == b"00"
    table.write("00 g:q@0=while the scan waits")
    clients.admin.drop_row_range({"name": table.name, "delete_all_data_from_table": True})
    stream.cancel()
    assert table.read() == []
