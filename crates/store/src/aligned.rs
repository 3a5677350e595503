//! Memory that direct I/O accepts.

use std::ops::{Deref, DerefMut};

/// What direct I/O asks of addresses, offsets and lengths on any common device.
pub const ALIGNMENT: usize = 4096;

/// A buffer of fixed capacity whose first byte lies on an [`ALIGNMENT`] boundary.
#[derive(Default)]
pub struct AlignedBuffer {
    /// Never grows past its first allocation, which would move it.
    storage: Vec<u8>,
    start: usize,
    capacity: usize,
}

impl AlignedBuffer {
    /// An empty buffer with room for `capacity` bytes, rounded up to the alignment.
    pub fn with_capacity(capacity: usize) -> Self {
        let capacity = capacity.next_multiple_of(ALIGNMENT);
        let mut storage = Vec::<u8>::with_capacity(capacity + ALIGNMENT);
        let start = storage.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        storage.resize(start, 0);
        Self { storage, start, capacity }
    }

    /// A full buffer of at least `length` zeros.
    pub fn zeroed(length: usize) -> Self {
        let mut buffer = Self::with_capacity(length);
        buffer.pad_to(buffer.capacity);
        buffer
    }

    /// Appends as much of `bytes` as fits, and returns the rest.
    #[must_use]
    pub fn fill<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let (fitting, rest) = bytes.split_at(bytes.len().min(self.capacity - self.len()));
        self.storage.extend_from_slice(fitting);
        rest
    }

    /// Appends zeros up to the first boundary at or past both `length` and the contents, as far
    /// as the capacity allows.
    pub fn pad_to(&mut self, length: usize) {
        let length = length.max(self.len()).next_multiple_of(ALIGNMENT).min(self.capacity);
        self.storage.resize(self.start + length, 0);
    }

    /// Empties the buffer.
    pub fn clear(&mut self) {
        self.storage.truncate(self.start);
    }
}

impl Deref for AlignedBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.storage[self.start..]
    }
}

impl DerefMut for AlignedBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.storage[self.start..]
    }
}
