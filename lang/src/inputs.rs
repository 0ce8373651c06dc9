//! What a recipe is given before it is planned: parameter values and an inventory.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::value::Value;

/// What stands for a secret. A saved run that is only shown or given up is planned with it in the secret's place.
pub const REDACTED: &str = "[secret]";

/// Everything that decides a plan besides the recipe's own text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inputs {
    pub values: IndexMap<String, Input>,
    pub inventory: Inventory,
    /// Keeps only the nodes on these hosts and groups, separated by commas.
    pub limit: Option<String>,
    /// Lets `example:` stand in for what was not given. A real run never does.
    pub use_examples: bool,
    /// For a stage with `rolling by:`, by its id: the hosts to take first, in this order.
    pub host_order: BTreeMap<String, Vec<String>>,
}

/// The value of one parameter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    Value(Value),
    /// Text from a command line or the environment, to be read as the parameter's type.
    Text(String),
}

impl Inputs {
    pub fn new() -> Inputs {
        Inputs::default()
    }

    /// Gives a parameter its value.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<Value>) -> Inputs {
        self.values.insert(name.into(), Input::Value(value.into()));
        self
    }

    /// Gives a parameter text, as `--set` does.
    pub fn set_text(mut self, name: impl Into<String>, text: impl Into<String>) -> Inputs {
        self.values.insert(name.into(), Input::Text(text.into()));
        self
    }

    /// Gives a parameter of type `secret` its value.
    pub fn secret(self, name: impl Into<String>, text: impl Into<String>) -> Inputs {
        self.set_text(name, text)
    }
}

/// Hosts and groups that come from outside the recipe.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    pub hosts: IndexMap<String, InventoryHost>,
    pub groups: IndexMap<String, Vec<String>>,
}

/// One host of an [`Inventory`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct InventoryHost {
    /// The options of a `host` statement: `address`, `port`, `user` and so on. If one is [`Value::unusable`], no step
    /// can run on the host. The option [`Self::SECRETS`] is the inventory's own.
    pub options: IndexMap<String, Value>,
    pub vars: IndexMap<String, Value>,
}

impl InventoryHost {
    /// The option that lists texts which must never be shown or stored. Any host may list them for all.
    pub const SECRETS: &str = "secrets";
    /// The option that names a host whose own variables this one has too, unless it sets them itself.
    pub const VARS_OF: &str = "vars_of";
}

impl Inventory {
    /// A host's variable, be it its own or one that it shares.
    pub fn variable(&self, host: &str, name: &str) -> Option<&Value> {
        let host = self.hosts.get(host)?;
        let model = || self.hosts.get(host.options.get(InventoryHost::VARS_OF)?.as_text()?);
        host.vars.get(name).or_else(|| model()?.vars.get(name))
    }

    /// The passwords and decrypted values in it. A run keeps none of them, and needs the inventory again to go on.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let lists = self.hosts.values().filter_map(|host| host.options.get(InventoryHost::SECRETS)?.as_list());
        lists.flatten().filter_map(Value::as_text)
    }
}
