//! The workloads, each stated once as a [`Plan`] that any driver can execute.

use std::time::Duration;

use clap::ValueEnum;

use crate::{Dataset, Pick};

/// A named benchmark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Workload {
    /// Fill a table in batches, in the order of --order
    Load,
    /// Fill a table a row to a request, in order of key
    SequentialWrite,
    /// Fill a table a row to a request, in scattered order
    RandomWrite,
    /// Read a row to a request, in order of key
    SequentialRead,
    /// Read any row
    RandomRead,
    /// Read any row of the first tenth, which is read once beforehand
    CachedRead,
    /// Read the newest version of any column of any row of the first tenth
    ColumnRead,
    /// Read 50 neighbouring rows of the first tenth
    Range,
    /// Read the whole table
    Scan,
    /// Read the first tenth, which is read once beforehand
    CachedScan,
    /// Read one column of the whole table
    ColumnScan,
    /// Add a version to any column of any row
    Update,
    /// Add 1 to any of up to 10,000 counters
    Increment,
    /// Append a row to a queue, read the queue's first row and delete it
    Queue,
    /// 50% reads, 50% updates
    YcsbA,
    /// 95% reads, 5% updates
    YcsbB,
    /// Reads alone
    YcsbC,
    /// 95% reads of recent rows, 5% inserts
    YcsbD,
    /// 95% scans of up to 100 rows, 5% inserts
    YcsbE,
    /// 50% reads, 50% reads followed by an update
    YcsbF,
}

/// The order in which a load writes its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Order {
    /// Ascending keys
    Sequential,
    /// All over the table
    Scattered,
}

/// How often each row is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Keys {
    /// All equally often
    Uniform,
    /// A few very often, as in YCSB
    Zipfian,
}

/// What is left open by a workload and a dataset.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The order of a load.
    pub order: Order,
    /// How often each row is chosen. YCSB's workloads are always zipfian.
    pub keys: Keys,
    /// How many requests are outstanding at once. At least 1.
    pub in_flight: u64,
    /// The size of a load's batches, in narrow rows. From 1 to 10,000.
    pub batch_rows: u64,
    /// How long a workload runs. One that fills or scans a table ends with its last row instead.
    pub duration: Duration,
}

/// One step of a plan: usually a single request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Writes a batch of rows.
    Load,
    /// Writes one row.
    Write,
    /// Reads one row.
    Read,
    /// Reads the newest version of one column of one row.
    ColumnRead,
    /// Reads a few rows, starting anywhere.
    Range,
    /// Reads a stretch of the table.
    Scan,
    /// Reads one column of a stretch of the table.
    ColumnScan,
    /// Adds a version to a column.
    Update,
    /// Adds 1 to a counter.
    Increment,
    /// Appends to a queue, reads its head and deletes that: three requests.
    Queue,
    /// Reads a row, or in this many cases of 100 updates it.
    ReadOrUpdate(u32),
    /// Reads a recent row, or sometimes inserts one.
    RecentReadOrInsert,
    /// Reads up to 100 rows, or sometimes inserts one.
    RangeOrInsert,
    /// Reads a row, and half the time then updates it.
    ReadThenUpdate,
}

/// A run of one operation, spelled out.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// What each step does.
    pub operation: Operation,
    /// How its rows are chosen.
    pub pick: Pick,
    /// It chooses among the rows `0..rows`.
    pub rows: u64,
    /// How many rows a step covers. A pass is as many steps as cover `rows`.
    pub rows_per_step: u64,
    /// How many steps are outstanding at once.
    pub in_flight: u64,
    /// The steps to take, however long they need.
    pub steps_min: u64,
    /// After those, further steps start until this much time has passed.
    pub duration: Duration,
}

impl Plan {
    pub(crate) fn steps_per_pass(&self) -> u64 {
        self.rows.div_ceil(self.rows_per_step)
    }

    fn one_pass(self) -> Self {
        Self { steps_min: self.steps_per_pass(), duration: Duration::ZERO, ..self }
    }
}

impl Workload {
    /// The six benchmarks of the Bigtable paper, in an order that needs no further load.
    pub const PAPER: [Self; 6] = [
        Self::RandomWrite,
        Self::SequentialWrite,
        Self::SequentialRead,
        Self::RandomRead,
        Self::CachedRead,
        Self::Scan,
    ];

    /// Whether it starts with an empty table and leaves the dataset in it.
    pub fn fills(self) -> bool {
        matches!(self, Self::Load | Self::SequentialWrite | Self::RandomWrite)
    }

    /// What to time.
    pub fn plan(self, dataset: Dataset, settings: &Settings) -> Plan {
        const RANGE_ROWS: u64 = 50;
        const COUNTERS_MAX: u64 = 10_000;
        const SCAN_STEP_NARROW_ROWS: u64 = 10_000;

        let Settings { in_flight, duration, .. } = *settings;
        let (all, hot) = (dataset.rows, dataset.rows.div_ceil(10));
        let any = match settings.keys {
            Keys::Uniform => Pick::Uniform,
            Keys::Zipfian => Pick::Zipfian,
        };
        let plan = |operation, pick, rows| {
            let (rows_per_step, steps_min) = (1, 1);
            Plan { operation, pick, rows, rows_per_step, in_flight, steps_min, duration }
        };
        let scan = |operation, rows: u64| {
            let step_max = dataset.shape.rows_like(SCAN_STEP_NARROW_ROWS);
            let rows_per_step = rows.div_ceil(in_flight).min(step_max);
            let pass = Plan { rows_per_step, ..plan(operation, Pick::Sequential, rows) }.one_pass();
            Plan { duration, ..pass }
        };
        let ycsb = |operation| plan(operation, Pick::Zipfian, all);
        match self {
            Self::Load => {
                let pick = match settings.order {
                    Order::Sequential => Pick::Sequential,
                    Order::Scattered => Pick::Scattered,
                };
                let rows_per_step = dataset.shape.rows_like(settings.batch_rows);
                Plan { rows_per_step, ..plan(Operation::Load, pick, all) }.one_pass()
            }
            Self::SequentialWrite => plan(Operation::Write, Pick::Sequential, all).one_pass(),
            Self::RandomWrite => plan(Operation::Write, Pick::Scattered, all).one_pass(),
            Self::SequentialRead => plan(Operation::Read, Pick::Sequential, all),
            Self::RandomRead => plan(Operation::Read, any, all),
            Self::CachedRead => plan(Operation::Read, any, hot),
            Self::ColumnRead => plan(Operation::ColumnRead, any, hot),
            Self::Range => {
                Plan { rows_per_step: RANGE_ROWS.min(hot), ..plan(Operation::Range, any, hot) }
            }
            Self::Scan => scan(Operation::Scan, all),
            Self::CachedScan => scan(Operation::Scan, hot),
            Self::ColumnScan => scan(Operation::ColumnScan, all),
            Self::Update => plan(Operation::Update, any, all),
            Self::Increment => plan(Operation::Increment, any, all.min(COUNTERS_MAX)),
            Self::Queue => plan(Operation::Queue, Pick::Sequential, all),
            Self::YcsbA => ycsb(Operation::ReadOrUpdate(50)),
            Self::YcsbB => ycsb(Operation::ReadOrUpdate(5)),
            Self::YcsbC => ycsb(Operation::ReadOrUpdate(0)),
            Self::YcsbD => ycsb(Operation::RecentReadOrInsert),
            Self::YcsbE => ycsb(Operation::RangeOrInsert),
            Self::YcsbF => ycsb(Operation::ReadThenUpdate),
        }
    }

    /// What to run untimed beforehand, if the workload is meant to find its rows in memory. It
    /// reads them one by one, since a good cache does not keep what a scan passes.
    pub fn warm_up(self, dataset: Dataset, settings: &Settings) -> Option<Plan> {
        let cached =
            matches!(self, Self::CachedRead | Self::ColumnRead | Self::Range | Self::CachedScan);
        let reads = Plan { pick: Pick::Scattered, ..Self::CachedRead.plan(dataset, settings) };
        cached.then(|| reads.one_pass())
    }
}
