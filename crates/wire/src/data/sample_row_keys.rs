//! `SampleRowKeys`.

use std::ops::Bound;

use bytes::Bytes;
use ebla_model::{ByteRange, KeySample, Result, TableName};

use super::range::ROWS;
use super::table_name;
use crate::proto::{Fields, Put};
use crate::transport::{Method, frame};

/// Reads a request: the table, and the rows to sample.
pub fn decode_request(message: &Bytes) -> Result<(TableName, ByteRange)> {
    let request = Fields::of(message);
    let table = table_name(request, Method::SampleRowKeys)?;
    let range = ROWS.decode(request.message(6)?)?;
    range.rows()?;
    Ok((table, range))
}

/// Writes a request for the whole table.
pub fn encode_request(out: &mut Vec<u8>, table: &TableName) {
    out.bytes(1, table.as_str());
}

/// Writes the whole reply, framed: those of a table's `samples` that lie strictly inside `range`,
/// then the range's end. Offsets count from the last sample at or before its start.
pub fn encode_reply(out: &mut Vec<u8>, samples: &[KeySample], range: &ByteRange) {
    let [start, end] = [&range.start, &range.end].map(|bound| match bound {
        Bound::Included(key) | Bound::Excluded(key) => &key[..],
        Bound::Unbounded => &[],
    });
    let mut base = 0;
    for KeySample { key, offset_bytes } in samples {
        let is_last = key.is_empty() || (!end.is_empty() && key[..] >= *end);
        if !is_last && key[..] <= *start {
            base = *offset_bytes;
            continue;
        }
        frame::write(out, |out| {
            out.bytes(1, if is_last { end } else { key });
            out.count(2, offset_bytes.saturating_sub(base));
        });
        if is_last {
            break;
        }
    }
}

/// Reads one message of the reply.
pub fn decode_reply(message: &Bytes) -> Result<KeySample> {
    let sample = Fields::of(message);
    let offset_bytes = sample.int(2)?.try_into().unwrap_or(0);
    Ok(KeySample { key: Bytes::copy_from_slice(sample.bytes(1)?), offset_bytes })
}
