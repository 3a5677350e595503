//! How a block is stored: compressed if that pays, then a trailer that says how and checks it.

use std::cell::RefCell;

use bytes::Bytes;
use ebla_model::Result;
use ebla_store::{checksum, damaged};
use serde::{Deserialize, Serialize};
use zstd::dict::DecoderDictionary;
use zstd::zstd_safe::DCtx;

use super::file::SsTable;
use crate::format::coding::{Decoder, put_varint, to_u32};
use crate::format::{Decoded, Malformed};
use crate::ids::FileId;

/// The method, the size before compression, and the checksum.
pub(super) const TRAILER_BYTES: usize = 1 + 4 + 8;
/// The largest value, with room for its key and its neighbours.
pub(crate) const RAW_BYTES_MAX: usize = 128 << 20;
/// After blocks that would not shrink, up to this many are stored without trying.
const SKIPS_MAX: u32 = 64;
const TELLING_BYTES_MIN: usize = 2 << 10;

const RAW: u8 = 0;
const LZ4: u8 = 1;
const ZSTD: u8 = 2;

/// Where a block lies in its file, trailer included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BlockHandle {
    #[serde(deserialize_with = "crate::bounded::size")]
    pub(crate) offset: u64,
    #[serde(deserialize_with = "crate::bounded::block_size")]
    pub(crate) bytes: u32,
}

impl BlockHandle {
    pub(crate) fn end(self) -> u64 {
        self.offset + u64::from(self.bytes)
    }

    pub(crate) fn encode(self, out: &mut Vec<u8>) {
        put_varint(out, self.offset);
        put_varint(out, self.bytes.into());
    }

    #[inline]
    pub(crate) fn decode(bytes: &[u8]) -> Decoded<Self> {
        let mut decoder = Decoder::new(bytes, 0);
        let (offset, bytes) = (decoder.varint()?, decoder.varint()?);
        let is_sane = offset < 1 << 60 && bytes <= (RAW_BYTES_MAX + TRAILER_BYTES) as u64;
        if is_sane { Ok(Self { offset, bytes: bytes as u32 }) } else { Err(Malformed) }
    }
}

/// A block passes its checksum only in its own file, at its own offset.
fn seed(file: FileId, offset: u64) -> u64 {
    file.0 ^ offset
}

enum Method {
    None,
    Lz4,
    Zstd(zstd::bulk::Compressor<'static>),
}

pub(crate) struct Compressor {
    method: Method,
    scratch: Vec<u8>,
    /// How many blocks in a row have failed to shrink, and how many to skip before the next try.
    failures: u32,
    skips: u32,
}

impl Compressor {
    fn new(method: Method) -> Self {
        Self { method, scratch: Vec::new(), failures: 0, skips: 0 }
    }

    pub(crate) fn none() -> Self {
        Self::new(Method::None)
    }

    pub(crate) fn lz4() -> Self {
        Self::new(Method::Lz4)
    }

    /// `dictionary` may be empty.
    pub(crate) fn zstd(level: i32, dictionary: &[u8]) -> Self {
        let compressor = zstd::bulk::Compressor::with_dictionary(level, dictionary);
        Self::new(Method::Zstd(compressor.expect("zstd accepts its own levels and dictionaries")))
    }

    /// Appends `raw` as the block at `offset` of `file`.
    pub(crate) fn put(
        &mut self,
        out: &mut Vec<u8>,
        raw: &[u8],
        file: FileId,
        offset: u64,
    ) -> BlockHandle {
        let start = out.len();
        let (method, stored) = self.compress(raw).unwrap_or((RAW, raw));
        out.extend_from_slice(stored);
        out.push(method);
        out.extend_from_slice(&to_u32(raw.len()).to_le_bytes());
        let sum = checksum(seed(file, offset), &out[start..]);
        out.extend_from_slice(&sum.to_le_bytes());
        BlockHandle { offset, bytes: to_u32(out.len() - start) }
    }

    fn compress(&mut self, raw: &[u8]) -> Option<(u8, &[u8])> {
        // Small blocks are cheap to try, and those between large values say nothing about them.
        let is_telling = raw.len() >= TELLING_BYTES_MIN;
        if (is_telling && self.skips > 0) || matches!(self.method, Method::None) {
            self.skips = self.skips.saturating_sub(1);
            return None;
        }
        let room = lz4_flex::block::get_maximum_output_size(raw.len());
        self.scratch.resize(room.max(self.scratch.len()), 0);
        let (method, length) = match &mut self.method {
            Method::Zstd(zstd) => (ZSTD, zstd.compress_to_buffer(raw, &mut self.scratch[..]).ok()),
            _ => (LZ4, lz4_flex::block::compress_into(raw, &mut self.scratch).ok()),
        };
        // Saving less than an eighth is not worth decompressing at every read.
        let length = length.filter(|&length| length < raw.len() - raw.len() / 8);
        if is_telling {
            self.failures = if length.is_some() { 0 } else { (self.failures + 1).min(SKIPS_MAX) };
            self.skips = (self.failures / 2).pow(2).min(SKIPS_MAX);
        }
        Some((method, &self.scratch[..length?]))
    }
}

/// A block's contents.
pub(crate) enum Unpacked {
    /// A slice of what was read.
    InPlace(Bytes),
    Decompressed(Bytes),
}

impl Unpacked {
    pub(crate) fn into_bytes(self) -> Bytes {
        let (Self::InPlace(bytes) | Self::Decompressed(bytes)) = self;
        bytes
    }
}

/// Checks and decompresses the block that was read from `offset` of `file`.
pub(crate) fn unpack(
    mut stored: Bytes,
    file: &SsTable,
    offset: u64,
    dictionary: Option<&DecoderDictionary<'static>>,
) -> Result<Unpacked> {
    let fault = |what| damaged(file.name(), format!("the block at byte {offset} {what}"));
    let is_whole = stored.len() >= TRAILER_BYTES
        && stored.split_last_chunk().is_some_and(|(covered, sum)| {
            checksum(seed(file.id(), offset), covered) == u64::from_le_bytes(*sum)
        });
    if !is_whole {
        return Err(fault("fails its checksum"));
    }
    let length = stored.len() - TRAILER_BYTES;
    let mut trailer = Decoder::new(&stored, length);
    let (method, raw_bytes) = (trailer.byte()?, trailer.u32()? as usize);
    stored.truncate(length);
    let raw = match method {
        RAW => return Ok(Unpacked::InPlace(stored)),
        _ if raw_bytes > RAW_BYTES_MAX => None,
        LZ4 => lz4_flex::block::decompress(&stored, raw_bytes).ok(),
        ZSTD => unzstd(&stored, raw_bytes, dictionary),
        _ => None,
    };
    let raw =
        raw.filter(|raw| raw.len() == raw_bytes).ok_or_else(|| fault("does not decompress"))?;
    Ok(Unpacked::Decompressed(raw.into()))
}

fn unzstd(
    stored: &[u8],
    raw_bytes: usize,
    dictionary: Option<&DecoderDictionary<'static>>,
) -> Option<Vec<u8>> {
    thread_local!(static CONTEXT: RefCell<DCtx<'static>> = RefCell::new(DCtx::create()));
    let mut raw = Vec::with_capacity(raw_bytes);
    let outcome = CONTEXT.with_borrow_mut(|context| match dictionary {
        Some(dictionary) => context.decompress_using_ddict(&mut raw, stored, dictionary.as_ddict()),
        None => context.decompress(&mut raw, stored),
    });
    outcome.ok().map(|_| raw)
}
