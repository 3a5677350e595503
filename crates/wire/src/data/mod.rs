//! `google.bigtable.v2.Bigtable`, coded by hand.
//!
//! Generated structs would cost several allocations a cell, and would drop a filter that they do
//! not know, which then reads as "pass all". Here a request is decoded straight into the model,
//! with keys and values sharing the request's buffer, and what is not understood is refused.
//!
//! Each `encode` appends one message's fields, unless it says that it frames its messages.

pub mod check_and_mutate;
mod chunk_decoder;
mod chunk_encoder;
mod filter;
pub mod mutate_row;
pub mod mutate_rows;
mod mutation;
mod range;
pub mod read_modify_write;
pub mod read_rows;
pub mod sample_row_keys;
#[cfg(test)]
mod tests;

pub use chunk_decoder::ChunkDecoder;
pub use chunk_encoder::ChunkEncoder;
use ebla_model::{Error, Result, TableName};
pub use mutation::{is_native, is_repeatable};

use crate::proto::Fields;
use crate::unsupported;

/// Where a streamed reply is cut, well below the 4 MiB that Google's clients accept.
const MESSAGE_BYTES_MAX: usize = 1 << 20;

/// The table of a request, which may name a view in one of `view_tags` instead.
fn table_name(mut request: Fields<'_>, view_tags: &[u32]) -> Result<TableName> {
    let (mut table, mut names_view) = ("", false);
    while let Some(field) = request.next()? {
        if field.tag == 1 {
            table = field.text()?;
        } else if view_tags.contains(&field.tag) {
            names_view |= !field.bytes()?.is_empty();
        }
    }
    match (table, names_view) {
        (_, false) => table.parse(),
        ("", true) => Err(unsupported("authorized or materialized views")),
        (_, true) => Err(Error::invalid("a request names either a table or a view, not both")),
    }
}
