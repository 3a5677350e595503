//! How much pushdown and hints save. That they change no result is tested in `random`.

use ebla_model::Filter::*;
use ebla_model::filter::{Columns, Evaluator};
use ebla_model::{ByteRange, Filter, KeyRange};

use crate::harness::{
    Shortcuts, chain, compile, condition, interleave, only, read, row, schema, value,
};

fn range(start: &str, end: &str) -> KeyRange {
    ByteRange::new(start..end).half_open()
}

#[test]
fn key_patterns_narrow_the_rows() {
    let key = |pattern: &'static str| RowKeyRegex(pattern.into());
    for (filter, expected) in [
        (key("abc"), Some(KeyRange::single(b"abc"))),
        (key(r"com\.cnn.*"), Some(KeyRange::prefix("com.cnn"))),
        (key(r"^user[1-3]#\w+"), Some(range("user1#", "user3$"))),
        (key(".*abc"), None),
        (chain([CellsPerRowLimit(1), key("a.*"), key("ab.*")]), Some(range("ab", "ac"))),
        (chain([key("a"), key("b")]), Some(range("", ""))),
        (interleave([key("x.*"), key("b.*")]), Some(range("b", "y"))),
        (interleave([key("a"), value("v")]), None),
        (chain([interleave([Sink, PassAll]), key("a")]), None),
        (condition(key("a.*"), PassAll, BlockAll), Some(range("a", "b"))),
        (condition(key("a.*"), BlockAll, PassAll), None),
    ] {
        assert_eq!(compile(&filter).unwrap().rows(), expected.as_ref(), "{filter:?}");
    }
}

#[test]
fn only_the_columns_that_matter_are_read() {
    use Columns::{All, None, Ranges};
    let named = |names: &str| Ranges(names.bytes().map(|name| KeyRange::single(&[name])).collect());
    let column = Filter::column;
    for (filter, in_f, in_g) in [
        (value("v"), All, All),
        (BlockAll, None, None),
        (Filter::family("g"), None, All),
        (QualifierRegex("x|a".into()), named("ax"), named("ax")),
        (ColumnRange("f".into(), ByteRange::new("a".."m")), Ranges(vec![range("a", "m")]), None),
        (chain([Filter::latest(1), column("f", "a")]), named("a"), None),
        (chain([column("f", "a"), CellsPerRowLimit(1)]), named("a"), None),
        (chain([CellsPerRowOffset(1), column("g", "a")]), All, All),
        (chain([Filter::family("f"), CellsPerRowLimit(5), Filter::qualifier("a")]), All, None),
        (
            interleave([column("f", "x"), column("g", "b"), column("f", "a")]),
            named("ax"),
            named("b"),
        ),
        (
            chain([interleave([chain([column("g", "s"), Sink]), PassAll]), column("f", "a")]),
            named("a"),
            named("s"),
        ),
        (condition(column("g", "p"), column("f", "t"), column("f", "e")), named("et"), named("p")),
    ] {
        let evaluator = compile(&filter).unwrap();
        assert_eq!((evaluator.columns("f"), evaluator.columns("g")), (in_f, in_g), "{filter:?}");
    }
    let long_list: Vec<_> = (1000..3000).map(|number| number.to_string()).collect();
    let evaluator = compile(&QualifierRegex(long_list.join("|").into())).unwrap();
    let ranges = long_list.iter().map(|name| KeyRange::single(name.as_bytes()));
    assert_eq!(evaluator.columns("f"), Ranges(ranges.collect()));

    let evaluator = Evaluator::new(&PassAll, &schema(), &only(&["g"]), 0).unwrap();
    assert_eq!((evaluator.columns("f"), evaluator.columns("g")), (None, All));
}

#[test]
fn hints_skip_what_cannot_matter() {
    let row = row(
        "key",
        "f:a@3=x f:a@2=y f:a@1=y  f:b@3=y f:b@2=y f:b@1=y  f:c@3=y f:c@2=y f:c@1=y
         g:a@3=y g:a@2=y g:a@1=y  h:a@3=y h:a@2=y h:a@1=y",
    );
    let first = || CellsPerRowLimit(1);
    for (filter, pushes) in [
        (value("x"), &[15][..]),
        (Filter::latest(1), &[5]),
        (Filter::time_range(3..), &[10]),
        (CellsPerRowLimit(2), &[2]),
        (Filter::family("g"), &[5]),
        (chain([Filter::column("f", "b"), Filter::latest(1)]), &[2]),
        (chain([CellsPerRowOffset(1), Filter::latest(1)]), &[6]),
        (ColumnRange("f".into(), ByteRange::new(.."b")), &[4]),
        (chain([Filter::qualifier("b").or(Filter::qualifier("a")), Filter::latest(1)]), &[4]),
        (chain([interleave([value("x"), value("w")]), StripValue, first()]), &[1]),
        (RowKeyRegex("other".into()), &[]),
        (condition(interleave([value("x"), value("w")]), first(), PassAll), &[1, 1]),
        (condition(value("x"), BlockAll, PassAll), &[1]),
        (condition(RowKeyRegex("other".into()), PassAll, first()), &[1]),
        // A condition in the branch not taken costs no pass, and those side by side share one.
        (condition(value("x"), first(), condition(value("w"), PassAll, PassAll)), &[1, 1]),
        (Interleave(vec![condition(value("y"), first(), BlockAll); 3]), &[2, 1]),
    ] {
        let reading = read(&mut compile(&filter).unwrap(), &row, Shortcuts::HINTS);
        assert_eq!(reading.pushes, pushes, "{filter:?}");
    }
}

#[test]
fn a_filter_that_does_nothing_can_be_bypassed() {
    assert!(compile(&chain([PassAll, CellsPerRowOffset(0)])).unwrap().passes_all());
    assert!(!compile(&interleave([PassAll, PassAll])).unwrap().passes_all());
}
