//! A row's body: a run for each of some families, the same in a log record and in a block.

use std::ops::Range;

use super::coding::{Decoder, OpenLength, put_varint};
use super::{Decoded, Malformed};
use crate::ids::FamilyId;

/// Appends the run that `write` produces.
#[inline]
pub(crate) fn put_run(out: &mut Vec<u8>, family: FamilyId, write: impl FnOnce(&mut Vec<u8>)) {
    put_varint(out, family.0.into());
    let length = OpenLength::open(out);
    write(out);
    length.close(out);
}

/// Calls `visit` with each family of the body at `body`, and where its run lies in `bytes`.
#[inline]
pub(crate) fn for_each_run(
    bytes: &[u8],
    body: Range<usize>,
    mut visit: impl FnMut(FamilyId, Range<usize>) -> Decoded<()>,
) -> Decoded<()> {
    let mut decoder = Decoder::new(bytes.get(..body.end).ok_or(Malformed)?, body.start);
    while !decoder.is_done() {
        let family = FamilyId(decoder.varint()?.try_into().map_err(|_| Malformed)?);
        visit(family, decoder.measured()?)?;
    }
    Ok(())
}
