//! Turning access control on, changing it, and what only nodes may do.

use ebla_access::{Guard, GuardConfig, digest, new_token};
use ebla_cluster::{Node, Options};
use ebla_remote::{Connection, Security};

use crate::harness::ErrorKind::*;
use crate::harness::Right::*;
use crate::harness::*;

fn grant(principal: &str, right: Right, scope: Scope) -> Grant {
    Grant { principal: principal.into(), right, scope }
}

impl Caller {
    async fn change(&self, change: AccessChange) -> Result<()> {
        self.service.change_access(&self.context, change).await
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_first_token_closes_every_node_and_the_last_admin_stays() {
    let database = Database::open(Way::Forwarded).await;
    let (anonymous, token) = (database.connect(None).await, new_token().unwrap());
    let planted = AccessChange::Grant(grant("later", Admin, Scope::Database));
    assert_eq!(refusal(anonymous.change(planted).await), FailedPrecondition);
    anonymous.change(AccessChange::AddToken("first".into(), digest(&token))).await.unwrap();
    for address in &database.addresses {
        assert_eq!(refusal(Connection::connect(address).await), Unauthenticated);
    }

    let first = database.connect(Some(token.clone())).await;
    let own_grant = AccessChange::RevokeGrant(grant("first", Admin, Scope::Database));
    for lockout in [AccessChange::RevokeToken(digest(&token).id()), own_grant] {
        assert_eq!(refusal(first.change(lockout).await), FailedPrecondition);
    }
    first.change(AccessChange::TurnOff).await.unwrap();
    assert_eq!(anonymous.service.access(&anonymous.context).await, Ok(AccessList::default()));
}

#[tokio::test(flavor = "multi_thread")]
async fn no_setting_opens_a_protected_database() {
    let (folder, anonymous) = (tempfile::tempdir().unwrap(), &Context::default());
    let start = async |allows_anonymous| {
        let node = Node::open(folder.path(), Options::default()).await.unwrap();
        (node.clone(), Guard::new(node, GuardConfig { allows_anonymous, node_token: None }))
    };
    let ((node, guard), token) = (start(false).await, new_token().unwrap());
    assert_eq!(refusal(guard.status(anonymous).await), Unauthenticated);
    guard
        .change_access(&owner(), AccessChange::AddToken("root".into(), digest(&token)))
        .await
        .unwrap();
    let stored = format!("{:?}", node.records().await.unwrap());
    assert!(
        !stored.contains(&token.reveal()[5..])
            && !format!("{token:?}").contains(&token.reveal()[5..])
    );
    node.close().await.unwrap();

    let (_, guard) = start(true).await;
    assert_eq!(refusal(guard.status(anonymous).await), Unauthenticated);
    // A front door may vouch for a principal, who then has their grants and no more.
    let named = |name: &str| Context { principal: Some(name.into()), ..Context::default() };
    assert!(guard.status(&named("root")).await.is_ok());
    assert_eq!(refusal(guard.status(&named("guest")).await), PermissionDenied);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_admin_shares_and_sees_only_what_is_theirs() {
    let database = Database::protected(Way::Routed).await;
    let token = database.token("keeper", [(Admin, family("open"))]).await;
    let keeper = database.connect(Some(token.clone())).await;
    let guest = database.user("guest", []).await;
    assert_eq!(refusal(guest.cells(Query::all()).await), PermissionDenied);
    keeper.change(AccessChange::Grant(grant("guest", Read, family("open")))).await.unwrap();
    assert_eq!(guest.cells(Query::keys(["b"])).await.unwrap().len(), 2);

    let root = database.guard.access(&owner()).await.unwrap().tokens.pop().unwrap();
    for too_much in [
        AccessChange::Grant(grant("keeper", Read, family("secret"))),
        AccessChange::Grant(grant("keeper", Read, Scope::View(table(), "v".into()))),
        AccessChange::AddToken("root".into(), digest(&new_token().unwrap())),
        AccessChange::RevokeToken(root.id),
        AccessChange::TurnOff,
    ] {
        assert_eq!(refusal(keeper.change(too_much).await), PermissionDenied);
    }
    let list = keeper.service.access(&keeper.context).await.unwrap();
    assert_eq!(list.tokens.iter().map(|it| it.id).collect::<Vec<_>>(), [digest(&token).id()]);
    assert_eq!(
        list.grants,
        [grant("guest", Read, family("open")), grant("keeper", Admin, family("open"))]
    );
    keeper.change(AccessChange::RevokeToken(digest(&token).id())).await.unwrap();
    assert_eq!(refusal(keeper.cells(Query::all()).await), Unauthenticated);
    assert_eq!(refusal(keeper.change(AccessChange::TurnOff).await), Unauthenticated);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_revocation_holds_at_once_on_every_node_and_ends_a_scan() {
    let database = Database::protected(Way::Forwarded).await;
    let token = database.token("reader", [(Read, Scope::Table(table()))]).await;
    let mut context = Context::default();
    let credentials = Credentials { token: Some(token.clone()), on_behalf_of: None };
    database.guard.authenticate(&mut context, &credentials).await.unwrap();
    let mut scan = database.guard.read(&context, &table(), Query::all()).await.unwrap();
    database.change(AccessChange::RevokeToken(digest(&token).id())).await;
    assert_eq!(refusal(drain(&mut *scan).await), Unauthenticated);
    for address in &database.addresses {
        let security = Security { token: Some(token.clone()), ..Security::default() };
        assert_eq!(refusal(Connection::connect_with(address, security).await), Unauthenticated);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_nodes_speak_as_nodes_even_with_access_control_off() {
    let database = Database::open(Way::Forwarded).await;
    let direct = &Context { is_direct: true, ..Context::default() };
    let metadata = "projects/ebla/instances/system/tables/metadata".parse().unwrap();
    for address in &database.addresses {
        let node = Connection::connect(address).await.unwrap();
        let write = RowMutation::new("row").set("location", "node", "elsewhere");
        assert_eq!(refusal(node.mutate_row(direct, &metadata, write).await), PermissionDenied);
        assert_eq!(refusal(node.peer_call(direct, "{}".into()).await), PermissionDenied);
    }
}
