//! Walks the rows of a section, either way. Only [`SectionCursor::load`] does I/O.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use ebla_model::Result;
use ebla_model::order::compare;

use super::codec::BlockHandle;
use super::fetch::{Fetcher, Purpose, Wanted};
use super::index::Index;
use super::section::Section;
use crate::engine::Engine;
use crate::format::block::{Block, Entry};
use crate::format::{Decoded, Malformed, row};
use crate::ids::FamilyId;
use crate::read::rows::{Position, Sweep};

enum State {
    /// The sweep's first row has yet to be looked for.
    Unplaced,
    /// The next row, if there is one, is in this block.
    Before(usize),
    /// At a row of the loaded block, with this many left to come from it.
    At {
        row: usize,
        entry: Entry,
        rows_left: usize,
    },
    Done,
}

pub(crate) struct SectionCursor {
    section: Arc<Section>,
    fetcher: Fetcher,
    index: Option<Arc<Index>>,
    /// The loaded block, with its number.
    block: Option<(usize, Arc<Block>)>,
    /// The sweep goes on in this block once the loaded one is used up.
    next_block: Option<usize>,
    state: State,
}

/// The first key that is in both the sweep and the section, and the first past either.
#[inline]
fn limits<'a>(section: &'a Section, sweep: &'a Sweep) -> (&'a [u8], Option<&'a [u8]>) {
    let (start, end) = section.rows.shared_bounds(&sweep.range);
    (start, end.map(|end| &end[..]))
}

/// The rows of block `number` that lie within the limits, and the block that the sweep needs next.
fn rows_of(
    block: &Block,
    number: usize,
    index: &Index,
    (start, end): (&[u8], Option<&[u8]>),
    reversed: bool,
) -> Decoded<(Range<usize>, Option<usize>)> {
    let begins_earlier = compare(index.key(number)?, start).is_gt();
    let ends_later = number + 1 < index.len()
        && end.map_or(Ok(true), |end| Ok(compare(index.key(number + 1)?, end).is_lt()))?;
    let first = if begins_earlier { 0 } else { block.count_below(start)? };
    let past = end.filter(|_| !ends_later).map_or(Ok(block.len()), |end| block.count_below(end))?;
    let next = match reversed {
        false => ends_later.then_some(number + 1),
        true => number.checked_sub(1).filter(|_| begins_earlier),
    };
    Ok((first..past, next))
}

impl SectionCursor {
    pub(crate) fn new(section: Arc<Section>, purpose: Purpose) -> Self {
        let fetcher = Fetcher::new(purpose);
        Self { section, fetcher, index: None, block: None, next_block: None, state: State::Done }
    }

    #[inline]
    pub(crate) fn seek(&mut self, sweep: &Sweep) {
        let has_rows = !sweep.range.is_empty() && self.section.rows.overlaps(&sweep.range);
        self.state = if has_rows { State::Unplaced } else { State::Done };
        self.fetcher.restart();
    }

    #[inline]
    pub(crate) fn needs_block(&self) -> bool {
        matches!(self.state, State::Unplaced | State::Before(_))
    }

    #[inline]
    pub(crate) fn position<'a>(&'a self, sweep: &'a Sweep) -> Position<'a> {
        match (&self.state, &self.block) {
            (State::At { entry, .. }, Some((_, block))) => {
                Position::At(&block.bytes[entry.key.clone()])
            }
            (State::Done, _) => Position::Done,
            _ if sweep.reversed => {
                Position::Near(limits(&self.section, sweep).1.unwrap_or_default())
            }
            _ => Position::Near(limits(&self.section, sweep).0),
        }
    }

    /// Loads the block that the cursor needs. It may then need another.
    pub(crate) async fn load(&mut self, engine: &Engine, sweep: &Sweep) -> Result<()> {
        let section = &*self.section;
        let index = match &self.index {
            Some(index) => index,
            None => self.index.insert(Index::of(section, engine).await?),
        };
        let number = match (&self.state, sweep.only_key) {
            (_, Some(key)) if !index.may_contain(key) => {
                self.state = State::Done;
                return Ok(());
            }
            (_, Some(_)) => index.block_for(&sweep.range.start)?,
            (State::Before(number), _) => *number,
            _ if sweep.reversed => index.block_below(limits(section, sweep).1)?,
            _ => index.block_for(limits(section, sweep).0)?,
        };
        let block = match self.block.take() {
            Some((loaded, block)) if loaded == number => block,
            _ => {
                let block = index.handle(number)?;
                self.fetcher.rows(Wanted { engine, section, index, sweep, block, number }).await?
            }
        };
        let rows;
        (rows, self.next_block) = match sweep.only_key {
            Some(_) => (block.search(&sweep.range.start)?.map_or(0..0, |row| row..row + 1), None),
            None => rows_of(&block, number, index, limits(section, sweep), sweep.reversed)?,
        };
        self.block = Some((number, block));
        Ok(self.move_to(
            if sweep.reversed { rows.end.wrapping_sub(1) } else { rows.start },
            rows.len(),
        )?)
    }

    /// Moves to `row` as the first of `rows`, or past the block if there are none.
    #[inline]
    fn move_to(&mut self, row: usize, rows: usize) -> Decoded<()> {
        self.state = match (rows.checked_sub(1), &self.block) {
            (Some(rows_left), Some((_, block))) => {
                State::At { row, entry: block.entry(row)?, rows_left }
            }
            _ => self.next_block.map_or(State::Done, State::Before),
        };
        if matches!(self.state, State::Done) {
            self.fetcher.release();
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn advance(&mut self, sweep: &Sweep) -> Decoded<()> {
        let State::At { row, rows_left, .. } = self.state else { return Ok(()) };
        self.move_to(if sweep.reversed { row.wrapping_sub(1) } else { row + 1 }, rows_left)
    }

    /// Calls `take` with each family of the current row, and where its run lies in the block.
    #[inline]
    pub(crate) fn runs(&self, mut take: impl FnMut(FamilyId, Range<usize>)) -> Decoded<()> {
        let State::At { entry, .. } = &self.state else { return Ok(()) };
        row::for_each_run(self.block_bytes(), entry.body.clone(), |family, run| {
            take(family, run);
            Ok(())
        })
    }

    #[inline]
    pub(crate) fn block_bytes(&self) -> &Bytes {
        &self.block.as_ref().expect("a cursor at a row has its block").1.bytes
    }

    pub(crate) async fn chunk(
        &mut self,
        engine: &Engine,
        block: BlockHandle,
        sweep: &Sweep,
    ) -> Result<Bytes> {
        let (section, index) = (&*self.section, self.index.as_ref().ok_or(Malformed)?);
        let number = self.block.as_ref().ok_or(Malformed)?.0;
        self.fetcher.chunk(Wanted { engine, section, index, sweep, block, number }).await
    }
}
