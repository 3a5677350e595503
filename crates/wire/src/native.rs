//! `ebla.v1.Ebla`: the model's whole schema, and compaction.
//!
//! Every request and reply is this message, with the model's own types as JSON:
//!
//! ```proto
//! message Envelope { string table = 1; bytes json = 2; repeated bytes splits = 3; }
//! ```
//!
//! | Method | Request | Reply |
//! |---|---|---|
//! | `Identify` | empty | empty; any other server answers `UNIMPLEMENTED` |
//! | `CreateWithSchema` | table, a `Schema`, splits | the `Schema` |
//! | `GetSchema` | table | the `Schema` |
//! | `AlterSchema` | table, a list of `SchemaChange` | the `Schema` |
//! | `Compact` | table | empty |

use bytes::Bytes;
use ebla_model::{Result, TableName};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::admin::{SPLITS, schema_field};
use crate::proto::{Fields, Put, malformed};

/// Writes the table's name.
pub fn encode_table(out: &mut Vec<u8>, table: &TableName) {
    out.bytes(1, table.as_str());
}

/// Reads the table's name.
pub fn decode_table(message: &Bytes) -> Result<TableName> {
    Fields::of(message).text(1)?.parse()
}

/// Writes a schema or a list of changes.
pub fn encode_json(out: &mut Vec<u8>, value: &impl Serialize) {
    out.message(2, |out| serde_json::to_writer(out, value)).expect("schemas have a JSON form");
}

/// Reads a schema or a list of changes.
pub fn decode_json<T: DeserializeOwned>(message: &Bytes) -> Result<T> {
    serde_json::from_slice(&schema_field(Fields::of(message), 2)?).map_err(malformed)
}

/// Writes the keys at which a new table is split.
pub fn encode_splits(out: &mut Vec<u8>, splits: &[Bytes]) {
    splits.iter().for_each(|key| out.bytes(3, key));
}

/// Reads the keys at which a new table is split. They are copied, since tablets keep them.
pub fn decode_splits(message: &Bytes) -> Result<Vec<Bytes>> {
    Fields::of(message).repeated(3, SPLITS, |key| key.bytes().map(Bytes::copy_from_slice))
}
