"""Cells, and the one-line notation in which tests state them.

`row f:q@2000=v` is the value `v` in column `f:q` of `row`, at 2000 microseconds. A label
follows the timestamp: `row f:q@2000#label=v`. Each character stands for one byte (Latin-1).
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from google.cloud.bigtable import data
from google.cloud.bigtable_v2 import ReadRowsResponse


class Cell(NamedTuple):
    key: bytes
    family: str
    qualifier: bytes
    micros: int
    value: bytes
    labels: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = re.fullmatch(rb"(?s)(.+?) (.+?):(.*?)@(-?\d+)=(.*)", text.encode("latin-1"))
        assert parts, f"{text!r} is not a cell"
        key, family, qualifier, micros, value = parts.groups()
        return cls(key, family.decode(), qualifier, int(micros), value)

    def __str__(self) -> str:
        key, qualifier, value = (
            it.decode("latin-1") for it in (self.key, self.qualifier, self.value)
        )
        labels = "".join(f"#{label}" for label in self.labels)
        return f"{key} {self.family}:{qualifier}@{self.micros}{labels}={value}"

    def mutation(self) -> data.SetCell:
        return data.SetCell(self.family, self.qualifier, self.value, self.micros)


def show(cells: Iterable[Cell]) -> list[str]:
    return [str(cell) for cell in cells]


def int64(number: int) -> bytes:
    """A number as counters and aggregates store it."""
    return number.to_bytes(8, "big", signed=True)


def from_rows(rows: Iterable[data.Row]) -> Iterator[Cell]:
    """The cells of rows that the `data` API has assembled."""
    for row in rows:
        for it in row.cells:
            labels = tuple(it.labels)
            yield Cell(row.row_key, it.family, it.qualifier, it.timestamp_micros, it.value, labels)


def from_chunks(responses: Iterable[ReadRowsResponse]) -> Iterator[Cell]:
    """The cells of a raw ReadRows stream. The client's own merger refuses descending rows."""
    cell = Cell(b"", "", b"", 0, b"")
    pieces: list[bytes] = []
    committed = True
    for response in responses:
        for chunk in ReadRowsResponse.pb(response).chunks:
            assert not chunk.reset_row
            if committed:
                assert chunk.row_key not in (b"", cell.key), "a new row needs a new key"
                assert chunk.HasField("family_name"), "a new row names its family"
            if not pieces:
                new_family, new_column = map(chunk.HasField, ("family_name", "qualifier"))
                assert new_column or not new_family, "a new family names its column"
                cell = Cell(
                    key=chunk.row_key or cell.key,
                    family=chunk.family_name.value if new_family else cell.family,
                    qualifier=chunk.qualifier.value if new_column else cell.qualifier,
                    micros=chunk.timestamp_micros,
                    value=b"",
                    labels=tuple(chunk.labels),
                )
            pieces.append(chunk.value)
            if not chunk.value_size:
                yield cell._replace(value=b"".join(pieces))
                pieces = []
            committed = chunk.commit_row
    assert committed, "the stream ended inside a row"
