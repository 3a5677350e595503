//! What one principal's grants add up to. Grants only add; none takes anything away.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use ebla_model::{FamilyAccess, FamilyName, Grant, Right, Scope, TableName};

/// Those of a node, and of anyone while access control is off.
pub(crate) static EVERYTHING: LazyLock<Rights> = LazyLock::new(|| {
    Rights::new(vec![Grant { principal: "".into(), right: Right::Admin, scope: Scope::Database }])
});
pub(crate) static NOTHING: LazyLock<Rights> = LazyLock::new(|| Rights::new(Vec::new()));

pub(crate) struct Rights {
    /// The grants on the database and on instances.
    wide: Vec<Grant>,
    tables: BTreeMap<TableName, OnTable>,
    /// Whether every table that they touch may be read whole. Only then may their holder learn
    /// where tablets end, since those keys come from rows that could be hidden.
    pub(crate) may_route: bool,
}

/// The grants on one table and on parts of it.
#[derive(Default)]
struct OnTable {
    grants: Vec<Grant>,
    readable: Arc<BTreeSet<FamilyName>>,
    writable: Arc<BTreeSet<FamilyName>>,
}

impl OnTable {
    fn add(&mut self, grant: Grant) {
        if let Scope::Family(_, family) = &grant.scope {
            for (right, set) in
                [(Right::Read, &mut self.readable), (Right::Write, &mut self.writable)]
            {
                if grant.right.includes(right) {
                    Arc::make_mut(set).insert(family.clone());
                }
            }
        }
        self.grants.push(grant);
    }
}

impl Rights {
    pub(crate) fn new(grants: Vec<Grant>) -> Self {
        let mut rights = Self { wide: Vec::new(), tables: BTreeMap::new(), may_route: false };
        for grant in grants {
            match grant.scope.table() {
                Some(table) => rights.tables.entry(table.clone()).or_default().add(grant),
                None => rights.wide.push(grant),
            }
        }
        rights.may_route = rights.wide.iter().all(|grant| rights.has(Right::Read, &grant.scope))
            && rights.tables.keys().all(|table| rights.has_on_table(Right::Read, table));
        rights
    }

    pub(crate) fn grants(&self) -> impl Iterator<Item = &Grant> {
        self.wide.iter().chain(self.tables.values().flat_map(|table| &table.grants))
    }

    /// The grants that may cover something of `table`, or something that is no table's.
    #[inline]
    fn near(&self, table: Option<&TableName>) -> impl Iterator<Item = &Grant> {
        let own = table.into_iter().filter_map(|table| self.tables.get(table));
        self.wide.iter().chain(own.flat_map(|table| &table.grants))
    }

    /// Whether `right` holds on all of `scope`.
    pub(crate) fn has(&self, right: Right, scope: &Scope) -> bool {
        self.near(scope.table())
            .any(|grant| grant.right.includes(right) && grant.scope.covers(scope))
    }

    /// The same for a whole table, without the cost of making a scope.
    #[inline]
    pub(crate) fn has_on_table(&self, right: Right, table: &TableName) -> bool {
        self.near(Some(table)).any(|grant| {
            grant.right.includes(right)
                && match &grant.scope {
                    Scope::Database | Scope::Table(_) => true,
                    Scope::Instance(instance) => table.is_in(instance),
                    Scope::Family(..) | Scope::View(..) => false,
                }
        })
    }

    /// Whether any right holds on any part of `scope`.
    pub(crate) fn touches(&self, scope: &Scope) -> bool {
        let meets = |grant: &Grant| grant.scope.covers(scope) || scope.covers(&grant.scope);
        match scope.table() {
            Some(table) => self.near(Some(table)).any(meets),
            None => self.grants().any(meets),
        }
    }

    /// The families of `table` that may be read, or written, if there are any.
    pub(crate) fn families(&self, right: Right, table: &TableName) -> Option<FamilyAccess> {
        if self.has_on_table(right, table) {
            return Some(FamilyAccess::All);
        }
        let on_table = self.tables.get(table)?;
        let families = if right == Right::Read { &on_table.readable } else { &on_table.writable };
        (!families.is_empty()).then(|| FamilyAccess::Only(families.clone()))
    }
}
