"""Tables, families and GC rules, through the table admin API."""

import time
from collections.abc import Callable
from datetime import timedelta

import pytest
from google.api_core import exceptions as errors
from google.cloud.bigtable import data
from google.cloud.bigtable_admin_v2 import types

from harness import PROJECT
from harness.python_client import PARENT, Clients, Message, Table, aggregate_family

HOUR_MICROS = 3600 * 10**6
TWO_VERSIONS: Message = {"max_num_versions": 2}
ONE_DAY: Message = {"max_age": timedelta(days=1)}


def modify(clients: Clients, table: Table, *steps: Message) -> types.Table:
    return clients.admin.modify_column_families({"name": table.name, "modifications": steps})


def protect(clients: Clients, table: Table, on: bool) -> None:
    schema = {"name": table.name, "deletion_protection": on}
    request = {"table": schema, "update_mask": {"paths": ["deletion_protection"]}}
    assert clients.admin.update_table(request).result().deletion_protection == on


def families(clients: Clients, table: Table) -> list[str]:
    return sorted(clients.admin.get_table(name=table.name).column_families)


def test_a_schema_reads_back(clients: Clients) -> None:
    rule = {"union": {"rules": [ONE_DAY, {"intersection": {"rules": [TWO_VERSIONS, ONE_DAY]}}]}}
    table = clients.create_table({"f": {"gc_rule": rule}, "n": aggregate_family("sum")})
    schema = clients.admin.get_table(name=table.name)
    assert schema.name == table.name
    assert schema.granularity == types.Table.TimestampGranularity.MILLIS
    assert schema.column_families["f"].gc_rule == types.GcRule(rule)
    aggregate = schema.column_families["n"].value_type.aggregate_type
    assert "sum" in aggregate
    assert "int64_type" in aggregate.state_type
    name_only = clients.admin.get_table({"name": table.name, "view": "NAME_ONLY"})
    assert (name_only.name, len(name_only.column_families)) == (table.name, 0)


def test_each_instance_lists_its_own_tables_in_pages(clients: Clients) -> None:
    parent = f"projects/{PROJECT}/instances/paged"
    assert list(clients.admin.list_tables(parent=parent)) == []
    for table_id in "caebd":
        clients.admin.create_table({"parent": parent, "table_id": table_id, "table": {}})
    pages = clients.admin.list_tables({"parent": parent, "page_size": 2}).pages
    ids = [[it.name.removeprefix(f"{parent}/tables/") for it in page.tables] for page in pages]
    assert ids == [["a", "b"], ["c", "d"], ["e"]]


def test_a_name_is_taken_until_its_table_is_deleted(clients: Clients, table: Table) -> None:
    table.write("r f:q@0=v")
    request = {"parent": PARENT, "table_id": table.id, "table": {"column_families": {"f": {}}}}
    with pytest.raises(errors.AlreadyExists, match=table.id):
        clients.admin.create_table(request)
    clients.admin.delete_table(name=table.name)
    for use in clients.admin.get_table, clients.admin.delete_table:
        with pytest.raises(errors.NotFound, match=table.id):
            use(name=table.name)
    clients.admin.create_table(request)
    assert table.read() == []


@pytest.mark.parametrize(
    "fault",
    [
        {"table_id": ""},
        {"table_id": "../up"},
        {"table_id": "t" * 51},
        {"table": {"column_families": {"a b": {}}}},
        {"table": {"column_families": {"f": {"gc_rule": {"max_num_versions": -1}}}}},
        {"table": {"column_families": {"f": {"gc_rule": {"max_age": timedelta(0)}}}}},
        {"initial_splits": [{"key": b""}]},
    ],
)
def test_a_bad_table_is_not_created(clients: Clients, fault: Message) -> None:
    parent = f"projects/{PROJECT}/instances/refusing"
    with pytest.raises(errors.InvalidArgument):
        clients.admin.create_table({"parent": parent, "table_id": "t", "table": {}, **fault})
    assert list(clients.admin.list_tables(parent=parent)) == []


def test_a_family_created_again_is_empty(
    clients: Clients, table: Table, settle: Callable[[Table], None]
) -> None:
    table.write("r f:q@0=kept", "r g:q@0=dropped")
    settle(table)
    schema = modify(clients, table, {"id": "g", "drop": True}, {"id": "g", "create": {}})
    assert sorted(schema.column_families) == ["f", "g"]
    assert table.read() == ["r f:q@0=kept"]


@pytest.mark.parametrize(
    ("step", "error"),
    [
        ({"id": "f", "create": {}}, errors.AlreadyExists),
        ({"id": "typo", "update": {}}, errors.NotFound),
        ({"id": "typo", "drop": True}, errors.NotFound),
        (
            {
                "id": "f",
                "update": aggregate_family("sum"),
                "update_mask": {"paths": ["value_type"]},
            },
            errors.InvalidArgument,
        ),
    ],
)
def test_one_bad_step_stops_them_all(
    clients: Clients, table: Table, step: Message, error: type[Exception]
) -> None:
    with pytest.raises(error):
        modify(clients, table, {"id": "g", "drop": True}, step)
    assert families(clients, table) == ["f", "g"]


@pytest.mark.parametrize(
    ("rule", "hours", "kept"),
    [
        ({}, [1, 2, 30], [1, 2, 30]),
        (TWO_VERSIONS, [1, 2, 3], [1, 2]),
        (ONE_DAY, [1, 2, 3, 30], [1, 2, 3]),
        ({"union": {"rules": [TWO_VERSIONS, ONE_DAY]}}, [1, 30], [1]),
        ({"union": {"rules": [TWO_VERSIONS, ONE_DAY]}}, [1, 2, 3], [1, 2]),
        ({"intersection": {"rules": [TWO_VERSIONS, ONE_DAY]}}, [1, 30, 40], [1, 30]),
        ({"intersection": {"rules": [TWO_VERSIONS, ONE_DAY]}}, [1, 2, 3, 30], [1, 2, 3]),
    ],
)
def test_a_gc_rule_holds_at_once(
    clients: Clients, rule: Message, hours: list[int], kept: list[int]
) -> None:
    table = clients.create_table({"f": {"gc_rule": rule}})
    now = int(time.time()) * 10**6
    table.write(*(f"r f:q@{now - age * HOUR_MICROS}={age}" for age in hours))
    assert [int(cell.value) for cell in table.cells()] == kept


def test_a_collected_version_never_returns(
    clients: Clients, settle: Callable[[Table], None]
) -> None:
    table = clients.create_table({"f": {"gc_rule": TWO_VERSIONS}})
    table.write(*(f"{key} f:q@{micros}=v" for key in "ab" for micros in (1000, 2000)))
    settle(table)
    table.write("a f:q@3000=v", "b f:q@3000=v")
    table.data.mutate_row("a", data.DeleteRangeFromColumn("f", "q", 3000))
    expected = ["a f:q@2000=v", "b f:q@3000=v", "b f:q@2000=v"]
    assert table.read() == expected
    modify(clients, table, {"id": "f", "update": {}})
    assert table.read() == expected
    table.write("b f:q@0=late")
    settle(table)
    assert table.read() == [*expected, "b f:q@0=late"]


def test_protection_blocks_deleting_the_table_and_its_families(
    clients: Clients, table: Table
) -> None:
    protect(clients, table, True)
    with pytest.raises(errors.FailedPrecondition, match="protection"):
        clients.admin.delete_table(name=table.name)
    with pytest.raises(errors.FailedPrecondition, match="protection"):
        modify(clients, table, {"id": "g", "drop": True})
    assert families(clients, table) == ["f", "g"]
    protect(clients, table, False)
    clients.admin.delete_table(name=table.name)


KEYS = [b"a", b"a\xff", b"a\xff\xff", b"b"]


@pytest.mark.parametrize(
    ("target", "left"),
    [
        ({"row_key_prefix": b"a"}, [b"b"]),
        ({"row_key_prefix": b"a\xff"}, [b"a", b"b"]),
        ({"delete_all_data_from_table": True}, []),
        ({"delete_all_data_from_table": False}, KEYS),
    ],
)
def test_dropped_rows_can_be_written_again(
    clients: Clients, settle: Callable[[Table], None], target: Message, left: list[bytes]
) -> None:
    table = clients.create_table(splits=[b"a\xff\x00"])
    table.write(*(f"{key.decode('latin-1')} f:q@5000=v" for key in KEYS))
    settle(table)
    clients.admin.drop_row_range({"name": table.name, **target})
    assert [cell.key for cell in table.cells()] == left
    table.write("a\xff f:q@1000=again")
    assert "a\xff f:q@1000=again" in table.read()


def test_an_empty_prefix_drops_nothing(clients: Clients, table: Table) -> None:
    table.write("r f:q@0=v")
    with pytest.raises(errors.InvalidArgument, match="prefix"):
        clients.admin.drop_row_range({"name": table.name, "row_key_prefix": b""})
    assert table.read() == ["r f:q@0=v"]


def test_a_consistency_token_belongs_to_its_table(clients: Clients, table: Table) -> None:
    token = clients.admin.generate_consistency_token(name=table.name).consistency_token
    assert clients.admin.check_consistency(name=table.name, consistency_token=token).consistent
    with pytest.raises(errors.InvalidArgument, match="token"):
        clients.admin.check_consistency(name=clients.create_table().name, consistency_token=token)


def test_other_calls_are_unimplemented_and_harmless(clients: Clients, table: Table) -> None:
    calls: list[Callable[[], object]] = [
        lambda: clients.admin.list_snapshots(parent=f"{PARENT}/clusters/-"),
        lambda: table.call("read_change_stream"),
    ]
    for call in calls:
        with pytest.raises(errors.MethodNotImplemented):
            call()
    assert table.read() == []
