//! Bytewise order, for the short keys and qualifiers that every row compares several times.
//!
//! Slices compare through `memcmp`. That is a call, and glibc's takes a slow microcode path of
//! about 100 ns on the dangling pointer of an empty slice, which is what every first tablet starts
//! at and what many qualifiers are.

use std::cmp::Ordering;

/// The same as `a.cmp(b)`.
#[inline]
pub fn compare(a: &[u8], b: &[u8]) -> Ordering {
    let shared = a.len().min(b.len());
    let ((a_words, a_rest), (b_words, b_rest)) = (a[..shared].as_chunks(), b[..shared].as_chunks());
    for (a, b) in a_words.iter().zip(b_words) {
        if a != b {
            return u64::from_be_bytes(*a).cmp(&u64::from_be_bytes(*b));
        }
    }
    short_number(a_rest).cmp(&short_number(b_rest)).then(a.len().cmp(&b.len()))
}

/// The same as `a == b`.
#[inline]
pub fn equal(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && compare(a, b).is_eq()
}

/// Sorts strings of one length below 8. Its pieces may overlap, which changes no order.
#[inline]
fn short_number(bytes: &[u8]) -> u64 {
    match (bytes.first_chunk(), bytes.last_chunk(), bytes) {
        (Some(first), Some(last), _) => {
            u64::from(u32::from_be_bytes(*first)) << 32 | u64::from(u32::from_be_bytes(*last))
        }
        (_, _, []) => 0,
        _ => {
            u32::from_be_bytes([0, bytes[0], bytes[bytes.len() / 2], bytes[bytes.len() - 1]]).into()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_is_that_of_slices() {
        let mut strings = Vec::new();
        for length in 0..20 {
            strings.push(vec![1; length]);
            for (place, byte) in (0..length).flat_map(|place| [(place, 0), (place, 0xFF)]) {
                strings
                    .push((0..length).map(|index| if index == place { byte } else { 1 }).collect());
            }
        }
        for (a, b) in strings.iter().flat_map(|a| strings.iter().map(move |b| (a, b))) {
            assert_eq!((compare(a, b), equal(a, b)), (a.cmp(b), a == b), "{a:?}, {b:?}");
        }
    }
}
