//! Ranges of bytes and of time.

use std::ops::Bound;

use ebla_model::{ByteRange, Result, TimeRange};

use crate::proto::{Fields, Put};

/// The field numbers of a range's bounds, which differ from message to message.
pub(super) struct BoundTags {
    start_closed: u32,
    start_open: u32,
    end_closed: u32,
    end_open: u32,
}

pub(super) const ROWS: BoundTags =
    BoundTags { start_closed: 1, start_open: 2, end_open: 3, end_closed: 4 };
pub(super) const QUALIFIERS: BoundTags =
    BoundTags { start_closed: 2, start_open: 3, end_closed: 4, end_open: 5 };
pub(super) const VALUES: BoundTags =
    BoundTags { start_closed: 1, start_open: 2, end_closed: 3, end_open: 4 };

impl BoundTags {
    pub(super) fn decode(&self, mut fields: Fields<'_>) -> Result<ByteRange> {
        let mut range = ByteRange::ALL;
        while let Some(field) = fields.next()? {
            match field.tag {
                tag if tag == self.start_closed => range.start = Bound::Included(field.shared()?),
                tag if tag == self.start_open => range.start = Bound::Excluded(field.shared()?),
                tag if tag == self.end_closed => range.end = Bound::Included(field.shared()?),
                tag if tag == self.end_open => range.end = Bound::Excluded(field.shared()?),
                _ => {}
            }
        }
        Ok(range)
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>, range: &ByteRange) {
        for (bound, closed, open) in [
            (&range.start, self.start_closed, self.start_open),
            (&range.end, self.end_closed, self.end_open),
        ] {
            match bound {
                Bound::Included(key) => out.bytes(closed, key),
                Bound::Excluded(key) => out.bytes(open, key),
                Bound::Unbounded => {}
            }
        }
    }
}

/// Reads a `TimestampRange`, where an end of 0 is no bound.
pub(super) fn decode_times(fields: Fields<'_>) -> Result<TimeRange> {
    Ok(TimeRange { start: fields.int(1)?, end: Some(fields.int(2)?).filter(|&end| end != 0) })
}

pub(super) fn encode_times(out: &mut Vec<u8>, range: TimeRange) {
    let (start, end) = match range.end {
        // The wire cannot say "before 0", so another empty range stands in.
        Some(0) if range.start >= 0 => (1, 1),
        Some(0) => (range.start, range.start),
        end => (range.start, end.unwrap_or(0)),
    };
    out.int(1, start);
    out.int(2, end);
}
