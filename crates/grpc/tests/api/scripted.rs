//! A service whose reads, writes and calls between nodes each run one step that the test gives.

use std::sync::Arc;

use bytes::Bytes;
use ebla_model::*;

use crate::messages::TABLE;
use crate::stuck::Stuck;

type Step = Arc<dyn Fn(Context) -> Reply<'static, ()> + Send + Sync>;

pub(crate) struct Scripted {
    step: Step,
    rest: Stuck,
}

pub(crate) fn table() -> TableName {
    TABLE.parse().unwrap()
}

pub(crate) fn direct() -> Context {
    Context { is_direct: true, ..Context::default() }
}

pub(crate) fn scripted<F>(step: impl Fn(Context) -> F + Send + Sync + 'static) -> Arc<Scripted>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let step: Step = Arc::new(move |context| Box::pin(step(context)));
    Arc::new(Scripted { step, rest: Stuck::default() })
}

impl Scripted {
    fn answer<T: Send + 'static>(&self, context: &Context, answer: T) -> Reply<'static, T> {
        let step = (self.step)(context.clone());
        Box::pin(async { step.await.map(|()| answer) })
    }
}

/// Runs the step while it fills, and finds no row.
struct NoRows(Step, Context);

impl RowStream for NoRows {
    fn fill<'a>(&'a mut self, _: &'a mut dyn RowSink) -> Reply<'a, Progress> {
        Box::pin(async { (self.0)(self.1.clone()).await.map(|()| Progress::Done) })
    }

    fn last_skipped_key(&self) -> Option<&[u8]> {
        None
    }

    fn stats(&self) -> ReadStats {
        ReadStats::default()
    }
}

/// A tablet at `key`, or with no key one that holds every row.
pub(crate) fn location(key: Option<Bytes>) -> Location {
    let range = key.map_or(KeyRange::ALL, |key| KeyRange::single(&key));
    Location { range, node: "node:1".into() }
}

macro_rules! answer {
    ($($name:ident($($argument:ident: $type:ty),*) -> $reply:ty = $answer:expr;)+) => {$(
        fn $name<'a>(&'a self, context: &'a Context, $($argument: $type),*) -> Reply<'a, $reply> {
            self.answer(context, $answer)
        }
    )+};
}

macro_rules! leave_stuck {
    ($($name:ident($($argument:ident: $type:ty),+) -> $reply:ty;)+) => {$(
        fn $name<'a>(&'a self, context: &'a Context, $($argument: $type),+) -> Reply<'a, $reply> {
            self.rest.$name(context, $($argument),+)
        }
    )+};
}

impl Service for Scripted {
    fn read<'a>(
        &'a self,
        context: &'a Context,
        _: &'a TableName,
        _: Query,
    ) -> Reply<'a, Box<dyn RowStream>> {
        Box::pin(async { Ok(Box::new(NoRows(self.step.clone(), context.clone())) as _) })
    }

    fn mutate_rows<'a>(
        &'a self,
        context: &'a Context,
        _: &'a TableName,
        batch: Vec<RowMutation>,
    ) -> Reply<'a, Vec<Result<()>>> {
        Box::pin(async move { Ok(vec![self.answer(context, ()).await; batch.len()]) })
    }

    answer! {
        mutate_row(_table: &'a TableName, _write: RowMutation) -> () = ();
        check_and_mutate(_table: &'a TableName, _write: ConditionalMutation) -> bool = true;
        peer_call(message: Bytes) -> Bytes = message;
        members() -> Vec<Address> = vec!["node:1".into()];
        locate(_table: &'a TableName, key: Option<Bytes>) -> Vec<Location> = vec![location(key)];
    }

    leave_stuck! {
        create_table(table: &'a TableName, schema: Schema, splits: Vec<Bytes>) -> Arc<Schema>;
        schema(table: &'a TableName) -> Arc<Schema>;
        list_tables(instance: &'a InstanceName) -> Vec<TableName>;
        alter_table(table: &'a TableName, changes: Vec<SchemaChange>) -> Arc<Schema>;
        delete_table(table: &'a TableName) -> ();
        drop_rows(table: &'a TableName, prefix: Bytes) -> ();
        compact(table: &'a TableName) -> ();
        sample_keys(table: &'a TableName) -> Vec<KeySample>;
        read_modify_write(table: &'a TableName, key: Bytes, rules: Vec<ModifyRule>) -> Row;
    }
}
