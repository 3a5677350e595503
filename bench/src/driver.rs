//! A peer driven in its own language, by a program that answers each line of input with one line.
//!
//! | Request | Answer |
//! |---|---|
//! | `reset COLUMNS VERSIONS VALUE_BYTES` | `ok`, once an empty table has replaced the last |
//! | `run OPERATION PICK ROWS ROWS_PER_STEP IN_FLIGHT STEPS_MIN NANOS` | `OPERATIONS NANOS P50 P99 P999` |
//! | `flush` | `ok`, once memory has been written to files |
//!
//! The words of `run` are the fields of a [`Plan`]. A driver makes the same keys and values as
//! `ebla-bench`, checks reads as it does, and exits with a message if one is wrong.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use ebla_bench::{Dataset, Layout, Operation, Pick, Plan, Report};

use crate::measure::Store;
use crate::process::Process;

pub(crate) struct Driver {
    pub(crate) client: Process,
    /// The process whose CPU counts, unless the store runs inside the client.
    pub(crate) server: Option<Process>,
}

impl Driver {
    /// The process that holds the store.
    pub(crate) fn process(&self) -> &Process {
        self.server.as_ref().unwrap_or(&self.client)
    }

    fn ask(&mut self, request: &str) -> Result<String> {
        self.client.write_line(request)?;
        self.client.read_line()
    }

    fn order(&mut self, request: &str) -> Result<()> {
        let answer = self.ask(request)?;
        ensure!(answer.trim() == "ok", "the driver answered {request:?} with {answer:?}");
        Ok(())
    }
}

impl Store for Driver {
    fn reset(&mut self, dataset: Dataset) -> Result<()> {
        let Layout { columns, versions, value_bytes } = dataset.shape.layout();
        self.order(&format!("reset {columns} {versions} {value_bytes}"))
    }

    fn execute(&mut self, plan: Plan) -> Result<Report> {
        let Plan { operation, pick, rows, rows_per_step, in_flight, steps_min, duration } = plan;
        let operation = match operation {
            Operation::Load => "load",
            Operation::Write => "write",
            Operation::Read => "read",
            Operation::Scan => "scan",
            _ => bail!("this peer's driver only loads, writes, reads and scans whole rows"),
        };
        let pick = match pick {
            Pick::Sequential => "sequential",
            Pick::Scattered => "scattered",
            Pick::Uniform => "uniform",
            Pick::Zipfian => bail!("this peer's driver has no zipfian keys"),
        };
        let nanos = duration.as_nanos();
        let answer = self.ask(&format!(
            "run {operation} {pick} {rows} {rows_per_step} {in_flight} {steps_min} {nanos}"
        ))?;
        let numbers: Result<Vec<u64>, _> = answer.split_whitespace().map(str::parse).collect();
        let Ok(&[operations, elapsed, p50, p99, p999]) = numbers.as_deref() else {
            bail!("the driver answered a run with {answer:?}");
        };
        let [elapsed, p50, p99, p999] = [elapsed, p50, p99, p999].map(Duration::from_nanos);
        Ok(Report { operations, elapsed, p50, p99, p999 })
    }

    fn flush(&mut self) -> Result<()> {
        self.order("flush")
    }

    fn cpu(&self) -> Result<Duration> {
        self.process().cpu()
    }
}
