//! The files of the commit log, and the blocking calls that write them.
//!
//! A sync costs half as much on blocks that the file already has, so segments are recycled, and a
//! new one is filled with zeros ahead of small frames.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use ebla_model::{Error, Result};
use ebla_store::{ALIGNMENT, Access, AlignedBuffer, Directory, Disk, File, checksum, io_error};

use crate::budget::Budget;

use crate::ids::Lsn;
use crate::log::frame::Header;

const SEGMENT_BYTES_MAX: u64 = 16 << 20;
/// How far a small frame extends a new segment.
const ZEROS_AHEAD_BYTES: usize = 512 << 10;
/// Obsolete segments beyond this many are removed.
const SPARES_MAX: usize = 6;

#[derive(Clone, Copy, Debug)]
pub(super) struct SegmentId {
    pub(super) number: u64,
    /// Shows what a segment held even if all its frames are damaged.
    pub(super) first_lsn: Lsn,
    /// Random, so that no value a client writes can pose as a frame of a later segment.
    pub(super) salt: u64,
}

impl SegmentId {
    pub(super) fn name(self) -> String {
        Directory::Log.object(&[self.number, self.first_lsn.0, self.salt])
    }

    /// A recycled segment gets a new id, so the frames of its past life no longer pass.
    pub(super) fn seed(self, offset: u64) -> u64 {
        checksum(self.salt, [self.number, offset].map(u64::to_le_bytes).as_flattened())
    }
}

/// The size of a frame with its padding.
pub(super) fn padded(header: &Header) -> u64 {
    header.frame_bytes().next_multiple_of(ALIGNMENT as u64)
}

/// A segment that takes no more frames.
pub(super) struct FullSegment {
    pub(super) id: SegmentId,
    pub(super) last_lsn: Lsn,
}

struct OpenSegment {
    id: SegmentId,
    file: Arc<dyn File>,
    /// Where the next frame goes.
    end: u64,
    file_bytes: u64,
}

/// Why a frame is not durable.
#[derive(Clone)]
pub(super) enum WriteFailure {
    /// The same frame may be written again.
    Passing(Error),
    /// A sync failed. The system may have dropped the data and would not say so twice.
    Lasting(Error),
}

pub(super) struct Segments {
    /// Oldest first. They go in that order, each durably, so the log never has a hole.
    full: VecDeque<FullSegment>,
    open: Option<OpenSegment>,
    next_number: u64,
    salt: u64,
    last_lsn: Lsn,
    segment_bytes: u64,
    /// How many full segments the budget allows.
    full_max: usize,
    buffer: AlignedBuffer,
    lasting_failure: Option<WriteFailure>,
}

impl Segments {
    /// Continues after `full`, in a segment of its own.
    pub(super) fn new(
        full: VecDeque<FullSegment>,
        last_lsn: Lsn,
        salt: u64,
        budget: &Budget,
    ) -> Self {
        let next_number = full.back().map_or(1, |last| last.id.number + 1);
        let buffer = AlignedBuffer::with_capacity(budget.write_buffer_bytes);
        let segment_bytes = (budget.log_bytes / 8).min(SEGMENT_BYTES_MAX);
        let full_max = (budget.log_bytes / segment_bytes) as usize;
        Self {
            full,
            open: None,
            next_number,
            salt,
            last_lsn,
            segment_bytes,
            full_max,
            buffer,
            lasting_failure: None,
        }
    }

    /// The last record of the segments that the budget does not allow.
    pub(super) fn overdue(&self) -> Lsn {
        self.full.iter().rev().nth(self.full_max).map_or(Lsn::default(), |segment| segment.last_lsn)
    }

    /// Writes and syncs one frame. No record up to `obsolete` is needed any more.
    pub(super) fn append(
        &mut self,
        disk: &dyn Disk,
        records: &[Bytes],
        obsolete: Lsn,
    ) -> Result<(), WriteFailure> {
        self.lasting_failure.clone().map_or(Ok(()), Err)?;
        let outcome = self.try_append(disk, records, obsolete);
        self.lasting_failure =
            outcome.clone().err().filter(|failure| matches!(failure, WriteFailure::Lasting(_)));
        outcome
    }

    fn try_append(
        &mut self,
        disk: &dyn Disk,
        records: &[Bytes],
        obsolete: Lsn,
    ) -> Result<(), WriteFailure> {
        if self.open.as_ref().is_some_and(|open| open.end >= self.segment_bytes) {
            self.close_segment();
        }
        let segment = match &mut self.open {
            Some(segment) => segment,
            None => {
                let segment = self.start_segment(disk, obsolete)?;
                self.open.insert(segment)
            }
        };
        let header = Header::for_records(Lsn(self.last_lsn.0 + 1), records);
        let failed = |action, cause| io_error(disk, action, &segment.id.name(), &cause);
        let written_end = write_frame(segment, &header, records, &mut self.buffer)
            .map_err(|cause| WriteFailure::Passing(failed("write", cause)))?;
        segment.file.sync().map_err(|cause| WriteFailure::Lasting(failed("sync", cause)))?;
        segment.end += padded(&header);
        segment.file_bytes = segment.file_bytes.max(written_end);
        self.last_lsn.0 += records.len() as u64;
        Ok(())
    }

    fn close_segment(&mut self) {
        let last_lsn = self.last_lsn;
        self.full.extend(self.open.take().map(|open| FullSegment { id: open.id, last_lsn }));
    }

    fn start_segment(
        &mut self,
        disk: &dyn Disk,
        obsolete: Lsn,
    ) -> Result<OpenSegment, WriteFailure> {
        let first_lsn = Lsn(self.last_lsn.0 + 1);
        let id = SegmentId { number: self.next_number, first_lsn, salt: self.salt };
        let name = id.name();
        let failed = |cause| io_error(disk, "start", &name, &cause);
        self.remove_obsolete(disk, obsolete, SPARES_MAX).map_err(WriteFailure::Passing)?;
        let spare = self.full.front().filter(|oldest| oldest.last_lsn <= obsolete);
        let spare = spare.map(|spare| spare.id.name());
        let open = || {
            let Some(spare) = &spare else {
                return Ok((disk.create(&name, Access::Streaming)?, 0));
            };
            let file = disk.open(spare, Access::Streaming)?;
            // One huge frame must not cost its space for good.
            let file_bytes = file.size()?.min(2 * self.segment_bytes);
            disk.rename(spare, &name)?;
            Ok((file, file_bytes))
        };
        let (file, file_bytes) = open().map_err(|cause| WriteFailure::Passing(failed(cause)))?;
        if spare.is_some() {
            self.full.pop_front();
        }
        self.next_number += 1;
        disk.sync_directory(Directory::Log.name())
            .and_then(|()| if spare.is_some() { file.truncate(file_bytes) } else { Ok(()) })
            .map_err(|cause| WriteFailure::Lasting(failed(cause)))?;
        Ok(OpenSegment { id, file, end: 0, file_bytes })
    }

    /// Removes every segment that holds no record past `obsolete`, the open one included.
    pub(super) fn shrink(&mut self, disk: &dyn Disk, obsolete: Lsn) -> Result<()> {
        if self.last_lsn <= obsolete {
            self.close_segment();
        }
        self.remove_obsolete(disk, obsolete, 0)
    }

    fn remove_obsolete(&mut self, disk: &dyn Disk, obsolete: Lsn, spares: usize) -> Result<()> {
        while self.full.get(spares).is_some_and(|segment| segment.last_lsn <= obsolete) {
            let name = self.full[0].id.name();
            match disk.remove(&name) {
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause),
                _ => disk.sync_directory(Directory::Log.name()),
            }
            .map_err(|cause| io_error(disk, "remove", &name, &cause))?;
            self.full.pop_front();
        }
        Ok(())
    }
}

/// Writes a frame at the segment's end through `buffer`, and returns where the writing ended.
fn write_frame(
    segment: &OpenSegment,
    header: &Header,
    records: &[Bytes],
    buffer: &mut AlignedBuffer,
) -> io::Result<u64> {
    let mut offset = segment.end;
    buffer.clear();
    let put = |mut bytes: &[u8]| loop {
        bytes = buffer.fill(bytes);
        if bytes.is_empty() {
            return io::Result::Ok(());
        }
        segment.file.write_at(buffer, offset)?;
        offset += buffer.len() as u64;
        buffer.clear();
    };
    header.write(segment.id.seed(segment.end), records, put)?;
    let grows_file = segment.end + padded(header) > segment.file_bytes;
    let is_small = padded(header) < ZEROS_AHEAD_BYTES as u64 / 4;
    buffer.pad_to(if grows_file && is_small { ZEROS_AHEAD_BYTES } else { 0 });
    segment.file.write_at(buffer, offset)?;
    Ok(offset + buffer.len() as u64)
}
