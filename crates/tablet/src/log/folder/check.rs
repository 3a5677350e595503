//! Checks and mends the log of a folder.
//!
//! Nothing records where that log begins or ends. So damage to its last frame looks like a write
//! that a crash cut short, and the loss of its first or last segment can go unnoticed.

use bytes::Bytes;
use ebla_model::Result;
use ebla_store::{ALIGNMENT, Directory, Objects, Store};

use super::replay::{Trail, parse_segment};
use super::segment::SegmentId;
use crate::check::{Findings, cause_of};
use crate::format::Decoded;
use crate::ids::Lsn;
use crate::log::check::{are_sound, blanks, check_records, ends_early};
use crate::log::frame::{Header, Records, encode};

/// Each segment, with the number of the first record of the next.
async fn segments(objects: &dyn Objects) -> Result<Vec<(SegmentId, Option<u64>)>> {
    let ids = Trail::find(objects).await?.unread;
    let ends = ids.iter().skip(1).map(|next| Some(next.first_lsn.0)).chain([None]);
    Ok(ids.iter().copied().zip(ends).collect())
}

/// The frames of a segment whose headers are whole.
fn frames(id: SegmentId, bytes: &[u8]) -> impl DoubleEndedIterator<Item = Decoded<Records>> {
    (0..bytes.len()).step_by(ALIGNMENT).filter_map(move |offset| {
        let header = Header::decode(&bytes[offset..], id.seed(offset as u64)).ok()?;
        Some(header.records(&bytes[offset..]))
    })
}

/// What is wrong with a segment that the record `next` should follow.
fn fault(
    (id, next): (SegmentId, Option<u64>),
    bytes: &[u8],
    flushed: Lsn,
    findings: &mut Findings,
) -> Option<String> {
    let records = parse_segment(id, bytes)
        .and_then(|records| check_records(&records, &mut findings.schemas).map(|()| records));
    let last = match records {
        Ok(records) => records.last().map_or(id.first_lsn.0.saturating_sub(1), |(lsn, _)| lsn.0),
        Err(error) => return Some(cause_of(&error)),
    };
    match next {
        Some(next) => {
            (next != last + 1).then(|| format!("the records after number {last} are missing"))
        }
        None => (last < flushed.0).then(|| ends_early(Lsn(last), flushed)),
    }
}

pub(in crate::log) async fn check(store: &Store, flushed: Lsn, found: &mut Findings) -> Result<()> {
    for (id, next) in segments(&*store.objects).await? {
        // One that has gone since the listing has been recycled.
        let Some(bytes) = store.objects.read(&id.name()).await? else { continue };
        found.bytes_read += bytes.len() as u64;
        if let Some(cause) = fault((id, next), &bytes, flushed, found) {
            found.damaged(id.name(), cause, Vec::new());
        } else if next.is_none() && frames(id, &bytes).next_back().is_some_and(|it| it.is_err()) {
            found.litter(id.name(), "its last write looks cut short by a crash, and is ignored");
        }
    }
    Ok(())
}

/// Writes each damaged segment anew, as one frame.
pub(in crate::log) async fn mend(store: &Store, flushed: Lsn) -> Result<()> {
    for (id, next) in segments(&*store.objects).await? {
        let (name, first) = (id.name(), id.first_lsn.0);
        let bytes = store.objects.read(&name).await?.unwrap_or_default();
        if fault((id, next), &bytes, flushed, &mut Findings::default()).is_none() {
            continue;
        }
        let mut kept = Vec::<Bytes>::new();
        for (lsn, record) in frames(id, &bytes).flatten().filter(are_sound).flatten() {
            let due = first + kept.len() as u64;
            if lsn.0 >= due && next.is_none_or(|next| lsn.0 < next) {
                kept.extend(blanks(due, lsn.0)?);
                kept.push(record);
            }
        }
        kept.extend(blanks(first + kept.len() as u64, next.unwrap_or(flushed.0 + 1))?);
        // Only a folder replaces a file in one step.
        if store.is_shared() {
            store.objects.delete(vec![name.clone()]).await?;
        }
        store.objects.create(&name, encode(id.seed(0), id.first_lsn, &kept)).await?;
    }
    store.objects.sync(Directory::Log).await
}
