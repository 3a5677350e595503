//! Merges a tablet's layers by row key.

use std::ops::Range;

use bytes::Bytes;
use ebla_model::order::{compare, equal};
use ebla_model::{KeyRange, Result};
use smallvec::SmallVec;

use crate::engine::Engine;
use crate::format::Decoded;
use crate::format::bloom::KeyHash;
use crate::ids::{FamilyId, Lsn, SchemaVersion};
use crate::memtable::MemtableCursor;
use crate::sstable::codec::BlockHandle;
use crate::sstable::cursor::SectionCursor;

/// The rows that cursors are asked for, and in which order.
pub(crate) struct Sweep {
    pub(crate) range: KeyRange,
    pub(crate) reversed: bool,
    /// Present if the range is a single key.
    pub(crate) only_key: Option<KeyHash>,
    /// The most sections that are read at once.
    pub(crate) breadth: usize,
    /// Whether the reader means to go on to the range's end.
    pub(crate) is_unlimited: bool,
}

/// One layer, and the schema version that it was written under.
pub(crate) struct Source {
    pub(crate) schema: SchemaVersion,
    pub(crate) cursor: Cursor,
}

pub(crate) enum Cursor {
    Memtable(MemtableCursor),
    Section(SectionCursor),
}

/// Where a cursor stands.
#[derive(Clone, Copy)]
pub(crate) enum Position<'a> {
    /// At the row with this key.
    At(&'a [u8]),
    /// It has rows from this key on, at the earliest, but must load a block to say which.
    Near(&'a [u8]),
    Done,
}

impl Cursor {
    #[inline]
    fn position<'a>(&'a self, sweep: &'a Sweep) -> Position<'a> {
        match self {
            Self::Memtable(cursor) => cursor.key().map_or(Position::Done, Position::At),
            Self::Section(cursor) => cursor.position(sweep),
        }
    }
}

/// Where a run of the current row is. Naming it so takes no reference count.
pub(crate) struct RunPlace {
    pub(crate) source: usize,
    /// Its bytes in a section's block, or from its number in a memtable's row.
    span: Range<usize>,
}

type SourceList = SmallVec<[u32; 8]>;

pub(crate) struct RowMerge {
    /// Oldest first.
    sources: Vec<Source>,
    sweep: Sweep,
    /// The sources that are at the current row.
    current: SourceList,
    /// The other sources that have rows, with the one whose turn is next at the end.
    waiting: SourceList,
}

impl RowMerge {
    pub(crate) fn new(sources: Vec<Source>, breadth: usize, reversed: bool) -> Self {
        let sweep =
            Sweep { range: KeyRange::ALL, reversed, only_key: None, breadth, is_unlimited: false };
        Self { sources, sweep, current: SourceList::new(), waiting: SourceList::new() }
    }

    /// Goes to just before the first row of `range`. Blocks are loaded only once their turn comes.
    pub(crate) fn seek(&mut self, range: KeyRange, is_unlimited: bool) {
        self.sweep.only_key = range.as_single().map(KeyHash::of);
        (self.sweep.range, self.sweep.is_unlimited) = (range, is_unlimited);
        self.current.clear();
        self.waiting.clear();
        for index in 0..self.sources.len() {
            match &mut self.sources[index].cursor {
                Cursor::Memtable(cursor) => cursor.seek(&self.sweep),
                Cursor::Section(cursor) => cursor.seek(&self.sweep),
            }
            if self.sweep.only_key.is_none() {
                self.enqueue(index as u32);
            }
        }
    }

    #[inline]
    fn position(&self, source: u32) -> Position<'_> {
        self.sources[source as usize].cursor.position(&self.sweep)
    }

    /// Whether the turn of `first` comes before that of `second`. A cursor that is only near a key
    /// goes before one that is at it, since it may turn out to be at it too.
    #[inline]
    fn precedes(&self, first: Position<'_>, second: Position<'_>) -> bool {
        let (Position::At(a) | Position::Near(a), Position::At(b) | Position::Near(b)) =
            (first, second)
        else {
            return false;
        };
        let order = if self.sweep.reversed { compare(b, a) } else { compare(a, b) };
        order.is_lt() || (order.is_eq() && matches!(first, Position::Near(_)))
    }

    #[inline]
    fn enqueue(&mut self, source: u32) {
        let position = self.position(source);
        if matches!(position, Position::Done) {
            return;
        }
        let precedes = |other: &u32| self.precedes(position, self.position(*other));
        if self.waiting.last().is_none_or(precedes) {
            self.waiting.push(source);
        } else {
            let place = self.waiting.partition_point(precedes);
            self.waiting.insert(place, source);
        }
    }

    /// Moves to the next row that any layer mentions, and says whether there is one.
    pub(crate) async fn advance(&mut self, engine: &Engine) -> Result<bool> {
        if self.sweep.only_key.is_some() {
            return Ok(self.current.is_empty() && self.find_only_key(engine).await?);
        }
        while let Some(source) = self.current.pop() {
            match &mut self.sources[source as usize].cursor {
                Cursor::Memtable(cursor) => cursor.advance(&self.sweep),
                Cursor::Section(cursor) => cursor.advance(&self.sweep)?,
            }
            self.enqueue(source);
        }
        loop {
            let Some(source) = self.waiting.pop() else { return Ok(false) };
            match &mut self.sources[source as usize].cursor {
                Cursor::Section(cursor) if cursor.needs_block() => {
                    cursor.load(engine, &self.sweep).await?;
                    self.enqueue(source);
                }
                _ => break self.current.push(source),
            }
        }
        while let Some(&source) = self.waiting.last()
            && matches!(self.position(source), Position::At(key) if equal(key, self.key()))
        {
            self.current.extend(self.waiting.pop());
        }
        if self.current.len() > 1 {
            self.current.sort_unstable();
        }
        Ok(true)
    }

    /// With one key there are no turns to take: each source has it or not.
    async fn find_only_key(&mut self, engine: &Engine) -> Result<bool> {
        for (source, index) in self.sources.iter_mut().zip(0..) {
            if let Cursor::Section(cursor) = &mut source.cursor
                && cursor.needs_block()
            {
                cursor.load(engine, &self.sweep).await?;
            }
            if let Position::At(_) = source.cursor.position(&self.sweep) {
                self.current.push(index);
            }
        }
        Ok(!self.current.is_empty())
    }

    /// The current row's key.
    #[inline]
    pub(crate) fn key(&self) -> &[u8] {
        match self.position(self.current[0]) {
            Position::At(key) => key,
            Position::Near(_) | Position::Done => unreachable!("a current source is at its row"),
        }
    }

    #[inline]
    pub(crate) fn schema_of(&self, source: usize) -> SchemaVersion {
        self.sources[source].schema
    }

    /// Calls `take` with each run of the current row, oldest first. Returns the latest write to the
    /// row that may not be durable yet.
    #[inline]
    pub(crate) fn runs(&self, mut take: impl FnMut(FamilyId, RunPlace)) -> Decoded<Lsn> {
        let mut latest = Lsn::default();
        for source in self.current.iter().map(|&source| source as usize) {
            let mut take = |family, span| take(family, RunPlace { source, span });
            match &self.sources[source].cursor {
                Cursor::Memtable(cursor) => {
                    latest = latest.max(cursor.runs(|family, number| take(family, number..number)))
                }
                Cursor::Section(cursor) => cursor.runs(take)?,
            }
        }
        Ok(latest)
    }

    /// The buffer that holds a run of the current row, and the run.
    #[inline]
    pub(crate) fn run(&self, place: &RunPlace) -> (&Bytes, &[u8]) {
        match &self.sources[place.source].cursor {
            Cursor::Memtable(cursor) => {
                (cursor.run(place.span.start), cursor.run(place.span.start))
            }
            Cursor::Section(cursor) => {
                (cursor.block_bytes(), &cursor.block_bytes()[place.span.clone()])
            }
        }
    }

    /// Loads a chunk that a run of the current row points to.
    pub(crate) async fn chunk(
        &mut self,
        engine: &Engine,
        source: usize,
        block: BlockHandle,
    ) -> Result<Bytes> {
        match &mut self.sources[source].cursor {
            Cursor::Section(cursor) => cursor.chunk(engine, block, &self.sweep).await,
            Cursor::Memtable(_) => Err(crate::format::Malformed.into()),
        }
    }
}
