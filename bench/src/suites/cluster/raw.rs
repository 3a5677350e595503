//! The store by itself, with none of Ebla's code. Its PUTs are unsigned create-if-absents, as the
//! log's are.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Result;
use ebla::Bytes;
use ebla_testbed::Minio;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{ObjectStore, PutMode};

use super::median;

/// About the frame of one narrow row.
const SMALL_BYTES: usize = 1 << 10;
const LARGE_BYTES: usize = 8 << 20;

pub(super) struct RawStore(AmazonS3);

impl RawStore {
    pub(super) fn new(minio: &Minio, endpoint: SocketAddr) -> Result<Self> {
        #[allow(deprecated, reason = "it is the provider that Ebla is built with")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = AmazonS3Builder::new().with_bucket_name(Minio::BUCKET);
        for (name, value) in minio.variables() {
            builder = builder.with_config(name.to_lowercase().parse()?, value);
        }
        let builder = builder.with_endpoint(format!("http://{endpoint}"));
        Ok(Self(builder.with_unsigned_payload(true).build()?))
    }

    /// The median time of small PUTs that are sent one at a time.
    pub(super) async fn median_put(&self, duration: Duration) -> Result<Duration> {
        let (body, start, mut seconds) = (noise(SMALL_BYTES), Instant::now(), Vec::new());
        while seconds.is_empty() || start.elapsed() < duration {
            let began = Instant::now();
            self.put(body.clone()).await?;
            seconds.push(began.elapsed().as_secs_f64());
        }
        Ok(Duration::from_secs_f64(median(seconds)))
    }

    /// Stores at least `bytes` in large objects, and returns how many and how long that took.
    pub(super) async fn fill(&self, bytes: u64, in_flight: usize) -> Result<(u64, Duration)> {
        let (body, objects) = (noise(LARGE_BYTES), bytes.div_ceil(LARGE_BYTES as u64));
        let start = Instant::now();
        let puts = stream::iter(0..objects).map(|_| self.put(body.clone()));
        puts.buffer_unordered(in_flight).try_collect::<()>().await?;
        Ok((objects * LARGE_BYTES as u64, start.elapsed()))
    }

    async fn put(&self, body: Bytes) -> Result<()> {
        let key = format!("bare/puts/{:032x}", fastrand::u128(..));
        self.0.put_opts(&key.into(), body.into(), PutMode::Create.into()).await?;
        Ok(())
    }
}

fn noise(length: usize) -> Bytes {
    let mut bytes = vec![0; length];
    fastrand::fill(&mut bytes);
    bytes.into()
}
