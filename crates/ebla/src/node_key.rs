//! The secrets by which the nodes of a cluster know each other. The first node makes them, and
//! they stay in the store: whoever can read that has all the data anyway.

use ebla_access::random_bytes;
use ebla_model::{ErrorKind, Result};
use ebla_runtime::{Runtime, System};
use ebla_store::{Objects, damaged, document};
use serde::{Deserialize, Serialize};

const NAME: &str = "NODE_KEY";

#[derive(Serialize, Deserialize)]
pub(crate) struct NodeSecrets {
    /// What a node shows to the one that it calls.
    #[serde(with = "hex")]
    pub(crate) token: [u8; 20],
    /// The seed of the key by which the one that is called proves itself first, if TLS is on.
    #[serde(with = "hex")]
    pub(crate) tls_seed: [u8; 32],
}

impl NodeSecrets {
    pub(crate) async fn establish(objects: &dyn Objects) -> Result<Self> {
        if let Some(secrets) = document::load(objects, NAME).await? {
            return Ok(secrets);
        }
        // A place that is not a database, and cannot become one, must be left as it is.
        ebla_store::claim(objects, System.random()).await?;
        let new = Self { token: random_bytes()?, tls_seed: random_bytes()? };
        match objects.create(NAME, document::encode(NAME, &new)).await {
            Err(lost_race) if lost_race.kind() == ErrorKind::AlreadyExists => {
                document::load(objects, NAME).await?.ok_or_else(|| damaged(NAME, "it is missing"))
            }
            outcome => outcome.map(|()| new),
        }
    }
}
