//! Files that hold secrets.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result};
use ebla::{Identity, Token};

/// Only warns: a container's secrets are often mounted so, and its user cannot change that.
pub(crate) fn warn_if_public(path: &Path) {
    if fs::metadata(path).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o004 != 0) {
        tracing::warn!("every user of this machine may read {path:?}; run chmod 600 on it");
    }
}

/// A certificate and its key, if the options name them.
pub(crate) fn identity(certificate: Option<&Path>, key: Option<&Path>) -> Result<Option<Identity>> {
    let Some((certificate, key)) = certificate.zip(key) else { return Ok(None) };
    let identity = Identity::load(certificate, key)?;
    warn_if_public(key);
    Ok(Some(identity))
}

/// Writes `token` to a new file that only its owner may read.
pub(crate) fn write_token(path: &Path, token: &Token) -> Result<()> {
    let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
    let mut file = file.with_context(|| format!("cannot create {path:?}"))?;
    let written = writeln!(file, "{}", token.reveal()).and_then(|()| file.sync_all());
    written
        .inspect_err(|_| _ = fs::remove_file(path))
        .with_context(|| format!("cannot write {path:?}"))
}

/// Waits for `adding` to add the token that was written to `path`, and removes the file if that
/// has surely failed. Written first, a token is never in force and lost.
pub(crate) async fn keep_if_added(
    path: &Path,
    adding: impl Future<Output = ebla::Result<()>>,
) -> Result<()> {
    let is_sure = |error: &&ebla::Error| error.kind() != ebla::ErrorKind::Unknown;
    let outcome = adding.await;
    if outcome.as_ref().err().filter(is_sure).is_some() {
        _ = fs::remove_file(path);
    }
    Ok(outcome?)
}
