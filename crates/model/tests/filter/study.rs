//! Matching a value in slices gives the answers of matching it at once.

use ebla_model::{Cell, Filter};

use crate::harness::{chain, compile, interleave, value};

/// The copies of each value that `filter` yields, and the most calls that a study took.
fn copies(filter: &Filter, values: &[Vec<u8>], studies: bool) -> (Vec<usize>, usize) {
    let (mut evaluator, mut calls_max) = (compile(filter).expect("it is valid"), 0);
    assert!(evaluator.start_row(b"r"));
    let push = |(index, value): (usize, &Vec<u8>)| {
        // Some are left out, for a verdict must not outlast its cell.
        if studies && index % 3 != 2 {
            calls_max = calls_max.max((0..).take_while(|_| !evaluator.study(value)).count());
        }
        let cell = Cell { family: "f", qualifier: b"q", timestamp: 0, value, label: None };
        let mut copies = 0;
        evaluator.push(cell, &mut |_| copies += 1);
        copies
    };
    (values.iter().enumerate().map(push).collect(), calls_max)
}

#[test]
fn a_study_changes_no_answer() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut text = |length| (0..length).map(|_| b"aab \n\xFF"[random.usize(..6)]).collect();
    let values: Vec<Vec<u8>> = (0..400).map(|index| text(index % 7)).collect();
    let patterns =
        [r"\C*a\C{2}", r"(?s).*\bb\b.*", "^a*$", r"(?m)\C*^a$\C*", "a.*", "a|b", "", "[^b]*"];
    for pattern in patterns {
        let stripped = chain([Filter::StripValue, value(pattern)]);
        for filter in [value(pattern), interleave([value(pattern), value("b+"), stripped])] {
            let (at_once, _) = copies(&filter, &values, false);
            assert_eq!(copies(&filter, &values, true).0, at_once, "{pattern}");
            assert!(at_once.iter().any(|&copies| copies > 0), "{pattern}");
        }
    }
}

#[test]
fn a_large_value_takes_many_slices() {
    let ending = |end: &[u8]| [&vec![b'x'; 300_000][..], end].concat();
    let values = [ending(b"a0123"), ending(b"a01234")];
    let (copies, calls) = copies(&value(r"\C*a\C{4}|y{1000}"), &values, true);
    assert_eq!(copies, [1, 0]);
    assert!(calls > 10, "{calls}");
}
