//! Sketches against known answers and their own laws. `interop/java` holds them to the library.

use std::ops::Range;

use super::*;

/// What ZetaSketch 0.1.0 makes of the numbers 1, 2 and -3.
const THREE_NUMBERS: &str = "08701003180220088207111003180f20143209acfc20eaa60db4fb03";

fn sketch_of(numbers: Range<i64>, dense: u32, sparse: u32) -> Sketch {
    let precision = Precision { dense, sparse };
    let mut sketch = Sketch { precision, ..Sketch::new(Counted::Numbers) };
    numbers.for_each(|number| _ = sketch.add_number(number));
    sketch
}

fn reread(sketch: &Sketch) -> Sketch {
    Sketch::from_bytes(&sketch.to_bytes(), sketch.counted).unwrap()
}

#[test]
fn the_bytes_are_those_of_googles_library() {
    let mut numbers = Sketch::new(Counted::Numbers);
    assert!([1, 2, -3].into_iter().all(|number| numbers.add_number(number)));
    assert_eq!(hex::encode(numbers.to_bytes()), THREE_NUMBERS);

    // Each of the hash's paths, and both sides of each bound between them.
    let mut strings = Sketch::new(Counted::Bytes);
    for length in [0, 5, 8, 9, 32, 33, 64, 65, 200] {
        strings.add(&Vec::from_iter((0..length).map(|index| (index * 7 + 200) as u8)));
    }
    assert_eq!(
        hex::encode(strings.to_bytes()),
        "087010091802200b8207211009180f20143219d7f508ecb007989404a37ca83cc5ad0e978b05a98d01f1c705"
    );
}

#[test]
fn the_estimate_is_close_at_every_size() {
    for size in [0, 1, 100, 5_000, 19_000, 30_000, 80_000, 300_000] {
        let estimate = reread(&sketch_of(0..size, 15, 20)).estimate();
        assert!((estimate - size).abs() <= size / 50, "{estimate} for {size}");
    }
}

#[test]
fn what_a_sketch_has_seen_does_not_change_it() {
    for size in [10, 5_000] {
        let mut sketch = sketch_of(0..size, 10, 15);
        let before = sketch.clone();
        assert!(!(0..size).any(|number| sketch.add_number(number)));
        assert!(!sketch.merge(&before) && !sketch.merge(&sketch_of(0..5, 15, 20)));
        assert!(!sketch.merge(&sketch_of(0..0, 10, 10)));
        assert_eq!(sketch, before);
    }
}

#[test]
fn a_merge_is_the_sketch_of_the_union_at_the_lower_precision() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let sizes = [(); 2].map(|()| random.choice([1, 40, 700, 4_000]).unwrap());
        let [mut left, right] = [0..sizes[0], -sizes[1] / 2..sizes[1] / 2 + 1].map(|numbers| {
            let dense = random.u32(10..13);
            reread(&sketch_of(numbers, dense, random.u32(dense..=25)))
        });
        left.merge(&right);
        let Precision { dense, sparse } = left.precision;
        let mut union = sketch_of(-sizes[1] / 2..sizes[0].max(sizes[1] / 2 + 1), dense, sparse);
        if left.is_dense() {
            union.rebuild(left.precision, true);
        }
        assert_eq!(left.form, union.form, "{sizes:?} at {:?}", left.precision);
    }
}

#[test]
fn a_malformed_sketch_is_refused_with_the_cause() {
    let dense = hex::encode(sketch_of(0..5_000, 10, 15).to_bytes());
    let changed = |from: &str, to: &str| THREE_NUMBERS.replacen(from, to, 1);
    for (sketch, cause) in [
        (String::new(), "algorithm is 0"),
        ("0f".into(), "no protobuf message"),
        (THREE_NUMBERS[..40].into(), "ends within a field"),
        (changed("0870", "0a00"), "field 1 has the wrong type"),
        (changed("1003", "10ffffffffffffffffff01"), "count of inputs is negative"),
        (changed("1003", "10ffffffffffffffffffff01"), "more than 64 bits"),
        (changed("1802", "1801"), "version is 1"),
        (changed("2008", "200b"), "type 11, not 64-bit numbers"),
        (changed("180f", "1809"), "precision of 9"),
        (changed("2014", "200e"), "sparse precision of 14"),
        (changed("111003", "111004"), "3 entries, not 4"),
        (changed("eaa60d", "808000"), "repeats an entry"),
        (changed("acfc20", "808000"), "an entry that no value gives"),
        (changed("3209", "2a09"), "9 registers at a precision of 15"),
        (format!("{}38", &dense[..dense.len() - 2]), "a register holds 56"),
    ] {
        let error = Sketch::from_bytes(&hex::decode(sketch).unwrap(), Counted::Numbers);
        let message = error.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
