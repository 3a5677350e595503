//! Executes a plan: each worker takes the next step, waits for its answer and checks it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use bytes::Bytes;
use ebla::{ByteRange, Context, Filter, Progress, Query, RowMutation, Service, Table, Timestamp};
use hdrhistogram::Histogram;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tokio::task::JoinSet;

use crate::check::{Checker, Expected};
use crate::dataset::{FAMILY, Layout, RowWriter, TICK, key, qualifier};
use crate::pick::Picker;
use crate::{Dataset, Operation, Plan, Report};

const STEPS_BETWEEN_YIELDS: u64 = 1_024;
const YCSB_INSERT_PERCENT: u32 = 5;
const YCSB_RANGE_ROWS_MAX: u64 = 100;
const NEWEST: Filter = Filter::CellsPerColumnLimit(1);

/// What the workers of one run share.
struct Run {
    service: Arc<dyn Service>,
    table: Table,
    dataset: Dataset,
    plan: Plan,
    picker: Picker,
    /// Keeps this run's queues, counters and random choices apart from those of any other.
    id: u64,
    counters: Vec<Counter>,
    next_step: AtomicU64,
    start: Instant,
}

/// The increments of one counter, which bound what it may hold.
#[derive(Default)]
struct Counter {
    sent: AtomicU64,
    answered: AtomicU64,
}

pub(crate) fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn latency_histogram() -> Histogram<u64> {
    Histogram::new(2).expect("two significant digits are allowed")
}

/// Runs `plan` on `table`, and stops at the first error or wrong answer.
pub(crate) async fn execute(
    service: Arc<dyn Service>,
    table: Table,
    dataset: Dataset,
    plan: Plan,
) -> Result<Report> {
    let counters = if plan.operation == Operation::Increment { plan.rows } else { 0 };
    let run = Arc::new(Run {
        service,
        table,
        dataset,
        plan,
        picker: Picker::new(plan.pick, plan.rows),
        id: since_epoch().as_nanos() as u64,
        counters: (0..counters).map(|_| Counter::default()).collect(),
        next_step: AtomicU64::new(0),
        start: Instant::now(),
    });
    let mut workers: JoinSet<_> =
        (0..plan.in_flight).map(|index| Worker::new(run.clone(), index).work()).collect();
    let (mut operations, mut latencies) = (0, latency_histogram());
    while let Some(outcome) = workers.join_next().await {
        let (its_operations, its_latencies) = outcome??;
        operations += its_operations;
        latencies += its_latencies;
    }
    let [p50, p99, p999] = [0.5, 0.99, 0.999]
        .map(|quantile| Duration::from_nanos(latencies.value_at_quantile(quantile)));
    Ok(Report { operations, elapsed: run.start.elapsed(), p50, p99, p999 })
}

struct Worker {
    run: Arc<Run>,
    index: u64,
    layout: Layout,
    random: SmallRng,
    writer: RowWriter,
    context: Context,
    /// How many rows this worker has added to the table or to its queue.
    added: u64,
}

impl Worker {
    fn new(run: Arc<Run>, index: u64) -> Self {
        let (shape, random) = (run.dataset.shape, SmallRng::seed_from_u64(run.id ^ index));
        let (layout, writer) = (shape.layout(), RowWriter::new(shape));
        Self { run, index, layout, random, writer, context: Context::default(), added: 0 }
    }

    async fn work(mut self) -> Result<(u64, Histogram<u64>)> {
        let plan = self.run.plan;
        let (mut operations, mut latencies) = (0, latency_histogram());
        let mut began = Instant::now();
        loop {
            let step = self.run.next_step.fetch_add(1, SeqCst);
            if step >= plan.steps_min && began - self.run.start >= plan.duration {
                return Ok((operations, latencies));
            }
            let first = step % plan.steps_per_pass() * plan.rows_per_step;
            operations += self.step(first..plan.rows.min(first + plan.rows_per_step)).await?;
            let ended = Instant::now();
            latencies += (ended - began).as_nanos() as u64;
            began = ended;
            // An embedded database may answer without ever letting another task run.
            if step.is_multiple_of(STEPS_BETWEEN_YIELDS) {
                tokio::task::yield_now().await;
                began = Instant::now();
            }
        }
    }

    /// Takes the step that covers `positions` of a pass, and returns what it counts for.
    async fn step(&mut self, positions: Range<u64>) -> Result<u64> {
        let (row, count) = (self.pick(positions.start), positions.end - positions.start);
        let columns = 0..self.layout.columns;
        match self.run.plan.operation {
            Operation::Load => return self.load(positions).await.map(|()| count),
            Operation::Scan => {
                self.read(positions, columns, Filter::PassAll, false).await?;
                return Ok(count);
            }
            Operation::ColumnScan => {
                // A pattern is how Google's clients and `cbt` ask for a column by name.
                let column = columns.end / 2;
                let filter = Filter::QualifierRegex(Bytes::from_static(qualifier(column)));
                self.read(positions, column..column + 1, filter, false).await?;
                return Ok(count);
            }
            Operation::Write => self.write(row).await,
            Operation::Read => self.read(row..row + 1, columns, Filter::PassAll, false).await,
            Operation::ColumnRead => self.read_any_column(row).await,
            Operation::Range => {
                let rows = self.rows_from(row, self.run.plan.rows_per_step);
                self.read(rows, columns, Filter::PassAll, false).await
            }
            Operation::Update => self.update(row).await,
            Operation::Increment => self.increment(row).await,
            Operation::Queue => self.pass_through_queue().await,
            Operation::ReadOrUpdate(percent) => match self.chance(percent) {
                true => self.update(row).await,
                false => self.read_newest(row..row + 1).await,
            },
            Operation::RecentReadOrInsert => match self.chance(YCSB_INSERT_PERCENT) {
                true => self.insert().await,
                false => self.read_recent().await,
            },
            Operation::RangeOrInsert => match self.chance(YCSB_INSERT_PERCENT) {
                true => self.insert().await,
                false => {
                    let length = self.random.random_range(1..=YCSB_RANGE_ROWS_MAX);
                    self.read_newest(self.rows_from(row, length)).await
                }
            },
            Operation::ReadThenUpdate => {
                self.read_newest(row..row + 1).await?;
                if self.chance(50) { self.update(row).await } else { Ok(()) }
            }
        }?;
        Ok(1)
    }

    fn pick(&mut self, position: u64) -> u64 {
        self.run.picker.row(position, &mut self.random)
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.random.random_ratio(percent, 100)
    }

    /// `length` rows that start at `row`, or earlier if the plan's rows end too soon.
    fn rows_from(&self, row: u64, length: u64) -> Range<u64> {
        let end = self.run.plan.rows.min(row + length);
        end.saturating_sub(length)..end
    }

    async fn load(&mut self, positions: Range<u64>) -> Result<()> {
        self.writer.reserve(positions.end - positions.start);
        let batch: Vec<_> = positions
            .map(|position| {
                let row = self.pick(position);
                self.writer.whole_row(&key(row), row)
            })
            .collect();
        Ok(self.run.table.apply_batch(batch).await?.into_iter().collect::<Result<(), _>>()?)
    }

    async fn write(&mut self, row: u64) -> Result<()> {
        Ok(self.run.table.apply(self.writer.whole_row(&key(row), row)).await?)
    }

    async fn update(&mut self, row: u64) -> Result<()> {
        let column = self.random.random_range(0..self.layout.columns);
        let cell = self.writer.cell(row, column, since_epoch().as_millis() as Timestamp * TICK);
        Ok(self.run.table.apply(RowMutation::new(key(row)).with(cell)).await?)
    }

    /// The row of this worker's `nth` insert. Workers take turns past the end of the dataset.
    fn inserted_row(&self, nth: u64) -> u64 {
        self.run.dataset.rows + nth * self.run.plan.in_flight + self.index
    }

    async fn insert(&mut self) -> Result<()> {
        self.write(self.inserted_row(self.added)).await?;
        self.added += 1;
        Ok(())
    }

    /// Reads by recency: this worker's inserts, which it knows are there, then the loaded rows.
    async fn read_recent(&mut self) -> Result<()> {
        let age = self.run.picker.rank(&mut self.random);
        let row = match self.added.checked_sub(age + 1) {
            Some(nth) => self.inserted_row(nth),
            None => self.run.dataset.rows - 1 - (age - self.added),
        };
        self.read_newest(row..row + 1).await
    }

    async fn increment(&self, number: u64) -> Result<()> {
        let Run { table, id, counters, .. } = &*self.run;
        let counter = &counters[number as usize];
        counter.sent.fetch_add(1, SeqCst);
        let least = counter.answered.load(SeqCst) + 1;
        let key = [&b"n"[..], &id.to_be_bytes(), &number.to_be_bytes()].concat();
        let sum = table.increment(key, FAMILY, Bytes::from_static(qualifier(0)), 1).await?;
        counter.answered.fetch_add(1, SeqCst);
        let possible = least..=counter.sent.load(SeqCst);
        ensure!(
            possible.contains(&sum.cast_unsigned()),
            "wrong answer for counter {number}: {sum} is not within {possible:?}"
        );
        Ok(())
    }

    /// Each worker has a queue, so it knows the head. To find it, the server must get past all the
    /// rows deleted before.
    async fn pass_through_queue(&mut self) -> Result<()> {
        let prefix = &[&b"q"[..], &self.run.id.to_be_bytes(), &self.index.to_be_bytes()].concat();
        let item = self.added;
        let key = [prefix, &key(item)[..]].concat();
        self.run.table.apply(self.writer.whole_row(&key, item)).await?;
        self.added += 1;
        let columns = 0..self.layout.columns;
        let head = Expected { prefix, rows: item..item + 1, columns, newest_only: false };
        self.check(Query::prefix(prefix).limit(1), head).await?;
        Ok(self.run.table.apply(RowMutation::new(key).delete_row()).await?)
    }

    async fn read_any_column(&mut self, row: u64) -> Result<()> {
        let column = self.random.random_range(0..self.layout.columns);
        let only = ByteRange::new(*qualifier(column)..=*qualifier(column));
        let filter = Filter::Chain(vec![Filter::ColumnRange(FAMILY.into(), only), NEWEST]);
        self.read(row..row + 1, column..column + 1, filter, true).await
    }

    async fn read_newest(&self, rows: Range<u64>) -> Result<()> {
        self.read(rows, 0..self.layout.columns, NEWEST, true).await
    }

    async fn read(
        &self,
        rows: Range<u64>,
        columns: Range<usize>,
        filter: Filter,
        newest_only: bool,
    ) -> Result<()> {
        let query = match rows.end - rows.start {
            1 => Query::keys([key(rows.start)]),
            _ => Query::range(key(rows.start)..key(rows.end)),
        };
        self.check(query.filter(filter), Expected { prefix: b"", rows, columns, newest_only }).await
    }

    async fn check(&self, query: Query, expected: Expected<'_>) -> Result<()> {
        let mut stream = self.run.service.read(&self.context, self.run.table.name(), query).await?;
        let mut checker = Checker::new(expected, self.layout);
        while stream.fill(&mut checker).await? == Progress::More {}
        checker.finish()
    }
}
