//! What filters mean, as plain operations on lists of cells.

use std::ops::RangeBounds;

use ebla_model::{ByteRange, Cell, FamilyAccess, Filter, Row};

/// Whether a pattern matches a subject.
type Meaning = fn(&[u8]) -> bool;

/// The patterns that the reference knows. Between them they take every compiled form.
pub(crate) const PATTERNS: [(&str, Meaning); 11] = [
    ("", <[u8]>::is_empty),
    ("f", |subject| subject == b"f"),
    ("g", |subject| subject == b"g"),
    ("h", |subject| subject == b"h"),
    ("f.*", |subject| subject.starts_with(b"f") && !subject.contains(&b'\n')),
    (r"g\C*", |subject| subject.starts_with(b"g")),
    ("f|h", |subject| subject == b"f" || subject == b"h"),
    ("^(fg|g)$", |subject| subject == b"fg" || subject == b"g"),
    ("[fg]+", |subject| !subject.is_empty() && subject.iter().all(|byte| b"fg".contains(byte))),
    (r"\C*g", |subject| subject.ends_with(b"g")),
    (r"[^\x00-\xff]", |_| false),
];

fn matches(pattern: &[u8], subject: &[u8]) -> bool {
    let known = PATTERNS.iter().find(|(known, _)| known.as_bytes() == pattern);
    known.expect("the reference knows the pattern").1(subject)
}

fn contains(range: &ByteRange, subject: &[u8]) -> bool {
    (range.start.clone(), range.end.clone()).contains(&bytes::Bytes::copy_from_slice(subject))
}

#[derive(Clone)]
struct Item<'a> {
    cell: Cell<'a>,
    /// The cell's place in the row, then the member that it took in each interleave. Duplicates
    /// may come in any order, and Ebla's is this one.
    rank: Vec<usize>,
}

pub(crate) fn evaluate(filter: &Filter, access: &FamilyAccess, row: &Row) -> Vec<String> {
    let visible = row.cells().enumerate().filter(|(_, cell)| access.allows(cell.family));
    let input = visible.map(|(place, cell)| Item { cell, rank: vec![place] }).collect();
    let mut sunk = Vec::new();
    let mut output = apply(filter, row.key(), input, &mut sunk);
    output.append(&mut sunk);
    output.sort_by_key(|item| item.rank.clone());
    output.iter().map(|item| format!("{:?}", item.cell)).collect()
}

fn apply<'a>(
    filter: &'a Filter,
    key: &[u8],
    mut items: Vec<Item<'a>>,
    sunk: &mut Vec<Item<'a>>,
) -> Vec<Item<'a>> {
    match filter {
        Filter::Chain(members) => {
            items = members.iter().fold(items, |items, member| apply(member, key, items, sunk));
        }
        Filter::Interleave(members) => {
            let input = std::mem::take(&mut items);
            for (index, member) in members.iter().enumerate() {
                let mut copies = input.clone();
                copies.iter_mut().for_each(|copy| copy.rank.push(index));
                items.extend(apply(member, key, copies, sunk));
            }
            items.sort_by_key(|item| item.rank.clone());
        }
        Filter::Condition { predicate, then, otherwise } => {
            let holds = !apply(predicate, key, items.clone(), sunk).is_empty();
            items = apply(if holds { then } else { otherwise }, key, items, sunk);
        }
        Filter::Sink => sunk.append(&mut items),
        Filter::StripValue => items.iter_mut().for_each(|item| item.cell.value = b""),
        Filter::Label(label) => items.iter_mut().for_each(|item| item.cell.label = Some(label)),
        _ => {
            let mut before = Vec::new();
            items.retain(|item| {
                let kept = keeps(filter, key, item.cell, &before);
                before.push(item.cell);
                kept
            });
        }
    }
    items
}

fn keeps(filter: &Filter, key: &[u8], cell: Cell<'_>, before: &[Cell<'_>]) -> bool {
    let Cell { family, qualifier, timestamp, value, .. } = cell;
    match filter {
        Filter::PassAll => true,
        Filter::BlockAll => false,
        Filter::RowKeyRegex(pattern) => matches(pattern, key),
        // The random filters sample next to no row, or next to all.
        Filter::RowSample(probability) => *probability > 0.5,
        Filter::FamilyRegex(pattern) => matches(pattern.as_bytes(), family.as_bytes()),
        Filter::QualifierRegex(pattern) => matches(pattern, qualifier),
        Filter::ColumnRange(name, range) => name == family && contains(range, qualifier),
        Filter::TimeRange(range) => {
            (range.start..range.end.unwrap_or(i64::MAX)).contains(&timestamp)
        }
        Filter::ValueRegex(pattern) => matches(pattern, value),
        Filter::ValueRange(range) => contains(range, value),
        Filter::ValueBitmask(mask) => {
            value.len() == mask.len() && (0..mask.len()).all(|at| mask[at] & !value[at] == 0)
        }
        Filter::CellsPerRowOffset(offset) => before.len() >= *offset as usize,
        Filter::CellsPerRowLimit(limit) => before.len() < *limit as usize,
        Filter::CellsPerColumnLimit(limit) => {
            let newer = before.iter().filter(|c| c.family == family && c.qualifier == qualifier);
            newer.count() < *limit as usize
        }
        _ => unreachable!("{filter:?} does more than select"),
    }
}
