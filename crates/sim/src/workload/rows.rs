//! The calls that race on rows, each checked against the ledger.

use std::time::Duration;

use ebla_model::{
    ByteRange, ConditionalMutation, Context, Filter, ModifyRule, Query, Result, Row, RowMutation,
    Service,
};

use ebla_routing::Network;
use ebla_runtime::Runtime;
use futures_util::future::join_all;

use super::Workload;
use super::client::{Client, Fate};
use super::ledger::{ROWS, encode_list, key, list_of, row_of};
use crate::world::{Host, Link, Party};

impl Workload {
    pub(super) async fn use_rows(&self, writer: usize, end: Duration) {
        let world = &self.world;
        let pause = Duration::from_millis(100 << world.random(|random| random.u32(..4)));
        let mut client = Client::new(world, pause);
        while world.now() < end {
            let (kind, row) = world.random(|random| (random.u8(..12), random.usize(..ROWS)));
            _ = match kind {
                0..3 => self.append(&mut client, row).await,
                3 => self.swap(&mut client, row).await,
                4..6 => self.count(&mut client, writer).await,
                6 => self.add(&mut client, row, end).await,
                7..9 => self.read(&mut client, vec![row], Query::keys([key(row)])).await,
                9 => self.read_at_once(&mut client, row).await,
                _ => self.scan(&mut client).await,
            };
            if kind < 4 && world.now() < world.weather.lock().calm_from {
                self.ask_every_node(row).await;
            }
        }
    }

    /// A node that has lost a row and does not know it yet is rarely asked by chance.
    async fn ask_every_node(&self, row: usize) {
        let (world, before) = (&self.world, self.ledger.lock().known[row]);
        let deadline = Some(world.outside.now() + Duration::from_millis(50));
        let context = &Context { deadline, is_direct: true, ..Context::default() };
        let link = &Link { world: world.clone(), party: Party::Clients };
        let ask = |host: &Host| {
            let node = link.peer(&host.address).expect("a known address");
            async move {
                if let (mut rows, Ok(())) =
                    super::read(&*node, context, &self.table, Query::keys([key(row)])).await
                {
                    let found = rows.pop().unwrap_or_else(|| Row::new(&key(row)));
                    self.ledger.lock().see_row(row, &found, before);
                }
            }
        };
        join_all(world.hosts.iter().map(ask)).await;
    }

    /// Writes to every row and reads them all, trying again until `end`.
    pub(crate) async fn verify(&self, end: Duration) {
        let mut client = Client::patient(&self.world);
        let check_time = || {
            assert!(self.world.now() < end, "the database does not serve again");
            self.world.boot_if_all_have_stopped();
        };
        for row in 0..ROWS {
            while self.append(&mut client, row).await != Fate::Applied {
                check_time();
            }
        }
        while self.read(&mut client, (0..ROWS).collect(), Query::all()).await != Fate::Applied {
            check_time();
        }
        check_time();
    }

    async fn append(&self, client: &mut Client, row: usize) -> Fate {
        let (service, context) = client.next_call().await;
        let (number, before) = {
            let mut ledger = self.ledger.lock();
            (ledger.new_number(), ledger.known[row])
        };
        let rules = vec![ModifyRule::append("list", "", encode_list(&[number]))];
        let outcome = service.read_modify_write(&context, &self.table, key(row), rules).await;
        let (fate, mut ledger) = (client.fate(&outcome), self.ledger.lock());
        if let Ok(found) = outcome {
            let list = list_of(&found);
            assert_eq!(list.last(), Some(&number));
            ledger.see_list(row, &list, before.list + 1);
        } else if fate == Fate::Refused {
            ledger.refuse_number(row, number);
        }
        fate
    }

    /// Appends by writing a whole list, at the server's time, if the row still has the one known.
    async fn swap(&self, client: &mut Client, row: usize) -> Fate {
        let (service, context) = client.next_call().await;
        let (number, before, old) = {
            let mut ledger = self.ledger.lock();
            (ledger.new_number(), ledger.known[row], ledger.known_list(row))
        };
        if old.is_empty() {
            return Fate::Refused;
        }
        let (expected, new) = (encode_list(&old), [&old[..], &[number]].concat());
        let is_unchanged = Filter::ValueRange(ByteRange::new(expected.clone()..=expected));
        let request = ConditionalMutation {
            key: key(row),
            predicate: Filter::Chain(vec![Filter::FamilyRegex("list".into()), is_unchanged]),
            if_matched: RowMutation::new("").set("list", "", encode_list(&new)).mutations,
            otherwise: Vec::new(),
        };
        let outcome = service.check_and_mutate(&context, &self.table, request).await;
        let (fate, mut ledger) = (client.fate(&outcome), self.ledger.lock());
        match outcome {
            Ok(true) => ledger.see_list(row, &new, before.list + 1),
            Ok(false) => {
                ledger.refuse_number(row, number);
                ledger.known[row].list = ledger.known[row].list.max(old.len() + 1);
            }
            Err(_) if fate == Fate::Refused => ledger.refuse_number(row, number),
            Err(_) => {}
        }
        fate
    }

    /// Raises the writer's counter in some rows, as one batch.
    async fn count(&self, client: &mut Client, writer: usize) -> Fate {
        let (world, (service, context)) = (&self.world, client.next_call().await);
        let first = world.random(|random| random.usize(..ROWS));
        let mut counts = Vec::new();
        let mut batch = Vec::new();
        for row in (0..ROWS).filter(|&row| row == first || world.chance(0.25)) {
            let issued = &mut self.ledger.lock().issued[row].counters[writer];
            *issued += 1;
            let (column, count) = ([writer as u8], *issued);
            let padding: Vec<_> =
                world.random(|random| (0..1 << random.u32(4..11)).map(|_| random.u8(..)).collect());
            // The count is the timestamp, so one that arrives late hides no later one.
            let entry = RowMutation::new(key(row)).set("padding", column, padding);
            batch.push(["a", "b"].into_iter().fold(entry, |entry, family| {
                entry.set_at(family, column, count, count.to_be_bytes())
            }));
            counts.push((row, count));
        }
        let outcome = service.mutate_rows(&context, &self.table, batch).await;
        let outcomes = outcome.unwrap_or_else(|error| vec![Err(error); counts.len()]);
        assert_eq!(outcomes.len(), counts.len());
        for ((row, count), outcome) in counts.into_iter().zip(outcomes) {
            match client.fate(&outcome) {
                Fate::Applied => self.ledger.lock().known[row].counters[writer] = count,
                Fate::Refused => self.ledger.lock().refuse_count(row, writer, count),
                Fate::Unknown => {}
            }
        }
        Fate::Applied
    }

    /// Adds one, and sends it again with the same token, even after some successes.
    async fn add(&self, client: &mut Client, row: usize, end: Duration) -> Fate {
        let (token, before) = {
            let mut ledger = self.ledger.lock();
            ledger.issued[row].sum += 1;
            (u64::from(ledger.new_number()).to_be_bytes(), ledger.known[row])
        };
        let add = RowMutation::new(key(row)).aggregate("sum", "", 0, 1).idempotent(token);
        let mut fate = Fate::Unknown;
        while self.world.now() < end && (fate != Fate::Applied || self.world.chance(0.3)) {
            let (service, context) = client.next_call().await;
            let outcome = service.mutate_row(&context, &self.table, add.clone()).await;
            if client.fate(&outcome) == Fate::Applied && fate != Fate::Applied {
                self.ledger.lock().acknowledge_add(row, before);
                fate = Fate::Applied;
            }
        }
        fate
    }

    async fn scan(&self, client: &mut Client) -> Fate {
        let world = &self.world;
        let (start, end) =
            world.random(|random| (random.usize(..ROWS / 2), random.usize(ROWS / 2..ROWS)));
        let (mut rows, mut query): (Vec<_>, _) =
            ((start..=end).collect(), Query::range(key(start)..=key(end)));
        if world.chance(0.3) {
            rows.retain(|&row| row == start || world.chance(0.6));
            query = Query::keys(rows.iter().copied().map(key));
        }
        if world.chance(0.3) {
            rows.reverse();
            query = query.reversed();
        }
        self.read(client, rows, query).await
    }

    /// Point reads that tend to reach a node together, and then share a request if it forwards them.
    async fn read_at_once(&self, client: &mut Client, first: usize) -> Fate {
        let (service, context) = client.next_call().await;
        let get = |row| self.check_read(&*service, &context, vec![row], Query::keys([key(row)]));
        let outcomes = join_all((0..8).map(|index| get((first + index % 3) % ROWS))).await;
        client.fate(&outcomes.into_iter().collect::<Result<()>>())
    }

    async fn read(&self, client: &mut Client, rows: Vec<usize>, query: Query) -> Fate {
        let (service, context) = client.next_call().await;
        client.fate(&self.check_read(&*service, &context, rows, query).await)
    }

    /// Reads `query`, which must give each of `rows` that is not empty once, in that order.
    async fn check_read(
        &self,
        service: &dyn Service,
        context: &Context,
        rows: Vec<usize>,
        query: Query,
    ) -> Result<()> {
        let before = self.ledger.lock().known;
        let (found, outcome) = super::read(service, context, &self.table, query).await;
        let (mut due, mut ledger) = (rows.into_iter(), self.ledger.lock());
        for found in found {
            let row = row_of(found.key());
            loop {
                match due.next() {
                    Some(next) if next == row => break ledger.see_row(row, &found, before[row]),
                    Some(passed) => ledger.see_row(passed, &Row::new(&key(passed)), before[passed]),
                    None => panic!("row {row} comes twice, out of order or unasked"),
                }
            }
        }
        if outcome.is_ok() {
            due.for_each(|passed| ledger.see_row(passed, &Row::new(&key(passed)), before[passed]));
        }
        outcome
    }
}
