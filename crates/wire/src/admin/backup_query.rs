//! The `filter` and the `order_by` of `ListBackups`.
//!
//! ```text
//! filter = any (["AND"] any)*       as in all of Google's APIs, OR binds more tightly than AND
//! any    = one ("OR" one)*
//! one    = "NOT" one | "(" filter ")" | FIELD OPERATOR VALUE
//! ```

use std::cmp::Ordering;

use ebla_model::{Backup, Error, Result, Timestamp};

use super::backup::decode_time;

const TEXT_BYTES_MAX: usize = 4 << 10;
const DEPTH_MAX: usize = 20;
/// Each before any that it begins with.
const OPERATORS: [&str; 7] = ["<=", ">=", "!=", "<", ">", "=", ":"];

#[derive(Clone, Copy)]
enum Field {
    Name,
    SourceTable,
    State,
    StartTime,
    EndTime,
    ExpireTime,
    SizeBytes,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Value {
    Text(String),
    Number(i64),
}

impl Field {
    fn parse(word: &str) -> Result<Self> {
        Ok(match word {
            "name" => Self::Name,
            "source_table" => Self::SourceTable,
            "state" => Self::State,
            "start_time" => Self::StartTime,
            "end_time" => Self::EndTime,
            "expire_time" => Self::ExpireTime,
            "size_bytes" => Self::SizeBytes,
            _ => return Err(Error::invalid(format!("a backup has no field {word:?}"))),
        })
    }

    fn of(self, backup: &Backup) -> Value {
        match self {
            Self::Name => Value::Text(backup.name.as_str().to_lowercase()),
            Self::SourceTable => Value::Text(backup.table.as_str().to_lowercase()),
            Self::State => Value::Text("ready".into()),
            Self::StartTime => Value::Number(backup.start_time),
            Self::EndTime => Value::Number(backup.end_time),
            Self::ExpireTime => Value::Number(backup.expire_time.unwrap_or(Timestamp::MAX)),
            Self::SizeBytes => Value::Number(backup.size_bytes.try_into().unwrap_or(i64::MAX)),
        }
    }

    fn value(self, text: &str) -> Result<Value> {
        let (number, expected) = match self {
            Self::Name | Self::SourceTable | Self::State => return Ok(Value::Text(text.into())),
            Self::SizeBytes => (text.parse().ok(), "a number"),
            _ => (text.to_uppercase().parse().ok().map(decode_time), "a time in RFC 3339"),
        };
        number
            .map(Value::Number)
            .ok_or_else(|| Error::invalid(format!("{text:?} is not {expected}")))
    }
}

enum Test {
    All(Vec<Test>),
    Any(Vec<Test>),
    Not(Box<Test>),
    Compare(Field, &'static str, Value),
}

impl Test {
    fn passes(&self, backup: &Backup) -> bool {
        match self {
            Self::All(tests) => tests.iter().all(|test| test.passes(backup)),
            Self::Any(tests) => tests.iter().any(|test| test.passes(backup)),
            Self::Not(test) => !test.passes(backup),
            Self::Compare(field, operator, value) => match (&field.of(backup), *operator, value) {
                (Value::Text(own), ":", Value::Text(part)) => own.contains(part),
                (own, "<", _) => own < value,
                (own, "<=", _) => own <= value,
                (own, ">", _) => own > value,
                (own, ">=", _) => own >= value,
                (own, "!=", _) => own != value,
                (own, ..) => own == value,
            },
        }
    }
}

/// What is left of a filter, in lower case.
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn take(&mut self, token: &str) -> bool {
        self.0 = self.0.trim_start();
        self.0.strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn take_until(&mut self, is_end: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.find(is_end).unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }

    fn word(&mut self) -> &'a str {
        self.0 = self.0.trim_start();
        self.take_until(|letter| !letter.is_alphanumeric() && letter != '_')
    }

    fn take_word(&mut self, word: &str) -> bool {
        let mut ahead = Self(self.0);
        (ahead.word() == word).then(|| *self = ahead).is_some()
    }

    fn expected(&self, what: &str) -> Error {
        Error::invalid(format!("the filter needs {what} before {:?}", self.0))
    }

    fn all(&mut self, depth: usize) -> Result<Test> {
        let mut all = Vec::new();
        loop {
            let mut any = vec![self.one(depth)?];
            while self.take_word("or") {
                any.push(self.one(depth)?);
            }
            all.push(Test::Any(any));
            let rest = self.0.trim_start();
            if !self.take_word("and") && (rest.is_empty() || rest.starts_with(')')) {
                return Ok(Test::All(all));
            }
        }
    }

    fn one(&mut self, depth: usize) -> Result<Test> {
        if depth > DEPTH_MAX {
            return Err(Error::invalid(format!("the filter has over {DEPTH_MAX} levels")));
        }
        if self.take_word("not") {
            return Ok(Test::Not(Box::new(self.one(depth + 1)?)));
        }
        if self.take("(") {
            let test = self.all(depth + 1)?;
            return if self.take(")") { Ok(test) } else { Err(self.expected("a ')'")) };
        }
        let field = Field::parse(self.word())?;
        let operator = OPERATORS.into_iter().find(|operator| self.take(operator));
        let operator = operator.ok_or_else(|| self.expected("an operator"))?;
        let text = if self.take("\"") {
            Some(self.take_until(|letter| letter == '"')).filter(|_| self.take("\""))
        } else {
            Some(self.take_until(|it| it.is_whitespace() || it == ')')).filter(|it| !it.is_empty())
        };
        let value = field.value(text.ok_or_else(|| self.expected("a whole value"))?)?;
        Ok(Test::Compare(field, operator, value))
    }
}

/// Which backups a listing shows, and in which order.
pub struct BackupQuery {
    test: Test,
    /// Each field, and whether it descends.
    order: Vec<(Field, bool)>,
}

impl BackupQuery {
    /// Either may be empty: for all backups, and for the latest first.
    pub fn parse(filter: &str, order_by: &str) -> Result<Self> {
        if filter.len().max(order_by.len()) > TEXT_BYTES_MAX {
            let message = format!("filter and order_by take at most {TEXT_BYTES_MAX} bytes each");
            return Err(Error::invalid(message));
        }
        let (filter, order_by) = (filter.to_lowercase(), order_by.to_lowercase());
        let mut parser = Parser(filter.trim());
        let test = if parser.0.is_empty() { Test::All(Vec::new()) } else { parser.all(0)? };
        if !parser.0.is_empty() {
            return Err(parser.expected("a '('"));
        }
        let key = |key: &str| match key.split_whitespace().collect::<Vec<_>>()[..] {
            [field] | [field, "asc"] => Ok((Field::parse(field)?, false)),
            [field, "desc"] => Ok((Field::parse(field)?, true)),
            _ => Err(Error::invalid(format!("cannot order by {key:?}"))),
        };
        let order_by = if order_by.trim().is_empty() { "start_time desc" } else { &order_by };
        Ok(Self { test, order: order_by.split(',').map(key).collect::<Result<_>>()? })
    }

    /// Whether the filter lets `backup` through.
    pub fn shows(&self, backup: &Backup) -> bool {
        self.test.passes(backup)
    }

    /// The order of the listing. Only backups of one name are equal.
    pub fn compare(&self, a: &Backup, b: &Backup) -> Ordering {
        let by = |&(field, descends): &(Field, bool)| {
            let order = field.of(a).cmp(&field.of(b));
            if descends { order.reverse() } else { order }
        };
        let decisive = self.order.iter().map(by).find(|order| order.is_ne());
        decisive.unwrap_or_else(|| a.name.cmp(&b.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(filter: &str, order_by: &str) -> Result<String> {
        let backup = |(id, table, hour, size_bytes): (&str, &str, i64, u64)| Backup {
            name: format!("projects/p/instances/i/clusters/c/backups/{id}").parse().unwrap(),
            table: format!("projects/p/instances/i/tables/{table}").parse().unwrap(),
            copy_of: None,
            start_time: hour * 3_600_000_000,
            end_time: hour * 3_600_000_000,
            expire_time: None,
            size_bytes,
        };
        let mut all = [("X", "prod", 1, 30), ("y", "prod", 3, 10), ("z", "dev", 2, 10)].map(backup);
        let query = BackupQuery::parse(filter, order_by)?;
        all.sort_by(|a, b| query.compare(a, b));
        Ok(all.iter().filter(|it| query.shows(it)).map(|it| it.name.id()).collect())
    }

    #[test]
    fn a_listing_is_filtered_and_ordered() {
        for (filter, order_by, expected) in [
            ("", "", "yzX"),
            (" state:READY ", " size_bytes ,name  desc", "zyX"),
            ("state = creating", "", ""),
            ("NAME:\"backups/x\"", "", "X"),
            ("(source_table:prod) AND (start_time < \"1970-01-01T02:00:00Z\")", "", "X"),
            ("end_time>=1970-01-01T02:00:00Z", "end_time", "zy"),
            ("size_bytes != 30 source_table:prod OR name:x", "", "y"),
            ("NOT (name:y OR name:z) OR size_bytes<=9", "", "X"),
        ] {
            assert_eq!(listed(filter, order_by).unwrap(), expected, "{filter}");
        }
    }

    #[test]
    fn what_is_malformed_is_refused() {
        let (deep, long) = ("(".repeat(1000), "name:x ".repeat(1000));
        let cut = ["name", "name:", "name:\"x", "(name:x", "name:x)", "name:x AND", "NOT", "()"];
        let wrong = ["colour:red", "size_bytes>big", "start_time<noon", &deep, &long];
        for filter in cut.into_iter().chain(wrong) {
            assert!(listed(filter, "").is_err(), "{filter}");
        }
        for order_by in ["colour", "name up", "name,"] {
            assert!(listed("", order_by).is_err(), "{order_by}");
        }
    }
}
