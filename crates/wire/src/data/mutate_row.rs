//! `MutateRow`. Its reply is empty.

use bytes::Bytes;
use ebla_model::{Result, RowMutation, TableName};

use super::mutation::{WriteTags, least_bytes};
use super::table_name;
use crate::proto::{Fields, Put};
use crate::transport::Method;

const WRITE: WriteTags = WriteTags { key: 2, mutations: 3, idempotency: 8 };

/// Reads a request.
pub fn decode_request(message: &Bytes) -> Result<(TableName, RowMutation)> {
    let request = Fields::of(message);
    Ok((table_name(request, Method::MutateRow)?, WRITE.decode(request)?))
}

/// Writes a request.
pub fn encode_request(out: &mut Vec<u8>, table: &TableName, write: &RowMutation) -> Result<()> {
    out.reserve(table.as_str().len() + least_bytes(write) + 32 * (1 + write.mutations.len()));
    out.bytes(1, table.as_str());
    WRITE.encode(out, write)
}
