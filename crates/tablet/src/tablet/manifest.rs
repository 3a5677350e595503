//! Manifests: numbered documents of which the highest says what a tablet is.
//!
//! Invariant: a manifest's sections hold every record of its tablet up to its redo point, and
//! nothing later. Committing one is the only step that changes what a restart will find.

use ebla_model::{KeyRange, Result};
use ebla_store::Directory;
use serde::{Deserialize, Serialize};

use crate::engine::Engine;
use crate::gc::RuleEnds;
use crate::ids::{Lsn, Stamp, TableId, TabletId};
use crate::sstable::section::SectionInfo;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Manifest {
    Serving(TabletState),
    /// Commits a split. Each half stands as described here until it has a manifest of its own.
    Split([TabletState; 2]),
    /// Follows once both have, so that losing one of theirs cannot pass for a fresh split.
    Replaced,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct TabletState {
    pub(super) id: TabletId,
    pub(super) range: KeyRange,
    pub(super) checkpoint: Checkpoint,
    pub(super) sections: Vec<SectionInfo>,
}

/// How far a tablet's sections reach.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    /// Replay starts after this record.
    pub(super) redo: Lsn,
    /// That of the last memtable flushed.
    pub(super) stamp: Stamp,
    pub(super) rule_ends: RuleEnds,
    /// The bytes of dropped rows that still lie in the tablet's files.
    pub(super) dropped_bytes: u64,
}

/// The manifests of one tablet.
pub(super) struct Manifests {
    pub(super) table: TableId,
    pub(super) tablet: TabletId,
    /// The highest, or 0 if there is none yet.
    pub(super) number: u64,
    pub(super) checkpoint: Checkpoint,
}

impl Manifests {
    /// Commits the next manifest. On an error the last one still stands.
    pub(super) async fn commit(&mut self, engine: &Engine, manifest: &Manifest) -> Result<()> {
        let name = |number| Directory::Manifests.object([self.table.0, self.tablet.0, number]);
        engine.commit(name, self.number + 1, manifest).await?;
        self.number += 1;
        Ok(())
    }
}
