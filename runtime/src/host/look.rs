//! Looks at paths on a host, through the cache and a dry run's overlay.

use std::collections::HashMap;
use std::sync::Arc;

use super::entry::{Access, Entry, Kind, Status, link_destination};
use super::overlay::Verdict;
use super::session::{Greeting, PATIENCE, Session};
use super::view::Prefetch;
use super::wire::{Call, Reply};
use crate::failure::{Failure, FailureKind};
use crate::sync::locked;

/// The most that `read()`, `line` and `edit` take from one file.
const LARGEST_READ: u64 = 32 << 20;
const MOST_LINKS: usize = 16;

impl Session {
    /// Reads the paths in one request, and remembers them, so that a later miss reads again those not yet used.
    pub async fn prefetch(&self, paths: Vec<Prefetch>) -> Result<(), Failure> {
        let greeting = self.greeting().await?;
        for Prefetch { path, content } in paths {
            // The action that has a bad path reports it.
            if let Ok(path) = absolute(&greeting, &path) {
                locked(&self.known).view.expect(path, content);
            }
        }
        let batch = self.next_batch(&greeting);
        if batch.is_empty() { Ok(()) } else { self.read_paths(batch, false).await.map(drop) }
    }

    fn next_batch(&self, greeting: &Greeting) -> Vec<Prefetch> {
        locked(&self.known).view.next_batch(&locked(&self.shared.writes), &greeting.machine)
    }

    pub(crate) async fn absolute(&self, path: &str) -> Result<String, Failure> {
        absolute(&*self.greeting().await?, path)
    }

    /// What is at the path itself, even if that is a link.
    pub(crate) async fn look(&self, path: &str) -> Result<Entry, Failure> {
        self.find(path, Search { follow: false, content: false, cached: true, urgent: false }).await
    }

    /// What is at the end of the path's links.
    pub(crate) async fn follow(&self, path: &str, content: bool) -> Result<Entry, Failure> {
        self.find(path, Search { follow: true, content, cached: true, urgent: false }).await
    }

    pub(super) async fn find(&self, path: &str, search: Search) -> Result<Entry, Failure> {
        let greeting = self.greeting().await?;
        let mut next = absolute(&greeting, path)?;
        for _ in 0..=MOST_LINKS {
            let mut verdict = locked(&self.known).overlay.judge(&next);
            if let Verdict::AskHost = verdict {
                let seen = self.sighting(&greeting, &next, search).await?;
                verdict = match locked(&self.known).overlay.judge(&seen.path) {
                    Verdict::AskHost => Verdict::Found(Box::new(seen)),
                    pending => pending,
                };
            }
            next = match verdict {
                Verdict::Found(entry) => match &entry.status {
                    Some(link) if search.follow && link.kind() == Kind::Link => {
                        link_destination(&entry.path, &link.target)
                    }
                    _ => return Ok(*entry),
                },
                Verdict::Elsewhere(other) => other,
                Verdict::Blocked(file) => return Ok(blocked(&next, &file)),
                Verdict::AskHost => unreachable!("the host has answered"),
            };
        }
        Err(Failure::new(format!("the links at {path} form a circle, or are more than {MOST_LINKS}")))
    }

    async fn sighting(&self, greeting: &Greeting, path: &str, search: Search) -> Result<Entry, Failure> {
        let mut batch = Vec::new();
        if search.cached {
            if let Some(found) = locked(&self.known).view.get(path, &locked(&self.shared.writes), &greeting.machine) {
                return found;
            }
            batch = self.next_batch(greeting);
        }
        batch.insert(0, Prefetch { path: path.into(), content: search.content });
        let found = self.read_paths(batch, search.urgent).await?.remove(path);
        found.unwrap_or_else(|| {
            Err(Failure::new(format!("{path} leads to a name that is not UTF-8 or holds a newline")))
        })
    }

    async fn read_paths(
        &self,
        batch: Vec<Prefetch>,
        urgent: bool,
    ) -> Result<HashMap<String, Result<Entry, Failure>>, Failure> {
        let flagged = batch.iter().map(|wanted| format!("{}{}", if wanted.content { 'c' } else { 's' }, wanted.path));
        let call = Call::reading("k_look").args(flagged);
        let time = locked(&self.shared.writes).now();
        let found = sightings(self.ask(&call, urgent, PATIENCE).await?);
        locked(&self.known).view.store(found.clone(), time);
        Ok(found)
    }

    /// Gives a file's content, and completes the entry so that a write can tell whether the file has changed since.
    pub(crate) async fn content(&self, entry: &mut Entry) -> Result<Arc<[u8]>, Failure> {
        if let Some(content) = entry.status.as_ref().and_then(|status| status.content.clone()) {
            return Ok(content);
        }
        require_arrived(entry)?;
        let content: Arc<[u8]> = self.read_file(&entry.path, false).await?.into();
        if let Some(status) = &mut entry.status {
            status.set_content(content.clone());
        }
        Ok(content)
    }

    pub(super) async fn read_file(&self, path: &str, urgent: bool) -> Result<Vec<u8>, Failure> {
        let call = Call::reading("k_read").arg(path).arg((LARGEST_READ + 1).to_string());
        let mut reply = self.ask(&call.query(), urgent, PATIENCE).await?.checked(&format!("read {path}"))?;
        let content = reply.take("content").unwrap_or_default();
        if content.len() as u64 > LARGEST_READ {
            return Err(Failure::new(format!("{path} is over {} MiB, the most that kflow reads", LARGEST_READ >> 20)));
        }
        Ok(content)
    }

    /// Gives a file's SHA-256, and completes the entry with it.
    pub(crate) async fn digest(&self, entry: &mut Entry) -> Result<String, Failure> {
        if let Some(sum) = entry.status.as_ref().and_then(|status| status.sha256.clone()) {
            return Ok(sum);
        }
        require_arrived(entry)?;
        let sum = self.hash_file(&entry.path, false).await?;
        if let Some(status) = &mut entry.status {
            status.sha256 = Some(sum.clone());
        }
        Ok(sum)
    }

    pub(super) async fn hash_file(&self, path: &str, urgent: bool) -> Result<String, Failure> {
        let call = Call::reading("k_digest").arg(path).query();
        let reply = self.ask(&call, urgent, PATIENCE).await?.checked(&format!("read {path}"))?;
        Ok(reply.text("sum").unwrap_or_default())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Search {
    pub follow: bool,
    pub content: bool,
    pub cached: bool,
    pub urgent: bool,
}

fn require_arrived(entry: &Entry) -> Result<(), Failure> {
    if entry.status.as_ref().is_some_and(|status| status.is_awaited) {
        return Err(Failure::of(FailureKind::Unknown, format!("the content of {} has not arrived yet", entry.path)));
    }
    Ok(())
}

/// Starts a path at the root, the home folder or the login's working folder, and tidies it.
fn absolute(greeting: &Greeting, path: &str) -> Result<String, Failure> {
    if path.is_empty() {
        return Err(Failure::new("the path is empty"));
    }
    if path.contains(['\n', '\0']) {
        return Err(Failure::new(format!("the path {path:?} holds a newline or NUL")));
    }
    let (base, rest) = match path.split_once('/').unwrap_or((path, "")) {
        ("", rest) => ("", rest),
        ("~", rest) => (greeting.home.as_str(), rest),
        _ => (greeting.working_folder.as_str(), path),
    };
    let parts: Vec<_> = base.split('/').chain(rest.split('/')).filter(|part| !matches!(*part, "" | ".")).collect();
    Ok(format!("/{}", parts.join("/")))
}

/// Nothing can be at a path below a file, and a change that would put something there says so when it is planned.
fn blocked(path: &str, obstacle: &str) -> Entry {
    Entry { path: path.into(), status: None, nearest_folder: obstacle.into(), access: Access::Blocked }
}

fn sightings(mut reply: Reply) -> HashMap<String, Result<Entry, Failure>> {
    let stat = reply.text("stat").unwrap_or_default();
    let mut statuses: HashMap<_, _> = stat.split('\n').filter_map(Status::parse).collect();
    if let (Some(names), Some(contents)) = (reply.text("names"), reply.take("contents")) {
        share_out(&contents, names.split_terminator('\n').collect(), &mut statuses);
    }
    let limits = reply.frames.iter().filter_map(|frame| match frame.tag.as_str() {
        "overwritable" => Some((&frame.bytes[..], Access::Overwritable)),
        "closed" => Some((&frame.bytes[..], Access::Closed)),
        _ => None,
    });
    let limited: HashMap<_, _> = limits.collect();
    let describe = |tag: &str, text: &str| {
        let fields: Vec<_> = text.split('\n').collect();
        let access = limited.get(fields[0].as_bytes()).copied().unwrap_or(Access::Open);
        let entry = |path: &str, status, nearest: &str| Entry {
            path: path.into(),
            status,
            nearest_folder: nearest.into(),
            access,
        };
        let found = match (tag, &fields[..]) {
            ("present", [_, real, target]) => {
                let status = statuses.get(real).map(|status| Status { target: (*target).into(), ..status.clone() });
                Ok(entry(real, status, real.rsplit_once('/')?.0))
            }
            ("absent", [_, real, nearest]) => Ok(entry(real, None, nearest)),
            ("blocked", [asked, obstacle]) => Ok(blocked(asked, obstacle)),
            ("denied", [asked, folder]) => {
                Err(Failure::new(format!("can't look at {asked}: no permission to enter {folder}"))
                    .with_hint("give the host `sudo: true`"))
            }
            _ => return None,
        };
        Some((fields[0].to_owned(), found))
    };
    reply.frames.iter().filter_map(|frame| describe(&frame.tag, str::from_utf8(&frame.bytes).ok()?)).collect()
}

/// Splits the output of one `cat` by the files' sizes. If they don't add up, each file is read when it is needed.
fn share_out(mut contents: &[u8], names: Vec<&str>, statuses: &mut HashMap<&str, Status>) {
    let total: Option<u64> = names.iter().map(|name| statuses.get(name).map(|status| status.size)).sum();
    if total != Some(contents.len() as u64) {
        return;
    }
    for name in names {
        let status = statuses.get_mut(name).expect("its size was summed");
        let (content, rest) = contents.split_at(status.size as usize);
        status.set_content(content.into());
        contents = rest;
    }
}
