//! Reads RE2 syntax, one byte to a character, into the tree that Rust's regex engine compiles.
//!
//! The pattern never passes through Rust's own syntax, so nothing in it can take a meaning that it
//! lacks in RE2. Captures and greediness are dropped: they cannot change whether a subject matches.

use std::fmt::Display;

use regex_syntax::hir::{Class, ClassBytes, Dot, Hir, Look, Repetition};

use super::{class, escapes_to_itself};
use crate::filter::limits::{PATTERN_DEPTH_MAX, PATTERN_REPEAT_MAX};
use crate::{Error, Result};

const QUOTED_BYTES_MAX: usize = 100;

/// The error for a pattern that cannot be used.
pub(super) fn invalid(source: &[u8], cause: impl Display) -> Error {
    let (start, rest) = source.split_at(source.len().min(QUOTED_BYTES_MAX));
    // Backslashes stay single, so that the pattern reads as it was written.
    let shown = start.escape_ascii().to_string().replace(r"\\", r"\");
    let cut = if rest.is_empty() { "" } else { "..." };
    Error::invalid(format!("invalid regex \"{shown}{cut}\": {cause}"))
}

pub(super) fn parse(source: &[u8]) -> Result<Hir> {
    let mut parser = Parser { source, rest: source, flags: Flags::default(), depth: 0 };
    let whole = parser.alternation()?;
    if !parser.rest.is_empty() {
        return parser.fail("a ')' closes no group");
    }
    Ok(whole.hir)
}

struct Parser<'a> {
    source: &'a [u8],
    rest: &'a [u8],
    flags: Flags,
    depth: usize,
}

#[derive(Clone, Copy, Default)]
struct Flags {
    fold_case: bool,
    multi_line: bool,
    dot_matches_newline: bool,
}

/// Something that a repetition operator could follow.
struct Piece {
    hir: Hir,
    /// The largest product of nested repetition counts inside it.
    repeats: u32,
    ends_in_operator: bool,
}

impl From<Hir> for Piece {
    fn from(hir: Hir) -> Self {
        Self { hir, repeats: 1, ends_in_operator: false }
    }
}

impl Piece {
    fn join(pieces: Vec<Self>, join: fn(Vec<Hir>) -> Hir) -> Self {
        let repeats = pieces.iter().map(|piece| piece.repeats).max().unwrap_or(1);
        Self { repeats, ..join(pieces.into_iter().map(|piece| piece.hir).collect()).into() }
    }
}

impl<'a> Parser<'a> {
    fn fail<T>(&self, cause: impl Display) -> Result<T> {
        Err(invalid(self.source, cause))
    }

    fn next(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn eat(&mut self, text: &[u8]) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    /// Consumes up to `most` bytes that are `wanted`.
    fn take(&mut self, most: usize, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let length = self.rest.iter().take(most).take_while(|byte| wanted(byte)).count();
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    /// Consumes the bytes before `end` and `end` itself, if it occurs.
    fn take_through(&mut self, end: &[u8]) -> Option<&'a [u8]> {
        let length = self.rest.windows(end.len()).position(|window| window == end)?;
        let taken = &self.rest[..length];
        self.rest = &self.rest[length + end.len()..];
        Some(taken)
    }

    fn alternation(&mut self) -> Result<Piece> {
        let mut choices = vec![self.sequence()?];
        while self.eat(b"|") {
            choices.push(self.sequence()?);
        }
        Ok(Piece::join(choices, Hir::alternation))
    }

    fn sequence(&mut self) -> Result<Piece> {
        let mut pieces = Vec::new();
        while !matches!(self.rest, [] | [b'|' | b')', ..]) {
            if let Some((min, max)) = self.operator() {
                let repeated = self.repeat(pieces.pop(), min, max)?;
                pieces.push(repeated);
            } else if self.eat(b"(") {
                pieces.extend(self.group()?);
            } else if self.eat(br"\Q") {
                let text =
                    self.take_through(br"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
                pieces.extend(text.iter().map(|&byte| self.literal(byte).into()));
            } else {
                pieces.push(self.atom()?.into());
            }
        }
        Ok(Piece::join(pieces, Hir::concat))
    }

    /// Consumes a repetition operator, and returns its bounds.
    fn operator(&mut self) -> Option<(u32, Option<u32>)> {
        let before = self.rest;
        let bounds = match self.next()? {
            b'*' => Some((0, None)),
            b'+' => Some((1, None)),
            b'?' => Some((0, Some(1))),
            b'{' => self.counts(),
            _ => None,
        };
        match bounds {
            Some(_) => _ = self.eat(b"?"),
            None => self.rest = before,
        }
        bounds
    }

    /// What follows the `{` of `{n}`, `{n,}` or `{n,m}`. Before anything else it is a literal.
    fn counts(&mut self) -> Option<(u32, Option<u32>)> {
        let min = self.count()?;
        if self.eat(b",}") {
            return Some((min, None));
        }
        let max = if self.eat(b",") { self.count()? } else { min };
        self.eat(b"}").then_some((min, Some(max)))
    }

    fn count(&mut self) -> Option<u32> {
        match self.take(usize::MAX, u8::is_ascii_digit) {
            [] | [b'0', _, ..] => None,
            digits => Some(number(digits, 10).unwrap_or(u32::MAX)),
        }
    }

    fn repeat(&self, piece: Option<Piece>, min: u32, max: Option<u32>) -> Result<Piece> {
        let Some(piece) = piece else { return self.fail("a repetition has nothing to repeat") };
        if piece.ends_in_operator {
            return self.fail("one repetition follows another");
        }
        if max.is_some_and(|max| max < min) {
            return self.fail("a repetition's counts are inverted");
        }
        let repeats = piece.repeats.saturating_mul(max.unwrap_or(min).max(1));
        if repeats > PATTERN_REPEAT_MAX {
            return self.fail(format_args!("it repeats more than {PATTERN_REPEAT_MAX} times"));
        }
        let hir = Hir::repetition(Repetition { min, max, greedy: true, sub: Box::new(piece.hir) });
        Ok(Piece { hir, repeats, ends_in_operator: true })
    }

    /// What follows a `(`. `None` if it only sets flags for the rest of the enclosing group.
    fn group(&mut self) -> Result<Option<Piece>> {
        let outer_flags = self.flags;
        if self.eat(b"?P<") || self.eat(b"?<") {
            let name = self.take(usize::MAX, |&byte| byte.is_ascii_alphanumeric() || byte == b'_');
            if name.is_empty() || !self.eat(b">") {
                return self.fail("'(?<' must begin a group's name; RE2 has no lookbehind");
            }
        } else if self.eat(b"?") {
            self.set_flags()?;
            if self.eat(b")") {
                return Ok(None);
            }
            if !self.eat(b":") {
                return self.fail("'(?' takes only the flags i, m, s and U; RE2 has no lookahead");
            }
        }
        if self.depth == PATTERN_DEPTH_MAX {
            return self.fail(format_args!("its groups nest more than {PATTERN_DEPTH_MAX} deep"));
        }
        self.depth += 1;
        let inside = self.alternation()?;
        self.depth -= 1;
        self.flags = outer_flags;
        if self.eat(b")") { Ok(Some(inside)) } else { self.fail("a '(' is never closed") }
    }

    fn set_flags(&mut self) -> Result<()> {
        self.turn_flags(true);
        if self.eat(b"-") && self.turn_flags(false) == 0 {
            return self.fail("a '-' turns off no flag");
        }
        Ok(())
    }

    /// Returns how many flags were named.
    fn turn_flags(&mut self, on: bool) -> usize {
        let letters = self.take(usize::MAX, |letter| b"imsU".contains(letter));
        for letter in letters {
            match letter {
                b'i' => self.flags.fold_case = on,
                b'm' => self.flags.multi_line = on,
                b's' => self.flags.dot_matches_newline = on,
                _ => {}
            }
        }
        letters.len()
    }

    fn atom(&mut self) -> Result<Hir> {
        let Flags { multi_line, dot_matches_newline, .. } = self.flags;
        let (length, hir) = match self.rest {
            [b'.', ..] if dot_matches_newline => (1, Hir::dot(Dot::AnyByte)),
            [b'.', ..] => (1, Hir::dot(Dot::AnyByteExceptLF)),
            [b'^', ..] => (1, Hir::look(if multi_line { Look::StartLF } else { Look::Start })),
            [b'$', ..] => (1, Hir::look(if multi_line { Look::EndLF } else { Look::End })),
            [b'\\', b'C', ..] => (2, Hir::dot(Dot::AnyByte)),
            [b'\\', b'A', ..] => (2, Hir::look(Look::Start)),
            [b'\\', b'z', ..] => (2, Hir::look(Look::End)),
            [b'\\', b'b', ..] => (2, Hir::look(Look::WordAscii)),
            [b'\\', b'B', ..] => (2, Hir::look(Look::WordAsciiNegate)),
            _ => {
                let set =
                    if self.eat(b"[") { Some(self.bracketed()?) } else { self.escaped_set()? };
                return match set {
                    Some(set) => Ok(Hir::class(Class::Bytes(set))),
                    None => self.byte().map(|byte| self.literal(byte)),
                };
            }
        };
        self.rest = &self.rest[length..];
        Ok(hir)
    }

    fn literal(&self, byte: u8) -> Hir {
        if self.flags.fold_case {
            Hir::class(Class::Bytes(self.finish_set(class::ranges(&[byte, byte]), false)))
        } else {
            Hir::literal([byte])
        }
    }

    /// Case folds before negation, so that `(?i)[^a]` matches neither `a` nor `A`.
    fn finish_set(&self, mut set: ClassBytes, negated: bool) -> ClassBytes {
        if self.flags.fold_case {
            class::fold_case(&mut set);
        }
        if negated {
            set.negate();
        }
        set
    }

    /// What follows a `[`. A `]` in first place is a member, and so is a `-` that joins no range.
    fn bracketed(&mut self) -> Result<ClassBytes> {
        let negated = self.eat(b"^");
        let mut set = self.member()?;
        while !self.eat(b"]") {
            set.union(&self.member()?);
        }
        Ok(self.finish_set(set, negated))
    }

    fn member(&mut self) -> Result<ClassBytes> {
        if let Some(set) = self.posix_set()? {
            return Ok(set);
        }
        if let Some(set) = self.escaped_set()? {
            return Ok(set);
        }
        let low = self.byte()?;
        let high = if !self.rest.starts_with(b"-]") && self.eat(b"-") { self.byte()? } else { low };
        if high < low {
            return self.fail("a range in a class is inverted");
        }
        Ok(class::ranges(&[low, high]))
    }

    /// Consumes a set such as `[:alpha:]` or `[:^digit:]`.
    fn posix_set(&mut self) -> Result<Option<ClassBytes>> {
        let before = self.rest;
        if self.eat(b"[:")
            && let Some(name) = self.take_through(b":]")
        {
            return self.named_set(name, false, class::posix).map(Some);
        }
        self.rest = before;
        Ok(None)
    }

    /// Consumes a set such as `\d`, `\pL` or `\P{Latin}`.
    fn escaped_set(&mut self) -> Result<Option<ClassBytes>> {
        let [b'\\', letter, rest @ ..] = self.rest else { return Ok(None) };
        let negated = letter.is_ascii_uppercase();
        if let Some(set) = class::perl(*letter) {
            self.rest = rest;
            return Ok(Some(self.finish_set(set, negated)));
        }
        if !matches!(letter, b'p' | b'P') {
            return Ok(None);
        }
        self.rest = rest;
        let name =
            if self.eat(b"{") { self.take_through(b"}") } else { Some(self.take(1, |_| true)) };
        self.named_set(name.unwrap_or_default(), negated, |name| {
            class::unicode(name, self.flags.fold_case)
        })
        .map(Some)
    }

    fn named_set(
        &self,
        name: &[u8],
        negated: bool,
        look_up: impl Fn(&[u8]) -> Option<ClassBytes>,
    ) -> Result<ClassBytes> {
        let (name, negated) =
            name.strip_prefix(b"^").map_or((name, negated), |name| (name, !negated));
        match look_up(name) {
            Some(set) => Ok(self.finish_set(set, negated)),
            None => self.fail(format_args!("no class is named \"{}\"", name.escape_ascii())),
        }
    }

    /// Consumes one byte, plain or escaped.
    fn byte(&mut self) -> Result<u8> {
        let code = match self.next() {
            None => return self.fail("a '[' is never closed"),
            Some(b'\\') => self.escape()?,
            Some(byte) => return Ok(byte),
        };
        u8::try_from(code).or_else(|_| self.fail("an escape names a character past \\xff"))
    }

    /// What follows a backslash, as a character's code.
    fn escape(&mut self) -> Result<u32> {
        let is_octal = |byte: &u8| matches!(byte, b'0'..=b'7');
        let code = match self.rest {
            [] => return self.fail("it ends in a backslash"),
            // One digit other than 0 would be a backreference.
            [b'0', ..] | [b'1'..=b'7', b'0'..=b'7', ..] => number(self.take(3, is_octal), 8),
            [b'x', ..] => {
                let digits = match self.eat(b"x{") {
                    true => self.take_through(b"}"),
                    false => self.take(3, |_| true).get(1..3),
                };
                digits.and_then(|digits| number(digits, 16))
            }
            [letter, rest @ ..] => {
                self.rest = rest;
                Some(u32::from(match letter {
                    b'a' => 0x07,
                    b'f' => 0x0c,
                    b'n' => b'\n',
                    b'r' => b'\r',
                    b't' => b'\t',
                    b'v' => 0x0b,
                    _ if escapes_to_itself(*letter) => *letter,
                    _ => {
                        return self
                            .fail(format_args!("\\{} is no escape here", letter.escape_ascii()));
                    }
                }))
            }
        };
        code.map_or_else(|| self.fail("\\x takes two hex digits, or some in braces"), Ok)
    }
}

/// `None` if there is no digit, a byte that is not one, or an overflow.
fn number(digits: &[u8], radix: u32) -> Option<u32> {
    digits.first()?;
    digits.iter().try_fold(0_u32, |number, &digit| {
        number.checked_mul(radix)?.checked_add(char::from(digit).to_digit(radix)?)
    })
}
