"""Google's Python client, pointed at a server the way users do it: by BIGTABLE_EMULATOR_HOST."""

import base64
import contextlib
import itertools
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self
from unittest import mock

from google.cloud import bigtable
from google.cloud.bigtable import data
from google.cloud.bigtable.data.row_filters import RowFilter
from google.cloud.bigtable_admin_v2 import BaseBigtableTableAdminClient
from google.cloud.bigtable_v2 import BigtableClient, FeatureFlags

from harness import INSTANCE, PROJECT
from harness.cells import Cell, from_chunks, from_rows, show
from harness.server import Server

# A protobuf message, written as the dictionary that the generated clients accept.
Message = dict[str, Any]

PARENT = f"projects/{PROJECT}/instances/{INSTANCE}"

_FLAGS = FeatureFlags.serialize(FeatureFlags(reverse_scans=True))
_CAN_REVERSE = [("bigtable-features", base64.urlsafe_b64encode(_FLAGS).decode())]
_table_numbers = itertools.count()


def new_table_id() -> str:
    return f"table-{next(_table_numbers)}"


def aggregate_family(function: str) -> Message:
    """A family that folds 64-bit numbers with `sum`, `min` or `max`."""
    numbers: Message = {"int64_type": {"encoding": {"big_endian_bytes": {}}}}
    return {"value_type": {"aggregate_type": {"input_type": numbers, function: {}}}}


@contextlib.contextmanager
def aimed_at(server: Server) -> Iterator[None]:
    """Clients made inside this block connect to `server`, and keep quiet about it."""
    with (
        mock.patch.dict(os.environ, BIGTABLE_EMULATOR_HOST=server.address),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Connecting to Bigtable emulator")
        yield


class Clients:
    """Both APIs, and the generated clients beneath them, which send any request as it is."""

    def __init__(self, server: Server) -> None:
        with aimed_at(server):
            self.data = data.BigtableDataClient(project=PROJECT)
            self.classic = bigtable.Client(project=PROJECT, admin=True)
            self.rpc: BigtableClient = self.classic.table_data_client
            self.admin: BaseBigtableTableAdminClient = self.classic.table_admin_client

    def create_table(
        self,
        families: Mapping[str, Message] | None = None,
        splits: Sequence[bytes] = (),
        **settings: object,
    ) -> "Table":
        """A new table. By default it has the families `f` and `g`, which keep every version."""
        table = Table(self, new_table_id())
        schema = {"column_families": families or {"f": {}, "g": {}}, **settings}
        request = {"parent": PARENT, "table_id": table.id, "table": schema}
        self.admin.create_table({**request, "initial_splits": [{"key": key} for key in splits]})
        return table

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.data.close()
        self.rpc.transport.close()
        self.admin.transport.close()


class Table:
    """One table through the `data` API, with shorthands for what most tests do."""

    def __init__(self, clients: Clients, table_id: str) -> None:
        self.id = table_id
        self.name = f"{PARENT}/tables/{table_id}"
        self.data = clients.data.get_table(INSTANCE, table_id)
        self._rpc = clients.rpc

    def write(self, *cells: str | Cell) -> None:
        """Writes each cell in a request of its own, in order."""
        for cell in (Cell.parse(it) if isinstance(it, str) else it for it in cells):
            self.data.mutate_row(cell.key, cell.mutation())

    def load(self, cells: Sequence[Cell]) -> None:
        """Writes cells in one batch, with an entry for each run of one key."""
        rows = itertools.groupby(cells, lambda cell: cell.key)
        entries = [data.RowMutationEntry(key, [it.mutation() for it in row]) for key, row in rows]
        self.data.bulk_mutate_rows(entries)

    def cells(self, query: data.ReadRowsQuery | None = None) -> list[Cell]:
        return list(from_rows(self.data.read_rows(query or data.ReadRowsQuery())))

    def read(self, row_filter: RowFilter | None = None) -> list[str]:
        return show(self.cells(data.ReadRowsQuery(row_filter=row_filter)))

    def call(self, method: str, **fields: object) -> Any:
        """Sends one request of the data service, with none of the client's checks or retries."""
        request = {"table_name": self.name, **fields}
        return getattr(self._rpc, method)(request, metadata=_CAN_REVERSE, retry=None)

    def scan(self, **fields: object) -> list[Cell]:
        """The cells of one ReadRows call."""
        return list(from_chunks(self.call("read_rows", **fields)))
