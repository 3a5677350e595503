//! A service that never answers, and counts the calls that wait on it.

use std::sync::Arc;

use bytes::Bytes;
use ebla_model::*;
use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Stuck {
    calls: watch::Sender<Calls>,
    panics: bool,
    rows: Option<Box<dyn Fn() -> Box<dyn RowStream> + Send + Sync>>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Calls {
    pub(crate) started: usize,
    pub(crate) dropped: usize,
    pub(crate) with_deadline: usize,
}

struct Waiting<'a>(&'a Stuck);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.calls.send_modify(|calls| calls.dropped += 1);
    }
}

impl Stuck {
    /// A service whose calls panic instead.
    pub(crate) fn panicking() -> Self {
        Self { panics: true, ..Self::default() }
    }

    /// A service that does answer reads, each with a stream from `rows`.
    pub(crate) fn reading(rows: impl Fn() -> Box<dyn RowStream> + Send + Sync + 'static) -> Self {
        Self { rows: Some(Box::new(rows)), ..Self::default() }
    }

    pub(crate) async fn until(&self, reached: impl FnMut(&Calls) -> bool) -> Calls {
        *self.calls.subscribe().wait_for(reached).await.unwrap()
    }

    async fn wait<T>(&self, context: &Context) -> T {
        self.calls.send_modify(|calls| {
            calls.started += 1;
            calls.with_deadline += usize::from(context.deadline.is_some());
        });
        assert!(!self.panics, "this service panics");
        let _waiting = Waiting(self);
        std::future::pending().await
    }
}

macro_rules! never_answer {
    ($($name:ident($($argument:ty),+) -> $reply:ty;)+) => {$(
        fn $name<'a>(&'a self, context: &'a Context, $(_: $argument),+) -> Reply<'a, $reply> {
            Box::pin(self.wait(context))
        }
    )+};
}

impl Service for Stuck {
    fn read<'a>(
        &'a self,
        context: &'a Context,
        _: &'a TableName,
        _: Query,
    ) -> Reply<'a, Box<dyn RowStream>> {
        match &self.rows {
            Some(rows) => Box::pin(async { Ok(rows()) }),
            None => Box::pin(self.wait(context)),
        }
    }

    never_answer! {
        create_table(&'a TableName, Schema, Vec<Bytes>) -> Arc<Schema>;
        schema(&'a TableName) -> Arc<Schema>;
        list_tables(&'a InstanceName) -> Vec<TableName>;
        alter_table(&'a TableName, Vec<SchemaChange>) -> Arc<Schema>;
        delete_table(&'a TableName) -> ();
        drop_rows(&'a TableName, Bytes) -> ();
        compact(&'a TableName) -> ();
        sample_keys(&'a TableName) -> Vec<KeySample>;
        mutate_row(&'a TableName, RowMutation) -> ();
        mutate_rows(&'a TableName, Vec<RowMutation>) -> Vec<Result<()>>;
        check_and_mutate(&'a TableName, ConditionalMutation) -> bool;
        read_modify_write(&'a TableName, Bytes, Vec<ModifyRule>) -> Row;
    }
}
