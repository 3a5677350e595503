//! Reads the commit log back after a stop, and tells a torn tail from damage.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use ebla_model::Result;
use ebla_store::{
    ALIGNMENT, Access, AlignedBuffer, Directory, Disk, Objects, check_format, damaged, io_error,
};

use super::Log;
use super::frame::{HEADER_BYTES, Header};
use super::record::Record;
use super::segment::{FullSegment, SegmentId};
use crate::ids::Lsn;

/// The records that a log holds, in order. The log takes new ones once they have all been read.
pub struct Replay {
    log: Arc<Log>,
    unread: std::vec::IntoIter<[u64; 3]>,
    read: VecDeque<FullSegment>,
    records: std::vec::IntoIter<(Lsn, Bytes)>,
}

impl Replay {
    pub(crate) async fn begin(log: Arc<Log>) -> Result<Self> {
        let unread = <dyn Objects>::numbered(&log.folder, Directory::Log, &[]).await?.into_iter();
        Ok(Self { log, unread, read: VecDeque::new(), records: Vec::new().into_iter() })
    }

    /// The next record, which is durable.
    pub async fn next(&mut self) -> Result<Option<(Lsn, Record)>> {
        loop {
            if let Some((lsn, bytes)) = self.records.next() {
                return Ok(Some((lsn, Record::decode(bytes)?)));
            }
            let Some([number, first_lsn, salt]) = self.unread.next() else { return Ok(None) };
            let id = SegmentId { number, first_lsn: Lsn(first_lsn), salt };
            if let Some(before) =
                self.read.back().filter(|before| before.last_lsn.0 + 1 != first_lsn)
            {
                let cause = format!("the records after number {} are missing", before.last_lsn.0);
                return Err(damaged(&before.id.name(), cause));
            }
            let records = self.log.folder.with_disk(move |disk| read_segment(disk, id)).await?;
            let last_lsn = records.last().map_or(Lsn(first_lsn.saturating_sub(1)), |(lsn, _)| *lsn);
            self.log.mark_replayed(last_lsn);
            self.read.push_back(FullSegment { id, last_lsn });
            self.records = records.into_iter();
        }
    }

    /// Opens the log for writing. `flushed` is the latest record that any manifest has absorbed.
    pub fn finish(self, flushed: Lsn) -> Result<()> {
        let last = self.read.back().map_or(flushed, |segment| segment.last_lsn);
        if last < flushed {
            let cause =
                format!("it ends at record {}, but record {} was flushed", last.0, flushed.0);
            return Err(damaged("the commit log", cause));
        }
        self.log.resume(self.read, last);
        Ok(())
    }
}

/// The records of a segment, up to its first broken frame.
fn read_segment(disk: &dyn Disk, id: SegmentId) -> Result<Vec<(Lsn, Bytes)>> {
    let name = id.name();
    let read = || {
        let file = disk.open(&name, Access::Streaming)?;
        // A killed process may have written a frame and not synced it. Once it is replayed,
        // readers will see it, so it must be durable.
        file.sync()?;
        let size = usize::try_from(file.size()?).map_err(io::Error::other)?;
        let mut bytes = AlignedBuffer::zeroed(size);
        let length = file.read_at(&mut bytes, 0)?;
        io::Result::Ok((bytes, length))
    };
    let (buffer, length) = read().map_err(|cause| io_error(disk, "read", &name, &cause))?;
    let bytes = &buffer[..length];
    let header_at = |offset: usize| Header::decode(bytes.get(offset..)?, id, offset as u64).ok();

    let (mut records, mut offset) = (Vec::new(), 0);
    while let Some(header) = header_at(offset) {
        check_format(&name, header.format)?;
        let payload = bytes[offset + HEADER_BYTES..].get(..header.payload_bytes as usize);
        let Some(frame) = payload.and_then(|payload| header.records(payload).ok()) else { break };
        if header.first_lsn.0 != id.first_lsn.0 + records.len() as u64 {
            return Err(damaged(&name, format!("the frame at byte {offset} is out of order")));
        }
        let numbers = (header.first_lsn.0..).map(Lsn);
        records.extend(numbers.zip(frame.into_iter().map(Bytes::copy_from_slice)));

        offset += header.frame_bytes() as usize;
    }
    if (offset + ALIGNMENT..bytes.len()).step_by(ALIGNMENT).any(|later| header_at(later).is_some())
    {
        return Err(damaged(&name, format!("the frame at byte {offset} fails its checksum")));
    }
    Ok(records)
}
