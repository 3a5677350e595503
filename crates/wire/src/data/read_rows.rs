//! The request of `ReadRows`. Its reply is the business of the chunk encoder and decoder.

use std::ops::Bound;

use bytes::Bytes;
use ebla_model::limits::ROW_SET_PARTS_MAX;
use ebla_model::{ByteRange, Error, Filter, Query, Result, RowSet, TableName};

use super::range::ROWS;
use super::{filter, table_name};
use crate::proto::{Field, Fields, Put};
use crate::transport::Method;

const REQUEST_STATS_FULL: i64 = 2;

/// A read as it was asked for.
#[derive(Debug, PartialEq)]
pub struct Request {
    /// The table.
    pub table: TableName,
    /// What to read.
    pub query: Query,
}

/// Reads a request.
pub fn decode_request(message: &Bytes) -> Result<Request> {
    let mut fields = Fields::of(message);
    let table = table_name(fields, Method::ReadRows)?;
    let (mut rows, mut filter, mut limit) = (None, None, 0);
    let (mut wants_stats, mut reversed) = (false, false);
    while let Some(field) = fields.next()? {
        match field.tag {
            2 => field.put_message(&mut rows)?,
            3 => field.put_message(&mut filter)?,
            4 => limit = field.int()?,
            6 => wants_stats = field.int()? == REQUEST_STATS_FULL,
            7 => reversed = field.flag()?,
            _ => {}
        }
    }
    let mut query = Query {
        rows: rows.map_or(Ok(RowSet::default()), |rows| decode_rows(rows.message()?))?,
        filter: filter.map_or(Ok(Filter::PassAll), |it| filter::decode(it.message()?))?,
        limit: decode_limit(limit)?,
        reversed,
        wants_stats,
    };
    if is_empty(&query.rows) {
        query.rows = RowSet::all();
    }
    Ok(Request { table, query })
}

fn is_empty(rows: &RowSet) -> bool {
    rows.keys.is_empty() && rows.ranges.is_empty()
}

fn decode_rows(rows: Fields<'_>) -> Result<RowSet> {
    let range = |range: Field<'_>| ROWS.decode(range.message()?);
    Ok(RowSet {
        keys: rows.repeated(1, (ROW_SET_PARTS_MAX, "row keys"), Field::shared)?,
        ranges: rows.repeated(2, (ROW_SET_PARTS_MAX, "row ranges"), range)?,
    })
}

fn decode_limit(limit: i64) -> Result<Option<u64>> {
    match u64::try_from(limit) {
        Ok(limit) => Ok(Some(limit).filter(|&limit| limit > 0)),
        Err(_) => Err(Error::invalid(format!("rows_limit is negative: {limit}"))),
    }
}

/// Writes a request.
pub fn encode_request(out: &mut Vec<u8>, table: &TableName, query: &Query) -> Result<()> {
    out.bytes(1, table.as_str());
    if is_empty(&query.rows) || query.limit == Some(0) {
        // On the wire both would mean "everything". A range that holds no key reads nothing, and
        // still has the server check the table and the filter.
        query.rows.to_ranges()?;
        let open = |key| Bound::Excluded(Bytes::from_static(key));
        let nothing = ByteRange { start: open(b"\0"), end: open(b"\0\0") };
        out.message(2, |out| encode_range(out, &nothing));
    } else {
        out.message(2, |out| {
            query.rows.keys.iter().for_each(|key| out.bytes(1, key));
            query.rows.ranges.iter().for_each(|range| encode_range(out, range));
        });
    }
    filter::encode(out, 3, &query.filter)?;
    if let Some(limit) = query.limit {
        out.count(4, limit);
    }
    if query.wants_stats {
        out.int(6, REQUEST_STATS_FULL);
    }
    if query.reversed {
        out.int(7, 1);
    }
    Ok(())
}

/// Leaves out an empty end key, which not every server reads as no bound.
fn encode_range(out: &mut Vec<u8>, range: &ByteRange) {
    out.message(2, |out| match &range.end {
        Bound::Included(end) | Bound::Excluded(end) if end.is_empty() => {
            ROWS.encode(out, &ByteRange { start: range.start.clone(), end: Bound::Unbounded });
        }
        _ => ROWS.encode(out, range),
    });
}
