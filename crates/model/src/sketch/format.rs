//! A sketch as ZetaSketch serializes it, in protobuf:
//!
//! ```text
//! sketch = { 1: 112, 2: inputs, 3: 2 (the version), 4: type of the values, 112: state }
//! state  = { 2: entries, 3: precision, 4: sparse precision, 5: registers, 6: list }
//! list   = each entry less the one before it, as a varint
//! ```
//!
//! What is read is checked whole, so the rest of the module relies on it.

use std::ops::RangeInclusive;

use super::{Counted, Form, Precision, Sketch, rank_max};
use crate::error::require;
use crate::{Error, Result};

/// The number of the algorithm, and of the field that holds its state.
const HYPERLOGLOG: u64 = 112;
const VERSION: u64 = 2;
// The types of values. The Java library writes and reads 64-bit numbers only as unsigned.
const INT64: u64 = 4;
const UINT64: u64 = 8;
const BYTES: u64 = 11;
const PRECISIONS: RangeInclusive<u64> = 10..=24;
const SPARSE_PRECISION_MAX: u64 = 25;

pub(super) fn encode(sketch: &Sketch) -> Vec<u8> {
    let Precision { dense, sparse } = sketch.precision;
    let mut list = Vec::new();
    let (entries, field, data) = match &sketch.form {
        Form::Dense(registers) => (0, 5, registers),
        Form::Sparse(entries) => {
            list.reserve(2 * entries.len());
            entries.iter().fold(0, |previous, &entry| {
                put_varint(&mut list, (entry - previous).into());
                entry
            });
            if list.len() > sketch.precision.sparse_bytes_max() {
                let mut outgrown = sketch.clone();
                outgrown.rebuild(sketch.precision, true);
                return encode(&outgrown);
            }
            (entries.len(), 6, &list)
        }
    };
    let mut state = Vec::with_capacity(16);
    for (field, number) in [(2, entries as u64), (3, dense.into()), (4, sparse.into())] {
        if number > 0 {
            put_number(&mut state, field, number);
        }
    }
    put_length(&mut state, field, data.len());

    let value_type = match sketch.counted {
        Counted::Numbers => UINT64,
        Counted::Bytes => BYTES,
    };
    let mut out = Vec::with_capacity(48 + data.len());
    let inputs = sketch.inputs.cast_unsigned();
    for (field, number) in [(1, HYPERLOGLOG), (2, inputs), (3, VERSION), (4, value_type)] {
        put_number(&mut out, field, number);
    }
    put_length(&mut out, HYPERLOGLOG, state.len() + data.len());
    out.extend(state);
    out.extend(data);
    out
}

pub(super) fn decode(bytes: &[u8], counted: Counted) -> Result<Sketch> {
    let ([algorithm, inputs, version, value_type], [state]) =
        read_fields(bytes, [1, 2, 3, 4], [HYPERLOGLOG])?;
    require!(algorithm == HYPERLOGLOG, "its algorithm is {algorithm}, not {HYPERLOGLOG}");
    require!(version == VERSION, "its encoding version is {version}, not {VERSION}");
    let inputs = inputs.cast_signed();
    require!(inputs >= 0, "its count of inputs is negative");
    // Some libraries leave the type out.
    require!(
        matches!(
            (value_type, counted),
            (0, _) | (INT64 | UINT64, Counted::Numbers) | (BYTES, Counted::Bytes)
        ),
        "it counts values of type {value_type}, not {counted}"
    );

    let ([entries, dense, sparse], [registers, list]) = read_fields(state, [2, 3, 4], [5, 6])?;
    require!(PRECISIONS.contains(&dense), "its precision of {dense} is outside {PRECISIONS:?}");
    require!(
        (dense..=SPARSE_PRECISION_MAX).contains(&sparse) || (sparse == 0 && list.is_empty()),
        "its sparse precision of {sparse} is outside {dense}..={SPARSE_PRECISION_MAX}"
    );
    let mut precision = Precision { dense: dense as u32, sparse: sparse as u32 };
    let form = if registers.is_empty() {
        // A list even if it asks for none, so that a few bytes never stand for many registers.
        precision.sparse = precision.sparse.max(precision.dense);
        Form::Sparse(read_list(list, entries, precision)?)
    } else {
        require!(list.is_empty(), "it has both registers and a sparse list");
        let (count, highest) = (registers.len(), registers.iter().copied().fold(0, u8::max));
        require!(count == 1 << dense, "it has {count} registers at a precision of {dense}");
        require!(highest <= rank_max(precision.dense), "a register holds {highest}");
        Form::Dense(registers.to_vec())
    };
    Ok(Sketch { counted, inputs, precision, form })
}

fn read_list(mut bytes: &[u8], count: u64, precision: Precision) -> Result<Vec<u32>> {
    let mut list: Vec<u32> = Vec::with_capacity(bytes.len());
    while !bytes.is_empty() {
        let (previous, step) = (list.last().copied(), take_varint(&mut bytes)?);
        let entry = u32::try_from(step.saturating_add(previous.unwrap_or(0).into()));
        let Some(entry) = entry.ok().filter(|&entry| precision.is_entry(entry)) else {
            return Err(Error::invalid("its sparse list has an entry that no value gives"));
        };
        require!(
            previous.is_none_or(|previous| precision.slot(previous) < precision.slot(entry)),
            "its sparse list repeats an entry"
        );
        list.push(entry);
    }
    require!(list.len() as u64 == count, "its sparse list has {} entries, not {count}", list.len());
    Ok(list)
}

/// The fields of a message that have these numbers. Absent ones are zero or empty.
fn read_fields<const N: usize, const B: usize>(
    mut message: &[u8],
    number_fields: [u64; N],
    bytes_fields: [u64; B],
) -> Result<([u64; N], [&[u8]; B])> {
    let (mut numbers, mut strings) = ([0; N], [&[][..]; B]);
    while !message.is_empty() {
        let tag = take_varint(&mut message)?;
        let place = |fields: &[u64]| fields.iter().position(|&field| field == tag >> 3);
        let (number, length) = match tag & 7 {
            0 => (take_varint(&mut message)?, 0),
            1 => (0, 8),
            2 => (0, take_varint(&mut message)?),
            5 => (0, 4),
            _ => return Err(Error::invalid("it is no protobuf message")),
        };
        let bytes = usize::try_from(length).ok().and_then(|length| message.split_off(..length));
        let bytes = bytes.ok_or_else(cut_short)?;
        match (tag & 7, place(&number_fields), place(&bytes_fields)) {
            (0, Some(place), _) => numbers[place] = number,
            (2, _, Some(place)) => strings[place] = bytes,
            (_, None, None) => {}
            _ => return Err(Error::invalid(format!("its field {} has the wrong type", tag >> 3))),
        }
    }
    Ok((numbers, strings))
}

fn cut_short() -> Error {
    Error::invalid("it ends within a field")
}

#[inline]
fn take_varint(bytes: &mut &[u8]) -> Result<u64> {
    let mut number = 0;
    for group in 0..10 {
        let byte = *bytes.split_off_first().ok_or_else(cut_short)?;
        number |= u64::from(byte & 0x7f) << (7 * group);
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(Error::invalid("it has a number of more than 64 bits"))
}

#[inline]
fn put_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn put_number(out: &mut Vec<u8>, field: u64, number: u64) {
    put_varint(out, field << 3);
    put_varint(out, number);
}

fn put_length(out: &mut Vec<u8>, field: u64, length: usize) {
    put_varint(out, field << 3 | 2);
    put_varint(out, length as u64);
}
