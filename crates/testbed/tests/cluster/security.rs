//! A cluster with TLS and tokens everywhere: to clients, between nodes and to etcd.

use std::path::Path;
use std::process::Command;

use ebla::{Client, ConnectOptions, ErrorKind, Family, RowMutation, Schema};
use ebla_testbed::{LOOPBACK_ONLY, Process, Serve, free_address, program};

use crate::harness::LEASE;

/// Runs a shell's command in `folder`, and says whether it succeeded.
fn shell(folder: &Path, line: &str) -> bool {
    let mut command = Command::new("sh");
    command.args(["-ec", line]).current_dir(folder).envs(LOOPBACK_ONLY);
    command.output().unwrap().status.success()
}

/// Makes NAME.pem, which signs itself, and NAME.key.
fn certify(folder: &Path, name: &str, subject: &str, host: &str) {
    let line = format!(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj {subject} \
         -addext subjectAltName={host} -addext basicConstraints=CA:FALSE \
         -keyout {name}.key -out {name}.pem"
    );
    assert!(shell(folder, &line));
}

/// An etcd that wants a client certificate, and the password of its user `root`.
fn strict_etcd(folder: &Path) -> (Process, String) {
    // etcd's JSON gateway takes no certificate with a common name.
    certify(folder, "etcd", "/O=etcd", "IP:127.0.0.1");
    let url = format!("https://{}", free_address().unwrap());
    let peer = format!("http://{}", free_address().unwrap());
    let options = format!(
        "--listen-client-urls {url} --advertise-client-urls {url} --listen-peer-urls {peer} \
         --initial-advertise-peer-urls {peer} --initial-cluster default={peer} --client-cert-auth \
         --cert-file etcd.pem --key-file etcd.key --trusted-ca-file etcd.pem --logger zap"
    );
    let mut command = Command::new(program("etcd"));
    let command = command.args(options.split_whitespace()).current_dir(folder);
    let mut etcd = Process::start("etcd", command).unwrap();
    let post = |call: &str, body: &str| {
        let curl = "curl --fail --max-time 10 --noproxy '*' --cacert etcd.pem --cert etcd.pem --key etcd.key";
        shell(folder, &format!("{curl} {url}/v3/auth/{call} -d '{body}'"))
    };
    etcd.wait_until_ready(|_| post("user/add", r#"{"name":"root","password":"sesame"}"#)).unwrap();
    assert!(post("role/add", r#"{"name":"root"}"#));
    assert!(post("user/grant", r#"{"user":"root","role":"root"}"#) && post("enable", "{}"));
    (etcd, url)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_runs_with_tls_and_credentials_everywhere() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let (_etcd, url) = strict_etcd(folder.path());
    // It names no node's address, so nodes can only be going by their own key.
    certify(folder.path(), "ebla", "/CN=ebla", "DNS:localhost");
    assert!(shell(folder.path(), "umask 077; echo sesame > password; echo barley > wrong"));
    let serve = Serve::on(path("data"))
        .option("--lease", format!("{}s", LEASE.as_secs()))
        .option("--tls-cert", path("ebla.pem"))
        .option("--tls-key", path("ebla.key"))
        .option("--etcd", url)
        .option("--etcd-ca", path("etcd.pem"))
        .option("--etcd-cert", path("etcd.pem"))
        .option("--etcd-key", path("etcd.key"))
        .option("--etcd-user", "root")
        .option("--etcd-password-file", path("password"));
    for (option, file, cause) in [
        ("--etcd-password-file", "wrong", "authentication failed"),
        ("--etcd-ca", "ebla.pem", "no authority that this client trusts"),
    ] {
        let refusal =
            format!("{:#}", serve.clone().option(option, path(file)).start().err().unwrap());
        assert!(refusal.contains(cause) && !refusal.contains("barley"), "{refusal}");
    }

    // Only the second is told of tokens, and the first is protected all the same.
    let first = serve.start().unwrap();
    let second = serve.option("--admin-token-file", path("token")).start().unwrap();
    let connect = async |token| {
        let options =
            ConnectOptions { token, ca_file: Some(path("ebla.pem")), ..Default::default() };
        Client::connect_with(&format!("localhost:{}", first.address.port()), options).await
    };
    assert_eq!(connect(None).await.unwrap_err().kind(), ErrorKind::Unauthenticated);
    let client = connect(ebla::read_token(path("token")).ok()).await.unwrap();
    client.drain(&first.address.to_string()).await.unwrap();
    let schema = Schema::default().with_family("f", Family::default());
    let (table, value) = (client.create_table("t", schema).await.unwrap(), vec![7; 5 << 20]);
    table.apply(RowMutation::new("r").set("f", "q", &value)).await.unwrap();
    assert!(table.get("r").await.unwrap().unwrap().value("f", "q") == Some(&value));

    assert!(shell(folder.path(), "test -z \"$(find data -perm /077)\""), "a file is not private");
    for log in [first.process.output(), second.process.output()] {
        assert!(!log.contains("sesame") && !log.contains("ebla_"), "{log}");
    }
}
