//! Buffers for streaming reads, used again and again. A new one must be zeroed and faulted in,
//! which costs more than the direct read that fills it.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{ALIGNMENT, AlignedBuffer, STREAMING_BYTES};

/// A span that is not aligned needs one more sector.
const BUFFER_BYTES: usize = STREAMING_BYTES + ALIGNMENT;
const SPARES_MAX: usize = 6;

#[derive(Clone, Default)]
pub(super) struct Pool(Arc<Mutex<Vec<AlignedBuffer>>>);

/// An aligned buffer, which goes back to its pool if it came from one.
pub(super) struct Loan {
    buffer: AlignedBuffer,
    length: usize,
    pool: Option<Pool>,
}

impl Pool {
    /// A buffer of `length` bytes, rounded up to the alignment.
    pub(super) fn lend(&self, length: usize) -> Loan {
        let length = length.next_multiple_of(ALIGNMENT);
        // A short read must not hold much more memory than its reader has accounted for.
        if !(BUFFER_BYTES / 4 * 3..=BUFFER_BYTES).contains(&length) {
            return Loan { buffer: AlignedBuffer::zeroed(length), length, pool: None };
        }
        let spare = self.0.lock().pop();
        let buffer = spare.unwrap_or_else(|| AlignedBuffer::zeroed(BUFFER_BYTES));
        Loan { buffer, length, pool: Some(self.clone()) }
    }
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        &self.buffer[..self.length]
    }
}

impl AsMut<[u8]> for Loan {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.buffer[..self.length]
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let spares = self.pool.as_ref().map(|pool| pool.0.lock());
        if let Some(mut spares) = spares.filter(|spares| spares.len() < SPARES_MAX) {
            spares.push(std::mem::take(&mut self.buffer));
        }
    }
}
