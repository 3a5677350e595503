//! Read-modify-write: appends and increments on the newest version of some columns.

use ebla_model::filter::{Columns, Want};
use ebla_model::{Cell, KeyRange, ModifyRule, Result, Row, Timestamp};
use smallvec::SmallVec;

use super::edits::RowEdits;
use crate::layout::Layout;
use crate::read::selection::Selection;

struct Column<'a> {
    family: usize,
    qualifier: &'a [u8],
    timestamp: Timestamp,
    value: Option<Vec<u8>>,
}

/// The columns that some rules touch, in row order.
pub(super) struct Modified<'a> {
    columns: SmallVec<[Column<'a>; 1]>,
    read_bytes: usize,
}

impl<'a> Modified<'a> {
    pub(super) fn new(rules: &'a [ModifyRule], layout: &Layout) -> Result<Self> {
        let mut columns = SmallVec::<[Column<'a>; 1]>::new();
        for ModifyRule { family, qualifier, .. } in rules {
            columns.push(Column {
                family: layout.position(family)?,
                qualifier,
                timestamp: 0,
                value: None,
            });
        }
        columns.sort_unstable_by_key(|column| (column.family, column.qualifier));
        columns.dedup_by_key(|column| (column.family, column.qualifier));
        Ok(Self { columns, read_bytes: 0 })
    }

    pub(super) fn selection(&self) -> Selection {
        let family = |columns: &[Column<'_>]| {
            let ranges = columns.iter().map(|column| KeyRange::single(column.qualifier));
            (columns[0].family, Columns::Ranges(ranges.collect()))
        };
        Selection::Only(self.columns.chunk_by(|a, b| a.family == b.family).map(family).collect())
    }

    fn column(&mut self, family: usize, qualifier: &[u8]) -> &mut Column<'a> {
        let index = self
            .columns
            .partition_point(|column| (column.family, column.qualifier) < (family, qualifier));
        &mut self.columns[index]
    }

    /// Takes the next cell of a read of [`Self::selection`].
    pub(super) fn take(&mut self, family: usize, cell: Cell<'_>) -> Want {
        self.read_bytes += cell.value.len();
        if ModifyRule::check_results(self.read_bytes).is_err() {
            return Want::NextRow;
        }
        let column = self.column(family, cell.qualifier);
        (column.timestamp, column.value) = (cell.timestamp, Some(cell.value.to_vec()));
        Want::NextColumn
    }

    /// Applies the rules, and returns the size of the results.
    pub(super) fn apply(&mut self, rules: &[ModifyRule], layout: &Layout) -> Result<usize> {
        ModifyRule::check_results(self.read_bytes)?;
        for rule in rules {
            let column = self.column(layout.position(&rule.family)?, &rule.qualifier);
            column.value = Some(rule.apply(column.value.take())?);
        }
        let size = |column: &Column<'_>| column.qualifier.len() + column.value().len();
        let bytes = self.columns.iter().map(size).sum();
        ModifyRule::check_results(bytes).map(|()| bytes)
    }

    /// The results as edits. Each is the newest version of its column, even if one lay ahead of
    /// the time `now`.
    pub(super) fn stamp(&mut self, now: Timestamp) -> RowEdits<'_> {
        let mut edits = RowEdits::default();
        for column in &mut self.columns {
            column.timestamp = column.timestamp.max(now);
            edits.set(column.family, column.qualifier, column.timestamp, column.value());
        }
        edits
    }

    pub(super) fn to_row(&self, key: &[u8], layout: &Layout) -> Row {
        let mut row = Row::new(key);
        for column @ Column { family, qualifier, timestamp, .. } in &self.columns {
            let family = &layout.families[*family].name;
            row.push(Cell {
                family,
                qualifier,
                timestamp: *timestamp,
                value: column.value(),
                label: None,
            });
        }
        row
    }
}

impl Column<'_> {
    fn value(&self) -> &[u8] {
        self.value.as_deref().unwrap_or_default()
    }
}
