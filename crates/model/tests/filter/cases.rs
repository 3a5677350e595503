//! What each filter yields.

use std::ops::Bound::{Excluded, Included};

use ebla_model::Filter::*;
use ebla_model::filter::Evaluator;
use ebla_model::limits::QUALIFIER_BYTES_MAX;
use ebla_model::{ByteRange, Cell, Family, FamilyAccess, Filter, Row, Schema};

use crate::harness::{
    Shortcuts, chain, compile, condition, interleave, label, only, read, row, schema, value,
};

const CELLS: &str = "f:a@3=x f:a@2=y f:b@1=x g:a@2=z";

fn check<const N: usize>(cases: [(Filter, &str); N]) {
    for (filter, expected) in cases {
        let mut evaluator = compile(&filter).expect("the filter is valid");
        for shortcuts in Shortcuts::EVERY_CHOICE {
            let cells = read(&mut evaluator, &row("key", CELLS), shortcuts).cells;
            assert_eq!(cells.join(" "), expected, "{filter:?}, {shortcuts:?}");
        }
    }
}

#[test]
fn a_test_selects_rows_or_cells() {
    let after_a = ByteRange { start: Excluded("a".into()), end: Included("b".into()) };
    check([
        (PassAll, CELLS),
        (BlockAll, ""),
        (RowKeyRegex("k.y".into()), CELLS),
        (RowKeyRegex("k".into()), ""),
        (FamilyRegex("[g-z]".into()), "g:a@2=z"),
        (Filter::qualifier("a"), "f:a@3=x f:a@2=y g:a@2=z"),
        (Filter::column("f", "b"), "f:b@1=x"),
        (ColumnRange("f".into(), after_a), "f:b@1=x"),
        (ColumnRange("f".into(), ByteRange::new(.."b")), "f:a@3=x f:a@2=y"),
        (ColumnRange("f".into(), ByteRange::new("b".."a")), ""),
        (Filter::time_range(2..3), "f:a@2=y g:a@2=z"),
        (Filter::time_range((Excluded(i64::MAX), Included(i64::MAX))), ""),
        (Filter::time_range(..=i64::MAX), CELLS),
        (value("y|z"), "f:a@2=y g:a@2=z"),
        (ValueRange(ByteRange::new("y"..)), "f:a@2=y g:a@2=z"),
        (ValueBitmask("\x01".into()), "f:a@2=y"),
        (ValueBitmask("\0\0".into()), ""),
    ]);
}

#[test]
fn limits_count_the_cells_that_reach_them() {
    let twice = || interleave([PassAll, PassAll]);
    check([
        (CellsPerRowOffset(3), "g:a@2=z"),
        (CellsPerRowOffset(u32::MAX), ""),
        (CellsPerRowLimit(2), "f:a@3=x f:a@2=y"),
        (CellsPerRowLimit(u32::MAX), CELLS),
        (Filter::latest(1), "f:a@3=x f:b@1=x g:a@2=z"),
        (chain([Filter::latest(1), value("y")]), ""),
        (chain([value("y"), Filter::latest(1)]), "f:a@2=y"),
        (chain([CellsPerRowLimit(3), Filter::family("g")]), ""),
        (chain([CellsPerRowOffset(2), Filter::qualifier("b")]), "f:b@1=x"),
        (chain([twice(), CellsPerRowLimit(3)]), "f:a@3=x f:a@3=x f:a@2=y"),
        (chain([Filter::column("f", "a"), twice(), Filter::latest(2)]), "f:a@3=x f:a@3=x"),
    ]);
}

#[test]
fn later_filters_see_what_earlier_ones_changed() {
    check([
        (chain([StripValue, value("x")]), ""),
        (chain([value("z"), label("found"), StripValue]), "g:a@2= [found]"),
        (
            chain([value("z"), interleave([label("a"), StripValue, label("b")])]),
            "g:a@2=z [a] g:a@2= g:a@2=z [b]",
        ),
    ]);
}

#[test]
fn a_sink_bypasses_the_rest_of_its_chain() {
    check([
        (Sink, CELLS),
        (chain([value("z"), Sink, BlockAll]), "g:a@2=z"),
        (
            chain([interleave([value("x"), chain([value("y"), label("s"), Sink])]), StripValue]),
            "f:a@3= f:a@2=y [s] f:b@1=",
        ),
    ]);
}

#[test]
fn a_condition_gives_its_own_input_to_one_branch() {
    let choose = |predicate| condition(predicate, Filter::family("g"), Filter::qualifier("b"));
    check([
        (choose(chain([value("y"), StripValue])), "g:a@2=z"),
        (choose(value("w")), "f:b@1=x"),
        (choose(BlockAll), "f:b@1=x"),
        (choose(choose(value("y"))), "g:a@2=z"),
        (chain([Filter::latest(1), choose(value("y"))]), "f:b@1=x"),
        (chain([choose(value("y")), choose(value("y"))]), ""),
    ]);
}

#[test]
fn hidden_families_are_not_there_to_count_or_match() {
    for (filter, expected) in [
        (PassAll, "g:a@2=z"),
        (CellsPerRowLimit(1), "g:a@2=z"),
        (condition(value("x"), PassAll, BlockAll), ""),
    ] {
        let mut evaluator = Evaluator::new(&filter, &schema(), &only(&["g"]), 0).unwrap();
        for shortcuts in Shortcuts::EVERY_CHOICE {
            assert_eq!(
                read(&mut evaluator, &row("key", CELLS), shortcuts).cells.join(" "),
                expected
            );
        }
    }
}

#[test]
fn a_column_is_named_exactly_whatever_its_bytes() {
    let family = r"\Q(größe).*";
    let schema = Schema::default().with_family(family, Family::default());
    for qualifier in [vec![], (0..=u8::MAX).collect(), vec![b'.'; QUALIFIER_BYTES_MAX]] {
        let longer = [&qualifier[..], b"."].concat();
        let mut row = Row::new(b"key");
        for qualifier in [&qualifier, &longer] {
            row.push(Cell { family, qualifier, timestamp: 0, value: b"", label: None });
        }
        let filter = Filter::column(family, &qualifier);
        let mut evaluator = Evaluator::new(&filter, &schema, &FamilyAccess::All, 0).unwrap();
        let cells = read(&mut evaluator, &row, Shortcuts::NONE).cells;
        assert_eq!(cells, [format!("{:?}", row.cells().next().unwrap())]);
    }
}

#[test]
fn a_sample_follows_its_probability_and_its_seed() {
    let sample = |filter: &Filter, seed| {
        let mut evaluator = Evaluator::new(filter, &schema(), &FamilyAccess::All, seed).unwrap();
        (0..10_000_u32).filter(|key| evaluator.start_row(&key.to_be_bytes())).collect::<Vec<_>>()
    };
    let quarter = RowSample(0.25);
    assert!((2_300..2_700).contains(&sample(&quarter, 1).len()));
    assert_eq!(sample(&quarter, 1), sample(&quarter, 1));
    assert_ne!(sample(&quarter, 1), sample(&quarter, 2));
    let two_independent_halves = chain([RowSample(0.5), RowSample(0.5)]);
    assert!((2_300..2_700).contains(&sample(&two_independent_halves, 1).len()));
}
