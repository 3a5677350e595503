//! Instances, clusters, app profiles, IAM, and operations seen through another door.

use admin::app_profile::{RoutingPolicy, SingleClusterRouting};
use admin::bigtable_instance_admin_client::BigtableInstanceAdminClient;
use admin::table::View;
use ebla_wire::google::iam::v1::GetIamPolicyRequest;
use ebla_wire::google::longrunning::GetOperationRequest;
use ebla_wire::google::longrunning::operations_client::OperationsClient;
use futures_util::future::try_join_all;
use tonic::transport::Channel;

use crate::harness::*;
use crate::messages::*;

fn client(server: &Server) -> BigtableInstanceAdminClient<Channel> {
    BigtableInstanceAdminClient::new(server.channel.clone())
}

fn project() -> String {
    INSTANCE.split_once("/instances/").unwrap().0.into()
}

async fn create(server: &Server, name: &str, clusters: &[&str]) -> Result<Operation, Status> {
    let (parent, id) = name.split_once("/instances/").unwrap();
    let request = admin::CreateInstanceRequest {
        parent: parent.into(),
        instance_id: id.into(),
        instance: None,
        clusters: clusters.iter().map(|&id| (id.into(), default())).collect(),
    };
    Ok(client(server).create_instance(request).await?.into_inner())
}

async fn delete(server: &Server, name: &str) -> Result<(), Status> {
    client(server)
        .delete_instance(admin::DeleteInstanceRequest { name: name.into() })
        .await
        .map(drop)
}

async fn listed(server: &Server) -> Vec<String> {
    let request = admin::ListInstancesRequest { parent: project(), ..default() };
    let reply = client(server).list_instances(request).await.unwrap().into_inner();
    reply.instances.into_iter().map(|instance| instance.name).collect()
}

fn routed_to(cluster: &str) -> admin::AppProfile {
    let routing = SingleClusterRouting { cluster_id: cluster.into(), ..default() };
    admin::AppProfile {
        routing_policy: Some(RoutingPolicy::SingleClusterRouting(routing)),
        ..default()
    }
}

async fn create_profile(
    server: &Server,
    id: &str,
    profile: admin::AppProfile,
) -> Result<admin::AppProfile, Status> {
    let request = admin::CreateAppProfileRequest {
        parent: INSTANCE.into(),
        app_profile_id: id.into(),
        app_profile: Some(profile),
        ..default()
    };
    Ok(client(server).create_app_profile(request).await?.into_inner())
}

#[tokio::test]
async fn an_instance_is_listed_once_it_is_created_or_holds_a_table() {
    let (server, other) = (Server::start().await, format!("{}/instances/zoo", project()));
    create(&server, &other, &["main"]).await.unwrap();
    create(&server, "projects/elsewhere/instances/far", &["main"]).await.unwrap();
    assert_eq!(listed(&server).await, [INSTANCE, &other]);
    for (clusters, expected) in [
        (&["main"][..], Code::AlreadyExists),
        (&[], Code::InvalidArgument),
        (&["a/b"], Code::InvalidArgument),
        (&["east", "west"], Code::Unimplemented),
    ] {
        assert_eq!(code(create(&server, &other, clusters).await), expected, "{clusters:?}");
    }
}

#[tokio::test]
async fn the_cluster_has_one_id_everywhere() {
    let server = Server::start().await;
    create(&server, INSTANCE, &["main"]).await.unwrap();
    let states = server.table(View::ReplicationView).await.unwrap().cluster_states;
    assert_eq!(Vec::from_iter(states.keys()), ["main"]);
    let parent = format!("{}/instances/-", project());
    let all =
        client(&server).list_clusters(admin::ListClustersRequest { parent, ..default() }).await;
    assert_eq!(all.unwrap().into_inner().clusters[0].name, format!("{INSTANCE}/clusters/main"));
    let name = format!("{INSTANCE}/clusters/other");
    assert_eq!(
        code(client(&server).get_cluster(admin::GetClusterRequest { name }).await),
        Code::NotFound
    );
    assert_eq!(code(create_profile(&server, "p", routed_to("other")).await), Code::NotFound);
}

#[tokio::test]
async fn deleting_an_instance_takes_all_its_tables_or_none() {
    let server = Server::with(admin::Table { deletion_protection: true, ..plain_table() }).await;
    server.create("a", plain_table(), &[]).await.unwrap();
    assert_eq!(code(delete(&server, INSTANCE).await), Code::FailedPrecondition);
    assert_eq!(code(server.create("a", plain_table(), &[]).await), Code::AlreadyExists);
    server.update(&["deletion_protection"], default()).await.unwrap();
    create_profile(&server, "p", routed_to("ebla")).await.unwrap();
    delete(&server, INSTANCE).await.unwrap();
    assert!(listed(&server).await.is_empty());
    let policy = GetIamPolicyRequest { resource: TABLE.into(), options: None };
    assert_eq!(code(server.admin().get_iam_policy(policy).await), Code::NotFound);
    assert_eq!(
        code(delete(&server, "projects/ebla/instances/system").await),
        Code::PermissionDenied
    );
}

#[tokio::test]
async fn profiles_that_are_created_at_once_are_all_kept() {
    let server = Server::start().await;
    try_join_all(["a", "b", "c", "e"].map(|id| create_profile(&server, id, routed_to("ebla"))))
        .await
        .unwrap();
    let mut request =
        admin::ListAppProfilesRequest { parent: INSTANCE.into(), page_size: 3, ..default() };
    for expected in [&["a", "b", "c"][..], &["default", "e"]] {
        let page = client(&server).list_app_profiles(request.clone()).await.unwrap().into_inner();
        let ids = page.app_profiles.iter().map(|profile| profile.name.rsplit('/').next().unwrap());
        assert_eq!(Vec::from_iter(ids), expected);
        request.page_token = page.next_page_token;
    }
    assert_eq!(request.page_token, "");
}

#[tokio::test]
async fn a_bad_change_to_a_profile_is_refused() {
    let server = Server::start().await;
    let first = create_profile(&server, "p", routed_to("ebla")).await.unwrap();
    let update = async |field| {
        let request = admin::UpdateAppProfileRequest {
            app_profile: Some(first.clone()),
            update_mask: mask(&[field]),
            ..default()
        };
        client(&server).update_app_profile(request).await
    };
    assert_eq!(code(update("name").await), Code::InvalidArgument);
    update("description").await.unwrap();
    assert_eq!(code(update("description").await), Code::Aborted);

    let wordy = admin::AppProfile { description: "x".repeat(40_000), ..routed_to("ebla") };
    assert_eq!(code(create_profile(&server, "q", wordy).await), Code::InvalidArgument);
    assert_eq!(code(create_profile(&server, "q", default()).await), Code::InvalidArgument);
    assert_eq!(
        code(create_profile(&server, "default", routed_to("ebla")).await),
        Code::AlreadyExists
    );
    for (id, expected) in [("q", Code::NotFound), ("default", Code::FailedPrecondition)] {
        let name = format!("{INSTANCE}/appProfiles/{id}");
        let request = admin::DeleteAppProfileRequest { name, ..default() };
        assert_eq!(code(client(&server).delete_app_profile(request).await), expected);
    }
}

#[tokio::test]
async fn an_operation_is_found_through_a_door_that_did_not_begin_it() {
    let server = Server::start().await;
    let operation = server.update(&["deletion_protection"], default()).await.unwrap();
    let other = Listening::start(server.node.clone(), ROOMY).await;
    let mut operations = OperationsClient::new(
        Channel::from_shared(format!("http://{}", other.address)).unwrap().connect_lazy(),
    );
    let request = GetOperationRequest { name: operation.name.clone() };
    assert_eq!(operations.get_operation(request.clone()).await.unwrap().into_inner(), operation);
    server.delete_table().await.unwrap();
    assert_eq!(code(operations.get_operation(request).await), Code::NotFound);
}
