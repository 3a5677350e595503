//! RE2 patterns over bytes, matched against the whole subject.
//!
//! Filters are compiled for every request, so a pattern takes the cheapest form that is exact. A
//! literal or a literal prefix, which tends to differ each time, is recognised in one scan of its
//! text. Any other pattern is parsed once and kept in a cache that the process shares.

mod class;
mod compiled;
mod matcher;
mod parse;

use std::cmp::Ordering;
use std::sync::Arc;

use smallvec::SmallVec;

use self::compiled::Compiled;
pub(super) use self::matcher::Matcher;
use crate::{KeyRange, Result};

/// Literal text, which needs no allocation if it is as short as most names.
pub(super) type Text = SmallVec<[u8; 24]>;

#[derive(Clone)]
pub(super) enum Pattern {
    Literal(Text),
    /// The text, then any bytes. With `one_line`, none of those may be a newline.
    Prefix {
        text: Text,
        one_line: bool,
    },
    Compiled(Arc<Compiled>),
}

fn is_special(byte: u8) -> bool {
    matches!(byte, b'\\' | b'.' | b'+' | b'*' | b'?' | b'|' | b'^' | b'$')
        || matches!(byte, b'(' | b')' | b'[' | b']' | b'{' | b'}')
}

/// Whether a backslash before `byte` means that byte itself.
fn escapes_to_itself(byte: u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_alphanumeric()
}

/// The pattern that matches just `text`.
pub(super) fn quote(text: &[u8]) -> Vec<u8> {
    let mut pattern = Vec::with_capacity(text.len());
    for &byte in text {
        if is_special(byte) {
            pattern.push(b'\\');
        }
        pattern.push(byte);
    }
    pattern
}

/// Splits off the literal that `source` starts with, in the forms that clients quote text in.
fn split_literal(mut source: &[u8]) -> (Text, &[u8]) {
    let mut text = Text::new();
    loop {
        let (byte, rest) = match source {
            [byte, rest @ ..] if !is_special(*byte) => (*byte, rest),
            [b'\\', byte, rest @ ..] if escapes_to_itself(*byte) => (*byte, rest),
            [b'\\', b'x', b'0', b'0', rest @ ..] => (0, rest),
            _ => return (text, source),
        };
        text.push(byte);
        source = rest;
    }
}

impl Pattern {
    pub(super) fn new(source: &[u8]) -> Result<Self> {
        match split_literal(source) {
            (text, b"") => Ok(Self::Literal(text)),
            (text, b".*") => Ok(Self::Prefix { text, one_line: true }),
            (text, br"\C*") => Ok(Self::Prefix { text, one_line: false }),
            _ => compiled::cached(source),
        }
    }

    /// The text of a pattern that is nothing but text.
    pub(super) fn literal(&self) -> Option<&[u8]> {
        match self {
            Self::Literal(text) => Some(text),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn matches(&self, subject: &[u8]) -> bool {
        match self {
            Self::Literal(text) => **text == *subject,
            Self::Prefix { text, one_line } => subject
                .strip_prefix(&**text)
                .is_some_and(|rest| !(*one_line && rest.contains(&b'\n'))),
            Self::Compiled(compiled) => compiled.matches(subject),
        }
    }

    /// Whether `subject` matches, and whether it is certain that no greater subject does.
    #[inline]
    pub(super) fn locate(&self, subject: &[u8]) -> (bool, bool) {
        match self {
            Self::Literal(text) => {
                let order = subject.cmp(text);
                (order == Ordering::Equal, order != Ordering::Less)
            }
            Self::Prefix { text, .. } => {
                (self.matches(subject), subject[..subject.len().min(text.len())] > **text)
            }
            Self::Compiled(compiled) => (compiled.matches(subject), compiled.ends_with(subject)),
        }
    }

    /// Ranges that hold every match. They ascend, are not empty and do not touch.
    pub(super) fn ranges(&self) -> Vec<KeyRange> {
        match self {
            Self::Literal(text) => vec![KeyRange::single(text)],
            Self::Prefix { text, .. } => vec![KeyRange::prefix(text)],
            Self::Compiled(compiled) => compiled.ranges().to_vec(),
        }
    }

    /// About the most states that matching visits for each byte of the subject. At least 1.
    pub(super) fn states(&self) -> u64 {
        match self {
            Self::Literal(_) | Self::Prefix { .. } => 1,
            Self::Compiled(compiled) => compiled.states(),
        }
    }

    /// The memory that the pattern holds, with what one thread needs to match it.
    pub(super) fn memory_bytes(&self) -> usize {
        match self {
            Self::Literal(text) | Self::Prefix { text, .. } => text.len(),
            Self::Compiled(compiled) => compiled.memory_bytes(),
        }
    }
}
