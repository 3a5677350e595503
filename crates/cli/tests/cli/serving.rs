//! How `ebla serve` starts, stops and refuses to start.

use std::fs;
use std::net::TcpStream;
use std::path::Path;

use ebla::{Client, Query, RowMutation};
use rustix::process::Signal;

use crate::harness::{Outcome, Server, ebla, serve};

fn entries(folder: &Path) -> Vec<String> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
    names.map(|name| name.into_string().unwrap()).collect()
}

#[test]
fn a_signal_stops_it_cleanly_and_the_default_folder_keeps_the_data() {
    let scratch = tempfile::tempdir().unwrap();
    let start = || Server::start(ebla("serve --listen localhost:0").current_dir(&scratch));
    for (table, signal) in [("a", Signal::TERM), ("b", Signal::INT)] {
        let server = start();
        server.ebla(&format!("create {table} f")).succeeds();
        server.ebla(&format!("put {table} r f:q v --timestamp 1")).succeeds();
        assert!(server.stop(signal).success());
        assert_eq!(start().ebla(&format!("scan {table}")).succeeds(), "r\tf:q\t1\tv\n");
    }
    assert_eq!(entries(scratch.path()), ["ebla-data"]);
}

#[tokio::test]
async fn idle_clients_do_not_keep_it_from_stopping() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(&mut serve(folder.path(), ""));
    let _silent = TcpStream::connect(&server.address).unwrap();
    server.ebla("create t f").succeeds();
    let table = Client::connect(&server.address).await.unwrap().table("t").unwrap();
    for row in 0..24 {
        table.apply(RowMutation::new([row]).set("f", "", vec![row; 1 << 20])).await.unwrap();
    }
    let _unread = table.scan(Query::all()).await.unwrap();
    assert!(server.stop(Signal::TERM).success());
}

#[test]
fn it_takes_every_tuning_option() {
    let folder = tempfile::tempdir().unwrap();
    let options =
        "--memory 256MiB --tablet-size 200MB --compaction-rate 100MB --off-peak 01:00-05:00";
    Server::start(&mut serve(folder.path(), options)).ebla("create t f").succeeds();
}

#[test]
fn a_refused_start_creates_nothing() {
    let (folder, scratch) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let first = Server::start(&mut serve(folder.path(), ""));
    let etcd = format!("--etcd http://{}", first.address);
    let node = format!("--listen 127.0.0.1:0 --data shared {etcd}");
    for (options, cause) in [
        (format!("--listen {}", first.address).as_str(), "in use"),
        ("--listen 0.0.0.0:0", "--allow-anonymous"),
        ("--listen 8086", "HOST:PORT"),
        ("--listen 127.0.0.1:0 --server 127.0.0.1:0", "--listen"),
        ("--listen 127.0.0.1:0 --memory lots", "--memory"),
        ("--listen 127.0.0.1:0 --memory 256", "memory"),
        ("--listen 127.0.0.1:0 --tablet-size 0", "--tablet-size"),
        ("--listen 127.0.0.1:0 --compaction-rate 0", "--compaction-rate"),
        ("--listen 127.0.0.1:0 --off-peak 25:00-26:00", "--off-peak"),
        ("--listen 127.0.0.1:0 --data s4://bucket/prefix", "s3://"),
        ("--listen 127.0.0.1:0 --data s3:/bucket", "s3://"),
        ("--listen 127.0.0.1:0 --cache-dir cache", "--cache-dir is for a bucket"),
        ("--listen 127.0.0.1:0 --cache-size 1GB", "--cache-size is for a bucket"),
        ("--listen 127.0.0.1:0 --lease 5s", "add --etcd"),
        ("--listen 127.0.0.1:0 --advertise 127.0.0.1:1", "add --etcd"),
        (&format!("--listen 127.0.0.1:0 {etcd}"), "--etcd needs --data"),
        ("--listen 127.0.0.1:0 --data shared --etcd ftp://127.0.0.1:1", "http://"),
        (&format!("{node} --lease 5"), "--lease"),
        (&format!("{node} --lease 1500ms"), "whole number of seconds"),
        (&format!("{node} --cache-size 1GB"), "--cache-dir"),
        (&format!("{node} --advertise 127.0.0.1"), "--advertise"),
        (&format!("{node} --advertise 192.0.2.1:1"), "change --listen"),
        (&format!("--data shared {etcd} --listen 0.0.0.0:0 --allow-anonymous"), "--advertise"),
    ] {
        ebla(&format!("serve {options}")).current_dir(&scratch).fails(cause);
        assert_eq!(entries(scratch.path()), [""; 0], "{options}");
    }
}

#[test]
fn a_second_server_leaves_the_first_alone() {
    let folder = tempfile::tempdir().unwrap();
    let first = Server::start(&mut serve(folder.path(), ""));
    serve(folder.path(), "").fails("in use");
    first.ebla("create t f").succeeds();
}

#[test]
fn a_folder_of_something_else_is_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("thesis.txt");
    fs::write(&file, "mine").unwrap();
    serve(folder.path(), "").fails("not an Ebla");
    serve(&file, "").fails("thesis.txt");
    assert_eq!(entries(folder.path()), ["thesis.txt"]);
    assert_eq!(fs::read(&file).unwrap(), b"mine");
}

#[test]
fn a_newer_format_is_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let marker = "ebla 999 0000000000000000\n\"From the future.\"\n";
    fs::write(folder.path().join("EBLA"), marker).unwrap();
    serve(folder.path(), "").fails("format 999");
    assert_eq!(entries(folder.path()), ["EBLA"]);
    assert_eq!(fs::read_to_string(folder.path().join("EBLA")).unwrap(), marker);
}
