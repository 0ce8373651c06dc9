//! Any bytes are opened or refused as a journal. So are the same lines as records, with right numbers and checksums.
#![no_main]

use kflow::Store;

fn open(journal: &[u8]) {
    let state = tempfile::tempdir().unwrap();
    let folder = state.path().join("runs/run");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("journal.jsonl"), journal).unwrap();
    let store = Store::new(state.path());
    store.runs().unwrap().iter().for_each(|run| drop(store.listing(run)));
    drop(store.open("run").map(|run| run.steps()));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    open(bytes);
    let mut journal = String::new();
    for (number, record) in String::from_utf8_lossy(bytes).lines().enumerate() {
        let rest = format!(r#""n":{number},"r":{record}}}"#);
        journal += &format!("{{\"crc\":\"{:08x}\",{rest}\n", crc32fast::hash(rest.as_bytes()));
    }
    open(journal.as_bytes());
});
