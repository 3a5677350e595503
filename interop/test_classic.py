"""Programs written for the classic API, `google.cloud.bigtable.Client`."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from google.cloud.bigtable import column_family as cf
from google.cloud.bigtable import row_filters as rf
from google.cloud.bigtable.row_set import RowSet
from google.cloud.bigtable.table import Table
from grpc import StatusCode

from harness import INSTANCE
from harness.cells import int64
from harness.python_client import Clients, new_table_id

NOON = datetime(2006, 8, 15, 12, tzinfo=UTC)


@pytest.fixture
def classic(clients: Clients) -> Table:
    """The rows `a1`, `a2`, `b1` and `c1`, each of which holds its key in `f:q`."""
    table: Table = clients.classic.instance(INSTANCE).table(new_table_id())
    table.create([b"b"], {"f": cf.MaxVersionsGCRule(2), "g": None})
    with table.mutations_batcher(flush_count=3) as batcher:
        for key in b"a1", b"a2", b"b1", b"c1":
            row = table.direct_row(key)
            row.set_cell("f", b"q", key, NOON)
            batcher.mutate(row)
    return table


def keys(table: Table, **query: object) -> list[bytes]:
    return [row.row_key for row in table.read_rows(**query)]


def test_a_table_lives_and_dies(clients: Clients, classic: Table) -> None:
    instance = clients.classic.instance(INSTANCE)
    assert classic.exists()
    assert classic in instance.list_tables()
    assert [sample.row_key for sample in classic.sample_row_keys()] == [b"b", b""]
    [cluster] = classic.get_cluster_states().values()
    assert repr(cluster) == "READY"
    classic.delete()
    assert not classic.exists()
    assert classic not in instance.list_tables()


def test_families_come_and_go(classic: Table) -> None:
    rule = cf.GCRuleIntersection([cf.MaxAgeGCRule(timedelta(days=7)), cf.MaxVersionsGCRule(1)])
    classic.column_family("h").create()
    classic.column_family("f", rule).update()
    classic.column_family("g").delete()
    rules = {name: it.gc_rule for name, it in classic.list_column_families().items()}
    assert rules == {"f": rule, "h": None}


def test_versions_are_written_and_deleted(classic: Table) -> None:
    row = classic.direct_row(b"a1")
    row.set_cell("f", b"q", b"later", NOON + timedelta(days=1))
    assert row.commit().code == 0
    cells = classic.read_row(b"a1").cells["f"][b"q"]
    assert [(it.value, it.timestamp.day) for it in cells] == [(b"later", 16), (b"a1", 15)]
    row.delete_cell("f", b"q")
    assert row.commit().code == 0
    assert classic.read_row(b"a1") is None


def test_rows_are_chosen_by_range_set_and_filter(classic: Table) -> None:
    assert keys(classic, start_key=b"a2", end_key=b"c1") == [b"a2", b"b1"]
    assert keys(classic, start_key=b"a2", end_key=b"c1", end_inclusive=True, limit=1) == [b"a2"]
    rows = RowSet()
    rows.add_row_key(b"c1")
    rows.add_row_range_with_prefix("a")
    assert keys(classic, row_set=rows) == [b"a1", b"a2", b"c1"]
    ones = rf.RowFilterChain([rf.FamilyNameRegexFilter("f"), rf.ValueRegexFilter(b".1")])
    assert keys(classic, row_set=rows, filter_=ones) == [b"a1", b"c1"]


def test_a_batch_has_a_status_for_each_row(classic: Table) -> None:
    rows = [classic.direct_row(key) for key in (b"x", b"y", b"z")]
    for row, family in zip(rows, ("f", "typo", "g"), strict=True):
        row.set_cell(family, b"q", b"v")
    codes = [status.code for status in classic.mutate_rows(rows)]
    assert codes == [0, StatusCode.NOT_FOUND.value[0], 0]
    assert keys(classic, start_key=b"x") == [b"x", b"z"]


def test_a_conditional_row_takes_one_branch(classic: Table) -> None:
    for key, matches in (b"a1", True), (b"a2", False):
        row = classic.conditional_row(key, rf.ValueRegexFilter(b"a1"))
        row.delete(state=True)
        row.set_cell("g", b"q", b"spared", state=False)
        assert row.commit() == matches
    assert classic.read_row(b"a1") is None
    assert classic.read_row(b"a2").cell_value("g", b"q") == b"spared"


def test_an_append_row_returns_its_new_cells(classic: Table) -> None:
    row = classic.append_row(b"a1")
    row.append_cell_value("f", b"q", b"+")
    row.increment_cell_value("g", b"n", -3)
    changed = row.commit()
    assert (changed["f"][b"q"][0][0], changed["g"][b"n"][0][0]) == (b"a1+", int64(-3))


def test_a_value_past_the_message_size_arrives(classic: Table) -> None:
    value = random.Random(0).randbytes(6 << 20)
    row = classic.direct_row(b"big")
    row.set_cell("g", b"q", value)
    assert row.commit().code == 0
    assert classic.read_row(b"big").cell_value("g", b"q") == value


def test_rows_are_dropped_by_prefix_or_all_at_once(classic: Table) -> None:
    classic.drop_by_prefix(b"a")
    assert keys(classic) == [b"b1", b"c1"]
    classic.truncate()
    assert keys(classic) == []
