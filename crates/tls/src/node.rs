//! How a node knows that it has dialled another node of its database.
//!
//! All of them derive one Ed25519 key from a secret in their store. A node asks for [`NAME`], and
//! goes on only if the handshake is signed with that key. The bare public key stands in for a
//! certificate.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::ring::sign::any_eddsa_type;
use rustls::crypto::verify_tls13_signature_with_raw_key;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::sign::CertifiedKey;
use rustls::{DigitallySignedStruct, Error, PeerIncompatible, SignatureScheme};

use crate::RING;

/// No client asks for this by chance: the domain is reserved.
pub(crate) const NAME: &str = "node.ebla.invalid";
/// What precedes an Ed25519 seed in PKCS #8 (RFC 8410).
const PKCS8_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

/// The key that all nodes of one database hold.
#[derive(Clone, Debug)]
pub struct NodeKey(pub(crate) Arc<CertifiedKey>);

impl NodeKey {
    /// The key that follows from `seed`, which must be random and secret.
    pub fn new(seed: &[u8; 32]) -> Self {
        let key = any_eddsa_type(&[PKCS8_PREFIX, seed].concat().into()).expect("any seed is a key");
        let public = key.public_key().expect("ring tells an Ed25519 key's public half").to_vec();
        Self(Arc::new(CertifiedKey::new(vec![public.into()], key)))
    }

    fn public(&self) -> &[u8] {
        &self.0.cert[0]
    }
}

impl ServerCertVerifier for NodeKey {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match **shown == *self.public() {
            true => Ok(ServerCertVerified::assertion()),
            false => Err(Error::General("it is no node of this database".into())),
        }
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(PeerIncompatible::Tls12NotOfferedOrEnabled.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        _: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &RING.signature_verification_algorithms;
        verify_tls13_signature_with_raw_key(message, &self.public().into(), signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::{TcpListener, TcpStream};

    use super::*;
    use crate::{Client, Identity, Server};

    async fn is_trusted(server: NodeKey, client: NodeKey) -> bool {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let stream = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let server = Server::new(Identity(NodeKey::new(&[0; _]).0), Some(server));
        let (client, accepted) = (Client::of_nodes(client), listener.accept().await.unwrap().0);
        tokio::join!(client.connect("127.0.0.1", stream), server.accept(accepted)).0.is_ok()
    }

    #[tokio::test]
    async fn only_the_private_key_proves_a_node() {
        let [ours, other] = [1, 2].map(|seed| NodeKey::new(&[seed; _]));
        let copied = NodeKey(CertifiedKey::new(ours.0.cert.clone(), other.0.key.clone()).into());
        assert!(is_trusted(ours.clone(), ours.clone()).await);
        assert!(!is_trusted(other, ours.clone()).await);
        assert!(!is_trusted(copied, ours).await);
    }
}
