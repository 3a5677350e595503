//! A node that cannot serve safely says why and ends, within seconds.

use std::time::Instant;

use ebla_testbed::{Cluster, Etcd, Link, Minio, NOWHERE, Proxy, Serve, free_address};

use crate::bucket;
use crate::harness::PATIENCE;

/// Checks that the node fails without having listened, with a message that holds all of `words`.
#[track_caller]
fn check_refused(serve: Serve, words: &[&str]) -> String {
    let (began, mut node) = (Instant::now(), serve.launch(free_address().unwrap()).unwrap());
    let (status, output) = (node.process.wait().unwrap(), node.process.output());
    print!("after {:.2?}: {output}", began.elapsed());
    assert!(matches!(status.code(), Some(1 | 2)) && !output.contains("BIGTABLE_EMULATOR_HOST="));
    assert!(words.iter().all(|word| output.contains(word)), "expected {words:?}");
    assert!(began.elapsed() < PATIENCE);
    output
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_that_is_unfit_is_refused() {
    let cluster = Cluster::start(0, |serve, _| serve).unwrap();
    let (serve, minio) = (|| cluster.serve.clone(), &cluster.minio);
    check_refused(serve().option("--data", "s3://missing/db"), &["NoSuchBucket"]);
    let secret = "not-the-secret-key";
    let output = check_refused(
        serve().variable("AWS_SECRET_ACCESS_KEY", secret),
        &["SignatureDoesNotMatch"],
    );
    assert!(!output.contains(secret));
    check_refused(serve().variable("AWS_ACCESS_KEY_ID", "nobody"), &["InvalidAccessKeyId"]);
    check_refused(serve().variable("AWS_ENDPOINT_URL", format!("http://{NOWHERE}")), &["refused"]);

    bucket::make_public(minio).await;
    let proxy = Proxy::before(minio.address).unwrap();
    proxy.set(Link::Unconditional);
    let careless = || serve().variable("AWS_ENDPOINT_URL", proxy.url());
    check_refused(careless(), &["create-if-absent"]);
    // None of that has harmed the bucket or etcd, and a database that exists is checked too.
    serve().start().unwrap().process.stop().unwrap();
    check_refused(careless(), &["create-if-absent"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_etcd_that_is_unfit_is_refused() {
    let (mut etcd, minio) = (Etcd::start().unwrap(), Minio::start().unwrap());
    let serve = |prefix| Serve::on_bucket(&minio, prefix).with_etcd(&etcd);
    let nowhere = format!("http://{NOWHERE}");
    check_refused(serve("one").option("--etcd", &nowhere), &[&nowhere, "refused"]);
    check_refused(serve("one").option("--etcd", NOWHERE), &["http://HOST:PORT"]);
    check_refused(serve("one").option("--lease", "1s"), &["--lease", "2s"]);
    let not_etcd = format!("http://{}", minio.address);
    check_refused(serve("one").option("--etcd", &not_etcd), &[&not_etcd]);

    let one = serve("one");
    one.start().unwrap().process.stop().unwrap();
    check_refused(serve("two"), &["another database", &etcd.url()]);
    etcd.process.pause().unwrap();
    check_refused(one, &[&etcd.url(), "no answer"]);
}
