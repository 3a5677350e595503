//! Fingerprint2011, the hash that ZetaSketch uses. Sketches merge only if they agree on every bit.

use std::num::Wrapping;

type Word = Wrapping<u64>;

const K0: Word = Wrapping(0xa5b8_5c5e_198e_d849);
const K1: Word = Wrapping(0x8d58_ac26_afe1_2e47);
const K2: Word = Wrapping(0xc47b_6e9e_3a97_0ed3);
const MURMUR: Word = Wrapping(0xc6a4_a793_5bd1_e995);

pub(super) fn fingerprint(bytes: &[u8]) -> u64 {
    let body = match bytes.len() {
        ..=32 => short(bytes),
        33..=64 => medium(bytes),
        _ => long(bytes),
    };
    let head = if bytes.len() >= 8 { word(bytes) } else { K0 };
    let tail = if bytes.len() > 8 { word(last(bytes, 8)) } else { K0 };
    match combine(body + tail, head).0 {
        reserved @ (0 | 1) => reserved.wrapping_sub(2),
        hash => hash,
    }
}

/// Up to the first 8 bytes, little-endian.
fn word(bytes: &[u8]) -> Word {
    let (mut padded, length) = ([0; 8], bytes.len().min(8));
    padded[..length].copy_from_slice(&bytes[..length]);
    Wrapping(u64::from_le_bytes(padded))
}

fn words<const N: usize>(bytes: &[u8]) -> [Word; N] {
    std::array::from_fn(|index| word(&bytes[8 * index..]))
}

fn last(bytes: &[u8], count: usize) -> &[u8] {
    &bytes[bytes.len() - count..]
}

fn length(bytes: &[u8]) -> Word {
    Wrapping(bytes.len() as u64)
}

fn rotate(word: Word, bits: u32) -> Word {
    Wrapping(word.0.rotate_right(bits))
}

fn mix(word: Word) -> Word {
    word ^ (word >> 47)
}

fn combine(high: Word, low: Word) -> Word {
    mix((high ^ mix((high ^ low) * MURMUR)) * MURMUR) * MURMUR
}

/// MurmurHash64A.
fn short(bytes: &[u8]) -> Word {
    let absorb = |hash: Word, part: &[u8]| match part.len() {
        8 => (hash ^ (mix(word(part) * MURMUR) * MURMUR)) * MURMUR,
        _ => (hash ^ word(part)) * MURMUR,
    };
    mix(mix(bytes.chunks(8).fold(K0 ^ K1 ^ K2 ^ (length(bytes) * MURMUR), absorb)) * MURMUR)
}

fn medium(bytes: &[u8]) -> Word {
    let half = |seed: Word, [first, second, third, fourth]: [Word; 4]| {
        let start = seed + first;
        let sum = start + second + third;
        let turned = rotate(start + fourth, 52) + rotate(start, 37) + rotate(start + second, 7);
        (sum + fourth, turned + rotate(sum, 31))
    };
    let (front, back) = (words(bytes), words(last(bytes, 32)));
    let (v, w) = (half((length(bytes) + back[2]) * K0, front), half(front[2], back));
    mix(mix((v.0 + w.1) * K2 + (w.0 + v.1) * K0) * K0 + v.1) * K2
}

fn long(bytes: &[u8]) -> Word {
    let stir = |bytes: &[u8], a: Word, b: Word| {
        let [first, second, third, fourth] = words(bytes);
        let start = a + first;
        let sum = start + second + third;
        (sum + fourth, rotate(b + start + fourth, 51) + rotate(sum, 23) + start)
    };
    let seed = word(last(bytes, 16)) ^ K1;
    let mut v = stir(last(bytes, 64), length(bytes), seed);
    let mut w = stir(last(bytes, 32), length(bytes) * K1, K0);
    let mut z = (word(last(bytes, 56)) ^ K0) + mix(v.1) * K1;
    let (mut x, mut y) = (rotate(z + word(bytes), 39) * K1, rotate(seed, 33) * K1);
    // The last 1 to 64 bytes are in the seeds already.
    for block in bytes[..bytes.len() - 1].chunks_exact(64) {
        (z, y, x) = (
            (rotate(x + y + v.0 + word(&block[16..]), 37) * K1) ^ w.1,
            (rotate(y + v.1 + word(&block[48..]), 42) * K1) ^ v.0,
            rotate(z ^ w.0, 33),
        );
        (v, w) = (stir(block, v.1 * K1, z + w.0), stir(&block[32..], x + w.1, y));
    }
    combine(combine(v.0, w.0) + mix(y) * K1 + z, combine(v.1, w.1) + x)
}
