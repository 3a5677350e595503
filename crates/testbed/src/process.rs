//! A child process that does not outlive its handle.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use crate::LOOPBACK_ONLY;

const PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const LINES_SHOWN: usize = 25;

/// A running program. If a test fails, the last lines that it printed are shown.
pub struct Process {
    name: String,
    child: Child,
    output: NamedTempFile,
}

impl Process {
    /// Starts `command`. Messages call it `name`.
    pub fn start(name: impl Into<String>, command: &mut Command) -> Result<Self> {
        let output = tempfile::Builder::new().prefix("ebla-testbed-").append(true).tempfile()?;
        for (variable, value) in LOOPBACK_ONLY {
            if command.get_envs().all(|(set, _)| set != variable) {
                command.env(variable, value);
            }
        }
        let file = output.as_file();
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file.try_clone()?);
        let child = command.spawn().with_context(|| {
            let program = command.get_program().display();
            format!("cannot run {program}; `cargo xtask` installs it")
        })?;
        Ok(Self { name: name.into(), child, output })
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The file that takes what it prints.
    pub fn log(&self) -> &Path {
        self.output.path()
    }

    /// All that it has printed, to stdout and to stderr.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.output).unwrap_or_default()).into_owned()
    }

    /// Sends SIGSTOP.
    pub fn pause(&mut self) -> Result<()> {
        self.signal(Signal::STOP)
    }

    /// Sends SIGCONT.
    pub fn resume(&mut self) -> Result<()> {
        self.signal(Signal::CONT)
    }

    /// Sends SIGKILL, and waits for its end.
    pub fn kill(&mut self) {
        // Both fail only if it has ended already.
        _ = self.child.kill();
        _ = self.child.wait();
    }

    /// Sends SIGTERM.
    pub fn terminate(&mut self) -> Result<()> {
        self.signal(Signal::TERM)
    }

    /// Sends SIGTERM, and fails unless it ends cleanly.
    pub fn stop(&mut self) -> Result<()> {
        self.terminate()?;
        match self.wait()? {
            status if status.success() => Ok(()),
            status => bail!("{} ended with {status}:\n{}", self.name, self.last_lines()),
        }
    }

    /// Waits for it to end by itself.
    pub fn wait(&mut self) -> Result<ExitStatus> {
        self.poll("end", |process| Ok(process.child.try_wait()?))
    }

    /// Fails if it has ended.
    pub fn check_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("{} ended with {status}:\n{}", self.name, self.last_lines()),
            None => Ok(()),
        }
    }

    /// Waits until `is_ready`, and fails if the process ends first.
    pub fn wait_until_ready(&mut self, is_ready: impl Fn(&Self) -> bool) -> Result<()> {
        self.poll("get ready", |process| {
            process.check_running()?;
            Ok(is_ready(process).then_some(()))
        })
    }

    fn poll<T>(&mut self, goal: &str, look: impl Fn(&mut Self) -> Result<Option<T>>) -> Result<T> {
        let began = Instant::now();
        while began.elapsed() < PATIENCE {
            if let Some(found) = look(self)? {
                return Ok(found);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        bail!("{} did not {goal} in {PATIENCE:?}:\n{}", self.name, self.last_lines())
    }

    fn signal(&mut self, signal: Signal) -> Result<()> {
        // The id of a process that has been waited for may be another's by now.
        self.check_running()?;
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    fn last_lines(&self) -> String {
        let output = self.output();
        let lines: Vec<_> = output.lines().collect();
        lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- {}\n{}", self.name, self.last_lines());
        }
    }
}

/// A free loopback port. It lies below those that outgoing connections get, so a server can stop
/// and take it again.
pub fn free_address() -> Result<SocketAddr> {
    const PORTS: std::ops::Range<u32> = 10_000..30_000;
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| fastrand::u32(PORTS).into());
    let bind_next = |_| {
        let port = PORTS.start + NEXT.fetch_add(1, Ordering::Relaxed) % (PORTS.end - PORTS.start);
        TcpListener::bind((Ipv4Addr::LOCALHOST, port.try_into().ok()?)).ok()?.local_addr().ok()
    };
    (0..100).find_map(bind_next).context("no free port on loopback")
}

/// Whether an HTTP server answers a GET of `path` with 200.
pub(crate) fn answers(server: SocketAddr, path: &str) -> bool {
    let status_line = || {
        let mut stream = TcpStream::connect(server)?;
        stream.set_read_timeout(Some(Duration::from_secs(1)))?;
        stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {server}\r\n\r\n").as_bytes())?;
        let mut line = [0; "HTTP/1.0 200".len()];
        stream.read_exact(&mut line).map(|()| line)
    };
    status_line().is_ok_and(|line| line.ends_with(b"200"))
}
