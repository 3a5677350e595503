//! Everything that can be done to one table. Each method is one call on the service, which checks
//! the request. Nothing is retried here, so a change is applied at most once.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use ebla_model::{
    ConditionalMutation, Context, Error, ErrorKind, Filter, IntoBytes, KeySample, ModifyRule,
    Progress, Query, Result, Row, RowCollector, RowMutation, Schema, SchemaChange, Service,
    TableName, TabletSummary, ViewId, check_view_id,
};

use crate::Scan;
use crate::deadline::{starting_now, within};

/// A handle on a table, from [`Client::table`](crate::Client::table). It is cheap to clone, and
/// any number of tasks may use it at once.
#[derive(Clone)]
pub struct Table {
    service: Arc<dyn Service>,
    name: TableName,
    timeout: Option<Duration>,
    view: Option<ViewId>,
}

impl Table {
    pub(crate) fn new(
        service: Arc<dyn Service>,
        name: TableName,
        timeout: Option<Duration>,
    ) -> Self {
        Self { service, name, timeout, view: None }
    }

    fn context(&self) -> Context {
        Context { view: self.view.clone(), ..starting_now(self.timeout) }
    }

    /// A handle whose reads and writes go through the authorized view `id`. Views are part of a
    /// server's access control, so an embedded database knows none.
    pub fn through_view(&self, id: &str) -> Result<Self> {
        check_view_id(id).map(|()| Self { view: Some(id.into()), ..self.clone() })
    }

    /// The table's id within its instance.
    pub fn id(&self) -> &str {
        self.name.id()
    }

    /// The table's full name.
    pub fn name(&self) -> &TableName {
        &self.name
    }

    /// A handle whose calls fail with [`ErrorKind::DeadlineExceeded`] after `timeout`. A scan
    /// counts as one call, and a write that times out may still apply.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self.clone() }
    }

    /// The row `key`, or `None` if it has no cells.
    pub async fn get(&self, key: impl IntoBytes) -> Result<Option<Row>> {
        self.get_filtered(key, Filter::PassAll).await
    }

    /// The cells of the row `key` that `filter` yields, or `None` if it yields none.
    pub async fn get_filtered(&self, key: impl IntoBytes, filter: Filter) -> Result<Option<Row>> {
        let query = Query::keys([key]).filter(filter);
        let context = &self.context();
        let mut stream = within(context, self.service.read(context, &self.name, query)).await?;
        let mut rows = RowCollector::default();
        let mut found = None;
        loop {
            let progress = within(context, stream.fill(&mut rows)).await?;
            // Take the row at once: a full collector would keep the read from ending.
            found = found.or_else(|| rows.pop());
            if progress == Progress::Done {
                return Ok(found);
            }
        }
    }

    /// Streams the rows that `query` asks for.
    pub async fn scan(&self, query: Query) -> Result<Scan> {
        let context = self.context();
        let stream = within(&context, self.service.read(&context, &self.name, query)).await?;
        Ok(Scan::new(stream, context))
    }

    /// Changes one row, atomically, and returns once the change is durable.
    pub async fn apply(&self, mutation: RowMutation) -> Result<()> {
        let context = &self.context();
        within(context, self.service.mutate_row(context, &self.name, mutation)).await
    }

    /// Changes many rows, each atomically, and returns an outcome for each entry. A malformed entry
    /// fails the whole call, and then nothing changes.
    ///
    /// ```
    /// # use ebla::*;
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let client = Client::open(&folder).await?;
    /// # let schema = Schema::default().with_family("f", Family::default());
    /// # let table = client.create_table("t", schema).await?;
    /// let batch = (0..1000).map(|n| RowMutation::new(format!("row{n:04}")).set("f", "q", "v"));
    /// for outcome in table.apply_batch(batch).await? {
    ///     outcome?;
    /// }
    /// assert!(table.get("row0999").await?.is_some());
    /// # Ok(client.close().await?) }
    /// ```
    pub async fn apply_batch(
        &self,
        batch: impl IntoIterator<Item = RowMutation>,
    ) -> Result<Vec<Result<()>>> {
        let batch: Vec<_> = batch.into_iter().collect();
        if batch.is_empty() {
            return Ok(Vec::new());
        }
        let context = &self.context();
        within(context, self.service.mutate_rows(context, &self.name, batch)).await
    }

    /// Filters a row and applies one of two lists of mutations, as one atomic step. Returns whether
    /// the predicate yielded a cell.
    ///
    /// ```
    /// # use ebla::*;
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let client = Client::open(&folder).await?;
    /// # let schema = Schema::default().with_family("lock", Family::default());
    /// # let table = client.create_table("t", schema).await?;
    /// let claim = |owner: &str| {
    ///     let change = RowMutation::new("job7").set("lock", "owner", owner);
    ///     ConditionalMutation {
    ///         key: change.key,
    ///         predicate: Filter::column("lock", "owner"),
    ///         if_matched: Vec::new(),
    ///         otherwise: change.mutations,
    ///     }
    /// };
    /// assert!(!table.check_and_mutate(claim("ada")).await?); // It was free.
    /// assert!(table.check_and_mutate(claim("bob")).await?); // Ada keeps it.
    /// # Ok(client.close().await?) }
    /// ```
    pub async fn check_and_mutate(&self, request: ConditionalMutation) -> Result<bool> {
        let context = &self.context();
        within(context, self.service.check_and_mutate(context, &self.name, request)).await
    }

    /// Applies `rules` to the row `key`, in order and atomically, and returns the new cell of each
    /// column that they touch.
    pub async fn read_modify_write(
        &self,
        key: impl IntoBytes,
        rules: impl IntoIterator<Item = ModifyRule>,
    ) -> Result<Row> {
        let (key, rules) = (key.into_bytes(), rules.into_iter().collect());
        let context = &self.context();
        within(context, self.service.read_modify_write(context, &self.name, key, rules)).await
    }

    /// Adds `amount` to a counter, atomically, and returns the sum. A counter is 8 bytes, big-endian
    /// and signed, and starts at 0. Each sum is a new version, so let the family keep only one.
    ///
    /// ```
    /// # use ebla::*;
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let client = Client::open(&folder).await?;
    /// let schema = Schema::default().with_family("stats", Family::new(GcRule::MaxVersions(1)));
    /// let table = client.create_table("pages", schema).await?;
    /// assert_eq!(table.increment("/index", "stats", "views", 1).await?, 1);
    /// assert_eq!(table.increment("/index", "stats", "views", 2).await?, 3);
    /// # Ok(client.close().await?) }
    /// ```
    pub async fn increment(
        &self,
        key: impl IntoBytes,
        family: &str,
        qualifier: impl IntoBytes,
        amount: i64,
    ) -> Result<i64> {
        let rule = ModifyRule::increment(family, qualifier, amount);
        let row = self.read_modify_write(key, [rule]).await?;
        let sum = row.cells().next().and_then(|cell| cell.as_i64());
        sum.ok_or_else(|| Error::new(ErrorKind::Internal, "an increment returned no counter"))
    }

    /// Removes the rows whose keys begin with `prefix`, which may not be empty.
    pub async fn drop_rows(&self, prefix: impl IntoBytes) -> Result<()> {
        let prefix = prefix.into_bytes();
        if prefix.is_empty() {
            return Err(Error::invalid(
                "an empty prefix is every row; for that, use drop_all_rows",
            ));
        }
        let context = &self.context();
        within(context, self.service.drop_rows(context, &self.name, prefix)).await
    }

    /// Removes every row, and keeps the table.
    pub async fn drop_all_rows(&self) -> Result<()> {
        let context = &self.context();
        within(context, self.service.drop_rows(context, &self.name, "".into())).await
    }

    /// Ascending keys that cut the table into parts fit for parallel scans. The last is the empty
    /// key, with the table's size.
    pub async fn sample_keys(&self) -> Result<Vec<KeySample>> {
        let context = &self.context();
        within(context, self.service.sample_keys(context, &self.name)).await
    }

    /// The table's tablets, in order: their rows, their nodes and their load.
    pub async fn tablets(&self) -> Result<Vec<TabletSummary>> {
        let context = &self.context();
        within(context, self.service.tablets(context, &self.name)).await
    }

    /// Splits the tablet that holds `key`, so that one begins there. It copies no data.
    pub async fn split(&self, key: impl IntoBytes) -> Result<()> {
        let context = &self.context();
        within(context, self.service.split(context, &self.name, key.into_bytes())).await
    }

    /// Flushes the table and rewrites it without its deleted and collected cells, and returns when
    /// that is done. It frees disk space sooner, and changes no answer.
    pub async fn compact(&self) -> Result<()> {
        let context = &self.context();
        within(context, self.service.compact(context, &self.name)).await
    }

    /// The table's families and settings.
    pub async fn schema(&self) -> Result<Arc<Schema>> {
        let context = &self.context();
        within(context, self.service.schema(context, &self.name)).await
    }

    /// Applies all of `changes` or none, and returns the resulting schema.
    pub async fn alter(
        &self,
        changes: impl IntoIterator<Item = SchemaChange>,
    ) -> Result<Arc<Schema>> {
        let changes = changes.into_iter().collect();
        let context = &self.context();
        within(context, self.service.alter_table(context, &self.name, changes)).await
    }

    /// Deletes the table. [`Client::undelete`](crate::Client::undelete) brings it back, for a while.
    pub async fn delete(&self) -> Result<()> {
        let context = &self.context();
        within(context, self.service.delete_table(context, &self.name)).await
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Table").field(&self.name.as_str()).finish()
    }
}
