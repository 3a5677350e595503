//! Changes to a schema: `ModifyColumnFamilies` for families, `UpdateTable` for the rest.

use ebla_model::{Error, Result, SchemaChange, TableName};
use prost_types::FieldMask;

use super::family::{
    decode_family, decode_gc_rule, decode_value_type, encode_family, encode_gc_rule,
    encode_value_type, new_family_name,
};
use super::messages::modify_column_families_request::Modification;
use super::messages::modify_column_families_request::modification::Mod;
use super::messages::{ColumnFamily, Table, UpdateTableRequest};
use super::needs_ebla;
use super::table::{FEATURES, decode_row_key_schema, encode_row_key_schema};
use crate::unsupported;

const GC_RULE: &str = "gc_rule";
const VALUE_TYPE: &str = "value_type";
const DELETION_PROTECTION: &str = "deletion_protection";
const ROW_KEY_SCHEMA: &str = "row_key_schema";

/// A mask's paths, each once, so that a short request cannot ask for many copies of a field.
fn paths(mask: Option<FieldMask>) -> Vec<String> {
    let mut paths = mask.unwrap_or_default().paths;
    paths.sort_unstable();
    paths.dedup();
    paths
}

fn unknown_path(path: &str) -> Error {
    Error::invalid(format!("update_mask names {path:?}, which cannot be updated"))
}

/// Reads the steps of a `ModifyColumnFamiliesRequest`.
pub fn decode_modifications(modifications: Vec<Modification>) -> Result<Vec<SchemaChange>> {
    let mut changes = Vec::new();
    for Modification { id, update_mask, r#mod } in modifications {
        match r#mod {
            Some(Mod::Create(family)) => {
                let name = new_family_name(&id)?;
                changes.push(SchemaChange::CreateFamily(name, decode_family(family)?));
            }
            Some(Mod::Update(family)) => {
                let mut paths = paths(update_mask);
                if paths.is_empty() {
                    paths.push(GC_RULE.into());
                }
                for path in paths {
                    changes.push(decode_family_update(&id, family.clone(), &path)?);
                }
            }
            Some(Mod::Drop(true)) => changes.push(SchemaChange::DropFamily(id.into())),
            Some(Mod::Drop(false)) | None => {
                let message = format!("the step for family {id:?} must create, update or drop it");
                return Err(Error::invalid(message));
            }
        }
    }
    Ok(changes)
}

fn decode_family_update(id: &str, family: ColumnFamily, path: &str) -> Result<SchemaChange> {
    match path {
        GC_RULE => Ok(SchemaChange::SetGcRule(id.into(), decode_gc_rule(family.gc_rule)?)),
        VALUE_TYPE => {
            let (aggregate, annotation) = decode_value_type(family.value_type)?;
            Ok(SchemaChange::SetValueType(id.into(), aggregate, annotation))
        }
        _ => Err(unknown_path(path)),
    }
}

/// Writes the steps of a `ModifyColumnFamiliesRequest`, if it can say all of `changes`.
pub fn encode_modifications(changes: &[SchemaChange]) -> Result<Vec<Modification>> {
    let encode = |change: &SchemaChange| {
        let update = |gc_rule, value_type| Mod::Update(ColumnFamily { gc_rule, value_type });
        let (id, step, path) = match change {
            SchemaChange::CreateFamily(id, family) => {
                (id, Mod::Create(encode_family(family)?), None)
            }
            SchemaChange::DropFamily(id) => (id, Mod::Drop(true), None),
            SchemaChange::SetGcRule(id, rule) => {
                (id, update(Some(encode_gc_rule(rule)), None), Some(GC_RULE))
            }
            SchemaChange::SetValueType(id, aggregate, annotation) => {
                let value_type = encode_value_type(*aggregate, annotation.as_ref());
                (id, update(None, value_type), Some(VALUE_TYPE))
            }
            _ => return Err(needs_ebla("this schema change")),
        };
        let update_mask = path.map(|path| FieldMask { paths: vec![path.into()] });
        Ok(Modification { id: id.to_string(), update_mask, r#mod: Some(step) })
    };
    changes.iter().map(encode).collect()
}

/// Reads an `UpdateTableRequest`. Clearing a setting that Ebla lacks is no change at all.
pub fn decode_update(request: UpdateTableRequest) -> Result<(TableName, Vec<SchemaChange>)> {
    let table = request.table.unwrap_or_default();
    let name = table.name.parse()?;
    let paths = paths(request.update_mask);
    if paths.is_empty() {
        return Err(Error::invalid("update_mask must name at least one field"));
    }
    let mut changes = Vec::new();
    for path in &paths {
        match path.as_str() {
            DELETION_PROTECTION => {
                changes.push(SchemaChange::SetDeletionProtection(table.deletion_protection));
            }
            ROW_KEY_SCHEMA if table.row_key_schema.is_none() && !request.ignore_warnings => {
                return Err(Error::invalid("clearing row_key_schema needs ignore_warnings"));
            }
            ROW_KEY_SCHEMA => {
                changes.push(SchemaChange::SetRowKeySchema(decode_row_key_schema(&table)));
            }
            "column_families" => {
                return Err(unsupported(
                    "column_families in UpdateTable; use ModifyColumnFamilies",
                ));
            }
            path => {
                let field = path.split('.').next();
                let feature = FEATURES.iter().find(|feature| Some(feature.field) == field);
                feature.ok_or_else(|| unknown_path(path))?.check_unset(&table)?;
            }
        }
    }
    Ok((name, changes))
}

/// Writes an `UpdateTableRequest`, if there are `changes` and it can say all of them.
pub fn encode_update(name: &TableName, changes: &[SchemaChange]) -> Option<UpdateTableRequest> {
    let mut table = Table { name: name.to_string(), ..Table::default() };
    let mut paths = Vec::new();
    for change in changes {
        paths.push(match change {
            SchemaChange::SetDeletionProtection(on) => {
                table.deletion_protection = *on;
                DELETION_PROTECTION.into()
            }
            SchemaChange::SetRowKeySchema(annotation) => {
                table.row_key_schema = encode_row_key_schema(annotation.as_ref());
                ROW_KEY_SCHEMA.into()
            }
            _ => return None,
        });
    }
    let update_mask = Some(FieldMask { paths });
    let request = UpdateTableRequest { table: Some(table), update_mask, ignore_warnings: true };
    (!changes.is_empty()).then_some(request)
}
