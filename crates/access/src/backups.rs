//! The rules for backups and deleted tables.
//!
//! A backup holds every family of its table and outlives it, so it belongs to the admins of its
//! instance. A place outside the database is reached with the server's own files and credentials,
//! so naming one is for admins of the database.

use ebla_model::{
    Backup, BackupName, BackupRequest, Context, DeletedTable, Result, Right, Scope, TableName,
    UndeleteRequest,
};

use crate::Guard;
use crate::audit::audited;

/// What a request takes.
struct Rule {
    /// What the caller must be an admin of.
    scopes: Vec<Scope>,
    /// The words for it in the log, unless it only looks.
    action: Option<String>,
    new_table: Option<TableName>,
}

impl Rule {
    fn looking_at(scope: Scope) -> Self {
        Self { scopes: vec![scope], action: None, new_table: None }
    }

    fn doing(action: String, scopes: impl Into<Vec<Scope>>) -> Self {
        Self { scopes: scopes.into(), action: Some(action), new_table: None }
    }

    fn creating(self, table: &TableName) -> Self {
        Self { new_table: Some(table.clone()), ..self }
    }

    fn for_backups(request: &BackupRequest) -> Self {
        use BackupRequest::*;
        let home = |name: &BackupName| Scope::Instance(name.instance());
        let on = |table: &TableName| Scope::Table(table.clone());
        let named = |name: &BackupName| format!("backup {:?}", name.as_str());
        // These are where a URL would hold a secret.
        let place =
            |location: &String| match !location.starts_with('/') && location.contains(['@', '?']) {
                true => "a URL with credentials".into(),
                false => format!("{location:?}"),
            };
        match request {
            Get(name) => Self::looking_at(home(name)),
            List(instance) => Self::looking_at(Scope::Instance(instance.clone())),
            ListOutside { .. } => Self::looking_at(Scope::Database),
            Create { name, table, .. } => Self::doing(
                format!("create {} of {}", named(name), on(table)),
                [home(name), on(table)],
            ),
            Copy { name, source, .. } => Self::doing(
                format!("copy {} to {}", named(source), named(name)),
                [home(source), home(name)],
            ),
            SetExpiry(name, _) => {
                Self::doing(format!("change the expiry of {}", named(name)), [home(name)])
            }
            Delete(name) => Self::doing(format!("delete {}", named(name)), [home(name)]),
            Restore { name, table } => {
                let action = format!("restore {} from {}", on(table), named(name));
                Self::doing(action, [home(name), on(table)]).creating(table)
            }
            Export { name, location } => Self::doing(
                format!("copy {} to {}", named(name), place(location)),
                [Scope::Database],
            ),
            Import { name, table, location } => {
                let action =
                    format!("restore {} from {} at {}", on(table), named(name), place(location));
                Self::doing(action, [Scope::Database]).creating(table)
            }
            DeleteOutside { name, location } => Self::doing(
                format!("delete {} at {}", named(name), place(location)),
                [Scope::Database],
            ),
        }
    }

    fn for_deleted_tables(request: &UndeleteRequest) -> Self {
        let doing = |verb, table: &TableName| {
            let scope = Scope::Table(table.clone());
            Self::doing(format!("{verb} {scope}"), [scope])
        };
        match request {
            UndeleteRequest::List(instance) => Self::looking_at(Scope::Instance(instance.clone())),
            UndeleteRequest::Undelete(table) => doing("undelete", table).creating(table),
            UndeleteRequest::Purge(table) => doing("purge the deleted", table),
        }
    }
}

impl Guard {
    pub(crate) async fn on_backups(
        &self,
        context: &Context,
        request: BackupRequest,
    ) -> Result<Vec<Backup>> {
        let rule = Rule::for_backups(&request);
        self.follow(context, rule, async { self.node.backups(context, request).await }).await
    }

    pub(crate) async fn on_deleted_tables(
        &self,
        context: &Context,
        request: UndeleteRequest,
    ) -> Result<Vec<DeletedTable>> {
        let rule = Rule::for_deleted_tables(&request);
        self.follow(context, rule, async { self.node.deleted_tables(context, request).await }).await
    }

    async fn follow<T>(
        &self,
        context: &Context,
        Rule { scopes, action, new_table }: Rule,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let work = async {
            for scope in &scopes {
                self.require(context, Some(Right::Admin), scope).await?;
            }
            if let Some(table) = &new_table {
                self.sweep_views(context, table).await?;
            }
            call.await
        };
        match action {
            Some(action) => audited(context, action, work).await,
            None => work.await,
        }
    }
}
