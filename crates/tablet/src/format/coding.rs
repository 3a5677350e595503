//! Numbers and lengths. Fixed-width ones are little-endian; varints are LEB128.

use std::ops::Range;

use super::{Decoded, Malformed};

#[inline]
pub(crate) fn put_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Appends `bytes` after their length as a varint.
#[inline]
pub(crate) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// An offset or length within a record or block, which the limits keep far below 4 GiB.
#[inline]
pub(crate) fn to_u32(length: usize) -> u32 {
    u32::try_from(length).expect("records and blocks are under 4 GiB")
}

/// Room for the 4-byte length of what is appended next.
#[must_use]
pub(crate) struct OpenLength(usize);

impl OpenLength {
    #[inline]
    pub(crate) fn open(out: &mut Vec<u8>) -> Self {
        out.extend_from_slice(&[0; 4]);
        Self(out.len())
    }

    #[inline]
    pub(crate) fn close(self, out: &mut [u8]) {
        let length = to_u32(out.len() - self.0);
        out[self.0 - 4..self.0].copy_from_slice(&length.to_le_bytes());
    }
}

/// Reads forward through `bytes`. Spans are returned as offsets, to be sliced by their owner.
#[derive(Clone, Copy)]
pub(crate) struct Decoder<'a> {
    bytes: &'a [u8],
    pub(crate) position: usize,
}

impl<'a> Decoder<'a> {
    #[inline]
    pub(crate) fn new(bytes: &'a [u8], position: usize) -> Self {
        Self { bytes, position }
    }

    #[inline]
    pub(crate) fn is_done(&self) -> bool {
        self.position >= self.bytes.len()
    }

    #[inline]
    pub(crate) fn array<const N: usize>(&mut self) -> Decoded<[u8; N]> {
        let rest = self.bytes.get(self.position..).ok_or(Malformed)?;
        self.position += N;
        rest.first_chunk().copied().ok_or(Malformed)
    }

    #[inline]
    pub(crate) fn byte(&mut self) -> Decoded<u8> {
        self.array().map(u8::from_le_bytes)
    }

    #[inline]
    pub(crate) fn u32(&mut self) -> Decoded<u32> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline]
    pub(crate) fn u64(&mut self) -> Decoded<u64> {
        self.array().map(u64::from_le_bytes)
    }

    #[inline]
    pub(crate) fn i64(&mut self) -> Decoded<i64> {
        self.array().map(i64::from_le_bytes)
    }

    #[inline(always)]
    pub(crate) fn varint(&mut self) -> Decoded<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Malformed)
    }

    #[inline]
    fn span(&mut self, length: u64) -> Decoded<Range<usize>> {
        let start = self.position;
        if length > (self.bytes.len() - start) as u64 {
            return Err(Malformed);
        }
        self.position += length as usize;
        Ok(start..self.position)
    }

    /// What [`put_bytes`] wrote.
    #[inline(always)]
    pub(crate) fn bytes(&mut self) -> Decoded<Range<usize>> {
        let length = self.varint()?;
        self.span(length)
    }

    /// What an [`OpenLength`] measured.
    #[inline]
    pub(crate) fn measured(&mut self) -> Decoded<Range<usize>> {
        let length = self.u32()?;
        self.span(length.into())
    }
}

/// Offsets that close a buffer, followed by their count, so that it can be searched by halves.
#[derive(Clone, Copy)]
pub(crate) struct OffsetTable {
    /// Where the table starts, and so where the contents before it end.
    pub(crate) start: usize,
    pub(crate) len: usize,
}

impl OffsetTable {
    pub(crate) fn put(out: &mut Vec<u8>, offsets: &[u32]) {
        out.extend(offsets.iter().flat_map(|offset| offset.to_le_bytes()));
        out.extend_from_slice(&to_u32(offsets.len()).to_le_bytes());
    }

    #[inline]
    pub(crate) fn find(bytes: &[u8]) -> Decoded<Self> {
        let (rest, count) = bytes.split_last_chunk().ok_or(Malformed)?;
        let len = u32::from_le_bytes(*count) as usize;
        let start = rest.len().checked_sub(len.saturating_mul(4)).ok_or(Malformed)?;
        Ok(Self { start, len })
    }

    #[inline]
    pub(crate) fn get(&self, bytes: &[u8], index: usize) -> Decoded<usize> {
        Ok(Decoder::new(bytes, self.start + 4 * index).u32()? as usize)
    }

    /// How many offsets, from the first, satisfy `holds`.
    #[inline]
    pub(crate) fn partition_point(
        &self,
        bytes: &[u8],
        holds: impl Fn(usize) -> Decoded<bool>,
    ) -> Decoded<usize> {
        let (mut low, mut high) = (0, self.len);
        while low < high {
            let middle = low.midpoint(high);
            if holds(self.get(bytes, middle)?)? {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(low)
    }
}
