//! Row keys: URLs with the host reversed, so that the pages of one domain sort together.

use anyhow::{Result, ensure};
use url::{Position, Url};

/// Parses the address of a web page. The scheme may be left out.
pub(crate) fn parse_url(text: &str) -> Result<Url> {
    let url = if text.contains("://") { text.parse() } else { format!("http://{text}").parse() }?;
    ensure!(is_web(&url), "expected an http or https URL");
    Ok(url)
}

pub(crate) fn is_web(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

/// `https://doc.rust-lang.org/std/index.html#macros` is `org.rust-lang.doc/std/index.html`.
pub(crate) fn row_key(url: &Url) -> String {
    let host = match url.domain() {
        Some(domain) => domain.rsplit('.').collect::<Vec<_>>().join("."),
        None => url[Position::BeforeHost..Position::AfterHost].into(),
    };
    host + &url[Position::AfterHost..Position::AfterQuery]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_domain_is_reversed() {
        for (url, key) in [
            ("https://doc.rust-lang.org/std/index.html#macros", "org.rust-lang.doc/std/index.html"),
            ("WWW.example.com", "com.example.www/"),
            ("example.com:8080/a b?q=1", "com.example:8080/a%20b?q=1"),
            ("http://user:secret@127.0.0.1/", "127.0.0.1/"),
        ] {
            assert_eq!(row_key(&parse_url(url).unwrap()), key);
        }
        assert!(parse_url("file:///index.html").is_err());
    }
}
