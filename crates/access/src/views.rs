//! Changing authorized views. A view is kept under its table's name, and goes with the table.

use ebla_model::{
    AuthorizedView, Context, Error, ErrorKind, Result, Right, Scope, TableName, ViewChange, ViewId,
    check_view_id,
};

use crate::Guard;
use crate::guard::require;
use crate::policy::{Policy, encode, view_key};

impl Guard {
    pub(crate) async fn list_views(
        &self,
        context: &Context,
        table: &TableName,
    ) -> Result<Vec<AuthorizedView>> {
        let views = self.consult(context, |policy, rights| {
            require(context, rights, None, &Scope::Table(table.clone()))?;
            let shown = policy.views(table).filter(|view| rights.touches(&view.scope(table)));
            Ok(shown.map(|view| view.stored.clone()).collect())
        });
        let views = views.await?;
        self.node.schema(context, table).await.map(|_| views)
    }

    pub(crate) async fn edit_view(
        &self,
        context: &Context,
        table: &TableName,
        id: ViewId,
        change: ViewChange,
    ) -> Result<AuthorizedView> {
        check_view_id(&id)?;
        let schema = self.node.schema(context, table).await?;
        if let ViewChange::Create { subset, .. } | ViewChange::Update { subset: Some(subset), .. } =
            &change
        {
            subset.check()?;
            subset.families.keys().try_for_each(|family| schema.family(family).map(drop))?;
        }
        self.change(context, |policy, rights| {
            require(context, rights, Some(Right::Admin), &Scope::Table(table.clone()))?;
            let view = changed(policy, table, &id, &change)?;
            let record = encode(&view).filter(|_| !matches!(change, ViewChange::Delete { .. }));
            Ok((vec![(view_key(table, &id), record)], view))
        })
        .await
    }

    /// Deletes a table and its views, unless one of those is protected.
    pub(crate) async fn delete_with_views(
        &self,
        context: &Context,
        table: &TableName,
    ) -> Result<()> {
        let is_deletable = |policy: &Policy, _: &_| {
            policy.views(table).try_for_each(|view| check_unprotected(&view.stored))
        };
        self.consult(context, is_deletable).await?;
        self.node.delete_table(context, table).await?;
        if let Err(error) = self.sweep_views(context, table).await {
            tracing::warn!(
                "the views of {:?} stay until its name is used again: {error}",
                table.as_str()
            );
        }
        Ok(())
    }

    /// Removes the views of `table` if there is no such table, so that a new one starts with none.
    pub(crate) async fn sweep_views(&self, context: &Context, table: &TableName) -> Result<()> {
        let records = |policy: &Policy| -> Vec<_> {
            policy.views(table).map(|view| (view_key(table, &view.stored.id), None)).collect()
        };
        if self.consult(context, |policy, _| Ok(records(policy).is_empty())).await? {
            return Ok(());
        }
        match self.node.schema(context, table).await {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.change(context, |policy, _| Ok((records(policy), ()))).await
            }
            outcome => outcome.map(drop),
        }
    }
}

/// The view after `change`, or before its deletion.
fn changed(
    policy: &Policy,
    table: &TableName,
    id: &ViewId,
    change: &ViewChange,
) -> Result<AuthorizedView> {
    let new_etag = (policy.records.version + 1).to_string();
    let present = |etag: &Option<String>| {
        let view = &policy.view(table, id)?.stored;
        if etag.as_ref().is_some_and(|etag| *etag != view.etag) {
            let message = format!("view {id:?} has changed since its etag was read");
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        Ok(view.clone())
    };
    match change.clone() {
        ViewChange::Create { .. } if policy.view(table, id).is_ok() => {
            Err(Error::new(ErrorKind::AlreadyExists, format!("view {id:?} already exists")))
        }
        ViewChange::Create { subset, deletion_protection } => {
            Ok(AuthorizedView { id: id.clone(), subset, deletion_protection, etag: new_etag })
        }
        ViewChange::Update { subset, deletion_protection, etag } => {
            present(&etag).map(|view| AuthorizedView {
                subset: subset.unwrap_or(view.subset),
                deletion_protection: deletion_protection.unwrap_or(view.deletion_protection),
                etag: new_etag,
                id: view.id,
            })
        }
        ViewChange::Delete { etag } => {
            present(&etag).and_then(|view| check_unprotected(&view).map(|()| view))
        }
    }
}

fn check_unprotected(view: &AuthorizedView) -> Result<()> {
    if view.deletion_protection {
        let message = format!("view {:?} has deletion protection on", view.id);
        return Err(Error::new(ErrorKind::FailedPrecondition, message));
    }
    Ok(())
}
