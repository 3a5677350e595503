//! A read that is limited or may last. It goes on only while the caller's rights stay as they were.

use std::sync::Arc;

use ebla_model::{
    Context, Error, ErrorKind, FamilyAccess, Progress, Query, ReadStats, Reply, Result, Right,
    RowSet, RowSink, RowStream, TableName,
};

use crate::Guard;
use crate::data::access;
use crate::guard::Gate;

struct Watched {
    rows: Box<dyn RowStream>,
    gate: Arc<Gate>,
    context: Context,
    table: TableName,
    /// The last version of the policy that is known to allow the read.
    version: u64,
}

impl Guard {
    pub(crate) async fn scan(
        &self,
        context: &Context,
        table: &TableName,
        mut query: Query,
    ) -> Result<Box<dyn RowStream>> {
        let looked = self.consult(context, |policy, rights| {
            Ok((policy.records.version, access(policy, rights, context, table, Right::Read)?))
        });
        let (version, readable) = looked.await?;
        if let FamilyAccess::View(region) = &readable {
            let asked = query.rows.to_ranges()?;
            let shown = asked.iter().flat_map(|range| region.rows_in(range));
            query.rows = RowSet { keys: Vec::new(), ranges: shown.map(Into::into).collect() };
        }
        let context = Context { readable, ..context.clone() };
        let rows = self.node.read(&context, table, query).await?;
        Ok(Box::new(Watched {
            rows,
            gate: self.gate.clone(),
            context,
            table: table.clone(),
            version,
        }))
    }
}

impl Watched {
    async fn check_again(&mut self) -> Result<()> {
        let policy = self.gate.policies.current().await?;
        let rights = self.gate.rights(&policy, &self.context)?;
        let readable = access(&policy, rights, &self.context, &self.table, Right::Read)?;
        if readable != self.context.readable {
            // Clients resume a read that ends so, and it then has the new rights.
            return Err(Error::new(ErrorKind::Unavailable, "what the caller may read has changed"));
        }
        self.version = policy.records.version;
        Ok(())
    }
}

#[deny(clippy::missing_trait_methods)]
impl RowStream for Watched {
    fn fill<'a>(&'a mut self, sink: &'a mut dyn RowSink) -> Reply<'a, Progress> {
        if self.gate.policies.at_hand(|policy| policy.records.version) == Some(self.version) {
            return self.rows.fill(sink);
        }
        Box::pin(async {
            self.check_again().await?;
            self.rows.fill(sink).await
        })
    }

    /// It may be the key of a row that has only hidden cells.
    fn last_skipped_key(&self) -> Option<&[u8]> {
        self.rows.last_skipped_key().filter(|_| matches!(self.context.readable, FamilyAccess::All))
    }

    fn stats(&self) -> ReadStats {
        self.rows.stats()
    }

    fn window_bytes(&self) -> usize {
        self.rows.window_bytes()
    }

    fn shed(&mut self) {
        self.rows.shed();
    }
}
