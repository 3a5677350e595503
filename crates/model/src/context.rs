//! Who asks, and for how long they will wait.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use crate::{Error, ErrorKind, FamilyName, Result};

/// Travels with every call, from the front door down to the scan.
#[derive(Clone, Debug, Default)]
pub struct Context {
    /// Who asks, or `None` for an anonymous caller.
    pub principal: Option<Arc<str>>,
    /// When the caller stops waiting.
    pub deadline: Option<Instant>,
    /// The families that the call may touch.
    pub families: FamilyAccess,
    /// Whether the caller finds tablets itself. A node then forwards nothing, and answers at once
    /// that the rows it does not serve are [`ErrorKind::Unavailable`].
    pub is_direct: bool,
}

/// The families that a call may touch. Reads and row deletes pass over the others.
#[derive(Clone, Debug, Default)]
pub enum FamilyAccess {
    /// All of them.
    #[default]
    All,
    /// Only these.
    Only(Arc<BTreeSet<FamilyName>>),
}

impl FamilyAccess {
    /// Whether `family` may be touched.
    #[inline]
    pub fn allows(&self, family: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(families) => families.contains(family),
        }
    }

    #[inline]
    pub(crate) fn check(&self, family: &str) -> Result<()> {
        if self.allows(family) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::PermissionDenied, format!("no access to family {family:?}")))
    }
}
