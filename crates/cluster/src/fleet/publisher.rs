//! Writes down where tablets are. Nothing waits for it but those who look.
//!
//! A write to one level waits until the level above is right, so each has a loop of its own.

use std::collections::BTreeMap;
use std::time::Duration;

use ebla_model::{Context, Location, Result, RowMutation, TableName};

use super::map::{Entry, Place};
use super::state::State;
use super::{Fleet, RETRY_PAUSE};
use crate::location::{self, METADATA, ROOT};

const BATCH_ROWS_MAX: usize = 1000;
/// After this long, a write starts again with whatever is most urgent by then.
const WRITE_PATIENCE: Duration = Duration::from_secs(2);

/// The write that says where a tablet is served, if it is.
fn location_row(state: &State, entry: &Entry) -> Option<RowMutation> {
    let location = Location { range: entry.range.clone(), node: state.address_of(entry)?.clone() };
    Some(location::row(entry.key.table, entry.epoch, &location))
}

/// What METADATA should say of a place in a user's table.
fn metadata_row(state: &State, place: &Place) -> Option<RowMutation> {
    location::check_users_own(state.tables.name(place.0)?).ok()?;
    state.map.get(place).and_then(|entry| location_row(state, entry)).or_else(|| {
        let (range, cause) = state.damaged.get(place)?;
        Some(location::damage_row(place.0, range, cause))
    })
}

fn entries<'a>(state: &'a State, table: &TableName) -> impl Iterator<Item = &'a Entry> + use<'a> {
    state.tables.id(table).into_iter().flat_map(|id| state.map.of_table(id))
}

impl Fleet {
    pub(super) async fn publish_root(&self) {
        let roster = self.membership.roster();
        loop {
            let moved = self.until(|state| {
                let node = entries(state, &ROOT).find_map(|entry| state.address_of(entry))?;
                (roster.borrow().root.as_ref() != Some(node)).then(|| node.clone())
            });
            _ = self.membership.set_root(moved.await).await;
            // Even after a success: the roster shows it a moment later.
            self.sleep(RETRY_PAUSE).await;
        }
    }

    pub(super) async fn publish_metadata(&self) {
        let mut published = BTreeMap::new();
        loop {
            let moved = self.until(|state| {
                let moved = entries(state, &METADATA)
                    .filter(|it| published.get(&it.key) != Some(&it.epoch));
                let rows =
                    moved.filter_map(|it| Some(((it.key, it.epoch), location_row(state, it)?)));
                Some(rows.unzip::<_, _, Vec<_>, Vec<_>>()).filter(|(_, rows)| !rows.is_empty())
            });
            let (epochs, rows) = moved.await;
            if self.write(&ROOT, rows).await {
                published.extend(epochs);
            }
        }
    }

    pub(super) async fn publish_tables(&self) {
        loop {
            let batch = self.until(|state| {
                let count = state.unpublished.len().min(BATCH_ROWS_MAX);
                let places: Vec<_> = state.unpublished.drain(..count).collect();
                let rows = places.iter().filter_map(|place| metadata_row(state, place)).collect();
                (count > 0).then_some((places, rows))
            });
            let (places, rows) = batch.await;
            if !self.write(&METADATA, rows).await {
                let unpublished = &mut self.state.lock().unpublished;
                places.into_iter().rev().for_each(|place| unpublished.push_front(place));
            }
        }
    }

    /// Says whether all was written, and pauses if not.
    async fn write(&self, table: &TableName, rows: Vec<RowMutation>) -> bool {
        if rows.is_empty() {
            return true;
        }
        let deadline = Some(self.engine.runtime.now() + WRITE_PATIENCE);
        let context = Context { deadline, ..Context::default() };
        let outcomes = self.router.mutate_rows(&context, table, rows).await;
        let outcome = outcomes.and_then(|outcomes| outcomes.into_iter().collect::<Result<()>>());
        if let Err(error) = &outcome {
            tracing::debug!("locations are not published yet: {error}");
            self.sleep(RETRY_PAUSE).await;
        }
        outcome.is_ok()
    }
}
