//! Listing and changing tokens and grants.
//!
//! Invariant: while there is any token, one of them belongs to an admin of the database. And there
//! is no grant without, so nobody can leave one behind while the database is open to all.

use std::time::{SystemTime, UNIX_EPOCH};

use ebla_model::{
    AccessChange, AccessList, Context, Error, ErrorKind, Grant, RecordChanges, Result, Right,
    Scope, Timestamp, TokenSummary, check_principal,
};

use crate::guard::require;
use crate::policy::{Policy, StoredToken, encode, grants_key, token_key};
use crate::rights::Rights;

pub(crate) fn list(policy: &Policy, context: &Context, rights: &Rights) -> AccessList {
    let is_own = |principal: &str| context.principal.as_deref() == Some(principal);
    let manages_tokens = rights.has(Right::Admin, &Scope::Database);
    let mut tokens: Vec<_> = (policy.tokens.iter())
        .filter(|(_, token)| manages_tokens || is_own(&token.principal))
        .map(|(&id, it)| TokenSummary { id, principal: it.principal.clone(), created: it.created })
        .collect();
    tokens.sort_by_key(|token| (token.principal.clone(), token.created));
    let grants = policy.principals.values().flat_map(Rights::grants);
    let grants = grants.filter(|it| is_own(&it.principal) || rights.has(Right::Admin, &it.scope));
    AccessList { is_on: policy.is_on(), tokens, grants: grants.cloned().collect() }
}

/// The words for `change` in the log.
pub(crate) fn describe(change: &AccessChange) -> String {
    match change {
        AccessChange::AddToken(principal, digest) => {
            format!("add token {} for {}", digest.id(), shown(principal))
        }
        AccessChange::RevokeToken(id) => format!("revoke token {id}"),
        AccessChange::Grant(Grant { principal, right, scope }) => {
            format!("grant {} {right} on {scope}", shown(principal))
        }
        AccessChange::RevokeGrant(Grant { principal, right, scope }) => {
            format!("revoke from {} {right} on {scope}", shown(principal))
        }
        AccessChange::TurnOff => "turn access control off".into(),
    }
}

/// What is no name may be a token, given by mistake.
fn shown(principal: &str) -> String {
    check_principal(principal).map_or("a malformed name".into(), |()| format!("{principal:?}"))
}

/// What `change` does to the registry, if the caller may make it.
pub(crate) fn decide(
    policy: &Policy,
    context: &Context,
    rights: &Rights,
    change: &AccessChange,
) -> Result<RecordChanges> {
    let require_admin = |scope| require(context, rights, Some(Right::Admin), scope);
    let changes = match change {
        AccessChange::AddToken(principal, digest) => {
            require_admin(&Scope::Database)?;
            let token =
                StoredToken { digest: *digest, principal: principal.clone(), created: now() };
            add_token(policy, &token)?
        }
        AccessChange::RevokeToken(id) => {
            let holder = policy.tokens.get(id).map(|token| &token.principal);
            if holder.is_none() || holder != context.principal.as_ref() {
                require_admin(&Scope::Database)?;
            }
            holder.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("no token {id}")))?;
            vec![(token_key(*id), None)]
        }
        AccessChange::Grant(grant) => {
            require_admin(&grant.scope)?;
            if !policy.is_on() {
                return Err(not_now("access control is off; create a token first"));
            }
            vec![set_grant(policy, grant, true)?]
        }
        AccessChange::RevokeGrant(grant) => {
            require_admin(&grant.scope)?;
            vec![set_grant(policy, grant, false)?]
        }
        AccessChange::TurnOff => {
            require_admin(&Scope::Database)?;
            let tokens = policy.tokens.keys().map(|&id| token_key(id));
            let grants = policy.principals.keys().map(|principal| grants_key(principal));
            return Ok(tokens.chain(grants).map(|key| (key, None)).collect());
        }
    };
    check_has_admin(&Policy::parse(policy.records.changed(changes.clone())?.into())?)?;
    Ok(changes)
}

fn add_token(policy: &Policy, token: &StoredToken) -> Result<RecordChanges> {
    check_principal(&token.principal)?;
    let id = token.digest.id();
    if policy.tokens.contains_key(&id) {
        return Err(Error::new(ErrorKind::AlreadyExists, format!("token {id} exists already")));
    }
    let mut changes = vec![(token_key(id), encode(token))];
    if !policy.is_on() {
        let principal = token.principal.clone();
        let grant = Grant { principal, right: Right::Admin, scope: Scope::Database };
        changes.push(set_grant(policy, &grant, true)?);
    }
    Ok(changes)
}

fn set_grant(policy: &Policy, grant: &Grant, is_held: bool) -> Result<(String, Option<String>)> {
    grant.check()?;
    let Grant { principal, right, scope } = grant;
    let (same, mut grants): (Vec<_>, _) =
        policy.rights_of(principal).grants().partition(|it| *it == grant);
    if is_held {
        grants.push(grant);
    } else if same.is_empty() {
        let message = format!("{principal:?} has no grant of {right} on {scope}");
        return Err(Error::new(ErrorKind::NotFound, message));
    }
    Ok((grants_key(principal), encode(&grants).filter(|_| !grants.is_empty())))
}

fn check_has_admin(policy: &Policy) -> Result<()> {
    let mut holders = policy.tokens.values().map(|token| policy.rights_of(&token.principal));
    if holders.any(|rights| rights.has(Right::Admin, &Scope::Database)) {
        return Ok(());
    }
    Err(not_now("no admin of the database would have a token left; add one first"))
}

fn not_now(message: &str) -> Error {
    Error::new(ErrorKind::FailedPrecondition, message)
}

fn now() -> Timestamp {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    since_epoch.as_micros().try_into().unwrap_or(Timestamp::MAX)
}
