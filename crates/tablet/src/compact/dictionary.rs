//! Trains a zstd dictionary on a sample of what a major compaction is about to write.
//!
//! Small blocks keep reads cheap but compress badly, because each must spell out anew what they
//! all share. The dictionary holds that once.

use ebla_model::Result;
use ebla_model::filter::Want;

use crate::engine::Engine;
use crate::read::reader::Reader;

/// Less data than this would not repay a dictionary's own size.
const DATA_BYTES_MIN: u64 = 1 << 20;
const DICTIONARY_BYTES_MAX: u64 = 512 << 10;
const DATA_PER_DICTIONARY_BYTE: u64 = 256;
const SAMPLES_PER_DICTIONARY_BYTE: u64 = 32;
const SAMPLE_BYTES: usize = 16 << 10;

/// A dictionary for the about `raw_bytes` that `reader` yields, or nothing if none would help.
pub(super) async fn train(engine: &Engine, mut reader: Reader, raw_bytes: u64) -> Result<Vec<u8>> {
    if raw_bytes < DATA_BYTES_MIN {
        return Ok(Vec::new());
    }
    let size = (raw_bytes / DATA_PER_DICTIONARY_BYTE).min(DICTIONARY_BYTES_MAX);
    let wanted_bytes = size * SAMPLES_PER_DICTIONARY_BYTE;
    let mut sampler = Sampler {
        gap_bytes: SAMPLE_BYTES * (raw_bytes / wanted_bytes - 1) as usize,
        bytes_max: 2 * wanted_bytes as usize,
        skip_bytes: 0,
        samples: Vec::new(),
    };
    while reader.next_row(engine).await? {
        sampler.offer(reader.key());
        let visit = reader.visit(engine, |_, _, cell| {
            sampler.offer(cell.qualifier);
            sampler.offer(cell.value);
            Want::NextCell.into()
        });
        visit.await?;
    }
    let sizes: Vec<_> = sampler.samples.chunks(SAMPLE_BYTES).map(<[u8]>::len).collect();
    // Training refuses a sample that is too small or too uniform, and then none is needed.
    Ok(zstd::dict::from_continuous(&sampler.samples, &sizes, size as usize).unwrap_or_default())
}

/// Keeps evenly spaced stretches of a stream.
struct Sampler {
    gap_bytes: usize,
    bytes_max: usize,
    skip_bytes: usize,
    samples: Vec<u8>,
}

impl Sampler {
    fn offer(&mut self, mut bytes: &[u8]) {
        while bytes.len() > self.skip_bytes && self.samples.len() < self.bytes_max {
            let room = SAMPLE_BYTES - self.samples.len() % SAMPLE_BYTES;
            let rest = &bytes[self.skip_bytes..];
            let (taken, rest) = rest.split_at(room.min(rest.len()));
            self.samples.extend_from_slice(taken);
            self.skip_bytes = if taken.len() == room { self.gap_bytes } else { 0 };
            bytes = rest;
        }
        self.skip_bytes = self.skip_bytes.saturating_sub(bytes.len());
    }
}
