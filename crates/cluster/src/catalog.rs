//! Which tables exist, their schemas, and the registry.
//!
//! One series of documents lists the tables, so two masters cannot both create a name. A table's
//! id holds the number of the version that creates it. An id that a version at least that new does
//! not list therefore belongs to no table, now or ever.

use std::collections::BTreeMap;
use std::sync::Arc;

use ebla_model::limits::TABLES_MAX;
use ebla_model::{Error, ErrorKind, InstanceName, Records, Result, TableName};
use ebla_store::{Commit, Directory, Series, Store, damaged};
use ebla_tablet::{Layout, TableId};
use parking_lot::{Mutex, RwLock};

const SERIES: Series<'static> = Series { directory: Directory::Catalog, key: &[] };
const REGISTRY: Series<'static> = Series { directory: Directory::Registry, key: &[] };

/// One version of the list of tables.
#[derive(Default)]
pub(crate) struct Tables {
    pub(crate) number: u64,
    ids: BTreeMap<TableName, TableId>,
    names: BTreeMap<TableId, TableName>,
}

pub(crate) fn not_found(name: &TableName) -> Error {
    Error::new(ErrorKind::NotFound, format!("table {:?} not found", name.as_str()))
}

/// The number of the version that lists the table first, if any ever does.
pub(crate) fn birth(table: TableId) -> u64 {
    table.0 >> 32
}

impl Tables {
    pub(crate) fn new(number: u64, ids: BTreeMap<TableName, TableId>) -> Arc<Self> {
        let names = ids.iter().map(|(name, &id)| (id, name.clone())).collect();
        Arc::new(Self { number, ids, names })
    }

    pub(crate) fn id(&self, name: &TableName) -> Result<TableId> {
        self.ids.get(name).copied().ok_or_else(|| not_found(name))
    }

    pub(crate) fn name(&self, table: TableId) -> Option<&TableName> {
        self.names.get(&table)
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = TableId> {
        self.names.keys().copied()
    }

    pub(crate) fn names_in(&self, instance: &InstanceName) -> Vec<TableName> {
        self.ids.keys().filter(|name| name.is_in(instance)).cloned().collect()
    }

    /// Whether the table has been deleted, or its creation has failed for good.
    pub(crate) fn is_deleted(&self, table: TableId) -> bool {
        birth(table) <= self.number && !self.names.contains_key(&table)
    }

    /// An id under which the next version may create `name`.
    pub(crate) fn new_id(&self, name: &TableName, random: u64) -> Result<TableId> {
        if self.ids.contains_key(name) {
            let message = format!("table {:?} already exists", name.as_str());
            return Err(Error::new(ErrorKind::AlreadyExists, message));
        }
        if self.ids.len() >= TABLES_MAX {
            let message = format!("a database holds at most {TABLES_MAX} tables");
            return Err(Error::new(ErrorKind::ResourceExhausted, message));
        }
        Ok(TableId((self.number + 1) << 32 | random >> 32))
    }
}

/// The catalog as one server knows it. In a folder, what it has once read stays true.
pub(crate) struct Catalog {
    store: Arc<Store>,
    tables: Mutex<Arc<Tables>>,
    layouts: Mutex<BTreeMap<TableId, Arc<Layout>>>,
    records: RwLock<Arc<Records>>,
}

fn schemas(table: &TableId) -> Series<'_> {
    Series { directory: Directory::Schemas, key: std::slice::from_ref(&table.0) }
}

fn require_won(commit: Commit) -> Result<()> {
    let message = "another master got in the way, and the change may or may not have been made";
    if commit == Commit::Won { Ok(()) } else { Err(Error::new(ErrorKind::Unknown, message)) }
}

impl Catalog {
    pub(crate) fn new(store: Arc<Store>) -> Self {
        Self {
            store,
            tables: Mutex::default(),
            layouts: Mutex::default(),
            records: RwLock::default(),
        }
    }

    /// The newest list that this server has seen.
    pub(crate) fn known(&self) -> Arc<Tables> {
        self.tables.lock().clone()
    }

    /// The list as it was at some moment of the call.
    pub(crate) async fn current(&self) -> Result<Arc<Tables>> {
        let known = self.known().number;
        if (self.store.is_shared() || known == 0)
            && let Some((number, ids)) = self.store.newest(SERIES, known).await?
        {
            self.remember(Tables::new(number, ids));
        }
        Ok(self.known())
    }

    fn remember(&self, tables: Arc<Tables>) {
        let mut known = self.tables.lock();
        if tables.number > known.number {
            self.layouts.lock().retain(|&table, _| !tables.is_deleted(table));
            *known = tables;
        }
    }

    /// Gives a new shared store its first list, so that finding none always means a fault.
    pub(crate) async fn establish(&self) -> Result<()> {
        if self.current().await?.number > 0 {
            return Ok(());
        }
        if self.store.objects.names(Directory::Schemas, &[]).await?.is_empty() {
            _ = self.store.commit(SERIES, 1, &self.known().ids).await?;
        }
        if self.current().await?.number == 0 {
            return Err(damaged(&self.store.objects.describe(), "its catalog is missing"));
        }
        Ok(())
    }

    /// Commits the version after `tables`, in which `name` is `table`, or is free.
    pub(crate) async fn commit(
        &self,
        tables: &Tables,
        name: &TableName,
        table: Option<TableId>,
    ) -> Result<()> {
        let mut ids = tables.ids.clone();
        match table {
            Some(table) => ids.insert(name.clone(), table),
            None => ids.remove(name),
        };
        require_won(self.store.commit(SERIES, tables.number + 1, &ids).await?)?;
        self.remember(Tables::new(tables.number + 1, ids));
        Ok(())
    }

    /// A table's schema as it was at some moment of the call. `None` if it has been deleted.
    pub(crate) async fn layout(&self, table: TableId) -> Result<Option<Arc<Layout>>> {
        let known = self.layouts.lock().get(&table).cloned();
        if known.is_some() && !self.store.is_shared() {
            return Ok(known);
        }
        let version = known.as_ref().map_or(0, |layout| layout.version().0);
        let fault = match self.store.newest(schemas(&table), version).await {
            Ok(Some((_, layout))) => return Ok(Some(self.remember_layout(table, layout))),
            Ok(None) if known.is_some() => return Ok(known),
            Ok(None) => damaged(&format!("table {:016x}", table.0), "its schema is missing"),
            Err(error) => error,
        };
        if self.current().await?.is_deleted(table) { Ok(None) } else { Err(fault) }
    }

    fn remember_layout(&self, table: TableId, layout: Arc<Layout>) -> Arc<Layout> {
        let mut layouts = self.layouts.lock();
        let known = layouts.entry(table).or_insert_with(|| layout.clone());
        if known.version() < layout.version() {
            *known = layout;
        }
        known.clone()
    }

    /// The id and the schema of the table `name`, as they were at some moment of the call.
    pub(crate) async fn describe(&self, name: &TableName) -> Result<(TableId, Arc<Layout>)> {
        let table = self.current().await?.id(name)?;
        Ok((table, self.layout(table).await?.ok_or_else(|| not_found(name))?))
    }

    #[inline]
    pub(crate) fn known_records(&self) -> Arc<Records> {
        self.records.read().clone()
    }

    /// The registry as it was at some moment of the call.
    pub(crate) async fn current_records(&self) -> Result<Arc<Records>> {
        let known = self.known_records().version;
        if (self.store.is_shared() || known == 0)
            && let Some((version, values)) = self.store.newest(REGISTRY, known).await?
        {
            self.remember_records(Records { version, values });
        }
        Ok(self.known_records())
    }

    fn remember_records(&self, records: Records) {
        let mut known = self.records.write();
        if records.version > known.version {
            *known = Arc::new(records);
        }
    }

    pub(crate) async fn commit_records(&self, records: Records) -> Result<()> {
        require_won(self.store.commit(REGISTRY, records.version, &records.values).await?)?;
        self.remember_records(records);
        Ok(())
    }

    pub(crate) async fn commit_layout(&self, table: TableId, layout: &Arc<Layout>) -> Result<()> {
        require_won(self.store.commit(schemas(&table), layout.version().0, layout).await?)?;
        self.remember_layout(table, layout.clone());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_are_limited() {
        let name = |id: usize| InstanceName::new("p", "i").unwrap().table(&id.to_string()).unwrap();
        let one_more = |count| {
            let ids = (0..count).map(|id| (name(id), TableId(id as u64))).collect();
            Tables::new(1, ids).new_id(&name(count), 0).map_err(|error| error.kind())
        };
        assert!(one_more(TABLES_MAX - 1).is_ok());
        assert_eq!(one_more(TABLES_MAX), Err(ErrorKind::ResourceExhausted));
    }
}
