//! What a table means, said as plainly as possible: a map, from which garbage goes at once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use ebla_model::{
    AggregateInput, Cell, DeleteEnd, DeleteSpan, Filter, GcRule, Modification, ModifyRule,
    Mutation, Query, Row, RowMutation, Schema, SchemaChange, Timestamp, WriteTime,
};

type Place = (String, Bytes, Reverse<Timestamp>);
type Cells = BTreeMap<Place, Vec<u8>>;

#[derive(Clone, Default)]
pub(crate) struct Oracle {
    pub(crate) schema: Schema,
    pub(crate) rows: BTreeMap<Bytes, Cells>,
    tokens: BTreeSet<(Bytes, Bytes)>,
    now: Timestamp,
}

fn collects(rule: &GcRule, rank: u32, age: i64) -> bool {
    match rule {
        GcRule::KeepAll => false,
        GcRule::MaxVersions(versions) => rank > *versions,
        GcRule::MaxAge(limit) => age > limit.as_micros() as i64,
        GcRule::Union(rules) => rules.iter().any(|rule| collects(rule, rank, age)),
        GcRule::Intersection(rules) => rules.iter().all(|rule| collects(rule, rank, age)),
    }
}

/// Keeps the cells for which `keep` holds, given each one's rank in its column, from 1.
fn retain_ranked(cells: &mut Cells, keep: impl Fn(&Place, u32) -> bool) {
    let mut ranks = BTreeMap::new();
    cells.retain(|place, _| {
        let rank = ranks.entry((place.0.clone(), place.1.clone())).or_insert(0);
        *rank += 1;
        keep(place, *rank)
    });
}

fn filtered(mut cells: Cells, filter: &Filter) -> Cells {
    match filter {
        Filter::PassAll => {}
        Filter::Chain(members) => cells = members.iter().fold(cells, filtered),
        Filter::CellsPerColumnLimit(limit) => retain_ranked(&mut cells, |_, rank| rank <= *limit),
        Filter::CellsPerRowLimit(limit) => {
            cells = cells.into_iter().take(*limit as usize).collect()
        }
        Filter::TimeRange(range) => cells.retain(|place, _| range.contains(place.2.0)),
        Filter::ColumnRange(family, range) => {
            cells.retain(|place, _| place.0 == *family && range.half_open().contains(&place.1));
        }
        Filter::Condition { predicate, then, otherwise } => {
            let matched = !filtered(cells.clone(), predicate).is_empty();
            cells = filtered(cells, if matched { then } else { otherwise });
        }
        other => unreachable!("histories do not use {other:?}"),
    }
    cells
}

fn to_row(key: &[u8], cells: &Cells) -> Row {
    let mut row = Row::new(key);
    for ((family, qualifier, Reverse(timestamp)), value) in cells {
        row.push(Cell { family, qualifier, timestamp: *timestamp, value, label: None });
    }
    row
}

impl Oracle {
    pub(crate) fn new(schema: Schema) -> Self {
        Self { schema, ..Self::default() }
    }

    /// The table's time follows the wall clock, but never back.
    pub(crate) fn see_time(&mut self, wall_time: Timestamp) {
        self.now = self.now.max(wall_time);
        self.collect_all();
    }

    fn collect_all(&mut self) {
        self.rows.keys().cloned().collect::<Vec<_>>().iter().for_each(|key| self.collect(key));
    }

    fn collect(&mut self, key: &Bytes) {
        let cells = self.rows.entry(key.clone()).or_default();
        retain_ranked(cells, |(family, _, Reverse(timestamp)), rank| {
            let family = self.schema.families.get(family.as_str());
            family.is_some_and(|family| !collects(&family.gc_rule, rank, self.now - timestamp))
        });
        if cells.is_empty() {
            self.rows.remove(key);
        }
    }

    pub(crate) fn alter(&mut self, changes: &[SchemaChange]) {
        for change in changes {
            self.schema = self.schema.changed(std::slice::from_ref(change)).unwrap();
            self.collect_all();
        }
    }

    pub(crate) fn drop_rows(&mut self, prefix: &[u8]) {
        self.rows.retain(|key, _| !key.starts_with(prefix));
    }

    pub(crate) fn restore_row(&mut self, key: &Bytes, from: &Self) {
        self.rows.remove(key);
        self.rows.extend(from.rows.get(key).map(|cells| (key.clone(), cells.clone())));
    }

    pub(crate) fn apply(&mut self, request: &RowMutation) {
        let token = request.idempotency.as_ref().map(|idempotency| idempotency.token.clone());
        if token.is_none_or(|token| self.tokens.insert((request.key.clone(), token))) {
            request.mutations.iter().for_each(|mutation| self.mutate(&request.key, mutation));
        }
    }

    pub(crate) fn mutate(&mut self, key: &Bytes, mutation: &Mutation) {
        let (now, cells) = (self.now, self.rows.entry(key.clone()).or_default());
        let place = |family: &str, qualifier: &Bytes, time: &WriteTime| {
            let timestamp = if let WriteTime::Exact(timestamp) = time { *timestamp } else { now };
            (family.to_owned(), qualifier.clone(), Reverse(timestamp))
        };
        let covers = |span: &DeleteSpan, (_, _, Reverse(timestamp)): &Place| {
            span.start <= *timestamp
                && match span.end {
                    DeleteEnd::Unbounded => true,
                    DeleteEnd::Before(end) => *timestamp < end,
                    DeleteEnd::ThroughNow => *timestamp <= now,
                }
        };
        match mutation {
            Mutation::Set { family, qualifier, time, value } => {
                cells.insert(place(family, qualifier, time), value.to_vec());
            }
            Mutation::Aggregate { family, qualifier, time, input } => {
                let Some(AggregateInput::Number(input)) = input else { panic!("only sums") };
                let sum = cells.entry(place(family, qualifier, time)).or_insert(vec![0; 8]);
                *sum =
                    (i64::from_be_bytes(sum[..].try_into().unwrap()) + input).to_be_bytes().into();
            }
            Mutation::DeleteColumn { family, qualifier, span } => {
                cells.retain(|place, _| {
                    !(place.0 == *family && place.1 == qualifier && covers(span, place))
                });
            }
            Mutation::DeleteFamily { family, span } => {
                cells.retain(|place, _| !(place.0 == *family && covers(span, place)));
            }
            Mutation::DeleteRow { span } => cells.retain(|place, _| !covers(span, place)),
        }
        self.collect(key);
    }

    pub(crate) fn matches(&self, key: &Bytes, predicate: &Filter) -> bool {
        self.rows.get(key).is_some_and(|cells| !filtered(cells.clone(), predicate).is_empty())
    }

    /// The new cells, or `None` if an increment meets a value that is no number.
    pub(crate) fn modify(&mut self, key: &Bytes, rules: &[ModifyRule]) -> Option<Row> {
        let (mut cells, mut changed) =
            (self.rows.get(key).cloned().unwrap_or_default(), Cells::new());
        for ModifyRule { family, qualifier, modification } in rules {
            let newest = cells.iter().find(|(place, _)| place.0 == *family && place.1 == qualifier);
            let timestamp = newest.map_or(self.now, |(place, _)| place.2.0.max(self.now));
            let value = match (modification, newest.map(|(_, value)| &value[..])) {
                (Modification::Append(suffix), value) => {
                    [value.unwrap_or_default(), suffix].concat()
                }
                (Modification::Increment(amount), value) => {
                    let number = i64::from_be_bytes(value.unwrap_or(&[0; 8]).try_into().ok()?);
                    number.wrapping_add(*amount).to_be_bytes().into()
                }
            };
            let place = (family.to_string(), qualifier.clone(), Reverse(timestamp));
            changed.insert(place.clone(), value.clone());
            cells.insert(place, value);
        }
        self.rows.insert(key.clone(), cells);
        self.collect(key);
        Some(to_row(key, &changed))
    }

    pub(crate) fn read(&self, query: &Query) -> Vec<Row> {
        let is_wanted = |key: &Bytes| {
            query.rows.keys.contains(key)
                || query.rows.ranges.iter().any(|range| range.rows().unwrap().contains(key))
        };
        let wanted = self.rows.iter().filter(|(key, _)| is_wanted(key));
        let rows = wanted.map(|(key, cells)| to_row(key, &filtered(cells.clone(), &query.filter)));
        let mut rows: Vec<_> = rows.filter(|row| row.cells().len() > 0).collect();
        if query.reversed {
            rows.reverse();
        }
        rows.truncate(query.limit.map_or(usize::MAX, |limit| limit as usize));
        rows
    }
}
