//! The byte formats that the log, memtables and SSTables share. `docs/formats.md` lays them out.
//!
//! No input makes a decoder panic, even one that a checksum has let through.

pub(crate) mod block;
pub(crate) mod bloom;
pub(crate) mod check;
pub(crate) mod coding;
pub(crate) mod row;
pub(crate) mod run;
pub(crate) mod time_ranges;

use ebla_model::{Error, ErrorKind};

/// Bytes that do not decode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Malformed;

pub(crate) type Decoded<T> = Result<T, Malformed>;

impl From<Malformed> for Error {
    #[cold]
    fn from(_: Malformed) -> Self {
        Self::new(ErrorKind::DataLoss, "stored data passes its checksum but does not decode")
    }
}
