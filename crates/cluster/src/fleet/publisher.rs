//! Writes down where tablets are. Nothing waits for it but those who look.
//!
//! A write to METADATA must first find METADATA, so the levels above have a loop of their own.

use std::collections::BTreeMap;
use std::time::Duration;

use ebla_model::{Context, Location, Result, RowMutation, TableName};
use ebla_tablet::{Epoch, TabletKey};

use super::state::State;
use super::{Fleet, RETRY_PAUSE};
use crate::location::{self, METADATA, ROOT};

const BATCH_ROWS_MAX: usize = 1000;
/// After this long, a write starts again with whatever is most urgent by then.
const WRITE_PATIENCE: Duration = Duration::from_secs(2);

/// The tablets of `table` that are served.
fn located(state: &State, table: &TableName) -> Vec<(TabletKey, Epoch, Location)> {
    let entries = state.tables.id(table).into_iter().flat_map(|id| state.map.of_table(id));
    let located = entries.filter_map(|entry| {
        let node = state.address_of(entry)?.clone();
        Some((entry.key, entry.epoch, Location { range: entry.range.clone(), node }))
    });
    located.collect()
}

impl Fleet {
    /// Keeps the coordinator and the root tablet up to date.
    pub(super) async fn publish_upper_levels(&self) {
        let (roster, mut published) = (self.membership.roster(), BTreeMap::new());
        loop {
            let news = self.until(|state| {
                let root = located(state, &ROOT).pop().map(|(_, _, location)| location.node);
                let root = root.filter(|node| roster.borrow().root.as_ref() != Some(node));
                let mut metadata = located(state, &METADATA);
                metadata.retain(|(key, epoch, _)| published.get(key) != Some(epoch));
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
            let rows = metadata.iter().map(|(key, epoch, at)| location::row(key.table, *epoch, at));
            if self.write(&ROOT, rows.collect()).await {
                published.extend(metadata.into_iter().map(|(key, epoch, _)| (key, epoch)));
            }
        }
    }

    pub(super) async fn publish_metadata(&self) {
        loop {
            let batch = self.until(|state| {
                let count = state.unpublished.len().min(BATCH_ROWS_MAX);
                let mut batch: Vec<_> = state.unpublished.drain(..count).collect();
                let is_users = |name| location::check_users_own(name).is_ok();
                batch.retain(|(table, _, _)| state.tables.name(*table).is_some_and(is_users));
                (count > 0).then_some(batch)
            });
            let batch = batch.await;
            let rows = batch.iter().map(|(table, epoch, at)| location::row(*table, *epoch, at));
            if !self.write(&METADATA, rows.collect()).await {
                let unpublished = &mut self.state.lock().unpublished;
                batch.into_iter().rev().for_each(|news| unpublished.push_front(news));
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
