//! Which sections to merge, and when a major compaction pays.

use std::collections::BTreeSet;
use std::sync::Arc;

use ebla_model::Timestamp;

use super::tiers::{FAN_IN, merge_starts};
use crate::ids::SchemaVersion;
use crate::layout::Layout;
use crate::sstable::section::Section;
use crate::tablet::sections::stored_bytes;

const SECOND: Timestamp = 1_000_000;
/// However much garbage there is, a tablet rests this long between major compactions.
const MAJOR_REST: Timestamp = 30 * SECOND;
/// However little garbage there is, it stays no longer than this.
const MAJOR_PERIOD: Timestamp = 24 * 60 * 60 * SECOND;
/// Garbage of one part in this many is worth rewriting the rest.
const GARBAGE_SHARE: u64 = 4;
/// Layers below this size merge even if they do not overlap, to keep the files few.
const SMALL_LAYER_BYTES: u64 = 1 << 20;
const FRAGMENTS_MAX: usize = 32;

/// What a tablet's sections call for.
#[derive(Clone, Default)]
pub(crate) struct Plan {
    /// The sections to merge now, for some locality groups.
    pub(crate) merges: Vec<(usize, Vec<Arc<Section>>)>,
    /// The most sections of one group that a read of one row may meet.
    pub(crate) depth: usize,
    /// Whether merges are due, but need a major compaction to regroup the families first.
    pub(crate) must_regroup: bool,
    pub(crate) major_due: Option<Timestamp>,
}

/// Plans for `sections`, oldest first. `dropped_bytes` of their files are rows that were dropped.
pub(crate) fn plan(layout: &Layout, sections: &[Arc<Section>], dropped_bytes: u64) -> Plan {
    let mut groups = vec![Vec::new(); if sections.is_empty() { 0 } else { layout.groups.len() }];
    let (mut garbage_bytes, mut is_misplaced) = (dropped_bytes, false);
    for section in sections {
        let homes = section.groups(layout);
        is_misplaced |= homes.len() > 1;
        garbage_bytes += if homes.is_empty() { section.stored_bytes } else { 0 };
        homes.into_iter().for_each(|group| groups[group].push(section.clone()));
    }
    let merges = groups
        .iter()
        .enumerate()
        .filter_map(|(group, sections)| Some((group, merge_inputs(layout, sections)?.to_vec())));
    let merges: Vec<_> = merges.collect();
    let deepest = groups.iter().map(|sections| depth(sections)).max().unwrap_or(0);
    // Sections of one layer overlap only if they were written for different groups.
    is_misplaced |=
        groups.iter().flat_map(|sections| layers(sections)).any(|layer| depth(layer) > 1);
    garbage_bytes += groups.iter().map(|sections| deleted_bytes(sections)).sum::<u64>();

    let is_ripe = is_misplaced
        || (garbage_bytes > 0 && garbage_bytes * GARBAGE_SHARE >= stored_bytes(sections))
        || fragments(sections) >= FRAGMENTS_MAX
        || sections.iter().any(|section| outlived_a_rule(layout, section, layout.version()));
    let rested = sections
        .iter()
        .map(|section| section.stamp.time)
        .min()
        .map(|time| time.saturating_add(MAJOR_REST));
    let wasteful =
        if is_ripe { rested } else { expiry_due(sections).zip(rested).map(|(a, b)| a.max(b)) };
    let periodic = sections.iter().filter_map(|section| periodic_due(layout, section)).min();
    Plan {
        depth: deepest,
        must_regroup: is_misplaced && (!merges.is_empty() || deepest > 2 * FAN_IN),
        merges: if is_misplaced { Vec::new() } else { merges },
        major_due: wasteful.into_iter().chain(periodic).min(),
    }
}

fn layers(sections: &[Arc<Section>]) -> impl Iterator<Item = &[Arc<Section>]> {
    sections.chunk_by(|a, b| a.stamp.generation == b.stamp.generation)
}

/// The newest sections of a group, if it pays to merge them.
fn merge_inputs<'a>(layout: &Layout, sections: &'a [Arc<Section>]) -> Option<&'a [Arc<Section>]> {
    let layers: Vec<_> = layers(sections).collect();
    let bytes = |layer: &&[Arc<Section>]| stored_bytes(layer);
    let inputs = merge_starts(layers.iter().map(bytes)).find_map(|first| {
        let inputs = &sections[layers[..first].iter().map(|layer| layer.len()).sum()..];
        // Ever-increasing keys make layers that lie side by side. Merging those gains nothing.
        let are_small = layers[first..].iter().all(|layer| bytes(layer) < SMALL_LAYER_BYTES);
        (are_small || depth(inputs) >= FAN_IN).then_some(inputs)
    })?;
    // A retired rule judges all that is older than it at once, so it cannot be applied to a part.
    let newest = inputs.last()?.stamp.schema;
    let spans_rules = inputs.iter().any(|section| outlived_a_rule(layout, section, newest));
    Some(if spans_rules { sections } else { inputs })
}

/// The most sections that hold any one key.
fn depth(sections: &[Arc<Section>]) -> usize {
    let mut starts: Vec<_> = sections.iter().map(|section| &section.rows.start).collect();
    let mut ends: Vec<_> =
        sections.iter().filter_map(|section| section.rows.end.as_ref()).collect();
    starts.sort_unstable();
    ends.sort_unstable();
    let open_at =
        |(index, start): (usize, &_)| index + 1 - ends.partition_point(|end| end <= start);
    starts.iter().enumerate().map(open_at).max().unwrap_or(0)
}

fn outlived_a_rule(layout: &Layout, section: &Section, by: SchemaVersion) -> bool {
    section
        .live_families(layout)
        .any(|family| !family.retired_between(section.stamp.schema, by).is_empty())
}

/// What a group's deletes hide, if each takes a whole row of average size.
fn deleted_bytes(sections: &[Arc<Section>]) -> u64 {
    let sum =
        |field: fn(&Section) -> u64| sections.iter().map(|section| field(section)).sum::<u64>();
    let (deleting, rows) = (sum(|section| section.deleting_rows), sum(|section| section.row_count));
    let share = deleting as f64 / rows.saturating_sub(deleting).max(deleting).max(1) as f64;
    (share * stored_bytes(sections) as f64) as u64
}

/// How many more references there are than sections, since dropping rows cuts them in two.
fn fragments(sections: &[Arc<Section>]) -> usize {
    let distinct: BTreeSet<_> =
        sections.iter().map(|section| (section.file.id, section.start)).collect();
    sections.len() - distinct.len()
}

/// When enough will have expired. By its mean expiry, about half of a section's ageing cells have.
fn expiry_due(sections: &[Arc<Section>]) -> Option<Timestamp> {
    let raw_bytes: u64 = sections.iter().map(|section| section.raw_bytes).sum();
    let mut expiries: Vec<_> = sections.iter().filter_map(|section| section.expiry).collect();
    expiries.sort_unstable_by_key(|expiry| expiry.mean);
    let mut expired_bytes = 0;
    expiries.into_iter().find_map(|expiry| {
        expired_bytes += expiry.raw_bytes / 2;
        (expired_bytes * GARBAGE_SHARE >= raw_bytes).then_some(expiry.mean)
    })
}

/// A section that is not known to be free of garbage is rewritten after a period.
fn periodic_due(layout: &Layout, section: &Section) -> Option<Timestamp> {
    let after_period = section.stamp.time.saturating_add(MAJOR_PERIOD);
    let is_clean =
        section.is_compacted && section.live_families(layout).count() == section.families.len();
    if is_clean {
        section.expiry.map(|expiry| expiry.first.max(after_period))
    } else {
        Some(after_period)
    }
}
