//! The names that a template sees. A host's variables and facts are looked up only when they are read.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use kflow_lang::Value;
use kflow_lang::jinja::Scope;
use minijinja::Error;
use minijinja::value::{Enumerator, Kwargs, Object};

use super::values::from_kflow;
use super::{Data, facts, invalid};

#[derive(Clone)]
pub struct Names {
    scope: Arc<dyn Scope>,
    level: Level,
}

#[derive(Clone)]
enum Level {
    Root {
        vars: IndexMap<String, Value>,
        host: Option<String>,
        folder: String,
    },
    /// `hostvars`.
    Hosts,
    Host(String),
    /// `ansible_facts`.
    Facts(String),
}

impl fmt::Debug for Names {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("variables")
    }
}

impl Names {
    /// `folder` is where `lookup('file', ...)` starts.
    pub fn root(vars: IndexMap<String, Value>, host: Option<&str>, scope: Arc<dyn Scope>, folder: &str) -> Data {
        let level = Level::Root { vars, host: host.map(String::from), folder: folder.into() };
        Data::from_object(Names { scope, level })
    }

    fn at(&self, level: Level) -> Data {
        Data::from_object(Names { scope: self.scope.clone(), level })
    }

    fn of_host(&self, host: &str, name: &str) -> Option<Data> {
        Some(match name {
            "inventory_hostname" => host.into(),
            "inventory_hostname_short" if host.parse::<std::net::IpAddr>().is_ok() => host.into(),
            "inventory_hostname_short" => host.split('.').next()?.into(),
            "group_names" => {
                let mut groups = self.scope.groups_of(host)?;
                groups.sort();
                groups.into_iter().collect()
            }
            "ansible_facts" => self.at(Level::Facts(host.into())),
            _ => match self.scope.clone().variable(host, name) {
                Some(value) => from_kflow(&value),
                None => facts::fact(&*self.scope, host, name.strip_prefix("ansible_")?)?,
            },
        })
    }

    fn of_all(&self, name: &str, folder: &str) -> Option<Data> {
        let (scope, folder) = (self.scope.clone(), folder.to_owned());
        Some(match name {
            "hostvars" => self.at(Level::Hosts),
            "groups" => {
                Data::from_pairs(scope.groups().into_iter().map(|(name, hosts)| (name, Data::from_iter(hosts))))
            }
            "ansible_managed" => "Ansible managed".into(),
            "lookup" => Data::from_function(move |kind: &str, what: &str, options: Kwargs| {
                lookup(&*scope, &folder, kind, what, &options)
            }),
            "kf_secret" => Data::from_function(move |text: &str| scope.secret(text)),
            _ => return None,
        })
    }
}

fn lookup(scope: &dyn Scope, folder: &str, kind: &str, what: &str, options: &Kwargs) -> Result<Data, Error> {
    let found = match kind.trim_start_matches("ansible.builtin.") {
        "env" => {
            let default = options.get::<Option<Data>>("default")?.unwrap_or_else(|| "".into());
            scope.env(what).map_or(default, Data::from)
        }
        "file" => {
            let text = scope.read(&Path::new(folder).join(what).to_string_lossy());
            text.map_err(|error| invalid(format!("can't read {what}: {error}")))?.trim_end().into()
        }
        other => return Err(invalid(format!("kflow has the lookups `env` and `file`, and not `{other}`"))),
    };
    options.assert_all_used().map(|()| found)
}

impl Object for Names {
    fn get_value(self: &Arc<Self>, key: &Data) -> Option<Data> {
        let name = key.as_str()?;
        match &self.level {
            Level::Root { vars, host, folder } => (vars.get(name).map(from_kflow))
                .or_else(|| self.of_host(host.as_ref()?, name))
                .or_else(|| self.of_all(name, folder)),
            Level::Hosts => self.scope.groups_of(name).map(|_| self.at(Level::Host(name.into()))),
            Level::Host(host) => self.of_host(host, name),
            Level::Facts(host) => facts::fact(&*self.scope, host, name),
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let names = match &self.level {
            Level::Root { vars, .. } => vars.keys().cloned().collect(),
            Level::Hosts => self.scope.groups().swap_remove("all").unwrap_or_default(),
            Level::Host(host) => self.scope.variable_names(host),
            Level::Facts(_) => facts::GATHERED.map(String::from).into(),
        };
        Enumerator::Values(names.into_iter().map(Data::from).collect())
    }
}
