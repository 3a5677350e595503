//! What a connection shows of its caller, and how it keeps that from others.

use std::io;
use std::net::SocketAddr;

use ebla_model::{Context, Error, ErrorKind, FamilyAccess, Result, Token};
use ebla_tls::Stream;
use ebla_wire::transport::headers;
use ebla_wire::unsupported;
use http::uri::Authority;
use http::{HeaderName, HeaderValue};
use tokio::net::TcpStream;

/// The credentials and the encryption of a connection. By default it has neither.
#[derive(Clone, Debug, Default)]
pub struct Security {
    /// Sent with every call.
    pub token: Option<Token>,
    /// Encrypts the connection, and checks who the server is.
    pub tls: Option<ebla_tls::Client>,
    /// Whether the token may cross a network without TLS.
    pub allows_cleartext: bool,
}

impl Security {
    /// Refuses to send a token where others could read it.
    pub(crate) fn check(&self, targets: &[SocketAddr]) -> Result<()> {
        let is_exposed = self.token.is_some() && self.tls.is_none() && !self.allows_cleartext;
        match targets.iter().find(|it| is_exposed && !it.ip().to_canonical().is_loopback()) {
            None => Ok(()),
            Some(target) => Err(Error::new(
                ErrorKind::FailedPrecondition,
                format!("a token would go to {target} in clear; use TLS, or allow cleartext"),
            )),
        }
    }

    pub(crate) async fn open(
        &self,
        address: &Authority,
        targets: &[SocketAddr],
    ) -> io::Result<Stream> {
        let stream = TcpStream::connect(targets).await?;
        stream.set_nodelay(true)?;
        match &self.tls {
            Some(tls) => Box::pin(tls.connect(address.host(), stream)).await,
            None => Ok(Box::new(stream)),
        }
    }
}

/// The headers from which the server works out what a call in `context` may touch. It heeds the
/// principal only if the token is the nodes'.
pub(crate) fn subject(context: &Context) -> Result<Vec<(HeaderName, HeaderValue)>> {
    let names = [
        (headers::PRINCIPAL, context.principal.as_deref()),
        (headers::VIEW, context.view.as_deref()),
    ];
    let header = |(header, name): (_, Option<&str>)| {
        let malformed = |_| Error::invalid(format!("{header} cannot be {name:?}"));
        let value = HeaderValue::from_str(name?).map_err(malformed);
        Some(value.map(|value| (header, value)))
    };
    let subject = names.into_iter().filter_map(header).collect::<Result<Vec<_>>>()?;
    let is_limited = [&context.readable, &context.writable] != [&FamilyAccess::All; 2];
    if is_limited && subject.is_empty() {
        return Err(unsupported("limiting a remote call to some families, other than by grants"));
    }
    Ok(subject)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_leaves_the_machine_in_clear_only_with_consent() {
        let [near, far]: [SocketAddr; 2] = ["[::1]:1", "192.0.2.1:1"].map(|it| it.parse().unwrap());
        let clear = Security { token: Some(Token([0; _])), ..Security::default() };
        assert!(clear.check(&[near]).is_ok());
        assert!(clear.check(&[near, far]).unwrap_err().message().contains("in clear"));
        let tls = Some(ebla_tls::Client::of_nodes(ebla_tls::NodeKey::new(&[0; _])));
        for safe in [
            Security::default(),
            Security { allows_cleartext: true, ..clear.clone() },
            Security { tls, ..clear },
        ] {
            assert!(safe.check(&[far]).is_ok(), "{safe:?}");
        }
    }
}
