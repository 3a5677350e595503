//! A table's schema as the engine needs it: with ids, locality groups and the history of its rules.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ebla_model::order::compare;
use ebla_model::{
    Aggregate, Backup, Error, FamilyName, GcRule, Idempotency, LocalityGroup, Result, Schema,
    SchemaChange, Timestamp,
};
use serde::{Deserialize, Serialize};

use crate::ids::{FamilyId, SchemaVersion};
use crate::sstable::codec::RAW_BYTES_MAX;

/// One version of a table's schema.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Unchecked", into = "Definition")]
pub struct Layout {
    definition: Definition,
    /// In order of name, after [`Layout::TOKENS`]. An index in here is a family's *position*.
    pub(crate) families: Vec<FamilyLayout>,
    positions_by_id: Vec<(FamilyId, usize)>,
    pub(crate) groups: Vec<GroupLayout>,
    /// Whether what a user's read returns can depend on the time.
    pub(crate) has_ages: bool,
}

/// What is stored; the rest of a [`Layout`] follows from it.
#[derive(Clone, Serialize, Deserialize)]
struct Definition {
    version: SchemaVersion,
    schema: Arc<Schema>,
    histories: BTreeMap<FamilyName, History>,
    last_family_id: FamilyId,
}

/// A definition as it has been read.
#[derive(Deserialize)]
#[serde(transparent)]
struct Unchecked(Definition);

#[derive(Clone, Default, Serialize, Deserialize)]
struct History {
    id: FamilyId,
    retired_rules: Vec<RetiredRule>,
}

/// A GC rule that has been replaced. What it had collected by then stays collected.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RetiredRule {
    pub(crate) rule: GcRule,
    /// The first schema version without the rule.
    pub(crate) until: SchemaVersion,
    /// When that version was made.
    pub(crate) time: Timestamp,
}

#[derive(Clone)]
pub(crate) struct FamilyLayout {
    pub(crate) id: FamilyId,
    pub(crate) name: FamilyName,
    pub(crate) rule: GcRule,
    /// Oldest first.
    pub(crate) retired_rules: Vec<RetiredRule>,
    pub(crate) aggregate: Option<Aggregate>,
    /// An index in [`Layout::groups`].
    pub(crate) group: usize,
}

#[derive(Clone)]
pub(crate) struct GroupLayout {
    pub(crate) settings: LocalityGroup,
    /// The positions of its families, ascending.
    pub(crate) families: Vec<usize>,
}

impl FamilyLayout {
    /// The rules that had been retired by `version`, and the one then in force.
    #[inline]
    pub(crate) fn rules_at(&self, version: SchemaVersion) -> (&[RetiredRule], &GcRule) {
        let count = self.retired_rules.partition_point(|retired| retired.until <= version);
        let (retired, later) = self.retired_rules.split_at(count);
        (retired, later.first().map_or(&self.rule, |next| &next.rule))
    }

    /// The rules that were retired after version `from`, up to version `to`.
    pub(crate) fn retired_between(&self, from: SchemaVersion, to: SchemaVersion) -> &[RetiredRule] {
        let retired = self.rules_at(to).0;
        &retired[retired.partition_point(|retired| retired.until <= from)..]
    }
}

impl Layout {
    /// The position of a hidden family whose qualifiers are each row's idempotency tokens. As
    /// cells, they are logged, flushed, split and expired with no code of their own.
    pub(crate) const TOKENS: usize = 0;

    /// The first version of a new table's schema.
    pub fn new(schema: Schema) -> Result<Self> {
        schema.check()?;
        let mut definition = Definition {
            version: SchemaVersion(1),
            schema: Arc::new(schema),
            histories: BTreeMap::new(),
            last_family_id: FamilyId(0),
        };
        definition.name_new_families();
        Ok(definition.into())
    }

    /// The next version, made at time `now`.
    pub fn changed(&self, changes: &[SchemaChange], now: Timestamp) -> Result<Self> {
        let mut next = self.definition.clone();
        next.schema = Arc::new(self.schema().changed(changes)?);
        next.version.0 += 1;
        for change in changes {
            if let SchemaChange::DropFamily(name) = change {
                next.histories.remove(name);
            }
        }
        for (name, history) in &mut next.histories {
            let rule = &self.schema().family(name)?.gc_rule;
            if *rule != next.schema.family(name)?.gc_rule {
                let retired = RetiredRule { rule: rule.clone(), until: next.version, time: now };
                history.retired_rules.push(retired);
            }
        }
        next.name_new_families();
        Ok(next.into())
    }

    /// That of a table restored from `backup`, whose own this is. Its GC rules end where the backup
    /// began, so what they had collected stays collected, and nothing more is.
    pub fn restored(&self, backup: &Backup) -> Result<Self> {
        let keep_all = |name: &FamilyName| SchemaChange::SetGcRule(name.clone(), GcRule::KeepAll);
        let flags = [SchemaChange::SetDeletionProtection(false), SchemaChange::SetDisabled(false)];
        let changes: Vec<_> = self.schema().families.keys().map(keep_all).chain(flags).collect();
        let mut layout = self.changed(&changes, backup.start_time)?;
        Arc::make_mut(&mut layout.definition.schema).restored_from = Some(backup.clone().into());
        Ok(layout)
    }

    /// The schema as users see it.
    pub fn schema(&self) -> &Arc<Schema> {
        &self.definition.schema
    }

    /// Which version this is.
    pub fn version(&self) -> SchemaVersion {
        self.definition.version
    }

    /// The position of a user's family.
    #[inline]
    pub(crate) fn position(&self, name: &str) -> Result<usize> {
        let found = self.families[1..]
            .binary_search_by(|family| compare(family.name.as_bytes(), name.as_bytes()));
        found.map(|index| index + 1).map_err(|_| Error::family_not_found(name))
    }

    /// The position of the family `id`, unless it has been dropped.
    #[inline]
    pub(crate) fn position_of_id(&self, id: FamilyId) -> Option<usize> {
        let index = self.positions_by_id.binary_search_by_key(&id, |&(id, _)| id).ok()?;
        Some(self.positions_by_id[index].1)
    }

    /// Each user's family, with its position.
    pub(crate) fn user_families(&self) -> impl Iterator<Item = (usize, &FamilyLayout)> + Clone {
        self.families.iter().enumerate().skip(1)
    }
}

impl Definition {
    fn name_new_families(&mut self) {
        for name in self.schema.families.keys() {
            self.histories.entry(name.clone()).or_insert_with(|| {
                self.last_family_id.0 += 1;
                History { id: self.last_family_id, retired_rules: Vec::new() }
            });
        }
    }
}

impl TryFrom<Unchecked> for Layout {
    type Error = &'static str;

    /// Checks only what the engine leans on. A limit on requests may be lower than it once was.
    fn try_from(Unchecked(definition): Unchecked) -> Result<Self, Self::Error> {
        let Definition { schema, histories, last_family_id, .. } = &definition;
        let ids: BTreeSet<_> = histories.values().map(|history| history.id).collect();
        let is_sound = histories.keys().eq(schema.families.keys())
            && ids.len() == histories.len()
            && ids.iter().all(|id| (1..=last_family_id.0).contains(&id.0))
            && last_family_id.0 < 1 << 31
            && histories.values().all(|it| it.retired_rules.is_sorted_by_key(|rule| rule.until))
            && schema.groups.values().all(|group| (1..=RAW_BYTES_MAX).contains(&group.block_bytes));
        if is_sound { Ok(definition.into()) } else { Err("its families or groups are unsound") }
    }
}

impl From<Definition> for Layout {
    fn from(definition: Definition) -> Self {
        let schema = &definition.schema;
        let mut families = vec![FamilyLayout {
            id: FamilyId(0),
            name: FamilyName::default(),
            rule: Idempotency::GC_RULE,
            retired_rules: Vec::new(),
            aggregate: None,
            group: 0,
        }];
        let mut groups =
            vec![GroupLayout { settings: LocalityGroup::default(), families: vec![Self::TOKENS] }];
        let mut groups_by_name = BTreeMap::new();
        let details = schema.families.values().zip(definition.histories.values());
        for ((name, group_name), (family, history)) in schema.memberships().zip(details) {
            let group = *groups_by_name.entry(group_name).or_insert_with(|| {
                let settings = schema.groups.get(group_name).copied().unwrap_or_default();
                groups.push(GroupLayout { settings, families: Vec::new() });
                groups.len() - 1
            });
            groups[group].families.push(families.len());
            families.push(FamilyLayout {
                id: history.id,
                name: name.clone(),
                rule: family.gc_rule.clone(),
                retired_rules: history.retired_rules.clone(),
                aggregate: family.aggregate,
                group,
            });
        }
        let mut positions_by_id: Vec<_> =
            families.iter().map(|family| family.id).zip(0..).collect();
        positions_by_id.sort_unstable();
        let has_ages = schema.families.values().any(|family| family.gc_rule.has_age());
        Self { definition, families, positions_by_id, groups, has_ages }
    }
}

impl From<Layout> for Definition {
    fn from(layout: Layout) -> Self {
        layout.definition
    }
}
