//! A frame: the records of one group commit, under checksums that bind them to their place.

use std::convert::Infallible;

use bytes::Bytes;
use ebla_store::{FORMAT_VERSION, checksum};

use crate::format::coding::{Decoder, to_u32};
use crate::format::{Decoded, Malformed};
use crate::ids::Lsn;

pub(super) const HEADER_BYTES: usize = 40;
const MAGIC: [u8; 4] = *b"EBLG";
/// Each record follows its length, as a `u32`.
const LENGTH_BYTES: usize = 4;

/// Records with their numbers.
pub(super) type Records = Vec<(Lsn, Bytes)>;

pub(super) struct Header {
    pub(super) format: u32,
    pub(super) first_lsn: Lsn,
    payload_bytes: u64,
    payload_checksum: u64,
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

    pub(super) fn frame_bytes(&self) -> u64 {
        HEADER_BYTES as u64 + self.payload_bytes
    }

    /// Gives `put` the whole frame, in pieces. `seed` stands for its place.
    pub(super) fn write<E>(
        &self,
        seed: u64,
        records: &[Bytes],
        mut put: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut header = [MAGIC, self.format.to_le_bytes()].concat();
        for number in [self.first_lsn.0, self.payload_bytes, self.payload_checksum] {
            header.extend_from_slice(&number.to_le_bytes());
        }
        let own_checksum = checksum(seed, &header);
        header.extend_from_slice(&own_checksum.to_le_bytes());
        put(&header)?;
        for record in records {
            put(&to_u32(record.len()).to_le_bytes())?;
            put(record)?;
        }
        Ok(())
    }

    /// The header at the start of `frame`, if one was written there, whole.
    pub(super) fn decode(frame: &[u8], seed: u64) -> Decoded<Self> {
        let mut decoder = Decoder::new(frame, 0);
        let (magic, format) = (decoder.array()?, decoder.u32()?);
        let header = Self {
            format,
            first_lsn: Lsn(decoder.u64()?),
            payload_bytes: decoder.u64()?,
            payload_checksum: decoder.u64()?,
        };
        let covered = &frame[..decoder.position];
        let is_whole = magic == MAGIC && decoder.u64()? == checksum(seed, covered);
        let is_sane = header.payload_bytes < 1 << 48 && header.first_lsn.0 < 1 << 61;
        if is_whole && is_sane { Ok(header) } else { Err(Malformed) }
    }

    /// Copies of the records of `frame`, which begins with this header, if it is whole.
    pub(super) fn records(&self, frame: &[u8]) -> Decoded<Records> {
        let payload = frame.get(HEADER_BYTES..self.frame_bytes() as usize).ok_or(Malformed)?;
        let (mut decoder, mut records) = (Decoder::new(payload, 0), Vec::new());
        while !decoder.is_done() {
            // No record is empty, and a long stretch of zeros must not become a long list.
            let span = Some(decoder.measured()?).filter(|span| !span.is_empty());
            records.push(&payload[span.ok_or(Malformed)?]);
        }
        if chain_checksums(records.iter().copied()) != self.payload_checksum {
            return Err(Malformed);
        }
        let numbers = (self.first_lsn.0..).map(Lsn);
        Ok(numbers.zip(records.into_iter().map(Bytes::copy_from_slice)).collect())
    }
}

/// A whole frame. `seed` stands for its place.
pub(super) fn encode(seed: u64, first_lsn: Lsn, records: &[Bytes]) -> Bytes {
    let header = Header::for_records(first_lsn, records);
    let mut body = Vec::with_capacity(header.frame_bytes() as usize);
    let Ok(()) = header.write(seed, records, |bytes| {
        body.extend_from_slice(bytes);
        Ok::<_, Infallible>(())
    });
    body.into()
}

fn chain_checksums<'a>(records: impl Iterator<Item = &'a [u8]>) -> u64 {
    records.fold(0, |chain: u64, record| {
        checksum(0, [chain, checksum(0, record)].map(u64::to_le_bytes).as_flattened())
    })
}
