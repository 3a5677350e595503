//! Short ways to build Google's messages.

pub(crate) use admin::gc_rule::Rule;
pub(crate) use admin::modify_column_families_request::Modification;
pub(crate) use admin::modify_column_families_request::modification::Mod;
use bytes::Bytes;
pub(crate) use data::mutation::Mutation as Change;
pub(crate) use data::row_filter::Filter;
pub(crate) use data::row_range::{EndKey, StartKey};
pub(crate) use ebla_wire::admin::messages as admin;
pub(crate) use ebla_wire::google::longrunning::Operation;
pub(crate) use googleapis_tonic_google_bigtable_v2::google::bigtable::v2 as data;
use prost_types::FieldMask;

pub(crate) const INSTANCE: &str = "projects/p/instances/i";
pub(crate) const TABLE: &str = "projects/p/instances/i/tables/t";

pub(crate) fn default<T: Default>() -> T {
    T::default()
}

pub(crate) fn bytes(data: impl AsRef<[u8]>) -> Bytes {
    Bytes::copy_from_slice(data.as_ref())
}

/// Appends a delimited field that the generated messages lack.
pub(crate) fn append(mut message: Vec<u8>, tag: u32, contents: Vec<u8>) -> Vec<u8> {
    prost::encoding::bytes::encode(tag, &contents, &mut message);
    message
}

pub(crate) fn family(rule: Option<Rule>) -> admin::ColumnFamily {
    admin::ColumnFamily { gc_rule: Some(admin::GcRule { rule }), value_type: None }
}

pub(crate) fn table_of<const N: usize>(families: [(&str, admin::ColumnFamily); N]) -> admin::Table {
    admin::Table { column_families: families.map(|(id, it)| (id.into(), it)).into(), ..default() }
}

pub(crate) fn plain_table() -> admin::Table {
    table_of([("f", family(None)), ("g", family(None))])
}

pub(crate) fn step(id: &str, step: Mod) -> Modification {
    Modification { id: id.into(), update_mask: None, r#mod: Some(step) }
}

pub(crate) fn mask(paths: &[&str]) -> Option<FieldMask> {
    Some(FieldMask { paths: paths.iter().map(|&path| path.into()).collect() })
}

pub(crate) fn update_request(paths: &[&str], table: admin::Table) -> admin::UpdateTableRequest {
    let table = Some(admin::Table { name: TABLE.into(), ..table });
    admin::UpdateTableRequest { table, update_mask: mask(paths), ignore_warnings: false }
}

pub(crate) fn mutation(change: Change) -> data::Mutation {
    data::Mutation { mutation: Some(change) }
}

/// Splits `family:qualifier`.
pub(crate) fn column(name: impl AsRef<[u8]>) -> (String, Bytes) {
    let (family, qualifier) =
        name.as_ref().split_at(name.as_ref().iter().position(|&byte| byte == b':').unwrap());
    (String::from_utf8(family.into()).unwrap(), bytes(&qualifier[1..]))
}

pub(crate) fn set(name: impl AsRef<[u8]>, time: i64, value: impl AsRef<[u8]>) -> data::Mutation {
    let ((family_name, column_qualifier), value) = (column(name), bytes(value));
    let cell =
        data::mutation::SetCell { family_name, column_qualifier, timestamp_micros: time, value };
    mutation(Change::SetCell(cell))
}

pub(crate) fn times(start: i64, end: i64) -> data::TimestampRange {
    data::TimestampRange { start_timestamp_micros: start, end_timestamp_micros: end }
}

pub(crate) fn delete_versions(name: &str, start: i64, end: i64) -> data::Mutation {
    let ((family_name, column_qualifier), time_range) = (column(name), Some(times(start, end)));
    let delete = data::mutation::DeleteFromColumn { family_name, column_qualifier, time_range };
    mutation(Change::DeleteFromColumn(delete))
}

pub(crate) fn delete_family(name: &str) -> data::Mutation {
    mutation(Change::DeleteFromFamily(data::mutation::DeleteFromFamily {
        family_name: name.into(),
    }))
}

pub(crate) fn delete_row() -> data::Mutation {
    mutation(Change::DeleteFromRow(default()))
}

pub(crate) fn write_request(
    key: &str,
    mutations: impl Into<Vec<data::Mutation>>,
) -> data::MutateRowRequest {
    let (table_name, mutations) = (TABLE.into(), mutations.into());
    data::MutateRowRequest { table_name, row_key: bytes(key), mutations, ..default() }
}

pub(crate) fn filter(filter: Filter) -> data::RowFilter {
    data::RowFilter { filter: Some(filter) }
}

pub(crate) fn chain<const N: usize>(members: [Filter; N]) -> Filter {
    Filter::Chain(data::row_filter::Chain { filters: members.map(filter).into() })
}

pub(crate) fn interleave<const N: usize>(members: [Filter; N]) -> Filter {
    Filter::Interleave(data::row_filter::Interleave { filters: members.map(filter).into() })
}

pub(crate) fn read_all() -> data::ReadRowsRequest {
    data::ReadRowsRequest { table_name: TABLE.into(), ..default() }
}

/// A range in the notation `[a,b)`. An empty key is sent as one.
pub(crate) fn range(notation: &str) -> data::RowRange {
    let (start, end) = notation[1..notation.len() - 1].split_once(',').unwrap();
    let start_key = Some(match notation.starts_with('[') {
        true => StartKey::StartKeyClosed(bytes(start)),
        false => StartKey::StartKeyOpen(bytes(start)),
    });
    let end_key = Some(match notation.ends_with(']') {
        true => EndKey::EndKeyClosed(bytes(end)),
        false => EndKey::EndKeyOpen(bytes(end)),
    });
    data::RowRange { start_key, end_key }
}

pub(crate) fn read_rows(keys: &[&str], ranges: &[&str]) -> data::ReadRowsRequest {
    let row_keys = keys.iter().map(bytes).collect();
    let row_ranges = ranges.iter().map(|notation| range(notation)).collect();
    data::ReadRowsRequest { rows: Some(data::RowSet { row_keys, row_ranges }), ..read_all() }
}
