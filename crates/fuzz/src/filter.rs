//! Filters: the translation of RE2 patterns, and what becomes of a filter from any source.

use bytes::Bytes;
use ebla_model::filter::{Evaluator, Pass};
use ebla_model::{Cell, FamilyAccess, Filter, Schema};

/// Compiles `filter` and runs it on a row. One that yields a cell must lie where it says rows do.
pub(crate) fn evaluate(filter: &Filter, key: &[u8]) {
    let Ok(mut evaluator) = Evaluator::new(filter, &Schema::default(), &FamilyAccess::All, 0)
    else {
        return;
    };
    evaluator.columns("f");
    let (mut yields, mut is_reading) = (false, evaluator.start_row(key));
    while is_reading {
        let cell = Cell { family: "f", qualifier: key, timestamp: 1000, value: key, label: None };
        evaluator.push(cell, &mut |_| yields = true);
        is_reading = evaluator.end_pass() == Pass::Again;
    }
    assert!(!yields || evaluator.rows().is_none_or(|rows| rows.contains(key)), "{filter:?}");
}

/// The input is a subject, a zero byte and a pattern.
pub(crate) fn regex(input: &[u8]) {
    let mut parts = input.splitn(2, |&byte| byte == 0);
    let (subject, pattern) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let pattern = Bytes::copy_from_slice(pattern);
    evaluate(&Filter::RowKeyRegex(pattern.clone()), subject);
    evaluate(&Filter::QualifierRegex(pattern), subject);
}

pub(crate) fn regex_seeds() -> Vec<Vec<u8>> {
    let seeds = [
        ("com.example/", r"com\.example/.*"),
        ("ab12", r"(?i:A|b)+?[[:digit:]\d-]{1,3}\C*"),
        ("x y", r"^(?P<name>\Qx\E)\b\s(?s-m)[^\W\x{7f}a-c]$"),
        ("aA\n", r"\A\141\x41\n|\pL\p{^Greek}(?U)z{2,}\z"),
    ];
    seeds.map(|(subject, pattern)| format!("{subject}\0{pattern}").into()).into()
}
