//! Any bytes are read or refused as an ssh_config. It is resolved offline, which runs no command and looks up no name.
#![no_main]

use kflow::transport::{Ssh, SshOptions, SshOverrides, Target, Transport};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // These would read this machine's files, or try its networks.
    let text = String::from_utf8_lossy(bytes).to_lowercase().replace(['"', '\'', '\\'], "");
    if text.contains("include") || text.contains("localnetwork") {
        return;
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let ssh = Ssh::new(SshOptions { config: Some(file.path().into()), ..SshOptions::default() });
    let target = Target { name: "web1".into(), ..Target::default() };
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    drop(runtime.block_on(ssh.vet(&target, &SshOverrides::new())));
});
