//! The client's view of a cluster.

use std::sync::Arc;
use std::time::Duration;

use ebla_model::{ErrorKind, Family, SchemaChange, Service};
use tokio::time::Instant;

use crate::fake::{ANYONE, Cluster, Health, TABLE, address, pass, put};

async fn connect(cluster: &Cluster, seed: &Arc<dyn Service>) -> Arc<dyn Service> {
    let config = cluster.config();
    ebla_routing::connect(config.runtime, config.network, seed.clone()).await.unwrap()
}

/// A client whose seed is the master, and the node that it asks.
async fn client_and_contact(cluster: &Cluster) -> (Arc<dyn Service>, usize) {
    let client = connect(cluster, &cluster.node(0)).await;
    let contact = cluster.called("members").pop().unwrap();
    (client, (0..3).find(|&node| address(node) == contact).unwrap())
}

fn add_family() -> Vec<SchemaChange> {
    vec![SchemaChange::CreateFamily("g".into(), Family::default())]
}

#[tokio::test(start_paused = true)]
async fn the_seed_itself_serves_if_it_is_no_cluster_or_its_members_are_out_of_reach() {
    for health in [Health::Dead, Health::Paused] {
        let (cluster, started) = (Cluster::new([0]), Instant::now());
        let seed = cluster.node(9);
        (0..3).for_each(|node| cluster.set_health(node, health));
        assert!(Arc::ptr_eq(&connect(&cluster, &seed).await, &seed));
        assert!(started.elapsed() < Duration::from_millis(1_100));
        cluster.state().members.clear();
        assert!(Arc::ptr_eq(&connect(&cluster, &seed).await, &seed));
    }
}

#[tokio::test(start_paused = true)]
async fn data_goes_straight_to_its_node_and_lookups_spare_the_master() {
    let cluster = Cluster::new([2, 1]);
    let (client, contact) = client_and_contact(&cluster).await;
    for row in [1, 11] {
        client.mutate_row(&ANYONE, &TABLE, put(row, "v")).await.unwrap();
    }
    assert_eq!(cluster.called("mutate_row"), [2, 1].map(address));
    assert_eq!(cluster.called("locate"), [address(contact)]);
    assert_ne!(contact, 0);
    drop(client);
    pass(1).await;
    assert_eq!(cluster.handles(), 1);
}

#[tokio::test(start_paused = true)]
async fn calls_move_on_quickly_from_a_dead_or_paused_contact() {
    for health in [Health::Dead, Health::Paused] {
        let cluster = Cluster::new([0]);
        let (client, contact) = client_and_contact(&cluster).await;
        cluster.set_health(contact, health);
        let started = Instant::now();
        let (written, altered) = tokio::join!(
            client.mutate_row(&ANYONE, &TABLE, put(1, "v")),
            client.alter_table(&ANYONE, &TABLE, add_family()),
        );
        assert_eq!((written, altered.map(drop)), (Ok(()), Ok(())));
        assert!(started.elapsed() < Duration::from_millis(1_100));
        assert_eq!(cluster.called("alter_table").len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_call_to_a_healthy_node_is_made_once() {
    let cluster = Cluster::new([0]);
    let (client, _) = client_and_contact(&cluster).await;
    client.sample_keys(&ANYONE, &TABLE).await.unwrap();
    client.compact(&ANYONE, &TABLE).await.unwrap();
    assert_eq!((cluster.called("sample_keys").len(), cluster.called("compact").len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_change_is_never_sent_again_after_an_unknown_outcome() {
    let cluster = Cluster::new([0]);
    let (client, _) = client_and_contact(&cluster).await;
    cluster.state().faults.lost_reply = 1.0;
    cluster.after(100, |state| state.faults.lost_reply = 0.0);
    let error = client.alter_table(&ANYONE, &TABLE, add_family()).await.unwrap_err();
    assert_eq!((error.kind(), cluster.called("alter_table").len()), (ErrorKind::Unknown, 1));
    assert!(client.schema(&ANYONE, &TABLE).await.unwrap().family("g").is_ok());

    cluster.after(1_000, |state| {
        let (_, node) = state.calls.iter().find(|call| call.0 == "compact").unwrap().clone();
        state.members.retain(|member| *member != node);
        state.health.insert(node, Health::Paused);
    });
    assert_eq!(client.compact(&ANYONE, &TABLE).await.unwrap_err().kind(), ErrorKind::Unknown);
    assert_eq!(cluster.called("compact").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn even_an_idle_client_outlives_every_node_that_it_began_with() {
    let cluster = Cluster::new([0]);
    let (client, _) = client_and_contact(&cluster).await;
    for old in 0..6 {
        cluster.state().members.push(address(old + 3));
        cluster.state().expel(old, old + 3);
        cluster.set_health(old, Health::Dead);
        pass(4_000).await;
    }
    client.mutate_row(&ANYONE, &TABLE, put(1, "v")).await.unwrap();
    assert_eq!(client.members(&ANYONE).await.unwrap(), [6, 7, 8].map(address));
}

#[tokio::test(start_paused = true)]
async fn the_seed_leads_to_a_cluster_whose_nodes_were_all_replaced_at_once() {
    let cluster = Cluster::new([0]);
    let client = connect(&cluster, &cluster.node(9)).await;
    cluster.state().members.push(address(3));
    for old in 0..3 {
        cluster.state().expel(old, 3);
        cluster.set_health(old, Health::Dead);
    }
    client.mutate_row(&ANYONE, &TABLE, put(1, "v")).await.unwrap();
    assert_eq!(cluster.called("mutate_row"), [address(3)]);
}
