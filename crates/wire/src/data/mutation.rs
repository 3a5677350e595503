//! `Mutation`, and the row key, mutations and idempotency token that make up a write.
//!
//! Deletes that Google's API cannot say are one more variant, [`NATIVE_DELETE`]. A server that
//! does not know it sees a mutation with no variant and refuses it, so it never deletes too much.

use bytes::Bytes;
use ebla_model::limits::MUTATIONS_MAX;
use ebla_model::{
    AggregateInput, DeleteEnd, DeleteSpan, Error, Idempotency, Mutation, Result, RowMutation,
    Timestamp, WriteTime,
};

use super::range::decode_times;
use crate::proto::{Field, Fields, Put};
use crate::unsupported;

/// `{ string family = 1; bytes qualifier = 2; int64 start = 3; int64 before = 4;
/// bool through_now = 5; }`, each optional. No qualifier means a family; no family, the row.
const NATIVE_DELETE: u32 = 1001;
const TIMESTAMP_ORIGIN: u32 = 7;
const CLIENT_AUTO_GENERATED: i64 = 2;
const SERVER_TIME: Timestamp = -1;

// The variants of `Value`.
const BYTES_VALUE: u32 = 2;
const STRING_VALUE: u32 = 3;
const INT_VALUE: u32 = 6;
const VALUE_TYPE: u32 = 7;
const RAW_VALUE: u32 = 8;
const RAW_TIMESTAMP: u32 = 9;

/// Whether only an Ebla server understands `mutation`.
pub fn is_native(mutation: &Mutation) -> bool {
    match mutation {
        Mutation::Set { .. } | Mutation::Aggregate { .. } => false,
        Mutation::DeleteColumn { span, .. } => {
            matches!(span.end, DeleteEnd::ThroughNow | DeleteEnd::Before(0))
        }
        Mutation::DeleteFamily { span, .. } | Mutation::DeleteRow { span } => {
            *span != DeleteSpan::ALL
        }
    }
}

/// Whether applying `write` twice leaves what applying it once does.
pub fn is_repeatable(write: &RowMutation) -> bool {
    let repeatable = |mutation: &Mutation| match mutation {
        Mutation::Set { time, .. } => *time != WriteTime::Server,
        Mutation::Aggregate { .. } => false,
        Mutation::DeleteColumn { span, .. }
        | Mutation::DeleteFamily { span, .. }
        | Mutation::DeleteRow { span } => span.end != DeleteEnd::ThroughNow,
    };
    write.idempotency.is_some() || write.mutations.iter().all(repeatable)
}

/// Where a message keeps the parts of a [`RowMutation`].
pub(super) struct WriteTags {
    pub(super) key: u32,
    pub(super) mutations: u32,
    pub(super) idempotency: u32,
}

impl WriteTags {
    pub(super) fn decode(&self, write: Fields<'_>) -> Result<RowMutation> {
        let (mut fields, mut key, mut idempotency) = (write, Bytes::new(), None);
        while let Some(field) = fields.next()? {
            if field.tag == self.key {
                key = field.shared()?;
            } else if field.tag == self.idempotency {
                field.put_message(&mut idempotency)?;
            }
        }
        let idempotency = idempotency.map_or(Ok(None), |it| decode_idempotency(it.message()?))?;
        Ok(RowMutation { key, mutations: decode_list(write, self.mutations)?, idempotency })
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>, write: &RowMutation) -> Result<()> {
        out.bytes(self.key, &write.key);
        if let Some(idempotency) = &write.idempotency {
            out.message(self.idempotency, |out| encode_idempotency(out, idempotency));
        }
        encode_list(out, self.mutations, &write.mutations)
    }
}

/// A close lower bound on the encoded size of `write`.
pub(super) fn least_bytes(write: &RowMutation) -> usize {
    write.key.len() + write.mutations.iter().map(Mutation::payload_bytes).sum::<usize>()
}

fn decode_idempotency(fields: Fields<'_>) -> Result<Option<Idempotency>> {
    let micros = |time: Field<'_>| {
        let time = time.message()?;
        Ok(time.int(1)?.saturating_mul(1_000_000).saturating_add(time.int(2)? / 1000))
    };
    let first_sent = fields.find_message(2)?.map(micros).transpose()?;
    let token = Some(fields.shared(1)?).filter(|token| !token.is_empty());
    Ok(token.map(|token| Idempotency { token, first_sent }))
}

fn encode_idempotency(out: &mut Vec<u8>, idempotency: &Idempotency) {
    out.bytes(1, &idempotency.token);
    if let Some(micros) = idempotency.first_sent {
        out.message(2, |out| {
            out.int(1, micros.div_euclid(1_000_000));
            out.int(2, micros.rem_euclid(1_000_000) * 1000);
        });
    }
}

pub(super) fn decode_list(fields: Fields<'_>, tag: u32) -> Result<Vec<Mutation>> {
    fields.repeated(tag, (MUTATIONS_MAX, "mutations"), |field| decode(field.message()?))
}

pub(super) fn encode_list(out: &mut Vec<u8>, tag: u32, mutations: &[Mutation]) -> Result<()> {
    mutations.iter().try_for_each(|mutation| {
        out.sized(tag, mutation.payload_bytes(), |out| encode(out, mutation))
    })
}

#[inline]
fn decode(mut fields: Fields<'_>) -> Result<Mutation> {
    let (mut variant, mut unknown, mut client_clock) = (None, None, false);
    while let Some(field) = fields.next()? {
        match field.tag {
            1..=6 | NATIVE_DELETE => field.put_message(&mut variant)?,
            TIMESTAMP_ORIGIN => client_clock = field.int()? == CLIENT_AUTO_GENERATED,
            tag => unknown = Some(tag),
        }
    }
    let Some(variant) = variant else {
        return Err(match unknown {
            Some(tag) => unsupported(format_args!("the mutation with field number {tag}")),
            None => Error::invalid("a mutation is empty: it must set a cell or delete something"),
        });
    };
    let (tag, fields) = (variant.tag, variant.message()?);
    Ok(match tag {
        1 => decode_set(fields, client_clock)?,
        2 => {
            let times = decode_times(fields.message(3)?)?;
            let end = times.end.map_or(DeleteEnd::Unbounded, DeleteEnd::Before);
            let span = DeleteSpan { start: times.start, end };
            let (family, qualifier) = (fields.text(1)?.into(), fields.shared(2)?);
            Mutation::DeleteColumn { family, qualifier, span }
        }
        3 => Mutation::DeleteFamily { family: fields.text(1)?.into(), span: DeleteSpan::ALL },
        4 => Mutation::DeleteRow { span: DeleteSpan::ALL },
        5 | 6 => decode_aggregate(fields, tag == 6, client_clock)?,
        _ => decode_native_delete(fields)?,
    })
}

fn encode(out: &mut Vec<u8>, mutation: &Mutation) -> Result<()> {
    match mutation {
        Mutation::Set { family, qualifier, time, value } => {
            let timestamp = encode_time(out, *time)?;
            out.sized(1, mutation.payload_bytes(), |out| {
                out.bytes(1, family.as_bytes());
                out.bytes(2, qualifier);
                out.int(3, timestamp);
                out.bytes(4, value);
            });
        }
        Mutation::Aggregate { family, qualifier, time, input } => {
            let timestamp = encode_time(out, *time)?;
            let is_merge = matches!(input, None | Some(AggregateInput::State(_)));
            out.sized(if is_merge { 6 } else { 5 }, mutation.payload_bytes(), |out| {
                out.bytes(1, family.as_bytes());
                out.message(2, |out| out.bytes(RAW_VALUE, qualifier));
                out.message(3, |out| out.int(RAW_TIMESTAMP, timestamp));
                out.message(4, |out| match input {
                    None => {}
                    Some(AggregateInput::Number(number)) => out.int(INT_VALUE, *number),
                    Some(AggregateInput::Bytes(bytes)) => out.bytes(BYTES_VALUE, bytes),
                    Some(AggregateInput::State(state)) => out.bytes(RAW_VALUE, state),
                });
            });
        }
        Mutation::DeleteColumn { family, qualifier, span } if is_native(mutation) => {
            encode_native_delete(out, &[family.as_bytes(), qualifier], *span);
        }
        Mutation::DeleteFamily { family, span } if is_native(mutation) => {
            encode_native_delete(out, &[family.as_bytes()], *span);
        }
        Mutation::DeleteRow { span } if is_native(mutation) => {
            encode_native_delete(out, &[], *span);
        }
        Mutation::DeleteColumn { family, qualifier, span } => out.message(2, |out| {
            out.bytes(1, family.as_bytes());
            out.bytes(2, qualifier);
            if *span != DeleteSpan::ALL {
                out.message(3, |out| encode_span(out, 1, *span));
            }
        }),
        Mutation::DeleteFamily { family, .. } => {
            out.message(3, |out| out.bytes(1, family.as_bytes()));
        }
        Mutation::DeleteRow { .. } => out.bytes(4, b""),
    }
    Ok(())
}

#[inline]
fn decode_time(timestamp: Timestamp, client_clock: bool) -> WriteTime {
    match timestamp {
        SERVER_TIME => WriteTime::Server,
        _ if client_clock => WriteTime::ClientClock(timestamp),
        _ => WriteTime::Exact(timestamp),
    }
}

/// Writes the time's origin into the mutation, and returns the timestamp for its variant.
fn encode_time(out: &mut Vec<u8>, time: WriteTime) -> Result<Timestamp> {
    match time {
        WriteTime::Server => Ok(SERVER_TIME),
        WriteTime::Exact(SERVER_TIME) | WriteTime::ClientClock(SERVER_TIME) => {
            Err(Error::invalid("timestamp -1 is negative"))
        }
        WriteTime::Exact(timestamp) => Ok(timestamp),
        WriteTime::ClientClock(timestamp) => {
            out.int(TIMESTAMP_ORIGIN, CLIENT_AUTO_GENERATED);
            Ok(timestamp)
        }
    }
}

#[inline]
fn decode_set(mut fields: Fields<'_>, client_clock: bool) -> Result<Mutation> {
    let (mut family, mut timestamp) = ("", 0);
    let (mut qualifier, mut value) = (Bytes::new(), Bytes::new());
    while let Some(field) = fields.next()? {
        match field.tag {
            1 => family = field.text()?,
            2 => qualifier = field.shared()?,
            3 => timestamp = field.int()?,
            4 => value = field.shared()?,
            _ => {}
        }
    }
    let time = decode_time(timestamp, client_clock);
    Ok(Mutation::Set { family: family.into(), qualifier, time, value })
}

/// The variant that the `Value` numbered `tag` holds, or `None` for a null.
fn value_of(parent: Fields<'_>, tag: u32) -> Result<Option<Field<'_>>> {
    let (mut fields, mut variant) = (parent.message(tag)?, None);
    while let Some(field) = fields.next()? {
        if field.tag != VALUE_TYPE {
            variant = Some(field);
        }
    }
    Ok(variant)
}

/// `AddToCell` or `MergeToCell`. Whether the input suits the family is for the service to check.
fn decode_aggregate(fields: Fields<'_>, merge: bool, client_clock: bool) -> Result<Mutation> {
    let required = |tag, kind, message: &str| {
        let value = value_of(fields, tag)?.filter(|value| value.tag == kind);
        value.ok_or_else(|| Error::invalid(message))
    };
    let qualifier = required(2, RAW_VALUE, "column_qualifier must be a raw_value")?.shared()?;
    let timestamp =
        required(3, RAW_TIMESTAMP, "timestamp must be a raw_timestamp_micros")?.int()?;
    let input = match value_of(fields, 4)? {
        None if merge => None,
        Some(input) => Some(match (input.tag, merge) {
            (INT_VALUE, false) => AggregateInput::Number(input.int()?),
            (INT_VALUE, true) => AggregateInput::State(input.int()?.to_be_bytes().to_vec().into()),
            (RAW_VALUE | BYTES_VALUE | STRING_VALUE, false) => {
                AggregateInput::Bytes(input.shared()?)
            }
            (RAW_VALUE | BYTES_VALUE, true) => AggregateInput::State(input.shared()?),
            _ => return Err(Error::invalid("no aggregate cell takes an input of this type")),
        }),
        None => return Err(Error::invalid("AddToCell needs an input")),
    };
    let time = decode_time(timestamp, client_clock);
    Ok(Mutation::Aggregate { family: fields.text(1)?.into(), qualifier, time, input })
}

fn decode_native_delete(fields: Fields<'_>) -> Result<Mutation> {
    let end = match fields.find(4)? {
        Some(before) => DeleteEnd::Before(before.int()?),
        None if fields.int(5)? != 0 => DeleteEnd::ThroughNow,
        None => DeleteEnd::Unbounded,
    };
    let span = DeleteSpan { start: fields.int(3)?, end };
    let family = fields.text(1)?.into();
    Ok(match (fields.find(1)?, fields.find(2)?) {
        (None, None) => Mutation::DeleteRow { span },
        (Some(_), None) => Mutation::DeleteFamily { family, span },
        (_, Some(column)) => Mutation::DeleteColumn { family, qualifier: column.shared()?, span },
    })
}

/// `scope` is nothing, a family, or a family and a qualifier.
fn encode_native_delete(out: &mut Vec<u8>, scope: &[&[u8]], span: DeleteSpan) {
    out.message(NATIVE_DELETE, |out| {
        (1..).zip(scope).for_each(|(tag, part)| out.bytes(tag, part));
        encode_span(out, 3, span);
    });
}

fn encode_span(out: &mut Vec<u8>, first_tag: u32, span: DeleteSpan) {
    out.int(first_tag, span.start);
    match span.end {
        DeleteEnd::Unbounded => {}
        DeleteEnd::Before(end) => out.int(first_tag + 1, end),
        DeleteEnd::ThroughNow => out.int(first_tag + 2, 1),
    }
}
