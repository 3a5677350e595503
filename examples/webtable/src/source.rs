//! A folder of HTML files, standing in for a crawl: each file's path is its URL's path.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use url::Url;
use walkdir::WalkDir;

pub(crate) struct Source {
    pub(crate) folder: PathBuf,
    pub(crate) url: Url,
}

impl Source {
    /// Fills in what the user left out from the documentation that is installed.
    pub(crate) fn find(folder: Option<PathBuf>, url: Option<Url>) -> Result<Self> {
        let docs = [
            (rust_docs(), "https://doc.rust-lang.org/"),
            (Some("/usr/share/doc/python3/html".into()), "https://docs.python.org/3/"),
        ];
        let mut installed =
            docs.into_iter().filter_map(|(path, url)| Some((path?.canonicalize().ok()?, url)));
        let (folder, usual_url) = match folder {
            Some(given) => {
                let folder =
                    given.canonicalize().with_context(|| format!("cannot read {given:?}"))?;
                ensure!(folder.is_dir(), "{given:?} is not a folder");
                installed.find(|(path, _)| *path == folder).unwrap_or((folder, "http://localhost/"))
            }
            None => installed.next().context(
                "found no pages; name a folder, or run `rustup component add rust-docs`",
            )?,
        };
        Ok(Self { folder, url: url.unwrap_or(usual_url.parse()?) })
    }

    /// Each `.html` or `.htm` file and its URL. They come sorted, so nearly in order of row key.
    pub(crate) fn pages(&self) -> impl Iterator<Item = Result<(PathBuf, Url)>> {
        let page = |entry: Result<walkdir::DirEntry, _>| {
            let path = entry?.path().to_owned();
            let is_html =
                path.extension().is_some_and(|ending| ending == "html" || ending == "htm");
            if !(is_html && path.is_file()) {
                return Ok(None);
            }
            self.url_of(&path).map(|url| Some((path, url)))
        };
        let walk = WalkDir::new(&self.folder).sort_by_file_name();
        walk.into_iter().map(page).filter_map(Result::transpose)
    }

    fn url_of(&self, path: &Path) -> Result<Url> {
        let names = path.strip_prefix(&self.folder)?.iter().map(|name| name.to_str());
        let names: Option<Vec<_>> = names.collect();
        let mut url = self.url.clone();
        url.path_segments_mut()
            .expect("a web URL has a path")
            .pop_if_empty()
            .extend(names.with_context(|| format!("the name {path:?} is not UTF-8"))?);
        Ok(url)
    }
}

fn rust_docs() -> Option<PathBuf> {
    let output = Command::new("rustc").args(["--print", "sysroot"]).output().ok()?;
    let sysroot = String::from_utf8(output.stdout).ok().filter(|_| output.status.success())?;
    Some(Path::new(sysroot.trim_end()).join("share/doc/rust/html"))
}
