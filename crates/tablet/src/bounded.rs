//! Refuses a number in a document that no database could have reached, even under a good checksum.
//! The engine may then add to counters and sum sizes with no thought of overflow.

use serde::de::{Deserialize, Deserializer, Error};

fn below<'de, D: Deserializer<'de>>(bits: u32, deserializer: D) -> Result<u64, D::Error> {
    match u64::deserialize(deserializer)? {
        number if number >> bits == 0 => Ok(number),
        number => Err(D::Error::custom(format!("the number {number} is out of range"))),
    }
}

/// A number that goes up by one at a time.
pub(crate) fn counter<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    below(62, deserializer)
}

/// A place in a file, or how many bytes or rows a tablet has.
pub(crate) fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    below(48, deserializer)
}

/// The stored size of a block, which a reader allocates.
pub(crate) fn block_size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    below(28, deserializer).map(|size| size as u32)
}
