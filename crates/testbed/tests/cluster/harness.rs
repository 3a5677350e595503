//! What the tests share: a cluster with a short lease, waiting, and asking who serves what.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use ebla::{Client, Context, NodeSummary, Placement, Status, Table};
use ebla_testbed::{Cluster, Node, Serve};
use object_store::ClientOptions;
use object_store::client::{HttpConnector, HttpRequest, ReqwestConnector};

pub(crate) const LEASE: Duration = Duration::from_secs(2);
/// How long anything may take that the product promises within seconds.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) fn with_short_lease(serve: Serve) -> Serve {
    serve.option("--lease", format!("{}s", LEASE.as_secs()))
}

pub(crate) fn three_nodes() -> Cluster {
    Cluster::start(3, |serve, _| with_short_lease(serve)).unwrap()
}

pub(crate) async fn connect(node: &Node) -> Client {
    Client::connect(&node.address.to_string()).await.unwrap().with_timeout(PATIENCE)
}

pub(crate) fn within(time: Duration) -> Context {
    Context { deadline: Some(Instant::now() + time), ..Context::default() }
}

/// The first success of `attempt`. Fails the test with the last error if there is none in time.
pub(crate) async fn eventually<T, E: std::fmt::Debug>(
    what: &str,
    mut attempt: impl AsyncFnMut() -> Result<T, E>,
) -> T {
    let began = Instant::now();
    loop {
        match attempt().await {
            Ok(found) => return found,
            Err(error) => assert!(began.elapsed() < PATIENCE, "waiting until {what}: {error:?}"),
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Waits until the cluster is `nodes` and no others, and each serves part of `table`.
pub(crate) async fn spread(nodes: &[Node], table: &Table) -> Status {
    let service = connect(&nodes[0]).await.service();
    eventually("every node serves part of the table", async || {
        let context = within(PATIENCE);
        let (status, tablets) =
            (service.status(&context).await?, service.tablets(&context, table.name()).await?);
        let serves = |node: &Node| {
            let here = Placement::Node(node.address.to_string().into());
            tablets.iter().any(|tablet| tablet.placement == here)
        };
        let is_whole = status.nodes.len() == nodes.len() && status.unassigned_tablets == 0;
        anyhow::ensure!(is_whole && nodes.iter().all(serves), "{status:#?}");
        Ok(status)
    })
    .await
}

/// Which of `nodes` the summary is about.
pub(crate) fn index_of(nodes: &[Node], summary: &NodeSummary) -> usize {
    let address: SocketAddr = summary.address.as_ref().unwrap().parse().unwrap();
    nodes.iter().position(|node| node.address == address).unwrap()
}

/// An HTTP client wants a provider of TLS, even for plain HTTP.
#[expect(deprecated, reason = "the provider that replaces it needs more than a C compiler")]
pub(crate) fn allow_http_clients() {
    // Fails only if it has been done before.
    _ = rustls::crypto::ring::default_provider().install_default();
}

/// Sends an HTTP request, which must succeed.
pub(crate) async fn send(request: HttpRequest) {
    allow_http_clients();
    let options = ClientOptions::new().with_allow_http(true);
    let client = ReqwestConnector::default().connect(&options).unwrap();
    let status = client.execute(request).await.unwrap().status();
    assert!(status.is_success(), "{status}");
}
