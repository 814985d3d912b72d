//! The node and the example programs, frame by frame against Linux's own devices.

use std::process::Command;

use tempfile::TempDir;

use crate::guest::Guest;

#[test]
fn frames_fare_as_they_do_in_linux() {
    if !Guest::is_wanted() {
        return;
    }
    let (root, folder) = (env!("CARGO_MANIFEST_DIR"), TempDir::new().unwrap());
    let mut python = Command::new("/usr/bin/python3");
    python
        .arg(format!("{root}/tests/softroce/like_linux.py"))
        .args([env!("CARGO_BIN_EXE_dpu"), root]);
    let output = python.current_dir(folder.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
