//! Any bytes are read or refused as an inventory, under each name that picks a format.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    for name in ["hosts", "hosts.yml", "hosts.json", "hosts.toml"] {
        let path = folder.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        drop(kflow::inputs::read_inventory(&path));
    }
});
