//! A tablet's sections, and finding those that hold some rows.

use std::ops::{Deref, Range};
use std::sync::Arc;

use ebla_model::KeyRange;

use crate::sstable::section::Section;

/// Sections, from the oldest layer to the newest.
#[derive(Default)]
pub(crate) struct Sections {
    all: Vec<Arc<Section>>,
    /// Stretches of the list that ascend without overlapping, and so can be searched by halves.
    stretches: Vec<Range<usize>>,
}

impl Sections {
    pub(crate) fn new(mut all: Vec<Arc<Section>>) -> Self {
        all.sort_by(|a, b| order(a).cmp(&order(b)));
        let mut end = 0;
        let stretches = all.chunk_by(|a, b| a.rows.ends_by(&b.rows.start)).map(|stretch| {
            end += stretch.len();
            end - stretch.len()..end
        });
        Self { stretches: stretches.collect(), all }
    }

    /// Those that may hold a row of `span`, oldest first.
    #[inline]
    pub(crate) fn overlapping<'a>(
        &'a self,
        span: &'a KeyRange,
    ) -> impl Iterator<Item = &'a Arc<Section>> {
        self.stretches.iter().flat_map(|stretch| {
            let stretch = &self.all[stretch.clone()];
            let passed = stretch.partition_point(|section| section.rows.ends_by(&span.start));
            stretch[passed..].iter().take_while(|section| !span.ends_by(&section.rows.start))
        })
    }
}

fn order(section: &Section) -> impl Ord {
    (section.stamp.generation, section.families.first(), &section.rows.start)
}

pub(crate) fn stored_bytes(sections: &[Arc<Section>]) -> u64 {
    sections.iter().map(|section| section.stored_bytes).sum()
}

impl Deref for Sections {
    type Target = [Arc<Section>];

    fn deref(&self) -> &Self::Target {
        &self.all
    }
}
