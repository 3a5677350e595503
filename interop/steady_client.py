"""Google's client with its default retries, busy until SIGTERM. One failed request fails it.

It finds its server in BIGTABLE_EMULATOR_HOST. The client never repeats an increment, so each one
must succeed at its first attempt.
"""

import signal
import threading
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from google.cloud import bigtable
from google.cloud.bigtable import data
from google.cloud.bigtable.data.read_modify_write_rules import IncrementRule

from harness import INSTANCE, PROJECT
from harness.python_client import PARENT

LANES = [b"a", b"b", b"c", b"d", b"e", b"f"]


def keep_busy(table: data.Table, lane: bytes, stopping: threading.Event) -> int:
    """Works on the tablet that begins at `lane`, and returns how many requests it made."""
    rounds = 0
    while not stopping.wait(0.01):
        rounds += 1
        cell = data.SetCell("f", "round", rounds, timestamp_micros=0)
        table.mutate_row(lane + b"/row", cell)
        table.bulk_mutate_rows([data.RowMutationEntry(it + b"/" + lane, cell) for it in LANES])
        counter = table.read_modify_write_row(lane + b"/sum", IncrementRule("f", "n", 1))
        assert int(counter.cells[0]) == rounds
        rows = {row.row_key: int(row.cells[0]) for row in table.read_rows(data.ReadRowsQuery())}
        written = [lane + b"/row", lane + b"/sum", *(it + b"/" + lane for it in LANES)]
        assert all(rows[key] == rounds for key in written)
    return 4 * rounds


def main() -> None:
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    bigtable.Client(project=PROJECT, admin=True).table_admin_client.create_table(
        {
            "parent": PARENT,
            "table_id": "steady",
            "table": {"column_families": {"f": {"gc_rule": {"max_num_versions": 1}}}},
            "initial_splits": [{"key": lane} for lane in LANES[1:]],
        }
    )
    with data.BigtableDataClient(project=PROJECT) as client, ThreadPoolExecutor(len(LANES)) as pool:
        table = client.get_table(INSTANCE, "steady")
        lanes = [pool.submit(keep_busy, table, lane, stopping) for lane in LANES]
        print("running", flush=True)
        wait(lanes, return_when=FIRST_EXCEPTION)
        stopping.set()
        print(f"{sum(lane.result() for lane in lanes)} requests of Google's client succeeded")


if __name__ == "__main__":
    main()
