//! A model of a file system: folders, files with several names, links, modes, owners and access lists.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::Path;

const ACCESS_LIST: &str = "system.posix_acl_access";
/// The version, then `user::rw-`, `user:1234:r--`, `group::r--`, `mask::r--` and `other::---`.
const ONE_MORE_READER: &[u8] = b"\x02\0\0\0\x01\0\x06\0\xff\xff\xff\xff\x02\0\x04\0\xd2\x04\0\0\x04\0\x04\0\xff\xff\xff\xff\x10\0\x04\0\xff\xff\xff\xff\x20\0\0\0\xff\xff\xff\xff";
/// Parallel steps add lines to it in any order.
pub const POOL: &str = "w/pool";
pub const AREAS: usize = 2;

#[derive(Clone, Debug, PartialEq)]
enum Body {
    Folder,
    File(String),
    Link(String),
}

#[derive(Clone, Debug, PartialEq)]
struct Inode {
    body: Body,
    mode: u32,
    owner: u32,
    has_access_list: bool,
}

/// Each change gives `None` where kflow would refuse it.
#[derive(Clone, Default)]
pub struct Disk {
    names: BTreeMap<String, usize>,
    inodes: Vec<Inode>,
    backups_are_copies: bool,
}

impl Disk {
    /// Makes the starting state on the real disk, and reads it.
    pub fn lay_out(root: &Path, backups_are_copies: bool) -> Self {
        fs::create_dir_all(root.join("w/m")).unwrap();
        fs::write(root.join(POOL), "").unwrap();
        for area in (0..AREAS).map(|area| root.join(format!("w/a{area}"))) {
            ["d", "t"].iter().for_each(|folder| fs::create_dir_all(area.join(folder)).unwrap());
            for (file, mode) in [("f", 0o640), ("g", 0o640), ("t/x", 0o755)] {
                fs::write(area.join(file), format!("{file}\n")).unwrap();
                fs::set_permissions(area.join(file), fs::Permissions::from_mode(mode)).unwrap();
                // Only root can give a file away; anyone else tests with their own.
                drop(lchown(area.join(file), Some(1234), Some(1234)));
            }
            rustix::fs::setxattr(area.join("g"), ACCESS_LIST, ONE_MORE_READER, rustix::fs::XattrFlags::empty())
                .unwrap();
            [("f", "hard"), ("t/x", "t/y")]
                .iter()
                .for_each(|(a, b)| fs::hard_link(area.join(a), area.join(b)).unwrap());
            [("g", "soft"), ("n", "ln")].iter().for_each(|(to, link)| symlink(to, area.join(link)).unwrap());
        }
        Self { backups_are_copies, ..Self::read(root) }
    }

    fn read(root: &Path) -> Self {
        let (mut disk, mut numbers, mut pending) = (Self::default(), BTreeMap::new(), vec!["w".to_owned()]);
        while let Some(name) = pending.pop() {
            let (path, found) = (root.join(&name), root.join(&name).symlink_metadata().unwrap());
            let body = if found.is_dir() {
                let entries = fs::read_dir(&path).unwrap();
                pending.extend(entries.map(|entry| format!("{name}/{}", entry.unwrap().file_name().display())));
                Body::Folder
            } else if found.is_symlink() {
                Body::Link(fs::read_link(&path).unwrap().display().to_string())
            } else {
                Body::File(fs::read_to_string(&path).unwrap())
            };
            let has_access_list = rustix::fs::lgetxattr(&path, ACCESS_LIST, &mut [0_u8; 256]).is_ok();
            disk.inodes.push(Inode { body, mode: found.mode() & 0o7777, owner: found.uid(), has_access_list });
            disk.names.insert(name, *numbers.entry(found.ino()).or_insert(disk.inodes.len() - 1));
        }
        disk
    }

    /// The paths at which the real disk is not as this one.
    pub fn differences(&self, root: &Path) -> BTreeSet<String> {
        let real = Self::read(root);
        let names = self.names.keys().chain(real.names.keys());
        names.filter(|name| self.describe(name) != real.describe(name)).cloned().collect()
    }

    fn describe(&self, name: &str) -> Option<(Inode, Vec<&String>)> {
        let number = self.names.get(name)?;
        let mut inode = self.inodes[*number].clone();
        if let (POOL, Body::File(text)) = (name, &mut inode.body) {
            *text = text.split_inclusive('\n').collect::<BTreeSet<_>>().into_iter().collect();
        }
        Some((inode, self.names.iter().filter(|(_, other)| *other == number).map(|(name, _)| name).collect()))
    }

    fn body(&self, name: &str) -> Option<&Body> {
        Some(&self.inodes[*self.names.get(name)?].body)
    }

    /// Follows the links among a path's folders, and with `whole` the one at its end. Links here name a sibling.
    fn resolve(&self, path: &str, whole: bool) -> Option<String> {
        let parts: Vec<_> = path.split('/').filter(|part| *part != ".").collect();
        let mut real = String::from("w");
        for (index, part) in parts.iter().enumerate().skip(1) {
            let (is_last, mut next, mut hops) = (index + 1 == parts.len(), format!("{real}/{part}"), 0);
            while let Some(Body::Link(target)) = self.body(&next).filter(|_| whole || !is_last) {
                (next, hops) = (format!("{real}/{target}"), hops + 1);
                (hops < 8).then_some(())?;
            }
            let is_passable = self.body(&next).map_or(hops == 0, |body| *body == Body::Folder);
            (is_last || is_passable).then_some(())?;
            real = next;
        }
        Some(real)
    }

    fn create(&mut self, name: &str, body: Body, mode: u32) {
        let parent = name.rsplit_once('/').unwrap().0;
        if !self.names.contains_key(parent) {
            self.create(parent, Body::Folder, 0o755);
        }
        self.inodes.push(Inode { body, mode, owner: rustix::process::geteuid().as_raw(), has_access_list: false });
        self.names.insert(name.into(), self.inodes.len() - 1);
    }

    /// Makes a file or folder what `change` makes of it, or of an empty one.
    fn put(&mut self, path: &str, empty: Body, mode: Option<u32>, change: impl Fn(&mut Body)) -> Option<()> {
        let name = self.resolve(path, true)?;
        if !self.names.contains_key(&name) {
            self.create(&name, empty.clone(), if empty == Body::Folder { 0o755 } else { 0o644 });
        }
        let inode = &mut self.inodes[self.names[&name]];
        (std::mem::discriminant(&inode.body) == std::mem::discriminant(&empty)).then_some(())?;
        change(&mut inode.body);
        inode.mode = mode.unwrap_or(inode.mode);
        Some(())
    }

    pub fn file(&mut self, path: &str, text: &str, mode: Option<u32>) -> Option<()> {
        self.put(path, Body::File(String::new()), mode, |body| *body = Body::File(text.into()))
    }

    pub fn line(&mut self, path: &str, line: &str) -> Option<()> {
        self.put(path, Body::File(String::new()), None, |body| match body {
            Body::File(text) if !text.lines().any(|other| other == line) => *text += &format!("{line}\n"),
            _ => {}
        })
    }

    pub fn dir(&mut self, path: &str, mode: Option<u32>) -> Option<()> {
        self.put(path, Body::Folder, mode, |_| {})
    }

    pub fn link(&mut self, path: &str, target: &str) -> Option<()> {
        let name = self.resolve(path, false)?;
        (self.body(&name) != Some(&Body::Folder)).then_some(())?;
        self.remove(path)?;
        self.create(&name, Body::Link(target.into()), 0o777);
        // A link that leads to itself is no way to replace a file.
        self.resolve(path, true).map(drop)
    }

    pub fn remove(&mut self, path: &str) -> Option<()> {
        let name = self.resolve(path, false)?;
        let gone: Vec<_> = self.names.extract_if(.., |other, _| Path::new(other).starts_with(&name)).collect();
        let splits_a_file = gone.iter().any(|(_, inode)| self.names.values().any(|other| other == inode));
        (!(self.backups_are_copies && splits_a_file)).then_some(())
    }
}
