//! Stored files. An input takes the place of one file of a small database, and is given the
//! checksums that it needs. The database is then checked, served, written to and compacted.
//!
//! An input's first byte picks the file, and the kind of server.

use std::ops::Range;
use std::sync::LazyLock;

use bytes::Bytes;
use ebla_model::{Context, ErrorKind, Filter, Query, RowMutation, Service};
use ebla_specimen::{Kind, Size, Specimen, read, table};
use ebla_store::{ALIGNMENT, Directory, checksum};

const FRAME_HEADER_BYTES: usize = 40;
const SUM_BYTES: usize = 8;

static FOLDER: LazyLock<Specimen> = LazyLock::new(|| Specimen::make(Kind::Folder, Size::Small).0);
static BUCKET: LazyLock<Specimen> = LazyLock::new(|| Specimen::make(Kind::Bucket, Size::Small).0);

/// The files that one target stands in for.
struct Files {
    specimen: &'static LazyLock<Specimen>,
    directories: &'static [Directory],
}

/// A file as its specimen has it.
struct Original<'a> {
    name: &'a str,
    numbers: Vec<u64>,
    bytes: &'a Bytes,
}

impl Files {
    fn all(&self) -> Vec<Original<'static>> {
        let original = |(name, bytes): (&'static String, _)| {
            let numbers = self.directories.iter().find_map(|it| it.numbers(name))?;
            Some(Original { name, numbers, bytes })
        };
        self.specimen.files.iter().filter_map(original).collect()
    }

    fn seeds(&self, contents: impl Fn(&[u8]) -> Vec<u8>) -> Vec<Vec<u8>> {
        let seed =
            |(choice, file): (u8, Original<'_>)| [vec![choice], contents(file.bytes)].concat();
        (0..).zip(self.all()).map(seed).collect()
    }

    fn run(&self, input: &[u8], seal: impl FnOnce(&Original<'_>, &[u8]) -> Vec<u8>) {
        let Some((&choice, contents)) = input.split_first() else { return };
        let (all, mut specimen) = (self.all(), Specimen::clone(self.specimen));
        let file = &all[usize::from(choice & 0x7F) % all.len()];
        specimen.files.insert(file.name.into(), seal(file, contents).into());
        specimen.kind = if choice < 0xF0 { Kind::Folder } else { Kind::Bucket };
        exercise(&specimen);
    }
}

/// Besides surviving, a database that passes its check must show no damage when it is used.
fn exercise(specimen: &Specimen) {
    let is_whole = specimen.check().is_ok_and(|report| report.damage.is_empty());
    let outcome = specimen.serve(async |node| {
        let (context, table) = (&Context::default(), &table());
        let some_columns =
            Filter::qualifier("c16").or(Filter::latest(1).and(Filter::family("lz4")));
        let keys = Query::keys(["b", "chunked", "restarts"]).filter(some_columns);
        let write = RowMutation::new("b").aggregate("sum", "n", 0, 1).delete_column("lz4", "q");
        let outcomes = [
            read(node, Query::all()).await.map(drop),
            read(node, keys).await.map(drop),
            node.sample_keys(context, table).await.map(drop),
            node.mutate_row(context, table, write).await,
            node.split(context, table, "c".into()).await,
            read(node, Query::all().reversed()).await.map(drop),
            node.compact(context, table).await,
        ];
        outcomes.into_iter().collect::<Result<(), _>>()
    });
    if let Err(error) = outcome {
        assert!(!is_whole || error.kind() != ErrorKind::DataLoss, "the check missed: {error}");
    }
}

const DOCUMENTS: Files = Files {
    specimen: &BUCKET,
    directories: &[
        Directory::Catalog,
        Directory::Schemas,
        Directory::Manifests,
        Directory::Servers,
    ],
};

pub(crate) fn document(input: &[u8]) {
    DOCUMENTS.run(input, |file, json| {
        let sum = checksum(checksum(1, file.name.as_bytes()), json);
        [format!("ebla 1 {sum:016x}\n").as_bytes(), json].concat()
    });
}

pub(crate) fn document_seeds() -> Vec<Vec<u8>> {
    DOCUMENTS
        .seeds(|bytes| bytes.splitn(2, |&byte| byte == b'\n').skip(1).flatten().copied().collect())
}

/// The length of the frame at the start of `bytes`, as far as they go.
fn frame_length(bytes: &[u8]) -> Option<usize> {
    let payload = u64::from_le_bytes(*bytes.get(16..FRAME_HEADER_BYTES)?.first_chunk()?);
    Some(FRAME_HEADER_BYTES + payload.min((bytes.len() - FRAME_HEADER_BYTES) as u64) as usize)
}

/// Gives each of `frames` its checksums and padding. `seed` stands for the place at an offset.
fn seal_frames(mut frames: &[u8], alignment: usize, seed: impl Fn(u64) -> u64) -> Vec<u8> {
    let mut out = Vec::new();
    while let Some(length) = frame_length(frames) {
        let (mut frame, mut sum) = (frames[..length].to_vec(), 0);
        let mut records = &frames[FRAME_HEADER_BYTES..length];
        while let Some((length, rest)) = records.split_first_chunk()
            && let Some((record, rest)) = rest.split_at_checked(u32::from_le_bytes(*length) as _)
        {
            sum = checksum(0, [sum, checksum(0, record)].map(u64::to_le_bytes).as_flattened());
            records = rest;
        }
        frame[24..32].copy_from_slice(&sum.to_le_bytes());
        let own_sum = checksum(seed(out.len() as u64), &frame[..32]);
        frame[32..FRAME_HEADER_BYTES].copy_from_slice(&own_sum.to_le_bytes());
        frame.resize(length.next_multiple_of(alignment), 0);
        out.extend(frame);
        frames = &frames[length..];
    }
    [&out, frames].concat()
}

const SEGMENTS: Files = Files { specimen: &FOLDER, directories: &[Directory::Log] };

pub(crate) fn folder_log(input: &[u8]) {
    SEGMENTS.run(input, |Original { numbers, .. }, frames| {
        let place = |offset| [numbers[0], offset].map(u64::to_le_bytes);
        seal_frames(frames, ALIGNMENT, |offset| checksum(numbers[2], place(offset).as_flattened()))
    });
}

pub(crate) fn folder_log_seeds() -> Vec<Vec<u8>> {
    SEGMENTS.seeds(|bytes| {
        let frames = bytes.chunks(ALIGNMENT).filter_map(|it| it.get(..frame_length(it)?));
        frames.flatten().copied().collect()
    })
}

const COMMITS: Files = Files { specimen: &BUCKET, directories: &[Directory::Commits] };

pub(crate) fn shared_log(input: &[u8]) {
    COMMITS.run(input, |file, frames| seal_frames(frames, 1, |_| file.numbers[0]));
}

pub(crate) fn shared_log_seeds() -> Vec<Vec<u8>> {
    COMMITS.seeds(<[u8]>::to_vec)
}

const SSTABLES: Files = Files { specimen: &FOLDER, directories: &[Directory::SsTables] };

fn block_sum(file: &Original<'_>, bytes: &[u8], covered: Range<usize>) -> [u8; SUM_BYTES] {
    checksum(file.numbers[3] ^ covered.start as u64, &bytes[covered]).to_le_bytes()
}

/// Blocks stay where they were, since the manifest says where they are.
pub(crate) fn sstable(input: &[u8]) {
    SSTABLES.run(input, |file, contents| {
        let (mut bytes, mut start) = (contents.to_vec(), 0);
        for (end, stored_sum) in file.bytes.windows(SUM_BYTES).enumerate() {
            // A block's length before compression ends in zeros, just before its checksum.
            let is_trailer = end > start
                && file.bytes[end - 1] == 0
                && block_sum(file, file.bytes, start..end) == stored_sum;
            if is_trailer && end + SUM_BYTES <= bytes.len() {
                let sum = block_sum(file, &bytes, start..end);
                start = end + SUM_BYTES;
                bytes[end..start].copy_from_slice(&sum);
            }
        }
        bytes
    });
}

pub(crate) fn sstable_seeds() -> Vec<Vec<u8>> {
    SSTABLES.seeds(<[u8]>::to_vec)
}
