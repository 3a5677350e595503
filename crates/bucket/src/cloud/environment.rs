//! Environment variables, as a value that a test can make up. An empty one counts as not set.

use std::collections::BTreeMap;
use std::str::FromStr;

/// Has no `Debug`, since it holds secrets.
pub(crate) struct Environment(BTreeMap<String, String>);

impl FromIterator<(String, String)> for Environment {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(variables: I) -> Self {
        Self(variables.into_iter().filter(|(_, value)| !value.is_empty()).collect())
    }
}

impl Environment {
    pub(crate) fn of_process() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Whether a variable says yes, in any of the ways that `object_store` takes.
    pub(super) fn is_on(&self, name: &str) -> bool {
        let value = self.get(name).unwrap_or_default();
        ["1", "true", "on", "yes", "y"].iter().any(|yes| value.eq_ignore_ascii_case(yes))
    }

    /// Gives `builder` each variable that begins with `prefix` and is a setting of its kind.
    pub(super) fn apply<B, Key: FromStr>(
        &self,
        prefix: &str,
        mut builder: B,
        set: impl Fn(B, Key, String) -> B,
    ) -> Result<B, String> {
        for (name, value) in self.0.iter().filter(|(name, _)| name.starts_with(prefix)) {
            let Ok(key) = name.to_ascii_lowercase().parse() else { continue };
            // Most of these go into a header, and are easily read from a file with its newline.
            let is_document =
                name.ends_with("SERVICE_ACCOUNT_KEY") || name.ends_with("CERTIFICATE");
            if !is_document && value.contains(char::is_control) {
                return Err(format!("{name} holds a newline or another control character"));
            }
            builder = set(builder, key, value.clone());
        }
        Ok(builder)
    }
}
