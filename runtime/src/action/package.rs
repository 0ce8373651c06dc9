//! `package`: apt and dnf packages.

use async_trait::async_trait;
use glob::Pattern;
use kflow_lang::{Args, Signature, Type, Value};

use super::{Action, Change, Inspector, list};
use crate::failure::Failure;
use crate::host::Question;
use crate::op::package::{Manager, PackageOp, Steps, Task};
use crate::op::{Op, Work, random_name};

pub(super) struct Package(Signature);

impl Package {
    pub fn new() -> Package {
        let signature = Signature::new(
            "package",
            "Installs or removes packages with apt or dnf. It asks no questions, keeps changed configuration files, waits \
             up to ten minutes for the package lock, and refreshes the index if the sources have changed. An undo removes \
             what was added, without purging, and reinstalls the old versions while the sources still have them.",
        )
        .value("names", Type::Strings, "A package, or a list of them.")
        .option("version", Type::String, "The version, or a pattern such as \"1.36.2-*\". The epoch and revision may be left out.")
        .option("hold", Type::Bool, "Whether upgrades pass the packages by. A held package changes only if this is given.")
        .option("absent", Type::Bool, "Removes the packages instead. That fails if a package that is not named needs them.");
        Package(signature)
    }
}

#[async_trait]
impl Action for Package {
    fn signature(&self) -> &Signature {
        &self.0
    }

    async fn plan(&self, host: &Inspector<'_>, args: &Args) -> Result<Vec<Change>, Failure> {
        let wanted = Wanted::of(args)?;
        if wanted.names.is_empty() {
            return Ok(Vec::new());
        }
        let mut survey = Survey::take(host, &wanted.names).await?;
        survey.foresee(host);
        let mut steps = wanted.steps(&survey)?;
        let unlisted = survey.check_index(host, &wanted, &mut steps).await?;
        if !steps.remove.is_empty() && host.is_preview() && host.target.pretended().is_empty() {
            let check = format!("{}check_removal {}", survey.manager.functions(), steps.remove.join(" "));
            host.output(Question::Obstacle, &check, &format!("remove {}", steps.remove.join(", "))).await?;
        }
        if [&steps.release, &steps.remove, &steps.install, &steps.hold].iter().all(|names| names.is_empty()) {
            return Ok(Vec::new());
        }
        let old_versions =
            steps.install.iter().filter_map(|name| Some(format!("{name} was {}", survey.version_of(name)?)));
        let notes: Vec<_> =
            old_versions.chain(unlisted.iter().map(|name| format!("{name} is not in the index yet"))).collect();
        let forward = PackageOp { manager: survey.manager, change: random_name(), task: Task::Change(steps) };
        let undo = PackageOp { task: Task::Undo { names: wanted.names }, ..forward.clone() };
        let notes = if notes.is_empty() { String::new() } else { format!(" ({})", notes.join(", ")) };
        let summary = format!("{}{notes}", forward.describe());
        Ok(vec![Change::new(summary, Op(Work::Packages(forward))).with_undo(Op(Work::Packages(undo)))])
    }

    fn lane(&self, _args: &Args) -> Option<String> {
        Some("packages".into())
    }
}

struct Wanted {
    names: Vec<String>,
    version: Option<Pattern>,
    hold: Option<bool>,
    absent: bool,
}

impl Wanted {
    fn of(args: &Args) -> Result<Wanted, Failure> {
        let is_made_of = |text: &str, signs: &str| {
            !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || signs.contains(letter))
        };
        let names: Vec<String> = list(args, "names").iter().filter_map(Value::as_text).map(String::from).collect();
        // To apt-get, a `-` at the end of a name means "remove".
        if let Some(name) =
            names.iter().find(|name| !is_made_of(name, "+-._:") || name.starts_with(['-', '.']) || name.ends_with('-'))
        {
            return Err(Failure::new(format!("{name:?} is not the name of a package"))
                .with_hint("give several names as a list, and a version as `version:`"));
        }
        let version = args.text("version").map(|version| {
            let pattern = Pattern::new(version).ok().filter(|_| is_made_of(version, "+-._:~^*?"));
            pattern.ok_or_else(|| Failure::new(format!("{version:?} is not a version, or a pattern with `*` and `?`")))
        });
        let wanted = Wanted {
            names,
            version: version.transpose()?,
            hold: args.flag("hold"),
            absent: args.flag("absent") == Some(true),
        };
        if wanted.absent && (wanted.version.is_some() || wanted.hold == Some(true)) {
            return Err(Failure::new("`absent: true` goes with neither `version:` nor `hold: true`"));
        }
        Ok(wanted)
    }

    /// `resolve` in `sh/apt.sh` accepts the same versions.
    fn accepts(&self, version: &str) -> bool {
        let Some(pattern) = &self.version else { return true };
        let forms = [version, version.split_once(':').map_or(version, |(_, rest)| rest)];
        let starts =
            forms.into_iter().flat_map(|form| form.match_indices('-').map(|(end, _)| &form[..end]).chain([form]));
        starts.into_iter().any(|start| pattern.matches(start))
    }

    fn steps(&self, survey: &Survey) -> Result<Steps, Failure> {
        let mut steps =
            Steps { version: self.version.as_ref().map(|pattern| pattern.as_str().into()), ..Steps::default() };
        for name in &self.names {
            let is_held = survey.named(name).any(|row| row.held);
            let is_right = survey.named(name).any(|row| row.installed && self.accepts(&row.version));
            let changes = if self.absent { survey.version_of(name).is_some() } else { !is_right };
            if changes && is_held && self.hold.is_none() {
                return Err(Failure::new(format!("the package {name} is held"))
                    .with_hint("add `hold: true` to change it and hold it again, or `hold: false` to release it"));
            }
            let add = |due: bool, names: &mut Vec<String>| names.extend(due.then(|| name.clone()));
            add(is_held && (changes || self.hold == Some(false)), &mut steps.release);
            add(changes, if self.absent { &mut steps.remove } else { &mut steps.install });
            add(self.hold == Some(true) && (changes || !is_held), &mut steps.hold);
        }
        Ok(steps)
    }
}

/// What the host's package database says.
struct Survey {
    manager: Manager,
    rows: Vec<Row>,
}

#[derive(Default)]
struct Row {
    name: String,
    architecture: String,
    version: String,
    installed: bool,
    held: bool,
    provides: Vec<String>,
}

impl Survey {
    async fn take(host: &Inspector<'_>, names: &[String]) -> Result<Survey, Failure> {
        let (apt, dnf, names) = (Manager::Apt.functions(), Manager::Dnf.functions(), names.join(" "));
        let script = format!(
            "if command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; then\n{apt}echo apt\n\
             elif command -v dnf >/dev/null; then\n{dnf}echo dnf\n\
             else echo 'the host has neither apt nor dnf' >&2; exit 127; fi\nsurvey {names}"
        );
        let output = host.output(Question::Packages, &script, "list the host's packages").await?;
        let manager = if output.starts_with("apt\n") { Manager::Apt } else { Manager::Dnf };
        Ok(Survey { manager, rows: output.lines().filter_map(Row::parse).collect() })
    }

    /// Takes the dry run's pending changes into account.
    fn foresee(&mut self, host: &Inspector<'_>) {
        for Op(work) in host.target.pretended() {
            let Work::Packages(PackageOp { task: Task::Change(steps), .. }) = work else { continue };
            self.rows.retain(|row| !steps.remove.contains(&row.name) && !steps.install.contains(&row.name));
            let version = steps.version.unwrap_or_default();
            let new = |name| Row { name, version: version.clone(), installed: true, ..Row::default() };
            self.rows.extend(steps.install.into_iter().map(new));
            for row in &mut self.rows {
                row.held = steps.hold.contains(&row.name) || (row.held && !steps.release.contains(&row.name));
            }
        }
    }

    fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Row> {
        let (name, architecture) =
            name.split_once(':').map_or((name, None), |(name, architecture)| (name, Some(architecture)));
        self.rows
            .iter()
            .filter(move |row| row.name == name && architecture.is_none_or(|wanted| row.architecture == wanted))
    }

    fn version_of<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.named(name).find(|row| row.installed).map(|row| row.version.as_str())
    }

    /// Drops the names that are no package but that an installed one provides, and for a dry run gives the names that
    /// the index does not offer. The index is never refreshed for this.
    async fn check_index(
        &self,
        host: &Inspector<'_>,
        wanted: &Wanted,
        steps: &mut Steps,
    ) -> Result<Vec<String>, Failure> {
        let is_provided = |name: &String| {
            wanted.version.is_none() && self.rows.iter().any(|row| row.installed && row.provides.contains(name))
        };
        if steps.install.is_empty() || !(host.is_preview() || steps.install.iter().any(is_provided)) {
            return Ok(Vec::new());
        }
        let script = format!("{}offers {}", self.manager.functions(), steps.install.join(" "));
        let version = wanted.version.as_ref().map_or("1", Pattern::as_str);
        let offers =
            host.output(Question::Offers { names: &steps.install, version }, &script, "read the package index").await?;
        let is_offered = |name: &str| {
            let mut offered = offers.lines().filter_map(|line| line.split_once(' '));
            offered.any(|(other, version)| other.split(':').next() == name.split(':').next() && wanted.accepts(version))
        };
        steps.install.retain(|name| is_offered(name) || !is_provided(name));
        Ok(steps.install.iter().filter(|name| host.is_preview() && !is_offered(name)).cloned().collect())
    }
}

impl Row {
    fn parse(line: &str) -> Option<Row> {
        let [want, status, name, architecture, version, provides] = line.split('|').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Row {
            name: name.into(),
            architecture: architecture.into(),
            version: version.into(),
            installed: matches!(status, "installed" | "triggers-pending" | "triggers-awaited"),
            held: want == "hold",
            provides: provides
                .split(',')
                .filter_map(|entry| entry.split_whitespace().next())
                .map(String::from)
                .collect(),
        })
    }
}
