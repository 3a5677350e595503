//! The registry's tokens, grants and views, parsed once for each version.
//!
//! | Key | Value, in JSON |
//! |---|---|
//! | `token/ID` | a [`StoredToken`] |
//! | `grants/PRINCIPAL` | a list of `Grant` |
//! | `view/TABLE/ID` | an `AuthorizedView` |
//!
//! A record that cannot be parsed fails every call but the nodes' own: to skip it could open the
//! database.

use std::collections::BTreeMap;
use std::sync::Arc;

use ebla_model::{
    AuthorizedView, Error, ErrorKind, Records, Region, Registry, Result, Scope, TableName,
    Timestamp, TokenDigest, TokenId, ViewId,
};
use parking_lot::RwLock;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::rights::{NOTHING, Rights};

const TOKENS: &str = "token/";
const GRANTS: &str = "grants/";
const VIEWS: &str = "view/";

pub(crate) fn token_key(id: TokenId) -> String {
    format!("{TOKENS}{id}")
}

pub(crate) fn grants_key(principal: &str) -> String {
    format!("{GRANTS}{principal}")
}

pub(crate) fn view_key(table: &TableName, id: &str) -> String {
    format!("{VIEWS}{table}/{id}")
}

pub(crate) fn encode(value: &impl Serialize) -> Option<String> {
    Some(serde_json::to_string(value).expect("the model has a JSON form"))
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredToken {
    pub(crate) digest: TokenDigest,
    pub(crate) principal: Arc<str>,
    pub(crate) created: Timestamp,
}

pub(crate) struct View {
    pub(crate) stored: AuthorizedView,
    pub(crate) region: Arc<Region>,
}

impl View {
    pub(crate) fn scope(&self, table: &TableName) -> Scope {
        Scope::View(table.clone(), self.stored.id.clone())
    }
}

#[derive(Default)]
pub(crate) struct Policy {
    pub(crate) records: Arc<Records>,
    pub(crate) tokens: BTreeMap<TokenId, StoredToken>,
    pub(crate) principals: BTreeMap<String, Rights>,
    views: BTreeMap<TableName, BTreeMap<ViewId, View>>,
}

impl Policy {
    pub(crate) fn parse(records: Arc<Records>) -> Result<Self> {
        let mut policy = Self { records: records.clone(), ..Self::default() };
        for (key, value) in &records.values {
            policy.add(key, value).ok_or_else(|| {
                Error::new(
                    ErrorKind::DataLoss,
                    format!("the registry's record {key:?} is malformed"),
                )
            })?;
        }
        Ok(policy)
    }

    fn add(&mut self, key: &str, value: &str) -> Option<()> {
        fn decode<T: DeserializeOwned>(value: &str) -> Option<T> {
            serde_json::from_str(value).ok()
        }
        if key.starts_with(TOKENS) {
            let token: StoredToken = decode(value)?;
            self.tokens.insert(token.digest.id(), token);
        } else if let Some(principal) = key.strip_prefix(GRANTS) {
            self.principals.insert(principal.into(), Rights::new(decode(value)?));
        } else if let Some(name) = key.strip_prefix(VIEWS) {
            let stored: AuthorizedView = decode(value)?;
            let views = self.views.entry(name.rsplit_once('/')?.0.parse().ok()?).or_default();
            views.insert(stored.id.clone(), View { region: stored.subset.region().into(), stored });
        }
        Some(())
    }

    /// The last admin's last token cannot be revoked, so this never turns false by accident.
    #[inline]
    pub(crate) fn is_on(&self) -> bool {
        !self.tokens.is_empty()
    }

    #[inline]
    pub(crate) fn rights_of(&self, principal: &str) -> &Rights {
        self.principals.get(principal).unwrap_or_else(|| &NOTHING)
    }

    pub(crate) fn views(&self, table: &TableName) -> impl Iterator<Item = &View> {
        self.views.get(table).into_iter().flat_map(BTreeMap::values)
    }

    pub(crate) fn view(&self, table: &TableName, id: &str) -> Result<&View> {
        self.views.get(table).and_then(|views| views.get(id)).ok_or_else(|| {
            let message = format!("table {:?} has no authorized view {id:?}", table.as_str());
            Error::new(ErrorKind::NotFound, message)
        })
    }
}

/// The policy in force.
pub(crate) struct Policies {
    pub(crate) registry: Arc<dyn Registry>,
    parsed: RwLock<Arc<Policy>>,
}

impl Policies {
    pub(crate) fn new(registry: Arc<dyn Registry>) -> Self {
        Self { registry, parsed: RwLock::default() }
    }

    /// Looks at the policy, if that takes neither a wait nor parsing.
    #[inline]
    pub(crate) fn at_hand<T>(&self, look: impl FnOnce(&Policy) -> T) -> Option<T> {
        let version = self.registry.records_at_hand()?.version;
        let policy = self.parsed.read();
        (policy.records.version >= version).then(|| look(&policy))
    }

    pub(crate) async fn current(&self) -> Result<Arc<Policy>> {
        let records = match self.registry.records_at_hand() {
            Some(records) => records,
            None => self.registry.records().await?,
        };
        let is_current = |policy: &Arc<Policy>| policy.records.version >= records.version;
        if let Some(policy) = Some(self.parsed.read().clone()).filter(is_current) {
            return Ok(policy);
        }
        // Parsed under the lock, so that the calls that arrive meanwhile do not all parse it too.
        let mut parsed = self.parsed.write();
        if !is_current(&parsed) {
            *parsed = Policy::parse(records)?.into();
        }
        Ok(parsed.clone())
    }
}
