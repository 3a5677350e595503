//! gRPC's framing: each message follows a compression flag and its big-endian 32-bit length.

use bytes::{Buf, Bytes};
use ebla_model::Result;

use crate::unsupported;

/// The size of the flag and the length.
pub const PREFIX_BYTES: usize = 5;
/// The largest message, in either direction.
pub const MESSAGE_BYTES_MAX: usize = 256 << 20;

/// Appends the message that `encode` writes.
#[inline]
pub fn write<T>(out: &mut Vec<u8>, encode: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let start = open(out);
    let outcome = encode(out);
    close(out, start);
    outcome
}

/// Starts a message, and returns where.
#[inline]
pub(crate) fn open(out: &mut Vec<u8>) -> usize {
    out.extend_from_slice(&[0; PREFIX_BYTES]);
    out.len() - PREFIX_BYTES
}

/// Ends the message that was opened at `start`.
#[inline]
pub(crate) fn close(out: &mut [u8], start: usize) {
    let length = u32::try_from(out.len() - start - PREFIX_BYTES).unwrap_or(u32::MAX);
    out[start + 1..start + PREFIX_BYTES].copy_from_slice(&length.to_be_bytes());
}

/// Cuts a body into messages, however it was cut into HTTP/2 frames.
///
/// A message's length is known before any memory is taken for it. One that lies within a frame is
/// not copied.
#[derive(Default)]
pub struct Deframer {
    unread: Bytes,
    prefix: [u8; PREFIX_BYTES],
    prefix_filled: usize,
    partial: Vec<u8>,
}

impl Deframer {
    /// Supplies the next frame, once [`Self::length`] or [`Self::message`] has run out.
    pub fn push(&mut self, frame: Bytes) {
        debug_assert!(self.unread.is_empty());
        self.unread = frame;
    }

    /// The length of the next message, or `None` if that takes another frame.
    pub fn length(&mut self) -> Result<Option<usize>> {
        let missing = &mut self.prefix[self.prefix_filled..];
        let count = missing.len().min(self.unread.len());
        self.unread.copy_to_slice(&mut missing[..count]);
        self.prefix_filled += count;
        match self.prefix {
            _ if self.prefix_filled < PREFIX_BYTES => Ok(None),
            [0, length @ ..] => Ok(Some(u32::from_be_bytes(length) as usize)),
            _ => Err(unsupported("compressed messages")),
        }
    }

    /// The next message, whose `length` the caller has accepted, or `None` if that takes another
    /// frame.
    pub fn message(&mut self, length: usize) -> Option<Bytes> {
        let missing = length - self.partial.len();
        if self.partial.is_empty() && missing <= self.unread.len() {
            self.prefix_filled = 0;
            return Some(self.unread.split_to(length));
        }
        if self.unread.is_empty() {
            return None;
        }
        self.partial.reserve_exact(missing);
        self.partial.extend_from_slice(&self.unread.split_to(missing.min(self.unread.len())));
        (self.partial.len() == length).then(|| {
            self.prefix_filled = 0;
            std::mem::take(&mut self.partial).into()
        })
    }

    /// Whether every byte supplied has been returned in a message.
    pub fn is_empty(&self) -> bool {
        self.prefix_filled == 0 && self.unread.is_empty()
    }
}
