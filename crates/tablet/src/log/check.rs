//! What checking and mending either kind of log have in common.
//!
//! A log is mended by putting blank records in the place of those that are lost. The records after
//! them keep their numbers, so every redo point stays true.

use std::collections::BTreeMap;

use bytes::Bytes;
use ebla_model::{Error, ErrorKind, Result};
use ebla_store::Store;

use super::frame::Records;
use super::record::{HEADER_BYTES, Record};
use super::{folder, shared};
use crate::check::Findings;
use crate::format::check::RunChecker;
use crate::ids::{Lsn, SchemaVersion, ServerId, TableId};

/// More than the longest log holds.
const BLANKS_MAX: u64 = 1 << 25;
/// A record of no tablet, which a replay passes over.
static BLANK: [u8; HEADER_BYTES] = [0; HEADER_BYTES];

/// Checks the log of `server`, which manifests have absorbed up to the record `flushed`.
pub(crate) async fn check(
    store: &Store,
    server: ServerId,
    flushed: Lsn,
    findings: &mut Findings,
) -> Result<()> {
    match server {
        ServerId::FOLDER => folder::check::check(store, flushed, findings).await,
        _ => shared::check::check(store, server, flushed, findings).await,
    }
}

/// Makes that log one that can be replayed, and keeps all of it that can be read.
pub(crate) async fn mend(store: &Store, server: ServerId, flushed: Lsn) -> Result<()> {
    match server {
        ServerId::FOLDER => folder::check::mend(store, flushed).await,
        _ => shared::check::mend(store, server, flushed).await,
    }
}

/// Decodes `records` to the last cell, and notes the newest schema that each table's were under.
pub(super) fn check_records(
    records: &Records,
    schemas: &mut BTreeMap<TableId, SchemaVersion>,
) -> Result<()> {
    let mut checker = RunChecker::default();
    for (_, record) in Record::decode_all(records.clone())? {
        record.for_each_row(|_, runs| runs.for_each(|_, run| checker.whole(&run)))?;
        let newest = schemas.entry(record.tablet.table).or_default();
        *newest = record.schema.max(*newest);
    }
    Ok(())
}

/// Whether `records` are worth keeping.
pub(super) fn are_sound(records: &Records) -> bool {
    check_records(records, &mut BTreeMap::new()).is_ok()
}

/// Blank records for the numbers from `first` up to but excluding `end`.
pub(super) fn blanks(first: u64, end: u64) -> Result<Vec<Bytes>> {
    let count = end.saturating_sub(first);
    if count > BLANKS_MAX {
        let message = format!("a log lacks {count} records, and is past repair; restore a copy");
        return Err(Error::new(ErrorKind::DataLoss, message));
    }
    Ok(vec![Bytes::from_static(&BLANK); count as usize])
}

pub(super) fn ends_early(last: Lsn, flushed: Lsn) -> String {
    format!("the log ends at record {}, but record {} was flushed", last.0, flushed.0)
}
