//! HyperLogLog sketches, which clients send to be merged.

use ebla_model::{Counted, Sketch};

fn sketch_of(count: i64) -> Sketch {
    let mut sketch = Sketch::new(Counted::Numbers);
    (0..count).for_each(|number| _ = sketch.add_number(number));
    sketch
}

/// Whatever is taken can be added to and merged, into a cell that is taken again.
pub(crate) fn merge(input: &[u8]) {
    let Ok(mut sketch) = Sketch::from_bytes(input, Counted::Numbers) else { return };
    sketch.estimate();
    let mut cell = sketch_of(3);
    cell.merge(&sketch);
    assert!(!cell.merge(&sketch), "a repeated merge changed the cell");
    sketch.add_number(0);
    for result in [cell, sketch] {
        Sketch::from_bytes(&result.to_bytes(), Counted::Numbers).expect("a valid sketch");
    }
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    // The envelope, and a state of 1,024 registers.
    let dense = b"\x08\x70\x10\x01\x18\x02\x20\x08\x82\x07\x87\x08\x18\x0a\x20\x0f\x2a\x80\x08";
    vec![sketch_of(0).to_bytes(), sketch_of(100).to_bytes(), [&dense[..], &[1; 1024]].concat()]
}
