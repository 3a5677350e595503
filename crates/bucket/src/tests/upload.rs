//! What an upload asks of a bucket.

use super::cloud::{Server, refusal};
use super::{FILE, noise, until, upload};

fn multipart(request: &str) -> Option<(u16, String)> {
    let body = match request {
        _ if request.contains("?uploads") => "<R><UploadId>7</UploadId></R>",
        _ if request.starts_with("POST") => "<R><ETag>e</ETag></R>",
        _ => "",
    };
    Some((200, body.into()))
}

fn methods(server: &Server) -> String {
    let requests = server.requests();
    requests.iter().filter_map(|request| request.split(' ').next()).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn a_small_file_is_one_request_and_a_large_one_goes_in_parts() {
    let (server, bucket) = Server::with_bucket(multipart).await;
    upload(&*bucket, FILE, &noise(1, 5 << 20)).await;
    assert_eq!(methods(&server), "PUT");
    upload(&*bucket, FILE, &noise(1, 10 << 20)).await;
    assert_eq!(methods(&server), "PUT POST PUT PUT POST");
}

#[tokio::test]
async fn an_upload_that_is_dropped_or_fails_is_aborted() {
    let (server, bucket) = Server::with_bucket(multipart).await;
    let mut dropped = bucket.upload(FILE, 1 << 20).await.unwrap();
    dropped.write(&noise(1, 6 << 20)).await.unwrap();
    drop(dropped);
    until(|| methods(&server) == "POST PUT DELETE").await;

    let (server, bucket) = Server::with_bucket(|request| match request.starts_with("PUT") {
        true => refusal(403, "AccessDenied"),
        false => multipart(request),
    })
    .await;
    let mut failing = bucket.upload(FILE, 1 << 20).await.unwrap();
    failing.write(&noise(1, 6 << 20)).await.unwrap();
    assert!(failing.finish().await.unwrap_err().message().contains("AccessDenied"));
    until(|| methods(&server) == "POST PUT DELETE").await;
}
