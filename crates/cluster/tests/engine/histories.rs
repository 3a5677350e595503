//! Random histories of writes, reads, flushes, compactions, splits, restarts, power cuts, clock
//! steps and schema changes. After each step the node must agree with the [`Oracle`].
//!
//! `EBLA_SEEDS=1000..2000` picks other seeds than the usual ones.

use std::time::Duration;

use bytes::Bytes;
use ebla_model::{
    Aggregate, ByteRange, Codec, ConditionalMutation, DeleteEnd, DeleteSpan, ErrorKind, Family,
    FamilyName, Filter, GcRule, LocalityGroup, ModifyRule, Mutation, Query, Result, RowMutation,
    RowSet, Schema, SchemaChange, Service, TimeRange, Timestamp, WriteTime,
};

use crate::harness::{Db, SECOND, options};
use crate::oracle::Oracle;

const SEEDS: &str = "0..100";
const STEPS: usize = 250;

#[derive(Debug)]
enum Change {
    Batch(Vec<RowMutation>),
    Conditional(ConditionalMutation),
    Modify(Bytes, Vec<ModifyRule>),
    Alter(Vec<SchemaChange>),
    DropRows(Bytes),
    Flush,
    Compact,
    Split(Bytes),
}

/// Draws from small sets, so that steps collide. Their sizes vary with the seed.
struct Chance {
    random: fastrand::Rng,
    keys: u32,
    qualifiers: u32,
    now: Timestamp,
}

impl Chance {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn some<T>(&mut self, most: usize, make: impl Fn(&mut Self) -> T) -> Vec<T> {
        (0..self.random.usize(1..=most)).map(|_| make(self)).collect()
    }

    /// Keys are prefixes of each other, and some hold the lowest and the highest byte.
    fn key(&mut self) -> Bytes {
        let digits = format!("{:o}", self.random.u32(..self.keys)).into_bytes();
        digits.into_iter().map(|digit| b"abc\0\xffdef"[usize::from(digit - b'0')]).collect()
    }

    fn qualifier(&mut self) -> Bytes {
        let number = self.random.u32(..self.qualifiers);
        if number == 0 { Bytes::new() } else { number.to_string().into() }
    }

    fn family(&mut self) -> FamilyName {
        self.pick(&["f", "f", "g", "h"]).into()
    }

    fn timestamp(&mut self) -> Timestamp {
        (self.now / SECOND + self.random.i64(-8..3)) * SECOND
    }

    fn value(&mut self) -> Bytes {
        let length = self.pick(&[0, 3, 8, 8, 8, 40, 300]);
        vec![self.random.u8(b'a'..=b'z'); length].into()
    }

    fn span(&mut self) -> DeleteSpan {
        let start = if self.random.bool() { 0 } else { self.timestamp() };
        let end = DeleteEnd::Before(self.timestamp().max(start + SECOND));
        DeleteSpan {
            start,
            end: self.pick(&[end, end, DeleteEnd::Unbounded, DeleteEnd::ThroughNow]),
        }
    }

    fn mutation(&mut self) -> Mutation {
        let (family, qualifier, time) =
            (self.family(), self.qualifier(), WriteTime::Exact(self.timestamp()));
        let any_family = if self.random.u8(..4) == 0 { "sum".into() } else { family.clone() };
        match self.random.u8(..40) {
            0 => Mutation::DeleteRow { span: self.span() },
            1 => Mutation::DeleteFamily { family: any_family, span: self.span() },
            2..8 => Mutation::DeleteColumn { family: any_family, qualifier, span: self.span() },
            8..13 => Mutation::Aggregate {
                family: "sum".into(),
                qualifier,
                time,
                input: Some(self.random.i64(-9..9).into()),
            },
            13..16 => {
                Mutation::Set { family, qualifier, time: WriteTime::Server, value: self.value() }
            }
            _ => Mutation::Set { family, qualifier, time, value: self.value() },
        }
    }

    fn row_mutation(&mut self, with_tokens: bool) -> RowMutation {
        let most = self.pick(&[1, 3, 30]);
        let request = match self.random.u8(..10) {
            0 => RowMutation::new(self.key()).delete_row(),
            _ => RowMutation {
                mutations: self.some(most, Self::mutation),
                ..RowMutation::new(self.key())
            },
        };
        if with_tokens && self.random.u8(..8) == 0 {
            request.idempotent([self.random.u8(..2); 8])
        } else {
            request
        }
    }

    fn rule(&mut self) -> GcRule {
        let count = GcRule::MaxVersions(self.random.u32(1..4));
        let age = GcRule::MaxAge(Duration::from_secs(self.random.u64(2..12)));
        match self.random.u8(..7) {
            0 => GcRule::KeepAll,
            1 | 2 => count,
            3 => age,
            4 => GcRule::Union(vec![count, age]),
            5 => GcRule::Intersection(vec![count, age]),
            _ => GcRule::Union(vec![GcRule::Intersection(vec![count, age]), self.rule()]),
        }
    }

    fn group(&mut self) -> LocalityGroup {
        LocalityGroup {
            codec: self.pick(&[Codec::Auto, Codec::None, Codec::Lz4, Codec::Zstd]),
            block_bytes: self.pick(&[64, 200, 4096]),
            bloom_filter: self.random.bool(),
            in_memory: self.random.bool(),
        }
    }

    fn schema(&mut self) -> Schema {
        let sum = Family { gc_rule: self.rule(), ..Family::aggregating(Aggregate::Sum) };
        Schema::default()
            .with_family("f", Family::new(self.rule()))
            .with_family("g", Family::new(self.rule()))
            .with_family("h", Family::new(self.rule()).in_group("f"))
            .with_family("sum", sum)
            .with_group("f", self.group())
            .with_group("g", self.group())
    }

    fn schema_changes(&mut self) -> Vec<SchemaChange> {
        let family = self.family();
        match self.random.u8(..8) {
            0 => vec![
                SchemaChange::DropFamily(family.clone()),
                SchemaChange::CreateFamily(family, Family::new(self.rule())),
            ],
            1 => {
                let group = self.family();
                vec![
                    SchemaChange::MoveFamily(family, Some(group.clone())),
                    SchemaChange::SetGroup(group, self.group()),
                ]
            }
            2 => vec![SchemaChange::SetGcRule("sum".into(), self.rule())],
            _ => vec![SchemaChange::SetGcRule(family, self.rule())],
        }
    }

    fn filter(&mut self) -> Filter {
        match self.random.u8(..10) {
            0 => Filter::CellsPerColumnLimit(self.random.u32(1..3)),
            1 => Filter::CellsPerRowLimit(self.random.u32(1..5)),
            2 => Filter::TimeRange(TimeRange {
                start: self.timestamp(),
                end: Some(self.timestamp()),
            }),
            3 | 4 => Filter::ColumnRange(
                self.family(),
                ByteRange::new(self.qualifier()..=self.qualifier()),
            ),
            5 => Filter::Chain(vec![self.filter(), self.filter()]),
            6 => Filter::Condition {
                predicate: self.filter().into(),
                then: self.filter().into(),
                otherwise: self.filter().into(),
            },
            _ => Filter::PassAll,
        }
    }

    fn query(&mut self) -> Query {
        let range = |chance: &mut Self| {
            let (a, b) = (chance.key(), chance.key());
            ByteRange::new(a.clone().min(b.clone())..=a.max(b))
        };
        let rows = match self.random.u8(..4) {
            0 => RowSet::all(),
            1 => RowSet { keys: vec![self.key()], ranges: Vec::new() },
            2 => RowSet { keys: Vec::new(), ranges: vec![range(self)] },
            _ => RowSet { keys: self.some(6, Self::key), ranges: self.some(2, range) },
        };
        let limit = self.random.bool().then(|| self.random.u64(1..6));
        Query { filter: self.filter(), limit, reversed: self.random.bool(), ..Query::new(rows) }
    }

    /// A change that may be cut short touches each row once and brings no token, so that each row
    /// can be told afterwards to have taken it or not.
    fn change(&mut self, is_certain: bool) -> Change {
        let rule = |chance: &mut Self| match chance.random.bool() {
            true => ModifyRule::increment(&chance.family(), chance.qualifier(), 3),
            false => ModifyRule::append(&chance.family(), chance.qualifier(), "four"),
        };
        match self.random.u8(..60) {
            0..4 => Change::Alter(self.schema_changes()),
            4 => Change::DropRows(self.key()),
            5 => Change::Compact,
            6 => Change::Split(self.key()),
            7..17 => Change::Flush,
            17..22 => Change::Modify(self.key(), self.some(3, rule)),
            22..26 => Change::Conditional(ConditionalMutation {
                key: self.key(),
                predicate: self.filter(),
                if_matched: self.some(3, Self::mutation),
                otherwise: self.some(2, Self::mutation).split_off(1),
            }),
            26 => {
                Change::Batch((0..40).map(|_| RowMutation::new(self.key()).delete_row()).collect())
            }
            _ if is_certain => Change::Batch(self.some(8, |chance| chance.row_mutation(true))),
            _ => Change::Batch(vec![self.row_mutation(false)]),
        }
    }
}

/// Makes `change` on both sides. The oracle takes it even if the node reports an error.
async fn make(change: Change, db: &Db, oracle: &mut Oracle) -> Result<()> {
    let (node, context, table) = (&db.node, &db.context, &db.table);
    match change {
        Change::Batch(batch) => {
            batch.iter().for_each(|request| oracle.apply(request));
            node.mutate_rows(context, table, batch).await?.into_iter().collect::<Result<()>>()?;
        }
        Change::Conditional(request) => {
            let matches = oracle.matches(&request.key, &request.predicate);
            let chosen = if matches { &request.if_matched } else { &request.otherwise };
            chosen.iter().for_each(|mutation| oracle.mutate(&request.key, mutation));
            assert_eq!(node.check_and_mutate(context, table, request).await?, matches);
        }
        Change::Modify(key, rules) => match (
            oracle.modify(&key, &rules),
            node.read_modify_write(context, table, key, rules).await,
        ) {
            (None, Err(error)) if error.kind() == ErrorKind::FailedPrecondition => {}
            (expected, row) => assert_eq!(Some(row?), expected),
        },
        Change::Alter(changes) => {
            oracle.alter(&changes);
            node.alter_table(context, table, changes).await?;
        }
        Change::DropRows(prefix) => {
            oracle.drop_rows(&prefix);
            node.drop_rows(context, table, prefix).await?;
        }
        Change::Flush => node.flush(table).await?,
        Change::Compact => node.compact(context, table).await?,
        Change::Split(key) => node.split(context, table, key).await?,
    }
    Ok(())
}

/// Cuts the power somewhere within `change`. Each row must then be as before it or as after it.
async fn interrupt(change: Change, changes_left: u64, db: &mut Db, oracle: &mut Oracle) {
    let before = oracle.clone();
    db.disk.fail_after(changes_left);
    let outcome = tokio::time::timeout(Duration::from_secs(2), make(change, db, oracle)).await;
    db.crash().await;
    if matches!(outcome, Ok(Ok(()))) {
        return;
    }
    if *db.node.schema(&db.context, &db.table).await.unwrap() != oracle.schema {
        *oracle = before.clone();
    }
    for key in before.rows.keys().chain(oracle.rows.keys()).cloned().collect::<Vec<_>>() {
        let query = Query::keys([key.clone()]);
        if db.read(query.clone()).await == before.read(&query) {
            oracle.restore_row(&key, &before);
        }
    }
}

/// Sets the clock back, after a write to each tablet has told it the time.
async fn step_back(db: &Db, microseconds: Timestamp) {
    for key in [Bytes::from_static(&[0])].into_iter().chain(db.tablets().await.0) {
        db.apply(RowMutation::new(key).delete_column("f", "unused")).await;
    }
    db.set_time(db.time() - microseconds);
}

async fn run(seed: u64) {
    let mut chance =
        Chance { random: fastrand::Rng::with_seed(seed), keys: 0, qualifiers: 0, now: 0 };
    (chance.keys, chance.qualifiers) = (chance.pick(&[1, 3, 12, 70]), chance.pick(&[1, 3, 25]));
    let mut oracle = Oracle::new(chance.schema());
    let mut db =
        Db::with(seed, options(chance.pick(&[4 << 10, 1 << 20])), oracle.schema.clone()).await;
    for step in 0..STEPS {
        chance.now = db.time();
        oracle.see_time(db.time());
        let kind = chance.random.u8(..100);
        match kind {
            0 => db.restart().await,
            1..3 => db.crash_and_check().await,
            3..7 => {
                interrupt(chance.change(false), chance.random.u64(..12), &mut db, &mut oracle).await
            }
            7 => step_back(&db, chance.random.i64(1..5 * SECOND)).await,
            8..20 => db.wait(chance.random.i64(1..3)).await,
            _ => make(chance.change(true), &db, &mut oracle).await.unwrap(),
        }
        oracle.see_time(db.time());
        // Reads make a tablet's time durable, so some steps must go without.
        for query in [chance.query(), Query::all()].into_iter().take(chance.pick(&[0, 1, 1, 2])) {
            assert_eq!(
                db.read(query.clone()).await,
                oracle.read(&query),
                "seed {seed}, step {step}, {query:?}"
            );
        }
    }
    assert_eq!(db.read(Query::all()).await, oracle.read(&Query::all()), "seed {seed}");
}

#[test]
fn a_node_agrees_with_a_plain_map() {
    let seeds = std::env::var("EBLA_SEEDS").unwrap_or(SEEDS.into());
    let (first, past) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..past.parse().unwrap() {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_time().start_paused(true).build().unwrap();
        let outcome = runtime.block_on(runtime.spawn(run(seed)));
        assert!(outcome.is_ok(), "replay this with EBLA_SEEDS={seed}..{}", seed + 1);
    }
}
