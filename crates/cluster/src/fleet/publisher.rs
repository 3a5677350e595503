//! Writes down where tablets are. Nothing waits for it but those who look.
//!
//! A write to METADATA must first find METADATA, so the levels above have a loop of their own.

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
    /// Keeps the coordinator and the root tablet up to date.
    pub(super) async fn publish_upper_levels(&self) {
        let (roster, mut published) = (self.membership.roster(), BTreeMap::new());
        loop {
            let news = self.until(|state| {
                let root = entries(state, &ROOT).find_map(|entry| state.address_of(entry)).cloned();
                let root = root.filter(|node| roster.borrow().root.as_ref() != Some(node));
                let moved = entries(state, &METADATA)
                    .filter(|it| published.get(&it.key) != Some(&it.epoch));
                let metadata: Vec<_> = moved
                    .filter_map(|it| Some(((it.key, it.epoch), location_row(state, it)?)))
                    .collect();
                (root.is_some() || !metadata.is_empty()).then_some((root, metadata))
            });
            let (root, metadata) = news.await;
            if let Some(node) = root {
                let pause = if self.membership.set_root(node).await.is_ok() {
                    RETRY_PAUSE / 10
                } else {
                    RETRY_PAUSE
                };
                // The roster shows it a moment later.
                self.sleep(pause).await;
            }
            let (epochs, rows): (Vec<_>, _) = metadata.into_iter().unzip();
            if self.write(&ROOT, rows).await {
                published.extend(epochs);
            }
        }
    }

    pub(super) async fn publish_metadata(&self) {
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
