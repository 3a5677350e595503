//! Schemas fetched lately, against which a batch is checked before it is shared out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ebla_model::{Schema, TableName};
use parking_lot::Mutex;

/// An old schema may accept what the current one refuses, and nothing tells of a change.
const AGE_MAX: Duration = Duration::from_secs(1);
const TABLES_MAX: usize = 256;

#[derive(Default)]
pub(crate) struct Schemas(Mutex<BTreeMap<TableName, (Instant, Arc<Schema>)>>);

impl Schemas {
    pub(crate) fn get(&self, table: &TableName, now: Instant) -> Option<Arc<Schema>> {
        let schemas = self.0.lock();
        let (fetched, schema) = schemas.get(table)?;
        (now < *fetched + AGE_MAX).then(|| schema.clone())
    }

    pub(crate) fn insert(&self, table: &TableName, schema: Arc<Schema>, now: Instant) {
        let mut schemas = self.0.lock();
        if schemas.len() >= TABLES_MAX {
            schemas.clear();
        }
        schemas.insert(table.clone(), (now, schema));
    }

    pub(crate) fn forget(&self, table: &TableName) {
        self.0.lock().remove(table);
    }
}
