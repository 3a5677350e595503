//! `ReadModifyWriteRow`.

use bytes::Bytes;
use ebla_model::limits::MUTATIONS_MAX;
use ebla_model::{Cell, Error, Modification, ModifyRule, Result, Row, TableName};
use smallvec::SmallVec;

use super::table_name;
use crate::proto::{Field, Fields, Put};
use crate::transport::Method;

/// Reads a request: the table, the row key and the rules.
pub fn decode_request(message: &Bytes) -> Result<(TableName, Bytes, Vec<ModifyRule>)> {
    let request = Fields::of(message);
    let table = table_name(request, Method::ReadModifyWriteRow)?;
    Ok((table, request.shared(2)?, request.repeated(3, (MUTATIONS_MAX, "rules"), decode_rule)?))
}

fn decode_rule(rule: Field<'_>) -> Result<ModifyRule> {
    let mut fields = rule.message()?;
    let (mut family, mut qualifier, mut modification) = ("", Bytes::new(), None);
    while let Some(field) = fields.next()? {
        match field.tag {
            1 => family = field.text()?,
            2 => qualifier = field.shared()?,
            3 => modification = Some(Modification::Append(field.shared()?)),
            4 => modification = Some(Modification::Increment(field.int()?)),
            _ => {}
        }
    }
    let modification = modification
        .ok_or_else(|| Error::invalid("a rule must set append_value or increment_amount"))?;
    Ok(ModifyRule { family: family.into(), qualifier, modification })
}

/// Writes a request.
pub fn encode_request(out: &mut Vec<u8>, table: &TableName, key: &[u8], rules: &[ModifyRule]) {
    out.bytes(1, table.as_str());
    out.bytes(2, key);
    for rule in rules {
        out.message(3, |out| {
            out.bytes(1, rule.family.as_bytes());
            out.bytes(2, &rule.qualifier);
            match &rule.modification {
                Modification::Append(suffix) => out.bytes(3, suffix),
                Modification::Increment(amount) => out.int(4, *amount),
            }
        });
    }
}

/// Writes the changed cells, of which there is one to a column.
pub fn encode_reply(out: &mut Vec<u8>, row: &Row) {
    let mut cells = row.cells().peekable();
    out.message(1, |out| {
        out.bytes(1, row.key());
        while let Some(&Cell { family, value, .. }) = cells.peek() {
            out.sized(2, value.len(), |out| {
                out.bytes(1, family);
                while let Some(cell) = cells.next_if(|cell| cell.family == family) {
                    out.sized(2, cell.value.len(), |out| encode_column(out, cell));
                }
            });
        }
    });
}

fn encode_column(out: &mut Vec<u8>, cell: Cell<'_>) {
    out.bytes(1, cell.qualifier);
    out.sized(2, cell.value.len(), |out| {
        out.int(1, cell.timestamp);
        out.bytes(2, cell.value);
    });
}

/// Reads the changed cells, and puts them in the model's order.
pub fn decode_reply(message: &Bytes) -> Result<Row> {
    let fields = Fields::of(message).message(1)?;
    let mut cells = SmallVec::<[Cell<'_>; 4]>::new();
    for_each_child(fields, |columns| {
        let family = columns.text(1)?;
        for_each_child(columns, |versions| {
            let qualifier = versions.bytes(1)?;
            for_each_child(versions, |version| {
                let (timestamp, value) = (version.int(1)?, version.bytes(2)?);
                cells.push(Cell { family, qualifier, timestamp, value, label: None });
                Ok(())
            })
        })
    })?;
    cells.sort_by_key(|cell| (cell.family, cell.qualifier));
    let mut row = Row::new(fields.bytes(1)?);
    cells.into_iter().for_each(|cell| row.push(cell));
    Ok(row)
}

/// A row, a family and a column each keep their children in field 2.
fn for_each_child<'a>(
    parent: Fields<'a>,
    mut visit: impl FnMut(Fields<'a>) -> Result<()>,
) -> Result<()> {
    parent.repeated(2, (MUTATIONS_MAX, "cells"), |child| visit(child.message()?)).map(drop)
}
