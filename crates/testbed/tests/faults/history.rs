//! What clients asked and were told, and Porcupine's verdict on it.
//!
//! A call that was refused is left out, so it must never show. One whose outcome is unknown has no
//! end. The program in `checker/` holds the model of a row.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use ebla::Row;
use ebla_testbed::program;
use serde::Serialize;

/// One call on one row. Times are nanoseconds by one clock.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Call {
    pub(crate) key: String,
    pub(crate) client: usize,
    pub(crate) start: u64,
    pub(crate) end: Option<u64>,
    #[serde(flatten)]
    pub(crate) action: Action,
}

/// A request, and its answer if the call has an end.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Action {
    Read {
        seen: Cells,
    },
    /// Sets `a` and `b`.
    Write {
        value: i64,
    },
    /// The same, if `a` is as expected.
    Swap {
        expected: i64,
        value: i64,
        matched: bool,
    },
    /// Increments `count`.
    Add {
        amount: i64,
        sum: i64,
    },
}

/// A row's cells, each 0 if it is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Cells {
    pub(crate) a: i64,
    pub(crate) b: i64,
    pub(crate) count: i64,
}

impl From<&Row> for Cells {
    fn from(row: &Row) -> Self {
        let number = |family, qualifier| {
            row.versions(family, qualifier).next().map_or(0, |cell| cell.as_i64().unwrap())
        };
        Self { a: number("a", "value"), b: number("b", "value"), count: number("b", "count") }
    }
}

/// Stores `history` in `folder`, and returns the keys of the rows whose calls fit no order.
pub(crate) fn illegal_rows(history: &[Call], folder: &Path) -> Vec<String> {
    let path = folder.join("history.jsonl");
    let mut file = BufWriter::new(File::create(&path).unwrap());
    for call in history {
        writeln!(file, "{}", serde_json::to_string(call).unwrap()).unwrap();
    }
    file.flush().unwrap();
    let output = Command::new(program("checker")).arg(&path).output();
    let output = output.expect("`cargo xtask faults` builds the checker");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(Into::into).collect()
}
