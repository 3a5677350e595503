//! The store as an operator's own tools see it, with no code of Ebla's in between.

use std::collections::BTreeMap;

use ebla_testbed::Minio;
use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsAuthorizer};
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt};

use crate::harness::{allow_http_clients, send};

fn bucket(minio: &Minio) -> AmazonS3 {
    allow_http_clients();
    let configure = |builder: AmazonS3Builder, (name, value): (&str, String)| {
        builder.with_config(name.to_lowercase().parse().unwrap(), value)
    };
    let builder = minio.variables().into_iter().fold(AmazonS3Builder::new(), configure);
    builder.with_bucket_name(Minio::BUCKET).build().unwrap()
}

pub(crate) fn under(minio: &Minio, prefix: &str) -> impl ObjectStore + use<> {
    PrefixStore::new(bucket(minio), prefix)
}

/// The size of each object.
pub(crate) async fn list(store: &impl ObjectStore) -> BTreeMap<String, u64> {
    let objects = store.list(None).map_ok(|object| (object.location.to_string(), object.size));
    objects.try_collect().await.unwrap()
}

pub(crate) async fn copy(from: &impl ObjectStore, to: &impl ObjectStore) {
    for name in list(from).await.into_keys().map(Into::into) {
        let body = from.get(&name).await.unwrap().bytes().await.unwrap();
        to.put(&name, body.into()).await.unwrap();
    }
}

/// Lets in requests that are not signed, as those are that a proxy has changed.
pub(crate) async fn make_public(minio: &Minio) {
    let policy = serde_json::json!({
        "Version": "2012-10-17",
        "Statement": [{
            "Effect": "Allow",
            "Principal": "*",
            "Action": "s3:*",
            "Resource": (["", "/*"].map(|objects| format!("arn:aws:s3:::{}{objects}", Minio::BUCKET))),
        }],
    });
    let url = format!("http://{}/{}?policy=", minio.address, Minio::BUCKET);
    let mut request = http::Request::put(url).body(policy.to_string().into()).unwrap();
    let credential = bucket(minio).credentials().get_credential().await.unwrap();
    AwsAuthorizer::new(&credential, "s3", "us-east-1").try_authorize(&mut request, None).unwrap();
    send(request).await;
}
