//! Small settings that every node of a database has at hand, such as tokens and grants.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Error, ErrorKind, Reply, Result};

/// Every node holds them all, and each change writes them all.
const BYTES_MAX: usize = 8 << 20;

/// One version of the registry.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Records {
    /// Counts the changes. Zero before the first.
    pub version: u64,
    /// What they mean is up to whoever wrote them.
    pub values: BTreeMap<String, String>,
}

/// Records that are kept in the store, and that change for all nodes at once.
pub trait Registry: Send + Sync {
    /// The records, from memory. They hold every change that has returned, or else this fails.
    fn records(&self) -> Reply<'_, Arc<Records>>;

    /// The same without waiting, unless that cannot be vouched for now.
    fn records_at_hand(&self) -> Option<Arc<Records>>;

    /// Sets or removes some values, if `version` is still the newest, and says whether it was. Once
    /// it returns, [`Self::records`] on every node is at least that new.
    fn change_records(&self, version: u64, changes: RecordChanges) -> Reply<'_, bool>;
}

/// Keys, each with its new value or with none.
pub type RecordChanges = Vec<(String, Option<String>)>;

impl Records {
    /// The next version.
    pub fn changed(&self, changes: RecordChanges) -> Result<Self> {
        let mut values = self.values.clone();
        for (key, value) in changes {
            match value {
                Some(value) => values.insert(key, value),
                None => values.remove(&key),
            };
        }
        let size = |values: &BTreeMap<String, String>| -> usize {
            values.iter().map(|(key, value)| key.len() + value.len()).sum()
        };
        if size(&values) > BYTES_MAX.max(size(&self.values)) {
            let message =
                format!("tokens, grants and other settings may take {} MiB", BYTES_MAX >> 20);
            return Err(Error::new(ErrorKind::ResourceExhausted, message));
        }
        Ok(Self { version: self.version + 1, values })
    }
}
