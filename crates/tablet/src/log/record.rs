//! A log record: some changes to the rows of one tablet, with every time and result resolved.
//!
//! A live write and a replayed one reach the memtable as the same bytes through the same code.

use std::ops::Range;

use bytes::Bytes;
use ebla_model::{Result, Timestamp};

use super::frame::Records;
use crate::format::coding::{Decoder, OpenLength, put_bytes};
use crate::format::{Decoded, row};
use crate::ids::{FamilyId, Lsn, SchemaVersion, TableId, TabletId, TabletKey};

pub(super) const HEADER_BYTES: usize = 32;

/// A record of the commit log. One without rows only advances its tablet's time.
pub(crate) struct Record {
    pub(crate) tablet: TabletKey,
    pub(crate) schema: SchemaVersion,
    pub(crate) time: Timestamp,
    bytes: Bytes,
}

impl Record {
    fn decode(bytes: Bytes) -> Decoded<Self> {
        let mut decoder = Decoder::new(&bytes, 0);
        let tablet = TabletKey { table: TableId(decoder.u64()?), id: TabletId(decoder.u64()?) };
        Ok(Self { tablet, schema: SchemaVersion(decoder.u64()?), time: decoder.i64()?, bytes })
    }

    pub(super) fn decode_all(records: Records) -> Result<Vec<(Lsn, Self)>> {
        records.into_iter().map(|(lsn, bytes)| Ok((lsn, Self::decode(bytes)?))).collect()
    }

    pub(crate) fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    #[inline]
    pub(crate) fn for_each_row(
        &self,
        mut visit: impl FnMut(&[u8], Runs<'_>) -> Decoded<()>,
    ) -> Decoded<()> {
        let mut decoder = Decoder::new(&self.bytes, HEADER_BYTES);
        while !decoder.is_done() {
            let (key, body) = (decoder.bytes()?, decoder.measured()?);
            visit(&self.bytes[key], Runs { record: &self.bytes, body })?;
        }
        Ok(())
    }
}

/// The runs of one row of a record.
pub(crate) struct Runs<'a> {
    record: &'a Bytes,
    body: Range<usize>,
}

impl Runs<'_> {
    #[inline]
    pub(crate) fn for_each(
        self,
        mut visit: impl FnMut(FamilyId, Bytes) -> Decoded<()>,
    ) -> Decoded<()> {
        row::for_each_run(self.record, self.body, |family, run| {
            visit(family, self.record.slice(run))
        })
    }
}

pub(crate) struct RecordBuilder {
    tablet: TabletKey,
    schema: SchemaVersion,
    time: Timestamp,
    bytes: Vec<u8>,
}

impl RecordBuilder {
    /// `rows_bytes` is a guess. A good one saves copying the record as it grows.
    pub(crate) fn new(
        tablet: TabletKey,
        schema: SchemaVersion,
        time: Timestamp,
        rows_bytes: usize,
    ) -> Self {
        let mut bytes = Vec::with_capacity(HEADER_BYTES + rows_bytes);
        let header = [tablet.table.0, tablet.id.0, schema.0, time.cast_unsigned()];
        bytes.extend_from_slice(header.map(u64::to_le_bytes).as_flattened());
        Self { tablet, schema, time, bytes }
    }

    pub(crate) fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Appends the row `key`, with the body that `write` produces.
    #[inline]
    pub(crate) fn put_row(&mut self, key: &[u8], write: impl FnOnce(&mut Vec<u8>)) {
        put_bytes(&mut self.bytes, key);
        let length = OpenLength::open(&mut self.bytes);
        write(&mut self.bytes);
        length.close(&mut self.bytes);
    }

    pub(crate) fn finish(mut self) -> Record {
        // The memtable keeps this allocation, and accounts only for its length.
        if self.bytes.capacity() > self.bytes.len() + self.bytes.len() / 8 + 64 {
            self.bytes.shrink_to_fit();
        }
        Record {
            tablet: self.tablet,
            schema: self.schema,
            time: self.time,
            bytes: self.bytes.into(),
        }
    }
}
