//! Tests that use kflow as its users do, one file per feature.

mod pve;
mod support;
mod inventory;
mod quoting;
mod actions_dnf;
mod actions_files;
mod actions_run;
mod real_hosts;
mod real_hosts_links;
mod crashes;
mod deadman;
mod journal;
mod rehearse;
mod resume;
mod rolling;
mod secrets;
mod steps;
mod undo;
mod embedding;
mod ssh_config;
mod ssh_link;
mod ssh_login;
mod ssh_trust;
