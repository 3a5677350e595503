//! `google.bigtable.admin.v2`: instances, tables, families and changes to them.

pub mod backup;
mod backup_query;
mod change;
mod family;
mod instance;
mod table;
pub mod view;

pub use backup_query::BackupQuery;
use bytes::Bytes;
pub use change::{decode_modifications, decode_update, encode_modifications, encode_update};
use ebla_model::limits::INITIAL_SPLITS_MAX;
use ebla_model::{Error, ErrorKind, Result};
pub use instance::{InstanceSettings, split_name};
pub use table::{decode_create, decode_schema, decode_view, describe, encode_create};

pub use crate::google::bigtable::admin::v2 as messages;
use crate::proto::Fields;

/// The size of the largest serialized schema, or change to one.
pub(crate) const SCHEMA_BYTES_MAX: usize = 4 << 20;
pub(crate) const SPLITS: (usize, &str) = (INITIAL_SPLITS_MAX, "split keys");

/// The serialized schema in the field `tag` of a request that may itself be much larger.
pub(crate) fn schema_field(request: Fields<'_>, tag: u32) -> Result<Bytes> {
    let schema = request.shared(tag)?;
    if schema.len() > SCHEMA_BYTES_MAX {
        let bytes = schema.len();
        let message = format!("a schema of {bytes} bytes is past the limit of {SCHEMA_BYTES_MAX}");
        return Err(Error::invalid(message));
    }
    Ok(schema)
}

/// The error for asking another server for what Google's API cannot say.
pub fn needs_ebla(what: &str) -> Error {
    Error::new(
        ErrorKind::Unimplemented,
        format!("{what} needs an Ebla server, and this is not one"),
    )
}
