//! Finds or installs the outside programs that chores run. It writes only under `target/tools`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use xtask::{metadata, root, run};

const CBT_PACKAGE: &str = "cloud.google.com/go/cbt@latest";
const EMULATOR_PACKAGE: &str = "cloud.google.com/go/bigtable/cmd/emulator@v1.58.0";

/// Nothing listens here, so whatever dials it fails at once.
const NOWHERE: &str = "127.0.0.1:1";

/// Keeps cloud clients on this machine. Left alone, they ask a metadata server for credentials,
/// report usage, and dial Google when they have no address.
const LOOPBACK_ONLY: [(&str, &str); 13] = [
    ("BIGTABLE_EMULATOR_HOST", NOWHERE),
    ("GCE_METADATA_HOST", NOWHERE),
    ("GCE_METADATA_IP", NOWHERE),
    ("NO_GCE_CHECK", "true"),
    ("METADATA_SERVER_DETECTION", "none"),
    ("CLOUDSDK_CORE_CHECK_GCE_METADATA", "false"),
    ("CLOUDSDK_CORE_DISABLE_USAGE_REPORTING", "true"),
    ("CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK", "true"),
    ("AWS_EC2_METADATA_DISABLED", "true"),
    ("AWS_METADATA_ENDPOINT", "http://127.0.0.1:1"),
    ("MINIO_UPDATE", "off"),
    ("SPARK_LOCAL_IP", "127.0.0.1"),
    ("no_grpc_proxy", "127.0.0.1"),
];

pub(crate) struct Tools {
    /// Cargo's target folder.
    pub(crate) target: PathBuf,
}

impl Tools {
    pub(crate) fn find() -> Result<Self> {
        let metadata = metadata()?;
        let target = metadata["target_directory"].as_str().context("no target folder")?;
        Ok(Self { target: target.into() })
    }

    /// Where Cargo puts one of the workspace's programs.
    pub(crate) fn built(&self, profile: &str, name: &str) -> PathBuf {
        self.target.join(profile).join(name)
    }

    /// A Python that has exactly the pinned packages, started in the folder `interop`.
    pub(crate) fn python(&self) -> Result<Command> {
        let (interop, venv) = (root().join("interop"), self.target.join("tools/venv"));
        let (python, installed) = (venv.join("bin/python"), venv.join("requirements.txt"));
        let wanted = interop.join("requirements.txt");
        if !python.exists() || fs::read(&installed).ok() != Some(fs::read(&wanted)?) {
            eprintln!("Installing Python packages in {}", venv.display());
            run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&venv))?;
            run(Command::new(&python).args(["-m", "pip", "install", "-q", "-r"]).arg(&wanted))?;
            // Copied last, so that an interrupted install is done again.
            fs::copy(wanted, installed)?;
        }
        let mut command = Command::new(python);
        command.current_dir(interop).envs(LOOPBACK_ONLY);
        Ok(command)
    }

    /// Google's command-line client.
    pub(crate) fn cbt(&self) -> Result<PathBuf> {
        on_path("cbt").map_or_else(|| self.go_install("cbt", CBT_PACKAGE), Ok)
    }

    /// Google's in-memory emulator. The Cloud SDK keeps it off the path.
    pub(crate) fn emulator(&self) -> Result<PathBuf> {
        let in_sdk = on_path("cbt").and_then(|cbt| {
            Some(cbt.ancestors().nth(2)?.join("platform/bigtable-emulator/cbtemulator"))
        });
        in_sdk
            .filter(|path| path.is_file())
            .map_or_else(|| self.go_install("emulator", EMULATOR_PACKAGE), Ok)
    }

    fn go_install(&self, program: &str, package: &str) -> Result<PathBuf> {
        let folder = self.target.join("tools/go").join(package.replace('/', "-"));
        let path = folder.join(program);
        if !path.is_file() {
            eprintln!("Building {package}");
            run(Command::new("go").args(["install", package]).env("GOBIN", folder)).with_context(
                || format!("cannot build {program}; Google's Cloud SDK offers it as a component"),
            )?;
        }
        Ok(path)
    }
}

/// The program `name` on the path, with links resolved.
fn on_path(name: impl AsRef<Path>) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .filter_map(|folder| folder.join(&name).canonicalize().ok())
        .find(|path| path.is_file())
}
