//! Why a request failed, in one line.
//!
//! Invariant: of a store's answer only the status, the code and the message are kept. The rest can
//! quote the signed request, session token and all.

use std::error::Error;
use std::fmt;

/// How `object_store` introduces an answer. It offers the status and the body in no other way.
const REFUSALS: [&str; 2] =
    ["Server returned non-2xx status code: ", "Server returned error response"];
const CHARACTERS_MAX: usize = 240;

/// The innermost cause of an error.
pub(crate) struct Cause(String);

impl Cause {
    pub(crate) fn of(error: &(dyn Error + 'static)) -> Self {
        let causes = std::iter::successors(Some(error), |&error| error.source());
        Self(causes.last().unwrap_or(error).to_string())
    }

    /// The HTTP status with which the store refused, such as `403 Forbidden`.
    pub(crate) fn status(&self) -> Option<&str> {
        let answer = REFUSALS.iter().find_map(|opening| self.0.split_once(opening))?.1;
        answer.split(':').next()
    }

    /// The store's name for the error, such as `NoSuchKey`. All three clouds give one in XML.
    pub(crate) fn code(&self) -> Option<&str> {
        self.between("<Code>", "</Code>")
    }

    pub(crate) fn is_missing_bucket(&self) -> bool {
        matches!(self.code(), Some("NoSuchBucket" | "ContainerNotFound"))
    }

    /// Whether a read began past its object's end, as a cloud or the library's folder says it.
    pub(crate) fn is_past_end(&self) -> bool {
        self.code() == Some("InvalidRange") || self.0.starts_with("Wanted range starting at")
    }

    fn between(&self, opening: &str, closing: &str) -> Option<&str> {
        Some(self.0.split_once(opening)?.1.split_once(closing)?.0)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.code(), self.status()) {
            (Some(code), _) => match self.between("<Message>", "</Message>") {
                Some(message) => write!(out, "{} ({})", line(code), line(message)),
                None => out.write_str(&line(code)),
            },
            (None, Some(status)) => write!(out, "the answer was {}", line(status)),
            (None, None) => out.write_str(&line(&self.0)),
        }
    }
}

/// The start of another party's text, fit for a terminal.
fn line(text: &str) -> String {
    let first = text.lines().next().unwrap_or_default().trim_end_matches('.');
    first.chars().filter(|letter| !letter.is_control()).take(CHARACTERS_MAX).collect()
}
