"""Google's `cbt` tool, which is also the Go client."""

import re
from pathlib import Path

import pytest

from harness.cbt import Cbt
from harness.cells import Cell, int64, show
from harness.python_client import Clients, Table, new_table_id

CELLS = NEW, OLD, GEE, A2, B1 = [
    "a1 f:q@2000=new",
    "a1 f:q@1000=old",
    "a1 g:q@1000=gee",
    "a2 f:x@1000=v",
    "b1 f:q@1000=v",
]


@pytest.fixture
def filled(cbt: Cbt) -> str:
    """The id of a table that `cbt` alone has made and filled."""
    table_id = new_table_id()
    cbt.run("createtable", table_id, "families=f,g", "splits=b")
    cbt.run("set", table_id, "a1", "f:q=old@1000", "f:q=new@2000", "g:q=gee@1000")
    cbt.run("set", table_id, "a2", "f:x=v@1000")
    cbt.run("set", table_id, "b1", "f:q=v@1000")
    return table_id


def listing(cbt: Cbt, table_id: str) -> dict[str, str]:
    """What `cbt ls` says of each family."""
    lines = cbt.run("ls", table_id).splitlines()[2:]
    return dict(line.split(maxsplit=1) for line in lines)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], CELLS),
        (["prefix=a"], [NEW, OLD, GEE, A2]),
        (["start=a2", "end=b1"], [A2]),
        (["regex=.1", "columns=f:q", "cells-per-column=1"], [NEW, B1]),
        (["columns=g:,x"], [GEE, A2]),
        (["count=1"], [NEW, OLD, GEE]),
        (["reversed=true"], [B1, A2, NEW, OLD, GEE]),
        (["reversed=true", "end=b", "count=1"], [A2]),
        (["reversed=true", "regex=a2"], [A2]),
        (["prefix=b", "keys-only=true"], ["b1 f:q@1000="]),
    ],
)
def test_read(cbt: Cbt, filled: str, options: list[str], expected: list[str]) -> None:
    assert show(cbt.cells("read", filled, *options)) == expected


def test_lookup_count_and_stats(cbt: Cbt, filled: str) -> None:
    assert show(cbt.cells("lookup", filled, "a1", "cells-per-column=1")) == [NEW, GEE]
    assert show(cbt.cells("lookup", filled, "absent")) == []
    assert cbt.run("count", filled) == "3\n"
    stats = dict(re.findall(r"(\w+)_count: (\d+)", cbt.run("read", filled, "include-stats=full")))
    assert stats == {
        "rows_seen": "3",
        "rows_returned": "3",
        "cells_seen": "5",
        "cells_returned": "5",
    }


@pytest.mark.parametrize(
    ("command", "left"),
    [
        (["deletecolumn", "a1", "f", "q"], [GEE, A2, B1]),
        (["deleterow", "a1"], [A2, B1]),
        (["deletefamily", "f"], [GEE]),
        (["deleteallrows"], []),
        (["setgcpolicy", "f", "maxversions=1"], [NEW, GEE, A2, B1]),
        (["setgcpolicy", "f", "maxage=1d"], [GEE]),
    ],
)
def test_removing_data(cbt: Cbt, filled: str, command: list[str], left: list[str]) -> None:
    cbt.run(command[0], filled, *command[1:])
    assert show(cbt.cells("read", filled)) == left


def test_schema_commands(cbt: Cbt) -> None:
    table_id = new_table_id()
    cbt.run("createtable", table_id, "families=f:maxage=1d||maxversions=3,g:maxversions=1")
    cbt.run("createfamily", table_id, "h")
    cbt.run("setgcpolicy", table_id, "g", "never", "force")
    cbt.run("setvaluetype", table_id, "h", "stringutf8bytes")
    cbt.run("waitforreplication", table_id)
    families = listing(cbt, table_id)
    assert "(age() > 1d || versions() > 3)" in families["f"]
    assert "versions" not in families["g"]
    assert "stringType" in families["h"]
    assert table_id in cbt.run("ls").split()
    cbt.run("deletetable", table_id)
    assert table_id not in cbt.run("ls").split()


def test_aggregates(cbt: Cbt) -> None:
    table_id = new_table_id()
    cbt.run("createtable", table_id, "families=a:never:intsum,b:never:intmin,c:never:intmax")
    for number in 4, 9, 6:
        cbt.run("addtocell", table_id, "r", *(f"{family}:n={number}@1000" for family in "abc"))
    assert [cell.value for cell in cbt.cells("read", table_id)] == [int64(19), int64(4), int64(9)]


def test_unique_counts(cbt: Cbt) -> None:
    table_id = new_table_id()
    cbt.run("createtable", table_id)
    cbt.run("createfamily", table_id, "u:never:inthll")
    assert "hllppUniqueCount" in listing(cbt, table_id)["u"]
    for number in 1, 2, -3:
        cbt.run("addtocell", table_id, "r", f"u:n={number}@0")
    # What ZetaSketch makes of those numbers.
    sketch = bytes.fromhex("08701003180220088207111003180f20143209acfc20eaa60db4fb03")
    assert [cell.value for cell in cbt.cells("read", table_id)] == [sketch]


def test_every_command_has_a_test(cbt: Cbt) -> None:
    commands = set(re.findall(r"(?m)^cbt (\w+)\t", cbt.run("help")))
    need_no_server = {"doc", "help", "mddoc", "notices", "version"}
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    assert "read" in commands
    assert [it for it in commands - need_no_server if f'"{it}"' not in tests] == []


def test_import(cbt: Cbt, table: Table, tmp_path: Path) -> None:
    rows = [f"{row:04},{row}@1000" for row in range(1200)]
    csv = tmp_path / "rows.csv"
    csv.write_text("\n".join([",q", *rows]))
    cbt.run("import", table.id, str(csv), "column-family=f", "workers=3", "timestamp=value-encoded")
    assert table.read() == [f"{row:04} f:q@1000={row}" for row in range(1200)]


def test_any_bytes_pass_between_cbt_and_python(cbt: Cbt, clients: Clients, filled: str) -> None:
    table = Table(clients, filled)
    cbt.run("set", filled, b"\xfe", b"f:\xff=\x80@0")
    value = bytes(range(256)) + '"größe" \u200b \U000e0001 \\u0041'.encode()
    from_python = Cell(b"\xff", "f", b"", 0, value)
    table.write(from_python)
    expected = [Cell(b"\xfe", "f", b"\xff", 0, b"\x80"), from_python]
    assert list(cbt.cells("read", filled, "start=c")) == table.cells()[-2:] == expected


def test_errors_carry_their_codes(cbt: Cbt, filled: str) -> None:
    assert "code = NotFound" in cbt.fail("read", "missing")
    assert "code = NotFound" in cbt.fail("set", filled, "r", "typo:q=v")
    assert "code = AlreadyExists" in cbt.fail("createtable", filled)
    assert "code = AlreadyExists" in cbt.fail("createfamily", filled, "f")
    assert "code = InvalidArgument" in cbt.fail("read", filled, "regex=(")
    assert "code = InvalidArgument" in cbt.fail("set", filled, "", "f:q=v")
    assert show(cbt.cells("read", filled)) == CELLS
