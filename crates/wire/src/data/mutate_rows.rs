//! `MutateRows`.

use bytes::Bytes;
use ebla_model::limits::MUTATIONS_MAX;
use ebla_model::{Error, Result, RowMutation, TableName};

use super::mutation::{WriteTags, least_bytes};
use super::{MESSAGE_BYTES_MAX, table_name};
use crate::proto::{Field, Fields, Put, malformed};
use crate::transport::Method;
use crate::transport::{frame, status};

const ENTRY: WriteTags = WriteTags { key: 1, mutations: 2, idempotency: 3 };

/// Reads a request.
pub fn decode_request(message: &Bytes) -> Result<(TableName, Vec<RowMutation>)> {
    let request = Fields::of(message);
    let mut mutations = 0;
    let decode_entry = |entry: Field<'_>| {
        let write = ENTRY.decode(entry.message()?)?;
        mutations += write.mutations.len();
        if mutations > MUTATIONS_MAX {
            let message = format!("the batch is past the limit of {MUTATIONS_MAX} mutations");
            return Err(Error::invalid(message));
        }
        Ok(write)
    };
    let table = table_name(request, Method::MutateRows)?;
    Ok((table, request.repeated(2, (MUTATIONS_MAX, "entries"), decode_entry)?))
}

/// Writes a request.
pub fn encode_request(out: &mut Vec<u8>, table: &TableName, batch: &[RowMutation]) -> Result<()> {
    out.bytes(1, table.as_str());
    out.reserve(batch.iter().map(|write| least_bytes(write) + 32 * write.mutations.len()).sum());
    batch
        .iter()
        .try_for_each(|write| out.sized(2, least_bytes(write), |out| ENTRY.encode(out, write)))
}

/// Writes the whole reply, in as many framed messages as it needs. Each outcome comes with whether
/// its entry [`is_repeatable`](super::is_repeatable).
pub fn encode_reply(out: &mut Vec<u8>, outcomes: &[(Result<()>, bool)]) {
    out.reserve(8 * (1 + outcomes.len()));
    let mut entries = (0..).zip(outcomes).peekable();
    while entries.peek().is_some() {
        let full = out.len() + MESSAGE_BYTES_MAX;
        frame::write(out, |out| {
            while let Some((index, (outcome, repeatable))) = entries.next_if(|_| out.len() < full) {
                out.message(1, |out| {
                    out.int(1, index);
                    match outcome {
                        Ok(()) => out.bytes(2, b""),
                        Err(error) => out.bytes(2, status::encode(error, *repeatable)),
                    }
                });
            }
        });
    }
}

/// Reads one message of the reply into the `outcomes` of the entries that it names.
pub fn decode_reply(message: &Bytes, outcomes: &mut [Option<Result<()>>]) -> Result<()> {
    let mut fields = Fields::of(message);
    while let Some(field) = fields.next()? {
        if field.tag == 1 {
            let entry = field.message()?;
            let index = usize::try_from(entry.int(1)?).ok();
            let outcome = index.and_then(|index| outcomes.get_mut(index));
            *outcome.ok_or_else(|| malformed("the outcome of an entry that was not sent"))? =
                Some(status::decode(entry.shared(2)?)?);
        }
    }
    Ok(())
}
