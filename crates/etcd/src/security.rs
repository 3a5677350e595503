//! How to reach an etcd that wants TLS, a client certificate or a password.

use std::fmt;
use std::io;
use std::net::IpAddr;
use std::path::PathBuf;

use ebla_model::{Error, Result};
use ebla_tls::Identity;
use http::Uri;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tonic::transport::{Channel, Endpoint};

/// What etcd's servers are checked by, and what they are shown. By default, nothing.
#[derive(Clone, Debug, Default)]
pub struct Security {
    /// A PEM file of the authorities that sign for `https://` servers. By default the system's.
    pub authorities: Option<PathBuf>,
    /// The client certificate.
    pub identity: Option<Identity>,
    /// The user to log in as.
    pub user: Option<User>,
}

/// One of etcd's users.
#[derive(Clone)]
pub struct User {
    /// Their name.
    pub name: String,
    /// Their password.
    pub password: String,
}

impl fmt::Debug for User {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("User").field("name", &self.name).finish_non_exhaustive()
    }
}

/// One of etcd's servers, and the way to it.
#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) uri: Uri,
    pub(crate) user: Option<User>,
    tls: Option<ebla_tls::Client>,
}

impl Server {
    pub(crate) fn new(url: &str, security: &Security) -> Result<Self> {
        if url.contains('@') {
            return Err(Error::invalid("an etcd URL cannot hold a user or a password"));
        }
        let refuse = |cause| Error::invalid(format!("etcd URL {url:?} {cause}"));
        let is_bare = |uri: &Uri| {
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.host().is_some_and(|host| !host.is_empty())
                && uri.port().is_some()
                && uri.path_and_query().is_none_or(|path| path == "/")
        };
        let uri = url.parse().ok().filter(is_bare);
        let uri = uri.ok_or_else(|| refuse("is not of the form http://HOST:PORT"))?;
        let Security { authorities, identity, user } = security.clone();
        if uri.scheme_str() == Some("https") {
            let tls = ebla_tls::Client::new(authorities.as_deref(), identity)?;
            return Ok(Self { uri, user, tls: Some(tls) });
        }
        if authorities.is_some() || identity.is_some() {
            return Err(refuse("has no TLS, so certificates would have no effect; use https://"));
        }
        if user.is_some() && !is_loopback(host(&uri)) {
            return Err(refuse("has no TLS, so the password would be sent in clear; use https://"));
        }
        Ok(Self { uri, user, tls: None })
    }

    /// A connection that is made at the first call.
    pub(crate) fn channel(&self) -> Channel {
        let endpoint = Endpoint::from(self.uri.clone());
        let Some(tls) = self.tls.clone() else { return endpoint.connect_lazy() };
        endpoint.connect_with_connector_lazy(tower::service_fn(move |uri: Uri| {
            let tls = tls.clone();
            async move {
                let stream = TcpStream::connect((host(&uri), uri.port_u16().unwrap_or(0))).await?;
                stream.set_nodelay(true)?;
                io::Result::Ok(TokioIo::new(tls.connect(host(&uri), stream).await?))
            }
        }))
    }
}

fn host(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
}
