//! The [`Guard`], and how it learns who is calling.
//!
//! A node's own calls never wait for the policy, since it takes such calls to spread one.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use ebla_model::{
    Context, Credentials, Error, ErrorKind, Proof, RecordChanges, Registry, Result, Right, Scope,
    Service, Token, TokenDigest,
};

use crate::digest;
use crate::policy::{Policies, Policy};
use crate::rights::{EVERYTHING, Rights};

/// The settings of a [`Guard`].
#[derive(Clone, Debug, Default)]
pub struct GuardConfig {
    /// Whether anyone may do anything while the database has no token. Otherwise nobody may.
    pub allows_anonymous: bool,
    /// The token that the database's nodes show each other, if there are several.
    pub node_token: Option<Token>,
}

/// A node, as far as each caller may use it.
pub struct Guard {
    pub(crate) node: Arc<dyn Service>,
    pub(crate) gate: Arc<Gate>,
    /// Counts the callers that have been sent to some node or other.
    pub(crate) referrals: AtomicUsize,
}

/// The part of a guard that a scan keeps.
pub(crate) struct Gate {
    pub(crate) policies: Policies,
    allows_anonymous: bool,
    node_digest: Option<TokenDigest>,
}

impl Guard {
    /// Guards `node` by what its registry holds.
    pub fn new(node: Arc<impl Service + Registry + 'static>, config: GuardConfig) -> Arc<Self> {
        let gate = Gate {
            policies: Policies::new(node.clone()),
            allows_anonymous: config.allows_anonymous,
            node_digest: config.node_token.as_ref().map(digest),
        };
        Arc::new(Self { node, gate: gate.into(), referrals: AtomicUsize::default() })
    }

    /// Calls `look` with the policy in force and the caller's rights.
    pub(crate) async fn consult<T>(
        &self,
        context: &Context,
        look: impl FnOnce(&Policy, &Rights) -> Result<T>,
    ) -> Result<T> {
        let policy = self.gate.policies.current().await?;
        look(&policy, self.gate.rights(&policy, context)?)
    }

    /// Refuses a caller who lacks `right` on `scope`, or with `None`, any grant that touches it.
    pub(crate) async fn require(
        &self,
        context: &Context,
        right: Option<Right>,
        scope: &Scope,
    ) -> Result<()> {
        self.consult(context, |_, rights| require(context, rights, right, scope)).await
    }

    /// Makes the changes that `decide` returns. It is asked again if the policy changes meanwhile.
    pub(crate) async fn change<T>(
        &self,
        context: &Context,
        decide: impl Fn(&Policy, &Rights) -> Result<(RecordChanges, T)>,
    ) -> Result<T> {
        loop {
            let decided = self.consult(context, |policy, rights| {
                Ok((policy.records.version, decide(policy, rights)?))
            });
            let (version, (changes, outcome)) = decided.await?;
            let registry = &self.gate.policies.registry;
            if changes.is_empty() || registry.change_records(version, changes).await? {
                return Ok(outcome);
            }
        }
    }
}

impl Gate {
    /// Enters a node's word in `context`, if it is a node that has sent `credentials`.
    #[inline]
    pub(crate) fn admits_node(
        &self,
        context: &mut Context,
        credentials: &Credentials,
        digest: Option<&TokenDigest>,
    ) -> bool {
        let is_node = digest.is_some() && digest == self.node_digest.as_ref();
        if is_node {
            (context.principal, context.proof) = (credentials.on_behalf_of.clone(), Proof::Node);
        }
        is_node
    }

    /// Enters in `context` who holds the token with `digest`.
    #[inline]
    pub(crate) fn admit(
        &self,
        policy: &Policy,
        context: &mut Context,
        digest: Option<&TokenDigest>,
    ) -> Result<()> {
        (context.principal, context.proof) = (None, Proof::Word);
        if let Some(digest) = digest.filter(|_| policy.is_on()) {
            let token = policy.tokens.get(&digest.id()).filter(|token| token.digest == *digest);
            context.principal = Some(token.ok_or_else(unknown_token)?.principal.clone());
            context.proof = Proof::Token(digest.id());
        }
        // A refusal of a direct call would tell where a tablet ends.
        context.is_direct &= self.rights(policy, context)?.may_route;
        Ok(())
    }

    #[inline]
    pub(crate) fn rights<'a>(&self, policy: &'a Policy, context: &Context) -> Result<&'a Rights> {
        match (context.proof, &context.principal) {
            (Proof::Node, None) => Ok(&EVERYTHING),
            (proof, _) if !policy.is_on() && (self.allows_anonymous || proof == Proof::Node) => {
                Ok(&EVERYTHING)
            }
            _ if !policy.is_on() => {
                Err(unauthenticated("this server needs a token, and its database has none yet"))
            }
            (Proof::Token(id), _) => {
                Ok(policy.rights_of(&policy.tokens.get(&id).ok_or_else(unknown_token)?.principal))
            }
            (_, Some(principal)) => Ok(policy.rights_of(principal)),
            (_, None) => Err(unauthenticated(
                "this database needs a token (ebla_...), and the call has none",
            )),
        }
    }
}

/// Whether a node makes the call for no client.
#[inline]
pub(crate) fn is_nodes_own(context: &Context) -> bool {
    context.proof == Proof::Node && context.principal.is_none()
}

pub(crate) fn require(
    context: &Context,
    rights: &Rights,
    right: Option<Right>,
    scope: &Scope,
) -> Result<()> {
    let is_granted = right.map_or_else(|| rights.touches(scope), |right| rights.has(right, scope));
    if is_granted { Ok(()) } else { Err(denied(context, right, scope)) }
}

/// Says only what the caller has asked for, and so is the same whether or not that exists.
pub(crate) fn denied(context: &Context, right: Option<Right>, scope: &Scope) -> Error {
    let principal = context.principal.as_deref().unwrap_or_default();
    let lack = right.map_or_else(|| "has no grant".into(), |right| format!("lacks {right}"));
    Error::new(ErrorKind::PermissionDenied, format!("{principal:?} {lack} on {scope}"))
}

fn unknown_token() -> Error {
    unauthenticated("the token is not one of this database's, or has been revoked")
}

fn unauthenticated(message: &str) -> Error {
    Error::new(ErrorKind::Unauthenticated, message)
}
