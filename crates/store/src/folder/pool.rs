//! Buffers for streaming reads, used again and again. A new one must be zeroed and faulted in,
//! which costs more than the direct read that fills it.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::{ALIGNMENT, AlignedBuffer, STREAMING_BYTES};

/// A span that is not aligned needs one more sector.
const BUFFER_BYTES: usize = STREAMING_BYTES + ALIGNMENT;
const SPARES_MAX: usize = 6;

#[derive(Clone, Default)]
pub(super) struct Pool(Arc<Mutex<Vec<AlignedBuffer>>>);

struct Loan {
    buffer: Option<AlignedBuffer>,
    pool: Pool,
}

impl Pool {
    /// Has `fill` fill an aligned buffer of at least `length` bytes, and returns that too.
    pub(super) fn fill<T>(&self, length: usize, fill: impl FnOnce(&mut [u8]) -> T) -> (Bytes, T) {
        // A short read must not hold much more memory than its reader has accounted for.
        if !(BUFFER_BYTES / 2..=BUFFER_BYTES).contains(&length) {
            let mut buffer = AlignedBuffer::zeroed(length);
            let filled = fill(&mut buffer);
            return (buffer.freeze(), filled);
        }
        let spare = self.0.lock().pop();
        let mut buffer = spare.unwrap_or_else(|| AlignedBuffer::zeroed(BUFFER_BYTES));
        let filled = fill(&mut buffer[..length.next_multiple_of(ALIGNMENT)]);
        (Bytes::from_owner(Loan { buffer: Some(buffer), pool: self.clone() }), filled)
    }
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        self.buffer.as_deref().unwrap_or_default()
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let mut spares = self.pool.0.lock();
        if spares.len() < SPARES_MAX {
            spares.extend(self.buffer.take());
        }
    }
}
