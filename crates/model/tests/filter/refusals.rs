//! Bad filters, and both sides of each limit.

use ebla_model::Filter::*;
use ebla_model::filter::Evaluator;
use ebla_model::filter::limits::{BYTES_MAX, COPIES_MAX, DEPTH_MAX};
use ebla_model::{ByteRange, Error, ErrorKind, Filter};

use crate::harness::{
    Shortcuts, chain, compile, condition, interleave, label, only, read, row, schema, value,
};

#[track_caller]
pub(crate) fn assert_refused(filter: &Filter, cause: &str) {
    let error = compile(filter).err().unwrap_or_else(|| panic!("accepted, despite {cause:?}"));
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    assert!(error.message().contains(cause), "{error:?} does not say {cause:?}");
}

/// How many copies of a lone cell the filter yields.
fn copies(filter: &Filter) -> usize {
    let mut evaluator = compile(filter).expect("the filter is within the limits");
    read(&mut evaluator, &row("key", "f:q@1=v"), Shortcuts::NONE).cells.len()
}

#[test]
fn a_malformed_filter_is_refused_wherever_it_stands() {
    for (filter, cause) in [
        (chain([PassAll]), "a chain needs at least two"),
        (interleave([]), "an interleave needs at least two"),
        (condition(Sink, PassAll, PassAll), "sink"),
        (condition(PassAll, PassAll, chain([PassAll, Sink])), "sink"),
        (chain([label("a"), interleave([PassAll, label("b")])]), "one member of a chain"),
        (label(""), "1 to 15"),
        (label("A_b"), "1 to 15"),
        (label("sixteen-letters-"), "1 to 15"),
        (RowSample(0.0), "between 0 and 1"),
        (RowSample(1.0), "between 0 and 1"),
        (RowSample(f64::NAN), "between 0 and 1"),
        (FamilyRegex("(?:f)".into()), "':'"),
        (ValueBitmask("".into()), "empty"),
        (CellsPerRowLimit(0), "at least 1"),
        (CellsPerColumnLimit(0), "at least 1"),
        (value("x)|(y"), "invalid regex \"x)|(y\""),
    ] {
        assert_refused(&filter, cause);
        assert_refused(&chain([BlockAll, filter]), cause);
    }
}

#[test]
fn a_family_that_is_named_must_exist_and_be_visible() {
    let compile = |filter| Evaluator::new(&filter, &schema(), &only(&["f", "typo"]), 0).map(drop);
    for name in ["typo", "g", "a.b"] {
        let missing = Err(Error::family_not_found(name));
        assert_eq!(compile(Filter::family(name)), missing);
        assert_eq!(compile(ColumnRange(name.into(), ByteRange::ALL)), missing);
    }
    assert_eq!(compile(FamilyRegex(r"\Qtypo\E".into())), Err(Error::family_not_found("typo")));
    for pattern in ["f", "typo.*", "typo|g", ""] {
        assert_eq!(compile(FamilyRegex(pattern.into())), Ok(()));
    }
}

#[test]
fn nesting_is_limited_without_following_it() {
    let nested = |depth| (0..depth).fold(PassAll, |inner, _| chain([inner, PassAll]));
    assert_eq!(copies(&nested(DEPTH_MAX)), 1);
    assert_refused(&nested(DEPTH_MAX + 1), "20 levels");

    let mut abyss = nested(200_000);
    assert_refused(&abyss, "20 levels");
    // Dropping it whole would recurse.
    while let Chain(mut members) = abyss {
        abyss = members.swap_remove(0);
    }
}

#[test]
fn all_that_fits_the_serialized_limit_is_accepted() {
    // The outermost field takes a tag and a length of three bytes, and an empty member two bytes.
    let (payload, members) = (BYTES_MAX - 4, (BYTES_MAX - 4) / 2);
    assert_eq!(copies(&value(format!("v|{}", "w".repeat(payload - 2)))), 1);
    assert_eq!(copies(&Interleave(vec![PassAll; members])), members);
    assert_eq!(copies(&Chain(vec![CellsPerRowLimit(1); members / 2])), 1);

    assert_refused(&value("v".repeat(BYTES_MAX)), "larger than 20480");
    assert_refused(&Chain(vec![PassAll; BYTES_MAX]), "larger than 20480");
    assert_refused(&ValueRange(ByteRange::new(vec![0; BYTES_MAX]..)), "larger than 20480");
}

#[test]
fn a_small_filter_may_not_multiply_the_work() {
    let doubling = |times| Chain(vec![interleave([PassAll, StripValue]); times]);
    assert_eq!(copies(&doubling(14)) as u64, COPIES_MAX);
    assert_refused(&doubling(15), "copies of one cell");
    assert_refused(&doubling(40), "copies of one cell");
    assert_refused(&condition(doubling(1_000), PassAll, PassAll), "copies of one cell");
    assert_refused(&doubling(14).and(Chain(vec![StripValue; 100])), "steps");

    let conditions = |count| vec![condition(value("v"), PassAll, BlockAll); count];
    assert_eq!(copies(&Chain(conditions(100))), 1);
    assert_eq!(copies(&Interleave(conditions(2_000))), 2_000);
    assert_refused(&Chain(conditions(2_000)), "steps");
}

#[test]
fn members_that_name_different_columns_make_no_copies() {
    let either = Filter::qualifier("q").or(Filter::qualifier("r"));
    assert_eq!(copies(&Chain(vec![either; 1_400])), 1);
}
