//! `Table`, its views, and the request that creates one.

use bytes::Bytes;
use ebla_model::{Annotation, Error, Granularity, InstanceName, Result, Schema, TableName};
use prost::Message;

use super::family::{decode_family, describe_family, encode_family, new_family_name};
use super::instance::DEFAULT_CLUSTER;
use super::messages::create_table_request::Split;
use super::messages::encryption_info::EncryptionType;
use super::messages::table::cluster_state::ReplicationState;
use super::messages::table::{ClusterState, View};
use super::messages::r#type::Struct;
use super::messages::{CreateTableRequest, EncryptionInfo, Table};
use super::{SPLITS, needs_ebla, schema_field};
use crate::proto::{Field, Fields};
use crate::{decode, unsupported};

// The generated enum predates `MICROS`.
const MILLIS: i32 = 1;
const MICROS: i32 = 2;

/// Reads a `CreateTableRequest`: the name, the schema and the split keys.
pub fn decode_create(message: &Bytes) -> Result<(TableName, Schema, Vec<Bytes>)> {
    let request = Fields::of(message);
    let name = request.text(1)?.parse::<InstanceName>()?.table(request.text(2)?)?;
    let table: Table = decode(schema_field(request, 3)?)?;
    table.column_families.keys().try_for_each(|id| new_family_name(id).map(drop))?;
    FEATURES.iter().try_for_each(|feature| feature.check_unset(&table))?;
    // Copied, since tablets keep their bounds.
    let split = |split: Field<'_>| split.message()?.bytes(1).map(Bytes::copy_from_slice);
    Ok((name, decode_schema(table)?, request.repeated(4, SPLITS, split)?))
}

/// Writes a `CreateTableRequest`, if Google's API can say all of `schema`.
pub fn encode_create(
    name: &TableName,
    schema: &Schema,
    splits: Vec<Bytes>,
) -> Result<CreateTableRequest> {
    schema.check()?;
    if schema.disabled || !schema.groups.is_empty() {
        return Err(needs_ebla("a locality group or a disabled table"));
    }
    schema.families.values().try_for_each(|family| encode_family(family).map(drop))?;
    let (parent, table_id) = name.as_str().rsplit_once("/tables/").unwrap_or_default();
    Ok(CreateTableRequest {
        parent: parent.into(),
        table_id: table_id.into(),
        table: Some(encode_schema(schema)),
        initial_splits: splits.into_iter().map(|key| Split { key }).collect(),
    })
}

/// A setting of a table that Ebla lacks. Clearing it is fine; setting it is refused.
pub(super) struct Feature {
    pub(super) field: &'static str,
    is_set: fn(&Table) -> bool,
}

pub(super) const FEATURES: [Feature; 3] = [
    Feature { field: "change_stream_config", is_set: |it| it.change_stream_config.is_some() },
    Feature { field: "automated_backup_policy", is_set: |it| it.automated_backup_config.is_some() },
    Feature { field: "tiered_storage_config", is_set: |it| it.tiered_storage_config.is_some() },
];

impl Feature {
    pub(super) fn check_unset(&self, table: &Table) -> Result<()> {
        if (self.is_set)(table) { Err(unsupported(self.field)) } else { Ok(()) }
    }
}

/// The schema that `table` describes.
pub fn decode_schema(table: Table) -> Result<Schema> {
    let granularity = match table.granularity {
        0 | MILLIS => Granularity::Millis,
        MICROS => Granularity::Micros,
        other => return Err(Error::invalid(format!("unknown timestamp granularity {other}"))),
    };
    let row_key_schema = decode_row_key_schema(&table);
    let families = table.column_families.into_iter();
    Ok(Schema {
        granularity,
        families: families
            .map(|(id, family)| Ok((id.into(), decode_family(family)?)))
            .collect::<Result<_>>()?,
        deletion_protection: table.deletion_protection,
        row_key_schema,
        ..Schema::default()
    })
}

fn encode_schema(schema: &Schema) -> Table {
    let families = schema.families.iter();
    Table {
        granularity: match schema.granularity {
            Granularity::Millis => MILLIS,
            Granularity::Micros => MICROS,
        },
        column_families: families.map(|(id, it)| (id.to_string(), describe_family(it))).collect(),
        deletion_protection: schema.deletion_protection,
        row_key_schema: encode_row_key_schema(schema.row_key_schema.as_ref()),
        ..Table::default()
    }
}

pub(super) fn decode_row_key_schema(table: &Table) -> Option<Annotation> {
    table.row_key_schema.as_ref().map(|schema| Annotation(schema.encode_to_vec()))
}

pub(super) fn encode_row_key_schema(annotation: Option<&Annotation>) -> Option<Struct> {
    Struct::decode(&annotation?.0[..]).ok()
}

/// The view that a request asks for, or the call's `default`.
pub fn decode_view(view: i32, default: View) -> Result<View> {
    match View::try_from(view) {
        Ok(View::Unspecified) => Ok(default),
        Ok(view) => Ok(view),
        Err(_) => Err(Error::invalid(format!("unknown table view {view}"))),
    }
}

/// The parts of a table that `view` shows.
pub fn describe(name: &TableName, schema: &Schema, view: View) -> Table {
    let shows = |part| view == part || view == View::Full;
    let mut table = if shows(View::SchemaView) { encode_schema(schema) } else { Table::default() };
    table.name = name.to_string();
    if view != View::NameOnly {
        table.restore_info = schema.restored_from.as_deref().map(super::backup::restore_info);
    }
    if shows(View::ReplicationView) || shows(View::EncryptionView) {
        let mut state = ClusterState::default();
        if shows(View::ReplicationView) {
            state.set_replication_state(ReplicationState::Ready);
        }
        if shows(View::EncryptionView) {
            // Ebla does not encrypt its files, and the API has no word for that.
            let encryption_type = EncryptionType::Unspecified.into();
            state.encryption_info.push(EncryptionInfo { encryption_type, ..Default::default() });
        }
        table.cluster_states.insert(DEFAULT_CLUSTER.into(), state);
    }
    table
}
