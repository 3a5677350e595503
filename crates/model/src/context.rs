//! Who asks, for how long they will wait, and what their call may touch.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use crate::{Error, ErrorKind, FamilyName, Region, Result, Token, TokenId, ViewId};

/// Travels with every call, from the front door down to the scan.
#[derive(Clone, Debug, Default)]
pub struct Context {
    /// Who asks, or `None` for an anonymous caller or for a node itself.
    pub principal: Option<Arc<str>>,
    /// What shows that they do.
    pub proof: Proof,
    /// When the caller stops waiting.
    pub deadline: Option<Instant>,
    /// The authorized view through which the call reaches its table.
    pub view: Option<ViewId>,
    /// What filters, predicates and results may show. The guard works it out on each node.
    pub readable: FamilyAccess,
    /// What mutations may change, likewise.
    pub writable: FamilyAccess,
    /// Whether the caller finds tablets itself. A node then forwards nothing, and answers at once
    /// that the rows it does not serve are [`ErrorKind::Unavailable`].
    pub is_direct: bool,
}

/// Why a call is taken to come from its principal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Proof {
    /// The word of the code that makes the call, such as a front door that serves one principal.
    #[default]
    Word,
    /// A token. The call fails once that has been revoked.
    Token(TokenId),
    /// The word of a node of the database, or of whoever else has its files.
    Node,
}

/// What a caller has sent to say who they are. Nothing in it has been checked.
#[derive(Clone, Debug, Default)]
pub struct Credentials {
    /// Their token, unless they sent none that is well formed.
    pub token: Option<Token>,
    /// For whom a node forwards the call.
    pub on_behalf_of: Option<Arc<str>>,
}

/// The families that a call may touch. Reads and row deletes pass over the others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum FamilyAccess {
    /// All of them.
    #[default]
    All,
    /// Only these.
    Only(Arc<BTreeSet<FamilyName>>),
    /// Only the cells of an authorized view. A delete that reaches past them is refused.
    View(Arc<Region>),
}

impl FamilyAccess {
    /// Whether any column of `family` may be touched.
    #[inline]
    pub fn allows(&self, family: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(families) => families.contains(family),
            Self::View(region) => region.columns.contains_key(family),
        }
    }

    /// Refuses a column that may not be touched, or with no `qualifier`, a whole family.
    #[inline]
    pub fn check_column(&self, family: &str, qualifier: Option<&[u8]>) -> Result<()> {
        match (self, qualifier) {
            (Self::View(region), Some(qualifier)) if !region.has_column(family, qualifier) => {
                Err(outside(format!("column \"{}\" of {family:?}", qualifier.escape_ascii())))
            }
            (Self::View(region), None) if !region.has_whole_family(family) => {
                Err(outside(format!("part of family {family:?}")))
            }
            _ if self.allows(family) => Ok(()),
            _ => {
                let message = format!("no access to family {family:?}");
                Err(Error::new(ErrorKind::PermissionDenied, message))
            }
        }
    }

    #[inline]
    pub(crate) fn check_row(&self, key: &[u8]) -> Result<()> {
        match self {
            Self::View(region) if !region.has_row(key) => Err(outside("the row".into())),
            _ => Ok(()),
        }
    }

    #[inline]
    pub(crate) fn check_row_delete(&self) -> Result<()> {
        match self {
            Self::View(_) => Err(outside("deleting a whole row".into())),
            _ => Ok(()),
        }
    }
}

/// Google's client tests match the closing words.
fn outside(what: String) -> Error {
    Error::new(ErrorKind::PermissionDenied, format!("{what} is outside the Authorized View"))
}
