//! Reads a folder's commit log back after a stop, and tells a torn tail from damage.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use ebla_model::Result;
use ebla_store::{
    ALIGNMENT, Access, AlignedBuffer, Directory, Disk, Objects, check_format, damaged, io_error,
};

use super::FolderLog;
use super::segment::{FullSegment, SegmentId, padded};
use crate::ids::Lsn;
use crate::log::frame::{Header, Records};
use crate::log::record::Record;

/// The segments of a log that has stopped, wherever they now lie.
pub(in crate::log) struct Trail {
    pub(super) unread: VecDeque<SegmentId>,
    read: VecDeque<FullSegment>,
}

impl Trail {
    pub(in crate::log) async fn find(objects: &dyn Objects) -> Result<Self> {
        let unread = objects.numbered(Directory::Log, &[]).await?.into_iter();
        let id = |[number, first_lsn, salt]: [u64; 3]| SegmentId {
            number,
            first_lsn: Lsn(first_lsn),
            salt,
        };
        Ok(Self { unread: unread.map(id).collect(), read: VecDeque::new() })
    }

    /// The name of the segment to read next.
    pub(in crate::log) fn next_name(&self) -> Option<String> {
        self.unread.front().map(|id| id.name())
    }

    /// The records of that segment, whose contents are `bytes`.
    pub(in crate::log) fn advance(&mut self, bytes: &[u8]) -> Result<Records> {
        let Some(id) = self.unread.pop_front() else { return Ok(Vec::new()) };
        let before_first = Lsn(id.first_lsn.0.saturating_sub(1));
        if let Some(before) = self.read.back().filter(|before| before.last_lsn != before_first) {
            let cause = format!("the records after number {} are missing", before.last_lsn.0);
            return Err(damaged(&before.id.name(), cause));
        }
        let records = parse_segment(id, bytes)?;
        let last_lsn = records.last().map_or(before_first, |(lsn, _)| *lsn);
        self.read.push_back(FullSegment { id, last_lsn });
        Ok(records)
    }

    fn last_lsn(&self) -> Option<Lsn> {
        self.read.back().map(|segment| segment.last_lsn)
    }
}

/// The records that a log holds, in order. The log takes new ones once they have all been read.
pub(crate) struct Replay {
    log: Arc<FolderLog>,
    trail: Trail,
}

impl Replay {
    pub(crate) async fn begin(log: Arc<FolderLog>) -> Result<Self> {
        Ok(Self { trail: Trail::find(&log.folder).await?, log })
    }

    /// The records of the next segment, which are durable.
    pub(crate) async fn next(&mut self) -> Result<Option<Vec<(Lsn, Record)>>> {
        let Some(name) = self.trail.next_name() else { return Ok(None) };
        let (buffer, length) = self.log.folder.with_disk(move |disk| read(disk, &name)).await?;
        let records = self.trail.advance(&buffer[..length])?;
        self.log.queue.resume_after(self.trail.last_lsn().unwrap_or_default());
        Record::decode_all(records).map(Some)
    }

    /// Opens the log for writing. `flushed` is the latest record that any manifest has absorbed.
    pub(crate) fn finish(self, flushed: Lsn) -> Result<()> {
        let last = self.trail.last_lsn().unwrap_or(flushed);
        if last < flushed {
            let cause =
                format!("it ends at record {}, but record {} was flushed", last.0, flushed.0);
            return Err(damaged("the commit log", cause));
        }
        self.log.resume(self.trail.read, last);
        Ok(())
    }
}

fn read(disk: &dyn Disk, name: &str) -> Result<(AlignedBuffer, usize)> {
    let read = || {
        let file = disk.open(name, Access::Streaming)?;
        // A killed process may have written a frame and not synced it. Once it is replayed,
        // readers will see it, so it must be durable.
        file.sync()?;
        let size = usize::try_from(file.size()?).map_err(io::Error::other)?;
        let mut bytes = AlignedBuffer::zeroed(size);
        let length = file.read_at(&mut bytes, 0)?;
        io::Result::Ok((bytes, length))
    };
    read().map_err(|cause| io_error(disk, "read", name, &cause))
}

/// The records of a segment, up to its first broken frame.
pub(super) fn parse_segment(id: SegmentId, bytes: &[u8]) -> Result<Records> {
    let name = id.name();
    let header_at =
        |offset: usize| Header::decode(bytes.get(offset..)?, id.seed(offset as u64)).ok();

    let (mut records, mut offset) = (Vec::new(), 0);
    while let Some(header) = header_at(offset) {
        check_format(&name, header.format)?;
        let Ok(frame) = header.records(&bytes[offset..]) else { break };
        if header.first_lsn.0.checked_sub(records.len() as u64) != Some(id.first_lsn.0) {
            return Err(damaged(&name, format!("the frame at byte {offset} is out of order")));
        }
        records.extend(frame);
        offset += padded(&header) as usize;
    }
    if (offset + ALIGNMENT..bytes.len()).step_by(ALIGNMENT).any(|later| header_at(later).is_some())
    {
        return Err(damaged(&name, format!("the frame at byte {offset} fails its checksum")));
    }
    Ok(records)
}
