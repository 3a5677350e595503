"""Data past the 4 MiB that these clients accept in one message still arrives whole."""

import hashlib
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


SHAPES: dict[str, Callable[[], list[Cell]]] = {
    "large cells": lambda: [
        noise(b"a", b"", 10),
        noise(b"b", b"big", 5 * MIB),
        *(noise(b"b", b"part%d" % part, MIB) for part in range(5)),
        noise(b"c", b"", 10),
    ],
    "a wide row": lambda: [noise(b"r", b"%05d" % column, 250) for column in range(20_000)],
    "many rows": lambda: [noise(b"%04d" % row, b"q", 2000) for row in range(3000)],
    "long names": lambda: [
        noise(b"%02d" % row + b"k" * 65534, b"q" * 16384, 0) for row in range(70)
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_client_reads_it_whole(
    table: Table, cbt: Cbt, settle: Callable[[Table], None], shape: str
) -> None:
    cells = SHAPES[shape]()
    table.load(cells)
    settle(table)
    expected = digests(cells)
    assert digests(table.cells()) == expected
    assert digests(cbt.cells("read", table.id)) == expected
    descending = sorted(expected, key=lambda cell: cell.key, reverse=True)
    assert digests(table.scan(reversed=True)) == descending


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
