//! Where the output goes, and what is left behind.

use std::fs::{File, Permissions};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::thread;

use super::*;

#[test]
fn a_file_is_replaced_through_a_link_and_keeps_its_permissions() {
    let folder = Folder::with_input(100);
    folder.write("old file", [0; 1000]);
    fs::set_permissions(folder.path("old file"), Permissions::from_mode(0o640)).unwrap();
    for (link, target) in [("link", "old file"), ("dangling", "new file")] {
        symlink(target, folder.path(link)).unwrap();
        folder.aes("in -o").arg(link).succeeds();
        assert!(folder.path(link).is_symlink());
        assert_eq!(folder.read(target), folder.openssl(KEY_128, IV));
    }
    assert_eq!(fs::metadata(folder.path("old file")).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(folder.contents().len(), 5);
}

#[test]
fn a_file_can_be_encrypted_in_place() {
    let folder = Folder::with_input(5000);
    let expected = folder.openssl(KEY_128, IV);
    folder.aes("in -o in").succeeds();
    assert_eq!(folder.contents(), [("in".into(), Some(expected))].into());
}

#[test]
fn standard_output_carries_the_result_and_nothing_else() {
    let folder = Folder::with_input(100);
    let expected = folder.openssl(KEY_128, IV);
    assert_eq!(folder.aes("in -o -").succeeds().stdout, expected);
    assert_eq!(folder.aes("in -o /dev/stdout").succeeds().stdout, expected);

    folder.write("log", "header");
    let log = File::options().append(true).open(folder.path("log")).unwrap();
    folder.aes("in -o /dev/stdout").stdout(log).succeeds();
    assert_eq!(folder.read("log"), [b"header", &expected[..]].concat());
}

#[test]
fn fifos_and_devices_are_written_directly() {
    let folder = Folder::with_input(100);
    folder.command("mkfifo", "fifo").succeeds();
    let fifo = folder.path("fifo");
    let reader = thread::spawn(|| fs::read(fifo).unwrap());
    folder.aes("in -o fifo").succeeds();
    assert!(fs::metadata(folder.path("fifo")).unwrap().file_type().is_fifo());
    assert_eq!(reader.join().unwrap(), folder.openssl(KEY_128, IV));

    assert_eq!(folder.aes("in -o /dev/null --pcap /dev/null").json()["bytes"], 100);
}

#[test]
fn a_closed_standard_output_matters_only_if_it_was_to_carry_the_result() {
    let folder = Folder::with_input(100);
    let closed = || io::pipe().unwrap().1;
    folder.aes("in -o out").stdout(closed()).stderr(closed()).succeeds();
    assert_eq!(folder.read("out"), folder.openssl(KEY_128, IV));
    folder.refuses(folder.aes("in -o -").stdout(closed()), 1, "Broken pipe");
}

#[test]
fn a_signal_leaves_nothing_behind() {
    let folder = Folder::new();
    folder.write("out", "precious");
    let before = folder.contents();
    // A test that was started in the background has inherited an order to ignore Ctrl-C.
    let aes = folder.aes("- -o out --pcap run.pcap");
    let mut command = folder.command("env", "--default-signal=INT");
    command.arg(aes.get_program()).args(aes.get_args());
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let _open_input = child.stdin.take();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().starts_with("Encrypting")));
    assert_ne!(folder.contents(), before);

    folder.command("sh", "-c").arg(format!("kill -INT {}", child.id())).succeeds();
    assert_eq!(child.wait().unwrap().signal(), Some(signal_hook::consts::SIGINT));
    assert_eq!(folder.contents(), before);
}
