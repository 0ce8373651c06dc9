//! Names the disk when a change has failed for lack of room. The utility that met it seldom does.

use super::session::Session;
use super::wire::Call;
use crate::failure::Failure;
use crate::op::{Op, Work};

const SURE_SIGNS: [&str; 2] = ["No space left on device", "uota exceeded"];
/// A shell or curl says no more than these.
const SIGNS: [&str; 5] = ["can't write", "I/O error", "write error", "Failure writing", "can't keep a backup"];
const NEARLY_NOTHING_KIB: u64 = 1024;

struct Disk {
    mount_point: String,
    free_kib: u64,
    lacks_inodes: bool,
    holds_state: bool,
}

impl Session {
    pub(super) async fn name_full_disk(&self, mut failure: Failure, op: Option<&Op>) -> Failure {
        let says = |sign: &&str| failure.message.contains(sign) || failure.output.contains(sign);
        let is_sure = SURE_SIGNS.iter().any(says);
        if !is_sure && !SIGNS.iter().any(says) {
            return failure;
        }
        let paths = match op.map(|op| &op.0) {
            None => Vec::new(),
            Some(Work::Path(change)) => vec![change.before.path.as_str()],
            Some(Work::Restore { path, .. }) => vec![path.as_str()],
            Some(Work::Tree(tree)) => vec![tree.folder.as_str()],
            Some(_) => vec!["/", "/boot", "/home", "/tmp", "/usr", "/var/cache", "/var/lib"],
        };
        let is_about_path = paths.len() == 1;
        let mut disks = self.disks(&paths).await.unwrap_or_default();
        let is_full = |disk: &Disk| disk.free_kib < NEARLY_NOTHING_KIB || disk.lacks_inodes;
        // What did not fit has been removed by now, so the disk may no longer look full.
        if !is_sure || !is_about_path || disks.iter().any(is_full) {
            disks.retain(is_full);
        }
        if !disks.is_empty() {
            let describe = |disk: &Disk| match disk.lacks_inodes {
                true => format!("{} (no inodes left)", disk.mount_point),
                false => format!("{} ({} KiB free)", disk.mount_point, disk.free_kib),
            };
            let named = disks.iter().map(describe).collect::<Vec<_>>().join(" or ");
            failure.message += &format!("; {} lacks room on the disk at {named}", self.target.name);
            let backups = ", where `kflow runs --prune` removes the backups of earlier runs";
            let backups = if disks.iter().any(|disk| disk.holds_state) { backups } else { "" };
            failure.hint = Some(format!("free some space on that disk{backups}"));
        }
        failure
    }

    /// Those of the state folder and of the paths.
    async fn disks(&self, paths: &[&str]) -> Result<Vec<Disk>, Failure> {
        let call = Call::reading("k_disks").arg(&self.greeting().await?.state_folder).args(paths);
        let reply = self.query_urgently(call, "look at the disks").await?;
        let mut disks = Vec::<Disk>::new();
        for (index, frame) in reply.frames.iter().filter(|frame| frame.tag == "disk").enumerate() {
            let text = frame.text();
            let Some((inodes, usage)) = text.split_once('\n') else { continue };
            let Some((numbers, mount_point)) = usage.split_once("% ") else { continue };
            let Some(Ok(free_kib)) = numbers.split_whitespace().nth_back(1).map(str::parse) else { continue };
            let mount_point = mount_point.trim().to_owned();
            if disks.iter().all(|disk| disk.mount_point != mount_point) {
                let lacks_inodes = inodes.starts_with("0 ") && inodes != "0 0";
                disks.push(Disk { mount_point, free_kib, lacks_inodes, holds_state: index == 0 });
            }
        }
        Ok(disks)
    }
}
