//! Holds the evaluator to the reference on random filters and rows.

use std::ops::Bound;

use bytes::Bytes;
use ebla_model::filter::Evaluator;
use ebla_model::{ByteRange, Cell, FamilyAccess, Filter, Row, TimeRange};
use fastrand::Rng;

use crate::harness::{FAMILIES, Shortcuts, condition, only, read, schema};
use crate::reference::{PATTERNS, evaluate};

const SEEDS: u64 = 6_000;
/// Keys, qualifiers and values, ascending.
const WORDS: [&str; 7] = ["", "f", "f\0", "f\n", "fg", "g", "h"];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn random_row(rng: &mut Rng) -> Row {
    let mut row = Row::new(pick(rng, &WORDS[1..]).as_bytes());
    let density = rng.f32();
    for family in FAMILIES {
        for qualifier in WORDS.map(str::as_bytes) {
            if rng.f32() > density {
                continue;
            }
            for timestamp in (0..4).rev() {
                let value = pick(rng, &WORDS).as_bytes();
                if rng.bool() {
                    row.push(Cell { family, qualifier, timestamp, value, label: None });
                }
            }
        }
    }
    row
}

fn random_range(rng: &mut Rng) -> ByteRange {
    let mut bound = || {
        let word = Bytes::from(pick(rng, &WORDS));
        pick(rng, &[Bound::Included(&word), Bound::Excluded(&word), Bound::Unbounded]).cloned()
    };
    ByteRange { start: bound(), end: bound() }
}

fn random_leaf(rng: &mut Rng) -> Filter {
    let pattern = pick(rng, &PATTERNS).0;
    match rng.u8(..22) {
        0 => Filter::PassAll,
        1 => Filter::BlockAll,
        2 | 3 => Filter::Sink,
        4 => Filter::RowKeyRegex(pattern.into()),
        5 => Filter::RowSample(pick(rng, &[f64::EPSILON, 1.0 - f64::EPSILON])),
        6 | 7 => Filter::FamilyRegex(pattern.into()),
        8 | 9 => Filter::QualifierRegex(pattern.into()),
        10 => Filter::ColumnRange(pick(rng, &FAMILIES).into(), random_range(rng)),
        11 => Filter::TimeRange(TimeRange {
            start: rng.i64(0..3),
            end: rng.bool().then(|| rng.i64(0..5)),
        }),
        12 => Filter::ValueRegex(pattern.into()),
        13 => Filter::ValueRange(random_range(rng)),
        14 => Filter::ValueBitmask(pick(rng, &WORDS[1..]).into()),
        15 => Filter::CellsPerRowOffset(rng.u32(..6)),
        16 | 17 => Filter::CellsPerRowLimit(rng.u32(1..12)),
        18 | 19 => Filter::CellsPerColumnLimit(rng.u32(1..4)),
        20 => Filter::StripValue,
        _ => Filter::Label(rng.lowercase().into()),
    }
}

fn random_filter(rng: &mut Rng, depth: u32) -> Filter {
    if depth == 0 {
        return random_leaf(rng);
    }
    let (kind, members) = (rng.u8(..8), rng.usize(2..4));
    let part = |rng: &mut Rng| {
        let depth = rng.u32(..depth + 1).min(depth - 1);
        random_filter(rng, depth)
    };
    // The interleaves whose every member names a qualifier run in a way of their own.
    let column = |rng: &mut Rng| {
        let qualifier = Filter::qualifier(pick(rng, &["", "f", "g", "h"]));
        let mut members = vec![qualifier, part(rng)];
        rng.shuffle(&mut members);
        Filter::Chain(members)
    };
    match kind {
        0..3 => Filter::Chain((0..members).map(|_| part(rng)).collect()),
        3..5 => Filter::Interleave((0..members).map(|_| part(rng)).collect()),
        5 => Filter::Interleave((0..members).map(|_| column(rng)).collect()),
        _ => condition(part(rng), part(rng), part(rng)),
    }
}

#[test]
fn the_evaluator_agrees_with_the_reference_whatever_the_engine_skips() {
    let mut rows_with_cells = 0;
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let access = if seed % 8 == 0 { only(&["f", "h"]) } else { FamilyAccess::All };
        // Draws again after a sink in a condition, two labels in a chain or a hidden family.
        let (filter, mut evaluator) = loop {
            let depth = rng.u32(1..5);
            let filter = random_filter(rng, depth);
            if let Ok(evaluator) = Evaluator::new(&filter, &schema(), &access, seed) {
                break (filter, evaluator);
            }
        };
        for row in [random_row(rng), random_row(rng)] {
            let expected = evaluate(&filter, &access, &row);
            rows_with_cells += u64::from(!expected.is_empty());
            for shortcuts in Shortcuts::EVERY_CHOICE {
                let cells = read(&mut evaluator, &row, shortcuts).cells;
                assert_eq!(cells, expected, "seed {seed}, {shortcuts:?}\n{filter:?}\n{row:?}");
            }
        }
    }
    assert!(rows_with_cells > SEEDS / 2, "only {rows_with_cells} rows kept a cell");
}
