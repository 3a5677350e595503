//! Makes a zstd dictionary from what a major compaction is about to write.
//!
//! Small blocks keep reads cheap but compress badly, because each must spell out anew what they
//! all share. The dictionary holds that once. It is simply evenly spaced slices of the data: on web
//! pages that compresses as well as zstd's own trainer, in a fraction of its time and memory.

use ebla_model::Result;
use ebla_model::filter::Want;

use super::rewrite::Check;
use crate::engine::Engine;
use crate::read::reader::Reader;

/// Less data than this would not repay a dictionary's own size.
const DATA_BYTES_MIN: u64 = 1 << 20;
const DICTIONARY_BYTES_MAX: u64 = 1 << 20;
const DATA_PER_DICTIONARY_BYTE: u64 = 64;
const SLICE_BYTES: usize = 2 << 10;

/// A dictionary for the about `raw_bytes` that `reader` yields, or nothing if they are too few.
pub(super) async fn sample(
    engine: &Engine,
    mut reader: Reader,
    raw_bytes: u64,
    check: Check<'_>,
) -> Result<Vec<u8>> {
    if raw_bytes < DATA_BYTES_MIN {
        return Ok(Vec::new());
    }
    let size = (raw_bytes / DATA_PER_DICTIONARY_BYTE).min(DICTIONARY_BYTES_MAX);
    let mut sampler = Sampler {
        gap_bytes: SLICE_BYTES * (raw_bytes / size - 1) as usize,
        bytes_max: size as usize,
        skip_bytes: 0,
        // Whatever the data begins with, zstd must not take it for a dictionary's magic number.
        slices: vec![0],
    };
    while reader.next_row(engine).await? {
        check()?;
        sampler.offer(reader.key());
        let visit = reader.visit(engine, |_, _, cell| {
            sampler.offer(cell.qualifier);
            sampler.offer(cell.value);
            Want::NextCell.into()
        });
        visit.await?;
    }
    Ok(sampler.slices)
}

/// Keeps evenly spaced slices of a stream.
struct Sampler {
    gap_bytes: usize,
    bytes_max: usize,
    skip_bytes: usize,
    slices: Vec<u8>,
}

impl Sampler {
    fn offer(&mut self, mut bytes: &[u8]) {
        while bytes.len() > self.skip_bytes && self.slices.len() < self.bytes_max {
            let room = SLICE_BYTES - self.slices.len() % SLICE_BYTES;
            let rest = &bytes[self.skip_bytes..];
            let (taken, rest) = rest.split_at(room.min(rest.len()));
            self.slices.extend_from_slice(taken);
            self.skip_bytes = if taken.len() == room { self.gap_bytes } else { 0 };
            bytes = rest;
        }
        self.skip_bytes = self.skip_bytes.saturating_sub(bytes.len());
    }
}
