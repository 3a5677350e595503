//! Authorized views: what goes through one, and Google's calls that manage them.

use bytes::Bytes;
use ebla_wire::admin::messages::authorized_view::{self, ResponseView, SubsetView};
use ebla_wire::admin::messages::{
    self as admin, DeleteAuthorizedViewRequest, ListAuthorizedViewsRequest,
    ListAuthorizedViewsResponse, UpdateAuthorizedViewRequest,
};
use ebla_wire::transport::Method;
use prost::Message;

use crate::harness::ErrorKind::*;
use crate::harness::Right::*;
use crate::harness::*;

fn view() -> Scope {
    Scope::View(table(), "v".into())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_view_shows_and_takes_only_its_own_cells() {
    for way in WAYS {
        let database = Database::protected(way).await;
        let partner = database.user("partner", [(Read, view()), (Write, view())]).await;
        assert_eq!(refusal(partner.cells(Query::all()).await), PermissionDenied);
        assert_eq!(refusal(partner.through("other").cells(Query::all()).await), PermissionDenied);

        let whole = database.user("whole", [(Admin, Scope::Table(table()))]).await;
        assert_eq!(refusal(whole.through("other").cells(Query::all()).await), NotFound);
        let keys =
            |samples: Vec<KeySample>| samples.into_iter().map(|it| it.key).collect::<Vec<_>>();
        assert_eq!(keys(whole.through("v").samples().await), ["a2-hidden", "b", ""]);
        assert_eq!(keys(partner.through("v").samples().await), ["b", ""]);

        for caller in [partner.through("v"), whole.through("v")] {
            assert_eq!(caller.cells(Query::all()).await.unwrap(), ["a1 open:q"], "{way:?}");
            assert_eq!(caller.cells(Query::keys(["b"])).await, Ok(vec![]));
            assert_eq!(
                caller.cells(Query::all().filter(Filter::CellsPerRowOffset(1))).await,
                Ok(vec![])
            );
            assert_eq!(caller.test("a1", Filter::QualifierRegex("r".into())).await, Ok(false));
            let row = || RowMutation::new("a1");
            for outcome in [
                caller.write(RowMutation::new("b").set("open", "q", "v")).await,
                caller.write(row().set("open", "r", "v")).await,
                caller.write(row().set("absent", "q", "v")).await,
                caller.write(row().delete_family("open")).await,
                caller.write(row().delete_row()).await,
                caller.test("b", Filter::PassAll).await.map(drop),
                caller.modify("b", ModifyRule::append("open", "q", "")).await.map(drop),
                caller.modify("a1", ModifyRule::append("open", "r", "")).await.map(drop),
            ] {
                let error = outcome.unwrap_err();
                assert_eq!(error.kind(), PermissionDenied, "{way:?} {error}");
                assert!(error.message().contains("outside the Authorized View"), "{error}");
            }
            let batch = vec![
                row().set_at("open", "q", 1, "v"),
                RowMutation::new("b").set("open", "q", "v"),
            ];
            let outcomes =
                caller.service.mutate_rows(&caller.context, &table(), batch).await.unwrap();
            assert_eq!(outcomes.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false]);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn googles_requests_name_and_manage_views() {
    let database = Database::protected(Way::Alone).await;
    let headers = [bearer(&database.token("root", []).await)];
    let call = async |method, request: Vec<u8>| database.call(method, &headers, &request).await;
    let name = format!("{TABLE}/authorizedViews/v");
    let read = || {
        let mut request = Vec::new();
        prost::encoding::string::encode(9, &name, &mut request);
        call(Method::ReadRows, request)
    };
    let values = |reply: Bytes| String::from_utf8_lossy(&reply).matches("shown").count();
    assert_eq!(read().await.map(values), Ok(1));

    let create = ViewChange::Create { subset: Subset::default(), deletion_protection: false };
    database.guard.change_view(&owner(), &table(), "w".into(), create).await.unwrap();
    let list = async |page_token: &str| {
        let (parent, view) = (TABLE.into(), ResponseView::Basic.into());
        let request = ListAuthorizedViewsRequest {
            parent,
            page_size: 1,
            page_token: page_token.into(),
            view,
        };
        let reply = call(Method::ListAuthorizedViews, request.encode_to_vec()).await.unwrap();
        ListAuthorizedViewsResponse::decode(reply.slice(5..)).unwrap()
    };
    let first = list("").await;
    let second = list(&first.next_page_token).await;
    assert!(second.authorized_views[0].name.ends_with("/w") && second.next_page_token.is_empty());

    let delete = |etag: &str| {
        let request = DeleteAuthorizedViewRequest { name: name.clone(), etag: etag.into() };
        call(Method::DeleteAuthorizedView, request.encode_to_vec())
    };
    assert_eq!(refusal(delete("").await), FailedPrecondition);
    let old = first.authorized_views[0].clone();
    let emptied = admin::AuthorizedView {
        authorized_view: Some(authorized_view::AuthorizedView::SubsetView(SubsetView::default())),
        deletion_protection: false,
        ..old.clone()
    };
    let update_mask = Some(prost_types::FieldMask { paths: vec!["*".into()] });
    let update = UpdateAuthorizedViewRequest {
        authorized_view: Some(emptied),
        update_mask,
        ignore_warnings: true,
    };
    call(Method::UpdateAuthorizedView, update.encode_to_vec()).await.unwrap();
    assert_eq!(read().await.map(values), Ok(0));
    assert!(delete(&old.etag).await.unwrap_err().message().contains("since its etag was read"));
    delete("").await.unwrap();
    assert_eq!(refusal(read().await), NotFound);
}

#[tokio::test(flavor = "multi_thread")]
async fn views_go_with_their_table() {
    let database = Database::protected(Way::Alone).await;
    let (guard, owner, table) = (&database.guard, &owner(), &table());
    guard
        .alter_table(owner, table, vec![SchemaChange::SetDeletionProtection(false)])
        .await
        .unwrap();
    assert_eq!(refusal(guard.delete_table(owner, table).await), FailedPrecondition);
    let unprotect =
        ViewChange::Update { subset: None, deletion_protection: Some(false), etag: None };
    guard.change_view(owner, table, "v".into(), unprotect).await.unwrap();
    guard.delete_table(owner, table).await.unwrap();
    guard.create_table(owner, table, Schema::default(), Vec::new()).await.unwrap();
    assert_eq!(guard.views(owner, table).await, Ok(Vec::new()));
}
