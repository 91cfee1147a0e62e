//! Fetching files by build id from debuginfod servers.
//!
//! The host's curl makes the requests. It brings TLS, the system's certificates and its proxy
//! settings, none of which a static binary for phones should carry.

use std::env;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::{Binary, caches};
use crate::base::build_id::BuildId;
use crate::base::bytes::Bytes;
use crate::base::progress::Progress;
use crate::base::text;
use crate::symbols::binary::{Elf, Supplement};

/// How long it is remembered that no server has a file. Other clients do the same.
const MISS_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub(super) enum Artifact {
    DebugInfo,
    Executable,
}

impl Artifact {
    /// In URLs and in the cache.
    fn name(self) -> &'static str {
        match self {
            Artifact::DebugInfo => "debuginfo",
            Artifact::Executable => "executable",
        }
    }
}

/// The servers that the user has named.
pub struct Debuginfod {
    servers: Vec<Server>,
    curl_options: Vec<String>,
}

struct Server {
    url: String,
    /// One that has failed is left alone, or each library would wait for it in turn.
    has_failed: AtomicBool,
}

impl Debuginfod {
    /// `None` unless `DEBUGINFOD_URLS` names a server.
    pub fn from_env() -> Result<Option<Debuginfod>> {
        let (urls, mut servers) = (env::var("DEBUGINFOD_URLS").unwrap_or_default(), Vec::new());
        let mut needs_signature = false;
        for word in urls.split_whitespace() {
            match word.strip_prefix("ima:") {
                Some(policy) => needs_signature = policy == "enforcing",
                None if needs_signature => {
                    log::debug!("not asking {word}: cannot check signatures")
                }
                None => {
                    let url = word.trim_end_matches('/').to_owned();
                    servers.push(Server { url, has_failed: false.into() });
                }
            }
        }
        if servers.is_empty() {
            return Ok(None);
        }
        // As in elfutils, 0 or less means no limit.
        let limit = |name, default: i64| match env::var(name).unwrap_or_default().trim() {
            "" => Ok(default),
            value => value.parse().with_context(|| format!("{name} is {value}, and not a number")),
        };
        let stall = limit("DEBUGINFOD_TIMEOUT", 30)?;
        let limits = [
            ("--connect-timeout", stall),
            ("--speed-time", stall),
            ("--speed-limit", if stall > 0 { 1024 } else { 0 }),
            ("--max-time", limit("DEBUGINFOD_MAXTIME", 600)?),
            ("--max-filesize", limit("DEBUGINFOD_MAXSIZE", 0)?),
        ];
        let limits = limits.iter().filter(|it| it.1 > 0).map(|it| [it.0.into(), it.1.to_string()]);
        let headers = env::var("DEBUGINFOD_HEADERS_FILE").ok().filter(|it| !it.is_empty());
        let headers = headers.map(|file| ["--header".into(), format!("@{file}")]);
        Ok(Some(Debuginfod { servers, curl_options: limits.chain(headers).flatten().collect() }))
    }

    /// Takes a file from the cache, or else from the first server that has it. `label` is what
    /// messages call it.
    pub(super) fn fetch(&self, id: BuildId, artifact: Artifact, label: &str) -> Option<Binary> {
        let place = caches::debuginfod_folder(id)?.join(artifact.name());
        let open = || {
            let path = place.as_os_str().as_encoded_bytes();
            let elf = Elf::open(path).ok().filter(|elf| Supplement::id_of(elf) == Some(id))?;
            Some(Binary { elf, path: path.into() })
        };
        if let cached @ Some(_) = open() {
            return cached;
        }
        if is_recent_miss(&place) {
            return None;
        }
        let mut refusals = 0;
        for server in self.servers.iter().filter(|server| !server.has_failed.load(Relaxed)) {
            let url = format!("{}/buildid/{}/{}", server.url, id.unpadded(), artifact.name());
            match self.download(&url, id, &place, label) {
                Ok(Answer::Stored) => return open(),
                Ok(Answer::NotFound) => refusals += 1,
                Ok(Answer::TooLarge) => {
                    log::warn!("not fetching {label}: it exceeds DEBUGINFOD_MAXSIZE")
                }
                Err(error) => {
                    server.has_failed.store(true, Relaxed);
                    let server = without_password(&server.url);
                    log::warn!(
                        "cannot fetch {label} from {server}, which is not asked again: {error:#}"
                    );
                }
            }
        }
        if refusals == self.servers.len() {
            let _ = File::create(&place);
        }
        None
    }

    fn download(&self, url: &str, id: BuildId, place: &Path, label: &str) -> Result<Answer> {
        const HTTP_ERROR: i32 = 22;
        const TIMED_OUT: i32 = 28;
        const NO_SUCH_FILE: i32 = 37;
        const TOO_LARGE: i32 = 63;
        let folder = place.parent().unwrap_or(place);
        let mut file = fs::create_dir_all(folder)
            .and_then(|()| tempfile::NamedTempFile::new_in(folder))
            .with_context(|| format!("cannot write in {}", folder.display()))?;
        let mut curl = Command::new("curl")
            .arg("--disable") // A .curlrc could send the body elsewhere.
            .args(["--silent", "--show-error", "--fail", "--globoff", "--location"])
            .args(["--proto", "=http,https,file", "--proto-redir", "=http,https"])
            .args(&self.curl_options)
            .args(["--config", "-"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot run curl")?;
        // Other users can read a command line, and the URL may hold a password.
        let _ = curl.stdin.take().map(|mut config| writeln!(config, "url = {url}"));
        let copied = curl.stdout.take().map(|body| copy(body, file.as_file_mut(), label));
        let outcome = curl.wait_with_output()?;
        copied.transpose().with_context(|| format!("cannot write in {}", folder.display()))?;
        let complaint = text::lossy(&outcome.stderr);
        match outcome.status.code() {
            Some(0) => {}
            Some(NO_SUCH_FILE) => return Ok(Answer::NotFound),
            Some(HTTP_ERROR) if complaint.contains(" 404") => return Ok(Answer::NotFound),
            Some(TOO_LARGE) => return Ok(Answer::TooLarge),
            Some(TIMED_OUT) => {
                bail!("it is too slow; raise DEBUGINFOD_TIMEOUT or DEBUGINFOD_MAXTIME")
            }
            _ => bail!("{}", complaint.lines().next().unwrap_or("curl failed")),
        }
        let sent = Bytes::map_file(file.path()).ok().and_then(|bytes| Elf::parse(bytes).ok());
        let sent = sent.and_then(|elf| Supplement::id_of(&elf));
        ensure!(sent == Some(id), "what it sent is not an ELF file with build id {id}");
        file.persist(place)?;
        Ok(Answer::Stored)
    }
}

enum Answer {
    Stored,
    NotFound,
    TooLarge,
}

/// An empty file stands for one that no server had.
fn is_recent_miss(place: &Path) -> bool {
    let age = place
        .metadata()
        .ok()
        .filter(|it| it.len() == 0)
        .map(|it| it.modified().ok()?.elapsed().ok());
    age.flatten().is_some_and(|age| age < MISS_LIFETIME)
}

fn copy(mut body: impl Read, file: &mut File, label: &str) -> io::Result<()> {
    const MIB: u64 = 1 << 20;
    let mut progress = Progress::start(format!("Fetching {label}"), "MiB");
    while io::copy(&mut body.by_ref().take(MIB), file)? == MIB {
        progress.step();
    }
    Ok(())
}

/// Logs of CI are often public.
fn without_password(url: &str) -> &str {
    url.rsplit('@').next().unwrap_or(url)
}
