//! One version of the catalog. No I/O.
//!
//! Each id in it is a table, a deleted table that is still served in secret, a backup, or the draft
//! of a table or a backup. An id holds the number of the version that first lists it. One that a
//! version at least that new does not list therefore belongs to nothing, now or ever.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;
use std::sync::Arc;

use ebla_model::limits::{BACKUPS_MAX, TABLES_MAX};
use ebla_model::{
    Backup, BackupName, DeletedTable, Error, ErrorKind, InstanceName, Result, TableName, Timestamp,
};
use ebla_tablet::{ServerId, TableId};
use serde::{Deserialize, Serialize};

/// What is stored.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Listing {
    pub(crate) tables: BTreeMap<TableName, TableId>,
    /// Oldest first.
    pub(crate) deleted: Vec<(TableId, DeletedTable)>,
    pub(crate) backups: BTreeMap<TableId, Backup>,
    pub(crate) drafts: BTreeMap<TableId, Draft>,
    /// For whom the files were written that each may refer to. A table's own go without saying.
    pub(crate) lenders: BTreeMap<TableId, BTreeSet<TableId>>,
    /// The backups that a repair has cut rows from.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) incomplete: BTreeSet<TableId>,
    /// So that losing the registry cannot pass for a database with no tokens.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) has_registry: bool,
    /// Whether the store is a location of backups, and no database.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) is_archive: bool,
}

/// An id whose objects are being written. No file of its lenders is deleted meanwhile.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Draft {
    pub(crate) target: Target,
    pub(crate) maker: ServerId,
    /// Tells it from the maker's other drafts.
    pub(crate) ticket: u64,
    pub(crate) start_time: Timestamp,
}

/// What a draft is to become. It does not reserve the name.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Target {
    Table(TableName),
    Backup(BackupName),
}

impl Listing {
    /// Leaves no trace of `id`, except as a lender.
    pub(crate) fn remove(&mut self, id: TableId) {
        self.tables.retain(|_, table| *table != id);
        self.deleted.retain(|(table, _)| *table != id);
        self.backups.remove(&id);
        self.drafts.remove(&id);
        self.incomplete.remove(&id);
        self.lenders.remove(&id);
    }

    pub(crate) fn set_lenders(&mut self, id: TableId, lenders: BTreeSet<TableId>) {
        if lenders.is_empty() {
            self.lenders.remove(&id);
        } else {
            self.lenders.insert(id, lenders);
        }
    }
}

#[derive(Default)]
pub(crate) struct Tables {
    pub(crate) number: u64,
    pub(crate) listing: Listing,
    /// Of those that are served.
    names: BTreeMap<TableId, TableName>,
}

pub(crate) fn not_found(name: &TableName) -> Error {
    Error::new(ErrorKind::NotFound, format!("table {:?} not found", name.as_str()))
}

pub(crate) fn backup_not_found(name: &BackupName) -> Error {
    Error::new(ErrorKind::NotFound, format!("backup {:?} not found", name.as_str()))
}

/// The number of the version that lists the table first, if any ever does.
pub(crate) fn birth(table: TableId) -> u64 {
    table.0 >> 32
}

impl Tables {
    pub(crate) fn new(number: u64, listing: Listing) -> Arc<Self> {
        let live = listing.tables.iter().map(|(name, &id)| (id, name.clone()));
        let deleted = listing.deleted.iter().map(|(id, table)| (*id, table.name.clone()));
        Arc::new(Self { number, names: live.chain(deleted).collect(), listing })
    }

    /// The version after this one, with `edit` made.
    pub(crate) fn next(&self, edit: impl FnOnce(&mut Listing)) -> Arc<Self> {
        let mut listing = self.listing.clone();
        edit(&mut listing);
        Self::new(self.number + 1, listing)
    }

    /// The table that requests reach by `name`.
    pub(crate) fn id(&self, name: &TableName) -> Result<TableId> {
        self.listing.tables.get(name).copied().ok_or_else(|| not_found(name))
    }

    /// The name of a table that is served. If it has been deleted, that is the name that it had.
    pub(crate) fn name(&self, table: TableId) -> Option<&TableName> {
        self.names.get(&table)
    }

    /// The tables that are served, deleted ones included.
    pub(crate) fn ids(&self) -> impl Iterator<Item = TableId> {
        self.names.keys().copied()
    }

    /// Those, the backups and the drafts.
    pub(crate) fn all_ids(&self) -> impl Iterator<Item = TableId> {
        let Listing { backups, drafts, .. } = &self.listing;
        self.ids().chain(backups.keys().chain(drafts.keys()).copied())
    }

    pub(crate) fn names_in(&self, instance: &InstanceName) -> Vec<TableName> {
        self.listing.tables.keys().filter(|name| name.is_in(instance)).cloned().collect()
    }

    /// Whether requests reach it.
    pub(crate) fn is_live(&self, table: TableId) -> bool {
        self.name(table).and_then(|name| self.listing.tables.get(name)) == Some(&table)
    }

    pub(crate) fn is_backup(&self, id: TableId) -> bool {
        self.listing.backups.contains_key(&id)
    }

    pub(crate) fn is_draft(&self, id: TableId) -> bool {
        self.listing.drafts.contains_key(&id)
    }

    /// Whether it has been removed, or its creation has failed, for good. Others may still refer to
    /// its files.
    pub(crate) fn is_gone(&self, id: TableId) -> bool {
        let is_listed = self.names.contains_key(&id) || self.is_backup(id) || self.is_draft(id);
        birth(id) <= self.number && !is_listed
    }

    pub(crate) fn backup(&self, name: &BackupName) -> Result<(TableId, &Backup)> {
        let found = self.listing.backups.iter().find(|(_, backup)| backup.name == *name);
        found.map(|(&id, backup)| (id, backup)).ok_or_else(|| backup_not_found(name))
    }

    /// The backups that are `wanted`, in order of name.
    pub(crate) fn backups(&self, wanted: impl Fn(&BackupName) -> bool) -> Vec<Backup> {
        let all = self.listing.backups.values();
        let mut backups: Vec<_> = all.filter(|backup| wanted(&backup.name)).cloned().collect();
        backups.sort_by(|a, b| a.name.cmp(&b.name));
        backups
    }

    pub(crate) fn draft_with(&self, ticket: u64) -> Option<TableId> {
        self.listing.drafts.iter().find(|(_, draft)| draft.ticket == ticket).map(|(&id, _)| id)
    }

    pub(crate) fn lenders(&self, borrower: TableId) -> impl Iterator<Item = TableId> {
        self.listing.lenders.get(&borrower).into_iter().flatten().copied()
    }

    pub(crate) fn borrowers(&self, lender: TableId) -> impl Iterator<Item = TableId> {
        let all = self.listing.lenders.iter();
        all.filter(move |(_, lenders)| lenders.contains(&lender)).map(|(&id, _)| id)
    }

    /// The deleted tables and the backups whose time is up.
    pub(crate) fn expired(&self, now: Timestamp) -> impl Iterator<Item = TableId> {
        let deleted = self.listing.deleted.iter().map(|(id, it)| (id, Some(it.expire_time)));
        let backups = self.listing.backups.iter().map(|(id, it)| (id, it.expire_time));
        let is_due = move |time: Option<Timestamp>| time.is_some_and(|time| time <= now);
        deleted.chain(backups).filter(move |&(_, time)| is_due(time)).map(|(&id, _)| id)
    }

    /// Refuses a name that is taken, or one too many.
    pub(crate) fn check_room(&self, target: &Target) -> Result<()> {
        let Listing { tables, backups, .. } = &self.listing;
        let (what, name, is_taken, count, most) = match target {
            Target::Table(name) => {
                ("table", name.as_str(), self.id(name).is_ok(), tables.len(), TABLES_MAX)
            }
            Target::Backup(name) => {
                ("backup", name.as_str(), self.backup(name).is_ok(), backups.len(), BACKUPS_MAX)
            }
        };
        if is_taken {
            let message = format!("{what} {name:?} already exists");
            return Err(Error::new(ErrorKind::AlreadyExists, message));
        }
        if count >= most {
            let message = format!("a database holds at most {most} {what}s");
            return Err(Error::new(ErrorKind::ResourceExhausted, message));
        }
        Ok(())
    }

    /// An id that the next version may give to `target`, or to its draft.
    pub(crate) fn new_id(&self, target: &Target, random: u64) -> Result<TableId> {
        self.check_room(target).map(|()| TableId((self.number + 1) << 32 | random >> 32))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_are_limited() {
        let name = |id: usize| InstanceName::new("p", "i").unwrap().table(&id.to_string()).unwrap();
        let one_more = |count| {
            let ids = (0..count).map(|id| (name(id), TableId(id as u64)));
            let tables = Tables::default().next(|listing| listing.tables.extend(ids));
            tables.check_room(&Target::Table(name(count))).map_err(|error| error.kind())
        };
        assert!(one_more(TABLES_MAX - 1).is_ok());
        assert_eq!(one_more(TABLES_MAX), Err(ErrorKind::ResourceExhausted));
    }
}
