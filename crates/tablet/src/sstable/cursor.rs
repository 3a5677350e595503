//! Walks the rows of a section, either way. Only [`SectionCursor::load`] does I/O.

use std::sync::Arc;

use bytes::Bytes;
use ebla_model::Result;

use super::codec::BlockHandle;
use super::fetch::{Fetcher, Purpose};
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
    block: Option<(usize, Block)>,
    /// The sweep goes on in this block once the loaded one is used up.
    next_block: Option<usize>,
    state: State,
}

/// The first key that is in both the sweep and the section, and the first past either.
#[inline]
fn limits<'a>(section: &'a Section, sweep: &'a Sweep) -> (&'a [u8], Option<&'a [u8]>) {
    let ends = [&section.rows.end, &sweep.range.end];
    (
        (&section.rows.start).max(&sweep.range.start),
        ends.into_iter().flatten().min().map(|end| &end[..]),
    )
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
        let index = match &self.index {
            Some(index) => index,
            None => self.index.insert(Index::of(&self.section, engine).await?),
        };
        if sweep.only_key.is_some_and(|key| !index.may_contain(key)) {
            self.state = State::Done;
            return Ok(());
        }
        let (start, end) = limits(&self.section, sweep);
        let number = match self.state {
            State::Before(number) => number,
            _ if sweep.reversed => index.block_below(end)?,
            _ => index.block_for(start)?,
        };
        let block = match self.block.take() {
            Some((loaded, block)) if loaded == number => block,
            _ => {
                let handle = index.handle(number)?;
                Block::new(self.fetcher.block(engine, &self.section, index, handle, sweep).await?)?
            }
        };
        let begins_earlier = *index.key(number)? > *start;
        let goes_on = sweep.only_key.is_none()
            && number + 1 < index.len()
            && end.is_none_or(|end| index.key(number + 1).is_ok_and(|next| next < end));
        let first = if begins_earlier { 0 } else { block.partition_point(|key| key < start)? };
        let past = match end {
            _ if sweep.only_key.is_some() => {
                first + usize::from(first < block.len() && block.key(first)? == start)
            }
            Some(end) if !goes_on => block.partition_point(|key| key < end)?,
            _ => block.len(),
        };
        self.next_block = match sweep.reversed {
            false => goes_on.then_some(number + 1),
            true => number.checked_sub(1).filter(|_| begins_earlier),
        };
        self.block = Some((number, block));
        let row = if sweep.reversed { past.wrapping_sub(1) } else { first };
        Ok(self.move_to(row, past.saturating_sub(first))?)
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
        Ok(())
    }

    #[inline]
    pub(crate) fn advance(&mut self, sweep: &Sweep) -> Decoded<()> {
        let State::At { row, rows_left, .. } = self.state else { return Ok(()) };
        self.move_to(if sweep.reversed { row.wrapping_sub(1) } else { row + 1 }, rows_left)
    }

    /// Gives `take` the current row's runs that `place` finds a place for.
    #[inline]
    pub(crate) fn runs<P>(
        &self,
        place: impl Fn(FamilyId) -> Option<P>,
        mut take: impl FnMut(P, Bytes),
    ) -> Decoded<()> {
        let (State::At { entry, .. }, Some((_, block))) = (&self.state, &self.block) else {
            return Ok(());
        };
        row::for_each_run(&block.bytes, entry.body.clone(), |family, run| {
            if let Some(place) = place(family) {
                take(place, block.bytes.slice(run));
            }
            Ok(())
        })
    }

    pub(crate) async fn chunk(
        &mut self,
        engine: &Engine,
        block: BlockHandle,
        sweep: &Sweep,
    ) -> Result<Bytes> {
        let index = self.index.as_ref().ok_or(Malformed)?;
        self.fetcher.block(engine, &self.section, index, block, sweep).await
    }
}
