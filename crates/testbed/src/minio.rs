//! An S3 server with one bucket.

use std::net::SocketAddr;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::process::answers;
use crate::{Process, free_address, program};

/// A running MinIO.
pub struct Minio {
    /// To kill or pause it.
    pub process: Process,
    /// Where clients reach it.
    pub address: SocketAddr,
    secret_key: String,
    _folder: TempDir,
}

impl Minio {
    /// The name of its bucket.
    pub const BUCKET: &str = "ebla";
    const ACCESS_KEY: &str = "testbed";

    /// Starts one whose bucket is empty.
    pub fn start() -> Result<Self> {
        let (address, folder) = (free_address()?, tempfile::tempdir()?);
        let secret_key = format!("{:032x}", fastrand::u128(..));
        let data = folder.path().join("data");
        // To MinIO, a folder at the top is a bucket.
        std::fs::create_dir_all(data.join(Self::BUCKET))?;
        let mut command = Command::new(program("minio"));
        command
            .args(["server", "--quiet", "--address", &address.to_string()])
            .arg(data)
            .env("HOME", folder.path())
            .envs([("MINIO_ROOT_USER", Self::ACCESS_KEY), ("MINIO_ROOT_PASSWORD", &secret_key)])
            .env("MINIO_BROWSER", "off");
        let mut process = Process::start("minio", &mut command)?;
        process.wait_until_ready(|_| answers(address, "/minio/health/cluster"))?;
        Ok(Self { process, address, secret_key, _folder: folder })
    }

    /// What `--data` takes, for a database under `prefix`.
    pub fn url(prefix: &str) -> String {
        format!("s3://{}/{prefix}", Self::BUCKET)
    }

    /// The environment in which a client finds it and is let in.
    pub fn variables(&self) -> [(&'static str, String); 5] {
        [
            ("AWS_ENDPOINT_URL", format!("http://{}", self.address)),
            ("AWS_ALLOW_HTTP", "true".into()),
            ("AWS_REGION", "us-east-1".into()),
            ("AWS_ACCESS_KEY_ID", Self::ACCESS_KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", self.secret_key.clone()),
        ]
    }
}
