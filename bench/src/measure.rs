//! The one procedure by which every store is measured.
//!
//! Invariant: CPU is read only when the store is quiet, and after a write only once the store has
//! flushed. Work that a workload causes is therefore charged to it, however long it is put off.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ebla_bench::{Dataset, Operation, Plan, Report, Settings, Workload};

/// A database under test, with at most one table.
pub(crate) trait Store {
    /// Replaces all data with an empty table for `dataset`.
    fn reset(&mut self, dataset: Dataset) -> Result<()>;
    /// Runs `plan` on that table, checking every read.
    fn execute(&mut self, plan: Plan) -> Result<Report>;
    /// Writes to files what is held only in memory and the log.
    fn flush(&mut self) -> Result<()>;
    /// The CPU time used since the last reset, or earlier.
    fn cpu(&self) -> Result<Duration>;
}

#[derive(Clone, Copy)]
pub(crate) struct Measurement {
    pub(crate) report: Report,
    /// Microseconds of user and system time for each operation.
    pub(crate) cpu_micros: f64,
}

/// A store, and the dataset that it holds.
pub(crate) struct Subject<S> {
    pub(crate) store: S,
    loaded: Option<Dataset>,
}

impl<S: Store> Subject<S> {
    pub(crate) fn new(store: S) -> Self {
        Self { store, loaded: None }
    }

    pub(crate) fn measure(
        &mut self,
        workload: Workload,
        dataset: Dataset,
        settings: &Settings,
    ) -> Result<Measurement> {
        let plan = workload.plan(dataset, settings);
        if workload.fills() {
            self.store.reset(dataset)?;
            self.loaded = Some(dataset);
        } else {
            if self.loaded != Some(dataset) {
                self.measure(Workload::Load, dataset, settings)?;
            }
            if let Some(warm_up) = workload.warm_up(dataset, settings) {
                self.store.execute(warm_up)?;
            }
        }
        let reads_only = reads_only(plan.operation);
        if reads_only {
            self.store.execute(Plan { steps_min: 1, duration: plan.duration / 4, ..plan })?;
        }

        let before = settle(&self.store, BRIEFLY)?;
        let report = self.store.execute(plan)?;
        if !reads_only {
            // The store first does what it would do unasked.
            settle(&self.store, BRIEFLY)?;
            self.store.flush()?;
        }
        let cpu = settle(&self.store, if reads_only { BRIEFLY } else { THOROUGHLY })? - before;
        Ok(Measurement { report, cpu_micros: cpu.as_secs_f64() * 1e6 / report.operations as f64 })
    }
}

fn reads_only(operation: Operation) -> bool {
    use Operation::{ColumnRead, ColumnScan, Range, Read, ReadOrUpdate, Scan};
    matches!(operation, Read | ColumnRead | Range | Scan | ColumnScan | ReadOrUpdate(0))
}

const BRIEFLY: Duration = Duration::from_millis(150);
/// Longer than a compaction waits for the disk.
pub(crate) const THOROUGHLY: Duration = Duration::from_secs(1);

/// Waits until the store has used under 3% of a core for `quiet`, and returns its CPU time.
pub(crate) fn settle(store: &impl Store, quiet: Duration) -> Result<Duration> {
    const PATIENCE: Duration = Duration::from_secs(30 * 60);
    let (start, mut before) = (Instant::now(), store.cpu()?);
    loop {
        sleep(quiet);
        let after = store.cpu()?;
        if after - before < quiet.mul_f64(0.03) {
            return Ok(after);
        }
        ensure!(start.elapsed() < PATIENCE, "the store is still busy after {PATIENCE:?}");
        before = after;
    }
}
