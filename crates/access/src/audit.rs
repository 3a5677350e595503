//! The log of admin actions: one line each, with who asked and what came of it.
//!
//! Whatever a caller has chosen is quoted and escaped, so that it cannot forge a line.

use std::fmt;

use ebla_model::{Context, Proof, Reply, Result, Right, Scope};

use crate::Guard;

/// The `tracing` target of these lines, which are of level INFO.
pub const AUDIT_TARGET: &str = "ebla::audit";
/// How much of a key a line shows.
const KEY_BYTES_MAX: usize = 256;

/// Written as it is dropped, since a change may still apply after its caller has left.
struct Line<'a> {
    context: &'a Context,
    action: String,
    outcome: String,
}

impl Drop for Line<'_> {
    fn drop(&mut self) {
        let who = match (&self.context.principal, self.context.proof) {
            (Some(principal), Proof::Token(id)) => format!("{principal:?} (token {id})"),
            (Some(principal), _) => format!("{principal:?}"),
            (None, Proof::Node) => "the owner".into(),
            (None, _) => "anonymous".into(),
        };
        tracing::info!(target: AUDIT_TARGET, "audit: {who}: {}: {}", self.action, self.outcome);
    }
}

/// Does `work`, and logs it as `action`.
pub(crate) async fn audited<T>(
    context: &Context,
    action: String,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let mut line = Line { context, action, outcome: "the caller left before the outcome".into() };
    let outcome = work.await;
    line.outcome = match &outcome {
        Ok(_) => "done".into(),
        Err(error) => format!("{:?} {:?}", error.kind(), error.message()),
    };
    outcome
}

pub(crate) fn quoted(key: &[u8]) -> impl fmt::Display + use<> {
    let rest = if key.len() > KEY_BYTES_MAX { "..." } else { "" };
    format!("\"{}\"{rest}", key[..key.len().min(KEY_BYTES_MAX)].escape_ascii())
}

impl Guard {
    /// Makes `call` if the caller is an admin of `scope`, and logs it as `verb` and the scope.
    pub(crate) fn administer<'a, T: 'a>(
        &'a self,
        context: &'a Context,
        verb: impl fmt::Display,
        scope: Scope,
        call: impl FnOnce() -> Reply<'a, T> + Send + 'a,
    ) -> Reply<'a, T> {
        Box::pin(audited(context, format!("{verb} {scope}"), async move {
            self.require(context, Some(Right::Admin), &scope).await?;
            call().await
        }))
    }
}
