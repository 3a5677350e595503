//! A frame: the records of one group commit, under checksums that bind them to their place.
//!
//! Frames start on sector boundaries, so writing one never disturbs an earlier one. Each is synced
//! before the next is written, so a good frame after a bad one proves damage, not a torn tail.

use bytes::Bytes;
use ebla_store::{ALIGNMENT, FORMAT_VERSION, checksum};

use super::segment::SegmentId;
use crate::format::coding::Decoder;
use crate::format::{Decoded, Malformed};
use crate::ids::Lsn;

pub(super) const HEADER_BYTES: usize = 40;
const MAGIC: [u8; 4] = *b"EBLG";
/// Each record follows its length, as a `u32`.
const LENGTH_BYTES: usize = 4;

pub(super) struct Header {
    pub(super) format: u32,
    pub(super) first_lsn: Lsn,
    pub(super) payload_bytes: u64,
    payload_checksum: u64,
}

/// A recycled segment gets a new id, so the frames of its past life no longer pass.
fn seed(segment: SegmentId, offset: u64) -> u64 {
    checksum(segment.salt, [segment.number, offset].map(u64::to_le_bytes).as_flattened())
}

impl Header {
    pub(super) fn for_records(first_lsn: Lsn, records: &[Bytes]) -> Self {
        Self {
            format: FORMAT_VERSION,
            first_lsn,
            payload_bytes: records.iter().map(|record| (LENGTH_BYTES + record.len()) as u64).sum(),
            payload_checksum: chain_checksums(records.iter().map(|record| &record[..])),
        }
    }

    /// The frame's size with its padding.
    pub(super) fn frame_bytes(&self) -> u64 {
        (HEADER_BYTES as u64 + self.payload_bytes).next_multiple_of(ALIGNMENT as u64)
    }

    pub(super) fn encode(&self, segment: SegmentId, offset: u64) -> Vec<u8> {
        let mut bytes = [MAGIC, self.format.to_le_bytes()].concat();
        for number in [self.first_lsn.0, self.payload_bytes, self.payload_checksum] {
            bytes.extend_from_slice(&number.to_le_bytes());
        }
        let own_checksum = checksum(seed(segment, offset), &bytes);
        bytes.extend_from_slice(&own_checksum.to_le_bytes());
        bytes
    }

    /// The header at the start of `bytes`, if one was written there, whole.
    pub(super) fn decode(bytes: &[u8], segment: SegmentId, offset: u64) -> Decoded<Self> {
        let mut decoder = Decoder::new(bytes, 0);
        let (magic, format) = (decoder.array()?, decoder.u32()?);
        let header = Self {
            format,
            first_lsn: Lsn(decoder.u64()?),
            payload_bytes: decoder.u64()?,
            payload_checksum: decoder.u64()?,
        };
        let covered = &bytes[..decoder.position];
        let is_whole = magic == MAGIC && decoder.u64()? == checksum(seed(segment, offset), covered);
        if is_whole && header.payload_bytes < 1 << 48 { Ok(header) } else { Err(Malformed) }
    }

    /// The records of `payload`, if it is whole.
    pub(super) fn records<'a>(&self, payload: &'a [u8]) -> Decoded<Vec<&'a [u8]>> {
        let (mut decoder, mut records) = (Decoder::new(payload, 0), Vec::new());
        while !decoder.is_done() {
            // No record is empty, and a long stretch of zeros must not become a long list.
            let span = Some(decoder.measured()?).filter(|span| !span.is_empty());
            records.push(&payload[span.ok_or(Malformed)?]);
        }
        let is_whole = chain_checksums(records.iter().copied()) == self.payload_checksum;
        if is_whole { Ok(records) } else { Err(Malformed) }
    }
}

fn chain_checksums<'a>(records: impl Iterator<Item = &'a [u8]>) -> u64 {
    records.fold(0, |chain: u64, record| {
        checksum(0, [chain, checksum(0, record)].map(u64::to_le_bytes).as_flattened())
    })
}
