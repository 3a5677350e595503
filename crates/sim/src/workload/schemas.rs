//! One client that creates, alters, deletes and undeletes tables, and knows exactly what each must hold.
//!
//! A change of unknown fate may take effect at any later time, so the client then leaves that name
//! for another.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ebla_model::{
    Context, ErrorKind, Family, GcRule, Query, Result, RowMutation, Schema, SchemaChange, Service,
    TableName, UndeleteRequest,
};
use ebla_runtime::Runtime;

use super::client::{self, Client, Fate};
use super::table_name;
use crate::world::World;

const KEYS: [&str; 4] = ["a1", "a2", "n1", "n2"];
const FAMILIES: [&str; 2] = ["f", "g"];

/// Each family's version limit, and the timestamps of each of its rows, newest first.
type Contents = BTreeMap<&'static str, (usize, BTreeMap<&'static str, Vec<i64>>)>;

#[derive(Clone, Copy, Debug)]
enum Step {
    /// Deletes the table if it exists, and else creates it.
    ToggleTable,
    Undelete,
    ToggleFamily(&'static str),
    Limit(&'static str, usize),
    Write(&'static str, &'static str, i64),
    DeleteRow(&'static str),
    DropRows(&'static str),
    Read,
}

fn draw(world: &World, exists: bool) -> Step {
    let time = world.now().as_micros() as i64;
    world.random(|random| {
        let (key, family) = (KEYS[random.usize(..4)], FAMILIES[random.usize(..2)]);
        match random.u8(..16) {
            kind if kind < if exists { 1 } else { 8 } => Step::ToggleTable,
            8..12 if !exists => Step::Undelete,
            1 | 2 => Step::ToggleFamily(family),
            3 | 4 => Step::Limit(family, random.usize(1..4)),
            5 => Step::DeleteRow(key),
            6 => Step::DropRows(&key[..1]),
            7..12 => Step::Write(key, family, time),
            _ => Step::Read,
        }
    })
}

/// The table after `step`, or `None` if that must be answered `NotFound`.
fn predict(table: &Option<Contents>, deleted: &[Contents], step: Step) -> Option<Option<Contents>> {
    if let Step::Undelete = step {
        return deleted.last().cloned().map(Some);
    }
    if let Step::ToggleTable = step {
        return Some(table.is_none().then(|| [("f", (2, BTreeMap::new()))].into()));
    }
    let mut families = table.clone()?;
    match step {
        Step::ToggleFamily(name) if families.remove(name).is_none() => {
            _ = families.insert(name, (2, BTreeMap::new()))
        }
        Step::Limit(name, versions) => families.get_mut(name)?.0 = versions,
        Step::Write(key, name, time) => {
            families.get_mut(name)?.1.entry(key).or_default().insert(0, time)
        }
        Step::DeleteRow(prefix) | Step::DropRows(prefix) => {
            families
                .values_mut()
                .for_each(|(_, rows)| rows.retain(|key, _| !key.starts_with(prefix)));
        }
        Step::ToggleTable | Step::Undelete | Step::ToggleFamily(_) | Step::Read => {}
    }
    for (limit, rows) in families.values_mut() {
        rows.values_mut().for_each(|versions| versions.truncate(*limit));
    }
    Some(Some(families))
}

async fn perform(
    service: &dyn Service,
    context: &Context,
    name: &TableName,
    table: &Option<Contents>,
    step: Step,
) -> Result<()> {
    let limit = |versions| GcRule::MaxVersions(versions as _);
    let alter = async |change| service.alter_table(context, name, vec![change]).await.map(drop);
    match step {
        Step::ToggleTable if table.is_some() => service.delete_table(context, name).await,
        Step::ToggleTable => {
            let schema = Schema::default().with_family("f", Family::new(limit(2)));
            service.create_table(context, name, schema, vec!["m".into()]).await.map(drop)
        }
        Step::Undelete => {
            service.deleted_tables(context, UndeleteRequest::Undelete(name.clone())).await.map(drop)
        }
        Step::ToggleFamily(family) if table.as_ref().is_some_and(|it| it.contains_key(family)) => {
            alter(SchemaChange::DropFamily(family.into())).await
        }
        Step::ToggleFamily(family) => {
            alter(SchemaChange::CreateFamily(family.into(), Family::new(limit(2)))).await
        }
        Step::Limit(family, versions) => {
            alter(SchemaChange::SetGcRule(family.into(), limit(versions))).await
        }
        Step::Write(key, family, time) => {
            service
                .mutate_row(context, name, RowMutation::new(key).set_at(family, "", time, ""))
                .await
        }
        Step::DeleteRow(key) => {
            service.mutate_row(context, name, RowMutation::new(key).delete_row()).await
        }
        Step::DropRows(prefix) => service.drop_rows(context, name, prefix.into()).await,
        Step::Read => {
            let (rows, outcome) = client::read(service, context, name, Query::all()).await;
            outcome?;
            let cells = rows
                .iter()
                .flat_map(|row| row.cells().map(|cell| (row.key(), cell.family, -cell.timestamp)));
            let mut expected = Vec::new();
            for (&family, (_, rows)) in table.iter().flatten() {
                for (key, versions) in rows {
                    expected.extend(versions.iter().map(|time| (key.as_bytes(), family, -time)));
                }
            }
            expected.sort_unstable();
            assert_eq!(cells.collect::<Vec<_>>(), expected);
            Ok(())
        }
    }
}

pub(super) async fn change_schemas(world: &Arc<World>, end: Duration) {
    let mut client = Client::new(world, Duration::from_millis(400));
    let (mut number, mut table, mut deleted) = (0, None, Vec::new());
    while world.now() < end {
        let (service, mut context) = client.next_call().await;
        let (name, step) = (table_name(&format!("t{number}")), draw(world, table.is_some()));
        // Changes to the schema go on while tablets are between servers, and are seen to their end.
        let is_for_master =
            matches!(step, Step::ToggleTable | Step::ToggleFamily(_) | Step::Limit(..));
        context.deadline =
            (!is_for_master).then(|| world.outside.now() + Duration::from_millis(300));
        tracing::debug!("at {:?}: {step:?} on {}", world.now(), name.id());
        match (
            perform(&*service, &context, &name, &table, step).await,
            predict(&table, &deleted, step),
        ) {
            (Ok(()), next) => {
                match step {
                    Step::Undelete => _ = deleted.pop(),
                    Step::ToggleTable if !world.options.undelete_window.is_zero() => {
                        deleted.extend(table.clone());
                    }
                    _ => {}
                }
                table = next.unwrap_or_else(|| panic!("{step:?} succeeds on {table:?}"))
            }
            (Err(error), None) if error.kind() == ErrorKind::NotFound => {}
            (outcome, _) => {
                if client.fate(&outcome) == Fate::Unknown && !matches!(step, Step::Read) {
                    (number, table, deleted) = (number + 1, None, Vec::new());
                }
            }
        }
    }
}
