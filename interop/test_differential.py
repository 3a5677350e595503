"""Ebla and Google's emulator give the same answers to the same seeded random requests.

The requests stay where the emulator follows the API. It gets errors, GC rules, sinks, labels,
bit masks, minima and maxima wrong, and it orders families at random, so none of those appear
here, and a per-row limit always follows a choice of one family.
"""

import random
from collections.abc import Iterator

import pytest

from harness.cells import Cell, int64
from harness.python_client import Clients, Message, Table, aggregate_family
from harness.server import Emulator, Server

STEPS = 250
KEYS = [b"\x00", b"a", b"a\x00", b"aa", b"ab", b"a\xff", b"b", b"b\n", b"c", b"\xff"]
QUALIFIERS = [b"", b"a", b"a\n", b"ab", b"\xff"]
VALUES = [b"", b"a", b"ab", b"b\n", b"\xe9", b"\xff\x00"]
PATTERNS = [b"a", b"a.*", rb"a\C*", b"..?", b"a|b\n", b"[^a]*", rb"\xff\C?", b"(?i)A+B?", b"(?s).+"]
# Past the servers' clocks, so that a read-modify-write keeps the timestamp that it finds.
FUTURE = 10**16


class Requests(random.Random):
    """Valid requests over so few keys, columns and timestamps that they collide."""

    def bounds(self, noun: str, choices: list[bytes]) -> Message:
        """A range whose fields are named like `start_key_open` and `end_key_closed`."""
        low, high = sorted(self.sample([it for it in choices if it], 2))
        ends = [(side, end) for side, end in (("start", low), ("end", high)) if self.random() < 0.8]
        return {f"{side}_{noun}_{self.choice(['open', 'closed'])}": end for side, end in ends}

    def time_range(self) -> Message:
        start, end = sorted(self.sample(range(0, 6000, 1000), 2))
        return {"start_timestamp_micros": start, "end_timestamp_micros": self.choice([end, end, 0])}

    def mutation(self) -> Message:
        family, qualifier = self.choice("fg"), self.choice(QUALIFIERS)
        micros = self.randrange(0, 5000, 1000)
        column = {"family_name": family, "column_qualifier": qualifier}
        add = {
            "family_name": "sum",
            "column_qualifier": {"raw_value": qualifier},
            "timestamp": {"raw_timestamp_micros": micros},
            "input": {"int_value": self.randint(-9, 9)},
        }
        choices: list[tuple[int, Message]] = [
            (
                24,
                {"set_cell": {**column, "timestamp_micros": micros, "value": self.choice(VALUES)}},
            ),
            (6, {"add_to_cell": add}),
            (4, {"delete_from_column": {**column, "time_range": self.time_range()}}),
            (2, {"delete_from_family": {"family_name": self.choice(["f", "g", "sum"])}}),
            (1, {"delete_from_row": {}}),
        ]
        weights, mutations = zip(*choices, strict=True)
        chosen: Message = self.choices(mutations, weights)[0]
        return chosen

    def mutations(self) -> list[Message]:
        return [self.mutation() for _ in range(self.randint(1, 5))]

    def leaf(self) -> Message:
        columns = {"family_name": self.choice("fg"), **self.bounds("qualifier", QUALIFIERS)}
        per_row = self.choice(["cells_per_row_limit_filter", "cells_per_row_offset_filter"])
        one_family = {"family_name_regex_filter": self.choice(["f", "g", "sum"])}
        leaves: list[Message] = [
            {"pass_all_filter": True},
            {"block_all_filter": True},
            {"row_key_regex_filter": self.choice(PATTERNS)},
            {"family_name_regex_filter": self.choice(["f", "[fg]", "g|sum"])},
            {"column_qualifier_regex_filter": self.choice(PATTERNS)},
            {"value_regex_filter": self.choice(PATTERNS)},
            {"column_range_filter": columns},
            {"value_range_filter": self.bounds("value", VALUES)},
            {"timestamp_range_filter": self.time_range()},
            {"cells_per_column_limit_filter": self.randint(1, 3)},
            {"chain": {"filters": [one_family, {per_row: self.randint(1, 4)}]}},
        ]
        return self.choice(leaves)

    def filter(self, depth: int = 2) -> Message:
        kind = self.choice(["leaf", "chain", "interleave", "condition"]) if depth else "leaf"
        if kind == "leaf":
            return self.leaf()
        if kind == "condition":
            parts = [
                "predicate_filter",
                *self.sample(["true_filter", "false_filter"], self.randint(1, 2)),
            ]
            return {kind: {part: self.filter(depth - 1) for part in parts}}
        return {kind: {"filters": [self.filter(depth - 1) for _ in range(self.randint(2, 3))]}}

    def read(self) -> Message:
        row_filter = self.filter()
        # Only last: earlier, it would make duplicates that differ, whose order is unspecified.
        if self.random() < 0.2:
            row_filter = {"chain": {"filters": [row_filter, {"strip_value_transformer": True}]}}
        ranges = [self.bounds("key", KEYS) for _ in range(self.randint(0, 2))]
        return {
            "rows": {"row_keys": self.choices(KEYS, k=self.randint(0, 2)), "row_ranges": ranges},
            "filter": row_filter,
            "rows_limit": self.choice([0, 0, 1, 3]),
            "reversed": self.random() < 0.3,
        }

    def step(self) -> list[tuple[str, Message]]:
        """The calls of one step, each as a method and its request."""
        row = {"row_key": self.choice(KEYS)}
        kind = self.choices(["read", "write", "batch", "check", "modify"], [10, 4, 2, 2, 1])[0]
        if kind == "write":
            return [("mutate_row", {**row, "mutations": self.mutations()})]
        if kind == "batch":
            entries = [
                {"row_key": it, "mutations": self.mutations()} for it in self.sample(KEYS, 4)
            ]
            return [("mutate_rows", {"entries": entries})]
        if kind == "check":
            lists = {"true_mutations": self.mutations(), "false_mutations": self.mutations()}
            return [("check_and_mutate_row", {**row, "predicate_filter": self.filter(), **lists})]
        if kind == "modify":
            column = {"family_name": "f", "column_qualifier": b"n"}
            start = {**column, "timestamp_micros": FUTURE, "value": int64(self.randint(-9, 9))}
            rules = [{**column, "increment_amount": self.randint(1, 9)} for _ in range(2)]
            rules.append({**column, "append_value": self.choice(VALUES)})
            return [
                ("mutate_row", {**row, "mutations": [{"set_cell": start}]}),
                ("read_modify_write_row", {**row, "rules": rules}),
            ]
        return [("read_rows", self.read())]


def answer(table: Table, method: str, request: Message) -> object:
    if method == "read_rows":
        return with_sorted_families(table.scan(**request))
    reply = table.call(method, **request)
    if method == "mutate_rows":
        return sorted((it.index, it.status.code) for part in reply for it in part.entries)
    return reply


def with_sorted_families(cells: list[Cell]) -> list[Cell]:
    keys = list(dict.fromkeys(cell.key for cell in cells))
    return sorted(cells, key=lambda cell: (keys.index(cell.key), cell.family))


@pytest.fixture(scope="module")
def oracle() -> Iterator[Clients]:
    with Emulator() as emulator, Clients(emulator) as clients:
        yield clients


@pytest.mark.parametrize("seed", range(12))
def test_ebla_answers_as_the_emulator_does(
    server: Server, clients: Clients, oracle: Clients, seed: int
) -> None:
    families = {"f": {}, "g": {}, "sum": aggregate_family("sum")}
    ours, theirs = (it.create_table(families, splits=[b"ab", b"c"]) for it in (clients, oracle))
    requests = Requests(seed)
    for step in range(STEPS):
        for call in requests.step():
            assert answer(ours, *call) == answer(theirs, *call), f"step {step}: {call}"
        if requests.random() < 0.02:
            server.compact(ours.id)
    assert answer(ours, "read_rows", {}) == answer(theirs, "read_rows", {}) != []
