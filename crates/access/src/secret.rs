//! Making tokens, and recognising them.
//!
//! A token is 160 random bits, so one plain hash is as hard to reverse as the token is to guess.
//! Only digests are ever compared, so the time that a comparison takes tells nothing of a token.

use ebla_model::{Error, ErrorKind, Result, Token, TokenDigest};
use ring::digest::SHA256;
use ring::rand::{SecureRandom, SystemRandom};

/// Bytes from the operating system's generator, fit for a secret.
pub fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    let refused = |_| Error::new(ErrorKind::Internal, "the system gives no random numbers");
    SystemRandom::new().fill(&mut bytes).map_err(refused)?;
    Ok(bytes)
}

/// A token that no database accepts yet.
pub fn new_token() -> Result<Token> {
    random_bytes().map(Token)
}

/// What a database keeps of `token`.
#[inline]
pub fn digest(token: &Token) -> TokenDigest {
    let digest = ring::digest::digest(&SHA256, &token.0);
    TokenDigest(digest.as_ref().try_into().expect("SHA-256 gives 32 bytes"))
}
