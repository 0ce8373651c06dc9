//! Tests that use kflow as its users do, one file per feature.

mod actions_dnf;
mod actions_files;
mod actions_run;
mod crashes;
mod deadman;
mod doctor;
mod embedding;
mod helpers;
mod journal;
mod node_files;
mod pve;
mod quoting;
mod real_hosts;
mod real_hosts_links;
mod rehearse;
mod resume;
mod rolling;
mod secrets;
mod ssh_config;
mod ssh_link;
mod ssh_login;
mod ssh_trust;
mod steps;
mod undo;
mod upkeep;
mod support;
