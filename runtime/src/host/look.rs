//! Looks at paths on a host, through the cache.

use std::collections::HashMap;

use super::interface::{Login, Prefetch, Search};
use super::session::{PATIENCE, Session};
use super::wire::{Call, Reply};
use crate::failure::Failure;
use crate::op::entry::{Access, Entry, Status, folders_above};
use crate::sync::locked;

/// The most that `read()`, `line` and `edit` take from one file.
const LARGEST_READ: u64 = 32 << 20;

impl Session {
    /// Reads the paths in one request, and remembers them, so that a later miss reads again those not yet used.
    pub async fn prefetch(&self, paths: Vec<Prefetch>) -> Result<(), Failure> {
        let greeting = self.greeting().await?;
        for Prefetch { path, content } in paths {
            // The action that has a bad path reports it.
            if let Ok(path) = greeting.absolute(&path) {
                locked(&self.known).view.expect(path, content);
            }
        }
        let batch = self.next_batch(&greeting);
        if batch.is_empty() { Ok(()) } else { self.read_paths(batch, false).await.map(drop) }
    }

    fn next_batch(&self, greeting: &Login) -> Vec<Prefetch> {
        locked(&self.known).view.next_batch(&locked(&self.shared.writes), &greeting.machine)
    }

    pub(super) async fn sighting(&self, path: &str, search: Search) -> Result<Entry, Failure> {
        let greeting = &self.greeting().await?;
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

    pub(super) async fn read_file(&self, path: &str, urgent: bool) -> Result<Vec<u8>, Failure> {
        let call = Call::reading("k_read").arg(path).arg((LARGEST_READ + 1).to_string());
        let mut reply = self.ask(&call.query(), urgent, PATIENCE).await?.checked(&format!("read {path}"))?;
        let content = reply.take("content").unwrap_or_default();
        if content.len() as u64 > LARGEST_READ {
            return Err(Failure::new(format!("{path} is over {} MiB, the most that kflow reads", LARGEST_READ >> 20)));
        }
        Ok(content)
    }

    pub(super) async fn hash_file(&self, path: &str, urgent: bool) -> Result<String, Failure> {
        let call = Call::reading("k_digest").arg(path).query();
        let reply = self.ask(&call, urgent, PATIENCE).await?.checked(&format!("read {path}"))?;
        Ok(reply.text("sum").unwrap_or_default())
    }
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
        let entry = |path: &str, status, nearest: &str| {
            let place = |folder: &str| Some(format!("{}{}", statuses.get(folder)?.inode, &path[folder.len()..]));
            Entry {
                access,
                places: folders_above(path).filter_map(place).collect(),
                ..Entry::new(path, status, nearest)
            }
        };
        let found = match (tag, &fields[..]) {
            ("present", [_, real, target]) => {
                let status = statuses.get(real).map(|status| Status { target: (*target).into(), ..status.clone() });
                Ok(entry(real, status, real.rsplit_once('/')?.0))
            }
            ("absent", [_, real, nearest]) => Ok(entry(real, None, nearest)),
            ("blocked", [asked, obstacle]) => Ok(Entry::blocked(asked, obstacle)),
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
