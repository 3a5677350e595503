//! One node of the fake cluster, as its callers see it.

use std::collections::VecDeque;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use bytes::Bytes;
use ebla_model::{
    Address, Cell, ConditionalMutation, Context, Error, ErrorKind, Filter, InstanceName, KeyRange,
    KeySample, Location, ModifyRule, Mutation, Progress, Query, ReadStats, Reply, Result, Row,
    RowMutation, RowSink, RowStream, Schema, SchemaChange, Service, TableName, successor,
};

use super::{Cluster, Health, LATENCY, State, TABLE, pass};

#[derive(Clone)]
pub(super) struct Node {
    pub(super) cluster: Cluster,
    pub(super) address: Address,
}

impl Node {
    fn failure(&self, kind: ErrorKind, what: &str) -> Error {
        Error::new(kind, format!("{} {what}", self.address))
    }

    fn health(&self) -> Health {
        self.cluster.state().health.get(&self.address).copied().unwrap_or(Health::Up)
    }

    /// Waits until a call has reached the node, and the node runs.
    async fn arrive(&self, kind: &'static str) -> Result<()> {
        self.cluster.state().calls.push((kind, self.address.clone()));
        tokio::time::sleep(LATENCY).await;
        while self.health() == Health::Paused {
            pass(20).await;
        }
        let is_dead = self.health() == Health::Dead;
        let state = &mut *self.cluster.state();
        if is_dead || state.rng.f64() < state.faults.refusal {
            return Err(self.failure(ErrorKind::Unavailable, "refuses the call"));
        }
        Ok(())
    }

    fn call<'a, T>(
        &'a self,
        kind: &'static str,
        act: impl FnOnce(&mut State) -> Result<T> + Send + 'a,
    ) -> Reply<'a, T> {
        Box::pin(async move {
            self.arrive(kind).await?;
            let state = &mut *self.cluster.state();
            let reply = act(state);
            if state.rng.f64() < state.faults.lost_reply {
                return Err(self.failure(ErrorKind::Unknown, "lost its reply"));
            }
            reply
        })
    }

    fn check_owner(&self, owner: &Option<Address>) -> Result<()> {
        match owner {
            Some(owner) if *owner == self.address => Ok(()),
            _ => Err(self.failure(ErrorKind::Unavailable, "does not serve these rows")),
        }
    }

    fn check_serves(&self, state: &State, key: &Bytes) -> Result<()> {
        self.check_owner(state.tablets.range::<Bytes, _>(..=key).next_back().unwrap().1)
    }

    fn append(&self, state: &mut State, key: &Bytes, mutations: &[Mutation]) -> Result<()> {
        self.check_serves(state, key)?;
        for mutation in mutations {
            if let Mutation::Set { value, .. } = mutation {
                state.rows.entry(key.clone()).or_default().push(value.clone());
            }
        }
        Ok(())
    }
}

impl Service for Node {
    fn read<'a>(
        &'a self,
        context: &'a Context,
        _: &'a TableName,
        query: Query,
    ) -> Reply<'a, Box<dyn RowStream>> {
        assert!(context.is_direct);
        let opened = self.call("read", move |state| {
            state.enabled_schema()?;
            let ranges = query.rows.to_ranges()?;
            query.filter.check().map(|()| (ranges, query))
        });
        Box::pin(async move {
            let (mut ranges, query) = opened.await?;
            if !query.reversed {
                ranges.reverse();
            }
            self.cluster.state().open_streams += 1;
            let (node, cells, stats) = (self.clone(), VecDeque::new(), ReadStats::default());
            Ok(Box::new(Stream { node, query, ranges, cells, skipped: None, stats }) as _)
        })
    }

    fn mutate_row<'a>(
        &'a self,
        context: &'a Context,
        _: &'a TableName,
        entry: RowMutation,
    ) -> Reply<'a, ()> {
        assert!(context.is_direct);
        self.call("mutate_row", move |state| {
            entry.check(state.enabled_schema()?, &context.writable)?;
            self.append(state, &entry.key, &entry.mutations)
        })
    }

    fn mutate_rows<'a>(
        &'a self,
        context: &'a Context,
        _: &'a TableName,
        batch: Vec<RowMutation>,
    ) -> Reply<'a, Vec<Result<()>>> {
        assert!(context.is_direct);
        self.call("mutate_rows", move |state| {
            let checks =
                RowMutation::check_batch(&batch, state.enabled_schema()?, &context.writable)?;
            let apply = |(entry, check): (&RowMutation, Result<()>)| {
                check?;
                if state.rng.f64() < state.faults.refusal {
                    return Err(self.failure(ErrorKind::Unavailable, "refuses the entry"));
                }
                self.append(state, &entry.key, &entry.mutations)
            };
            Ok(batch.iter().zip(checks).map(apply).collect())
        })
    }

    fn check_and_mutate<'a>(
        &'a self,
        _: &'a Context,
        _: &'a TableName,
        request: ConditionalMutation,
    ) -> Reply<'a, bool> {
        self.call("check_and_mutate", move |state| {
            let matches = state.rows.contains_key(&request.key);
            let mutations = if matches { &request.if_matched } else { &request.otherwise };
            self.append(state, &request.key, mutations).map(|()| matches)
        })
    }

    fn read_modify_write<'a>(
        &'a self,
        _: &'a Context,
        _: &'a TableName,
        key: Bytes,
        _: Vec<ModifyRule>,
    ) -> Reply<'a, Row> {
        self.call("read_modify_write", move |state| {
            self.check_serves(state, &key).map(|()| Row::new(&key))
        })
    }

    /// Takes the message for a key, and answers with its own address if it serves that.
    fn peer_call<'a>(&'a self, _: &'a Context, message: Bytes) -> Reply<'a, Bytes> {
        self.call("peer_call", move |state| {
            self.check_serves(state, &message).map(|()| self.address.to_string().into())
        })
    }

    fn members<'a>(&'a self, _: &'a Context) -> Reply<'a, Vec<Address>> {
        Box::pin(async {
            self.arrive("members").await?;
            Ok(self.cluster.state().members.clone())
        })
    }

    fn locate<'a>(
        &'a self,
        _: &'a Context,
        _: &'a TableName,
        key: Option<Bytes>,
    ) -> Reply<'a, Vec<Location>> {
        self.call("locate", move |state| state.locate(key.as_ref()))
    }

    fn create_table<'a>(
        &'a self,
        _: &'a Context,
        _: &'a TableName,
        schema: Schema,
        _: Vec<Bytes>,
    ) -> Reply<'a, Arc<Schema>> {
        self.call("create_table", |state| Ok(Arc::new(state.schema.insert(schema).clone())))
    }

    fn schema<'a>(&'a self, _: &'a Context, _: &'a TableName) -> Reply<'a, Arc<Schema>> {
        self.call("schema", |state| state.schema().cloned().map(Arc::new))
    }

    fn list_tables<'a>(&'a self, _: &'a Context, _: &'a InstanceName) -> Reply<'a, Vec<TableName>> {
        self.call("list_tables", |state| Ok(state.schema.iter().map(|_| TABLE.clone()).collect()))
    }

    fn alter_table<'a>(
        &'a self,
        _: &'a Context,
        _: &'a TableName,
        changes: Vec<SchemaChange>,
    ) -> Reply<'a, Arc<Schema>> {
        self.call("alter_table", move |state| {
            let schema = state.schema()?.changed(&changes)?;
            Ok(Arc::new(state.schema.insert(schema).clone()))
        })
    }

    fn delete_table<'a>(&'a self, _: &'a Context, _: &'a TableName) -> Reply<'a, ()> {
        self.call("delete_table", |state| {
            state.schema().map(drop).inspect(|()| state.schema = None)
        })
    }

    fn drop_rows<'a>(&'a self, _: &'a Context, _: &'a TableName, prefix: Bytes) -> Reply<'a, ()> {
        self.call("drop_rows", move |state| {
            state.rows.retain(|key, _| !key.starts_with(&prefix));
            Ok(())
        })
    }

    /// Takes a minute.
    fn compact<'a>(&'a self, _: &'a Context, _: &'a TableName) -> Reply<'a, ()> {
        Box::pin(async {
            self.arrive("compact").await?;
            pass(60_000).await;
            Ok(())
        })
    }

    /// Takes a minute.
    fn sample_keys<'a>(&'a self, _: &'a Context, _: &'a TableName) -> Reply<'a, Vec<KeySample>> {
        Box::pin(async {
            self.arrive("sample_keys").await?;
            pass(60_000).await;
            Ok(vec![KeySample { key: Bytes::new(), offset_bytes: 0 }])
        })
    }
}

/// A read, in which a `RowKeyRegex` stands for "the key ends with this".
struct Stream {
    node: Node,
    query: Query,
    /// What is left, with the next range last.
    ranges: Vec<KeyRange>,
    /// What is left of the row that is open.
    cells: VecDeque<Bytes>,
    skipped: Option<Bytes>,
    stats: ReadStats,
}

impl Stream {
    /// Passes one row, or what is left of a range in one tablet.
    fn step(&mut self, state: &State, sink: &mut dyn RowSink) -> Result<()> {
        let (range, reversed) = (self.ranges.last().unwrap().clone(), self.query.reversed);
        let bound = |end: &Option<Bytes>| end.clone().map_or(Unbounded, Excluded);
        let start_max = if reversed { bound(&range.end) } else { Included(range.start.clone()) };
        let (start, owner) = state.tablets.range((Unbounded, start_max)).next_back().unwrap();
        self.node.check_owner(owner)?;
        let end = state.tablets.range(successor(start)..).next().map(|(end, _)| end.clone());
        let mut passed = range.intersection(&KeyRange { start: start.clone(), end });
        let mut rows = state.rows.range((Included(passed.start.clone()), bound(&passed.end)));
        if let Some((key, cells)) = if reversed { rows.next_back() } else { rows.next() } {
            match reversed {
                true => passed.start = key.clone(),
                false => passed.end = Some(successor(key)),
            }
            self.stats.rows_seen += 1;
            self.stats.cells_seen += cells.len() as u64;
            self.skipped = Some(key.clone()).filter(
                |key| matches!(&self.query.filter, Filter::RowKeyRegex(end) if !key.ends_with(end)),
            );
            if self.skipped.is_none() {
                sink.start_row(key);
                self.cells = cells.clone().into();
            }
        }
        self.ranges.pop();
        self.ranges.extend(range.without(&passed));
        Ok(())
    }

    fn is_done(&self) -> bool {
        let is_at_limit = self.query.limit == Some(self.stats.rows_returned);
        self.cells.is_empty() && (self.ranges.is_empty() || is_at_limit)
    }

    fn give(&mut self, state: &State, sink: &mut dyn RowSink) -> Result<()> {
        for steps in 0..state.fill_cells {
            if self.cells.is_empty() && !self.is_done() {
                match self.step(state, sink) {
                    Err(_) if steps > 0 => break,
                    outcome => outcome?,
                }
            }
            if let Some(value) = &self.cells.pop_front() {
                sink.cell(Cell { family: "f", qualifier: b"", timestamp: 0, value, label: None });
                self.stats.cells_returned += 1;
                if self.cells.is_empty() {
                    sink.end_row();
                    self.stats.rows_returned += 1;
                }
            }
        }
        Ok(())
    }
}

impl RowStream for Stream {
    fn fill<'a>(&'a mut self, sink: &'a mut dyn RowSink) -> Reply<'a, Progress> {
        Box::pin(async move {
            self.node.arrive("fill").await?;
            let cluster = self.node.cluster.clone();
            let state = &mut *cluster.state();
            self.give(state, sink)?;
            if state.rng.f64() < state.faults.void_fill {
                return Err(self.node.failure(ErrorKind::Unavailable, "voids its rows"));
            }
            Ok(if self.is_done() { Progress::Done } else { Progress::More })
        })
    }

    fn last_skipped_key(&self) -> Option<&[u8]> {
        self.skipped.as_deref()
    }

    fn stats(&self) -> ReadStats {
        self.stats
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.node.cluster.state().open_streams -= 1;
    }
}
