"""Whatever a client was told is done is still so after the server ends and starts again."""

import contextlib
import itertools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from google.api_core.exceptions import ServiceUnavailable, Unknown
from google.cloud.bigtable import data
from google.cloud.bigtable.data.read_modify_write_rules import IncrementRule

from harness.cbt import Cbt
from harness.cells import Cell, int64
from harness.python_client import PARENT, Clients, Table, aggregate_family
from harness.server import Ebla


def add_once(table: Table) -> None:
    column = {"family_name": "n", "column_qualifier": {"raw_value": b"n"}}
    add = {**column, "timestamp": {"raw_timestamp_micros": 0}, "input": {"int_value": 7}}
    token = {"token": b"the only token"}
    table.call("mutate_row", row_key=b"sum", mutations=[{"add_to_cell": add}], idempotency=token)


@pytest.mark.parametrize("end", [Ebla.kill, Ebla.stop], ids=["SIGKILL", "SIGTERM"])
def test_every_kind_of_change_survives(tmp_path: Path, end: Callable[[Ebla], None]) -> None:
    with Ebla(tmp_path) as server, Clients(server) as clients:
        families = {
            "f": {"gc_rule": {"max_num_versions": 1}},
            "g": {},
            "n": aggregate_family("sum"),
        }
        table = clients.create_table(families, splits=[b"m"])
        clients.admin.delete_table(name=clients.create_table().name)
        table.write("a f:q@1000=old", "b g:q@0=lost", "deleted f:q@0=v", "prefix f:q@0=v")
        server.compact(table.id)
        table.load([Cell.parse("a f:q@2000=new"), Cell.parse("z f:q@-1=server time")])
        table.data.mutate_row("deleted", data.DeleteAllFromRow())
        clients.admin.drop_row_range({"name": table.name, "row_key_prefix": b"pre"})
        steps = [{"id": "g", "drop": True}, {"id": "g", "create": {}}]
        clients.admin.modify_column_families({"name": table.name, "modifications": steps})
        claim = data.SetCell("g", "q", "claimed", 0)
        table.data.check_and_mutate_row("claim", None, false_case_mutations=claim)
        table.data.read_modify_write_row("counter", IncrementRule("f", "n", 3))
        add_once(table)
        cells, schema = table.cells(), clients.admin.get_table(name=table.name)
        assert [it.value for it in cells] == [
            b"new",
            b"claimed",
            int64(3),
            int64(7),
            b"server time",
        ]
        end(server)

    # The second round recovers from what the first recovery left.
    for _ in range(2):
        with Ebla(tmp_path) as server, Clients(server) as clients:
            table = Table(clients, table.id)
            add_once(table)
            assert table.cells() == list(Cbt(server).cells("read", table.id)) == cells
            assert clients.admin.get_table(name=table.name) == schema
            assert [it.name for it in clients.admin.list_tables(parent=PARENT)] == [table.name]
            assert [key for key, _ in table.data.sample_row_keys()] == [b"m", b""]
            end(server)


def test_a_kill_among_writers_loses_and_tears_no_row(tmp_path: Path) -> None:
    acknowledged: list[bytes] = []
    numbers, enough = itertools.count(), threading.Event()

    def write_until_cut_off(table: Table) -> None:
        with contextlib.suppress(ServiceUnavailable, Unknown):
            while (number := next(numbers)) < 100_000:
                key = b"%d" % number
                row = [{"set_cell": {"family_name": family, "value": key}} for family in "fg"]
                table.call("mutate_row", row_key=key, mutations=row)
                acknowledged.append(key)
                if len(acknowledged) >= 500:
                    enough.set()

    with Ebla(tmp_path) as server, Clients(server) as clients, ThreadPoolExecutor(8) as pool:
        table = clients.create_table(splits=[b"5"])
        writers = [pool.submit(write_until_cut_off, table) for _ in range(8)]
        enough.wait(60)
        server.kill()
        for writer in writers:
            writer.result()
    assert enough.is_set()

    with Ebla(tmp_path) as server, Clients(server) as clients:
        cells = Table(clients, table.id).cells()
    keys = {cell.key for cell in cells}
    assert keys >= set(acknowledged)
    assert cells == [Cell(key, family, b"", 0, key) for key in sorted(keys) for family in "fg"]
