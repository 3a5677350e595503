//! The changes for which a tablet's writers must stand aside: a new schema, dropping rows,
//! splitting and deletion. None of them copies data.

use std::sync::Arc;

use bytes::Bytes;
use ebla_model::{KeyRange, Result, Timestamp};
use futures_util::future::join_all;

use super::compaction::Outcome;
use super::manifest::{Checkpoint, Manifest, TabletState};
use super::sections::stored_bytes;
use super::stored::Stored;
use super::{Role, State, Tablet};
use crate::ids::{Epoch, Lsn, TabletId};
use crate::layout::Layout;
use crate::sstable::section::Section;

impl Tablet {
    /// Puts a newer schema in force, which must be durable already. Returns the record that must
    /// be durable too before the change is acknowledged.
    pub async fn install(&self, layout: &Arc<Layout>) -> Lsn {
        let mut gate = self.gate.write().await;
        let state = &mut *self.state.lock();
        if state.is_retired || layout.version() <= state.view.layout.version() {
            return Lsn::default();
        }
        let (from, to) = (state.stamp.schema, layout.version());
        let mut retired =
            layout.families.iter().flat_map(|family| family.retired_between(from, to));
        // A read may have used an age rule since the schema ended it. Log how late that was,
        // unless the log is failing: the schema is durable, and must take effect regardless.
        let mut logged = Lsn::default();
        if retired.any(|retired| retired.rule.has_age() && retired.time < state.stamp.time) {
            logged = self.log_time(state, state.stamp.time).unwrap_or_default();
        }
        // A reader of the old view must not see half of a write to a family that it does not know.
        let ids =
            |layout: &Layout| layout.families.iter().map(|family| family.id).collect::<Vec<_>>();
        if state.first_write.is_some() && ids(layout) != ids(&state.view.layout) {
            self.freeze(state);
        }
        self.change_view(state, |view| view.layout = layout.clone());
        self.advance_schema(state, to);
        state.gaps.clear();
        *gate = Some(layout.clone());
        logged
    }

    /// Makes the tablet's clock reach `time` for good, once the returned record is durable.
    /// `None` if it has gone.
    pub async fn secure_time(&self, time: Timestamp) -> Result<Option<Lsn>> {
        let gate = self.gate.read().await;
        gate.as_ref().map(|_| self.log_time(&mut self.state.lock(), time)).transpose()
    }

    fn log_time(&self, state: &mut State, time: Timestamp) -> Result<Lsn> {
        if state.last_write.1 < time {
            state.stamp.time = state.stamp.time.max(time);
            self.log_and_apply(state, 0, |_, _| Ok(()))?;
        }
        Ok(state.last_write.0)
    }

    /// Removes the rows in `hole`, by narrowing the sections that hold them.
    pub async fn drop_rows(&self, hole: &KeyRange) -> Result<Outcome> {
        let _compaction = self.compaction.lock().await;
        let Some(_gate) = self.quiesce().await? else { return Ok(Outcome::Moved) };
        let view = self.view();
        // Tokens stay, or the retry of an old write would bring its row back.
        let tokens = [view.layout.families[Layout::TOKENS].id];
        let is_spared =
            |section: &Arc<Section>| !section.rows.overlaps(hole) || section.families == tokens;
        let (mut kept, holed): (Vec<_>, Vec<_>) =
            view.sections.iter().cloned().partition(is_spared);
        if holed.is_empty() {
            return Ok(Outcome::Done);
        }
        for part in self.range.without(hole) {
            kept.extend(self.clip(&holed, &part).await?);
        }
        let dropped_bytes = stored_bytes(&view.sections).saturating_sub(stored_bytes(&kept));
        let edit = |checkpoint: &mut Checkpoint, sections: &mut Vec<_>| {
            checkpoint.dropped_bytes =
                if kept.is_empty() { 0 } else { checkpoint.dropped_bytes + dropped_bytes };
            *sections = kept;
        };
        self.commit(edit, |_| {}).await?;
        Ok(Outcome::Done)
    }

    async fn clip(&self, sections: &[Arc<Section>], range: &KeyRange) -> Result<Vec<Arc<Section>>> {
        let mut clipped = Vec::new();
        for section in sections {
            clipped.extend(section.clip(&self.engine, range).await?);
        }
        Ok(clipped)
    }

    /// Splits the tablet at `key`, unless that would leave a half without keys.
    ///
    /// `publish` gets the halves while writers still wait, so that they find them when they ask
    /// again. The schema must not change meanwhile.
    pub async fn split(&self, key: &Bytes, publish: impl FnOnce([Arc<Self>; 2])) -> Result<()> {
        let (low, high) = self.range.split_at(key);
        if low.is_empty() || high.is_empty() {
            return Ok(());
        }
        let _compaction = self.interrupt_compaction().await;
        let Some(mut gate) = self.quiesce().await? else { return Ok(()) };
        let mut manifests = self.manifests.lock().await;
        let (view, mut checkpoint) = (self.view(), self.final_state(&manifests).checkpoint);
        checkpoint.dropped_bytes /= 2;
        let sections =
            [self.clip(&view.sections, &low).await?, self.clip(&view.sections, &high).await?];
        let states =
            [(low, &sections[0]), (high, &sections[1])].map(|(range, sections)| TabletState {
                id: TabletId(self.engine.runtime.random()),
                range,
                epoch: Epoch(self.epoch.0 + 1),
                ..self.state_with(checkpoint.clone(), sections)
            });
        self.commit_as_owner(&mut manifests, &Manifest::Split(states.clone())).await?;

        let ids = states.each_ref().map(|half| half.id);
        let halves = states.map(|state| {
            let stored = Stored::own(self.key.table, 0, state);
            Self::new(&self.engine, &view.layout, stored, Role::Serving)
        });
        // The split stands even if these fail. On a shared store they fail only with the engine, so
        // every tablet in a shared log has a manifest of its own.
        let own_manifests = halves.each_ref().map(|half| half.commit(|_, _| {}, |_| {}));
        let own_manifests = join_all(own_manifests).await;
        *gate = None;
        {
            let state = &mut *self.state.lock();
            for half in &halves {
                half.state.lock().stamp.time = state.stamp.time;
            }
            publish(halves);
            self.retire(state);
        }
        drop(gate);
        own_manifests.into_iter().collect::<Result<()>>()?;
        manifests.replace(&self.engine.store, ids).await
    }

    /// Ends a tablet whose table has been deleted, once its jobs have, and lets its files go.
    pub async fn discard(&self) {
        let _compaction = self.interrupt_compaction().await;
        let mut gate = self.gate.write().await;
        let _flush = self.flush.lock().await;
        *gate = None;
        self.retire(&mut self.state.lock());
        self.engine.room.notify_waiters();
    }

    pub(super) fn retire(&self, state: &mut State) {
        let frozen_bytes: i64 = state.view.frozen.iter().map(|frozen| frozen.bytes).sum();
        self.engine.add_memtable_bytes(-frozen_bytes - std::mem::take(&mut state.active_bytes));
        (state.is_retired, state.first_write) = (true, None);
        self.change_view(state, |view| {
            (view.sections, view.frozen, view.active) =
                (Arc::default(), Vec::new(), Arc::default());
        });
    }
}
