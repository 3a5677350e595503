//! The secrets by which the nodes of a cluster know each other. The first node makes them, and
//! they stay in the store: whoever can read that has all the data anyway.

use ebla_access::random_bytes;
use ebla_model::Result;
use ebla_runtime::{Runtime, System};
use ebla_store::{Objects, damaged, document};
use serde::{Deserialize, Serialize};

const NAME: &str = "NODE_KEY";
const ATTEMPTS_MAX: usize = 3;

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
        let (body, mut attempts) = (document::encode(NAME, &new), 0);
        loop {
            attempts += 1;
            let outcome = objects.create(NAME, body.clone()).await;
            // Whoever has won, and however this attempt has ended, the store has the last word.
            match document::load(objects, NAME).await? {
                Some(secrets) => return Ok(secrets),
                None if attempts < ATTEMPTS_MAX => {}
                None => return outcome.and(Err(damaged(NAME, "it is missing"))),
            }
        }
    }
}
