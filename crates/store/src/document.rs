//! Small objects that describe the rest: JSON under a line that names its format and checksum.
//!
//! ```text
//! ebla 1 5f3c0a9be1d27c44
//! {"number":3}
//! ```

use bytes::Bytes;
use ebla_model::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{FORMAT_VERSION, Objects, check_format, checksum, damaged};

fn header(name: &str, version: u32, body: &[u8]) -> String {
    format!("ebla {version} {:016x}", checksum(checksum(version.into(), name.as_bytes()), body))
}

/// The bytes of the document `name`.
pub fn encode(name: &str, value: &impl Serialize) -> Bytes {
    let body = serde_json::to_string(value).expect("documents have plain keys") + "\n";
    format!("{}\n{body}", header(name, FORMAT_VERSION, body.as_bytes())).into()
}

/// Checks and decodes the bytes of the document `name`.
pub fn decode<T: DeserializeOwned>(name: &str, bytes: &[u8]) -> Result<T> {
    let parts = || {
        let (line, body) = str::from_utf8(bytes).ok()?.split_once('\n')?;
        Some((line, line.strip_prefix("ebla ")?.split(' ').next()?.parse().ok()?, body))
    };
    let (line, version, body) = parts().ok_or_else(|| damaged(name, "it has no header"))?;
    check_format(name, version)?;
    if line != header(name, version, body.as_bytes()) {
        return Err(damaged(name, "its checksum does not match"));
    }
    serde_json::from_str(body).map_err(|error| damaged(name, error))
}

/// Reads and checks a document, if it exists.
pub async fn load<T: DeserializeOwned>(objects: &dyn Objects, name: &str) -> Result<Option<T>> {
    objects.read(name).await?.map(|bytes| decode(name, &bytes)).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_flipped_bit_or_other_name_goes_unnoticed() {
        let bytes = encode("a", &[1, 2, 3]);
        assert_eq!(decode::<Vec<u8>>("a", &bytes).unwrap(), [1, 2, 3]);
        assert!(decode::<Vec<u8>>("b", &bytes).is_err());
        for bit in 0..bytes.len() * 8 {
            let mut flipped = bytes.to_vec();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(decode::<Vec<u8>>("a", &flipped).is_err(), "bit {bit}");
        }
    }
}
