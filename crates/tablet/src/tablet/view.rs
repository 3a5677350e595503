//! A tablet's layers at one moment. A view never changes; the tablet replaces it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ebla_model::{KeyRange, Timestamp};

use super::sections::Sections;
use crate::compact::policy::Plan;
use crate::gc::RuleEnds;
use crate::ids::{Lsn, SchemaVersion, Stamp};
use crate::layout::Layout;
use crate::memtable::{Memtable, MemtableCursor};
use crate::read::reader::Reader;
use crate::read::rows::{Cursor, Source};
use crate::read::selection::Selection;
use crate::sstable::cursor::SectionCursor;
use crate::sstable::fetch::Purpose;

/// A memtable that takes no more writes, and waits to be flushed.
#[derive(Clone)]
pub(crate) struct Frozen {
    pub(crate) memtable: Arc<Memtable>,
    pub(crate) stamp: Stamp,
    pub(crate) first_lsn: Option<Lsn>,
    /// The tablet's last record when it froze.
    pub(crate) last_lsn: Lsn,
    pub(crate) bytes: i64,
}

pub(crate) struct View {
    pub(crate) layout: Arc<Layout>,
    pub(crate) rule_ends: RuleEnds,
    /// All three lists run from the oldest layer to the newest.
    pub(crate) sections: Arc<Sections>,
    pub(crate) frozen: Vec<Frozen>,
    pub(crate) active: Arc<Memtable>,
    /// What the sections call for.
    pub(crate) plan: Arc<Plan>,
    pub(super) is_outdated: AtomicBool,
}

impl View {
    /// Whether the tablet has replaced this view. It can still be read, but pins what it holds.
    pub(crate) fn is_outdated(&self) -> bool {
        self.is_outdated.load(Ordering::Relaxed)
    }

    /// A copy to change and put in this one's place.
    pub(super) fn successor(&self) -> Self {
        self.is_outdated.store(true, Ordering::Relaxed);
        Self { frozen: self.frozen.clone(), active: self.active.clone(), ..self.files_only() }
    }

    /// A copy for long work on the sections, which must not keep flushed memtables in memory.
    pub(super) fn files_only(&self) -> Self {
        Self {
            layout: self.layout.clone(),
            rule_ends: self.rule_ends.clone(),
            sections: self.sections.clone(),
            frozen: Vec::new(),
            active: Arc::default(),
            plan: self.plan.clone(),
            is_outdated: AtomicBool::new(false),
        }
    }
}

/// A view, with the tablet's clock and log position as they were when it was taken.
pub(crate) struct Snapshot {
    pub(crate) view: Arc<View>,
    pub(crate) stamp: Stamp,
    pub(crate) durable_time: Timestamp,
    pub(crate) last_lsn: Lsn,
    /// An empty memtable is not worth a look: a write that comes later need not be seen.
    pub(crate) is_active_empty: bool,
}

impl Snapshot {
    /// A reader of the layers that may hold a selected column of a row in `span`.
    #[inline]
    pub(crate) fn into_reader(
        self,
        selection: Selection,
        span: &KeyRange,
        reversed: bool,
    ) -> Reader {
        let (view, layout) = (&self.view, &self.view.layout);
        let mut sources = Vec::with_capacity(view.plan.depth + view.frozen.len() + 1);
        for section in view.sections.overlapping(span) {
            let mut positions = section.families.iter().filter_map(|&id| layout.position_of_id(id));
            if let Some(family) = positions.find(|&family| selection.columns(family).is_some()) {
                let in_memory = layout.groups[layout.families[family].group].settings.in_memory;
                let cursor = SectionCursor::new(section.clone(), Purpose::Request { in_memory });
                sources
                    .push(Source { schema: section.stamp.schema, cursor: Cursor::Section(cursor) });
            }
        }
        let memtable = |memtable: &Arc<Memtable>, schema: SchemaVersion| Source {
            schema,
            cursor: Cursor::Memtable(MemtableCursor::new(memtable.clone())),
        };
        sources.extend(
            view.frozen.iter().map(|frozen| memtable(&frozen.memtable, frozen.stamp.schema)),
        );
        if !self.is_active_empty {
            sources.push(memtable(&view.active, self.stamp.schema));
        }
        Reader::new(self.view, selection, self.stamp, self.durable_time, sources, reversed)
    }
}
