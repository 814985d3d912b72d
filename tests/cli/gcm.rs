//! `dpu aes --mode gcm` and its benchmark.

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{Aead, KeyInit, Payload};

use super::*;

const NONCE: &str = "cafebabefacedbaddecaf888";

fn gcm(folder: &Folder, words: &str) -> Command {
    folder.dpu(&format!("aes --mode gcm --key {KEY_256} --iv {NONCE} {words}"))
}

fn sealed(folder: &Folder, aad: &[u8]) -> Vec<u8> {
    let [key, iv] = [KEY_256, NONCE].map(|digits| hex::decode(digits).unwrap());
    let payload = Payload { msg: &folder.read("in"), aad };
    Aes256Gcm::new(key[..].into()).encrypt(iv[..].into(), payload).unwrap()
}

#[test]
fn a_file_of_8_mib_moves_at_line_rate() {
    let folder = Folder::with_input(8 << 20);
    let report = gcm(&folder, "in -o out").json();
    assert!(folder.read("out") == sealed(&folder, &[]));
    assert_eq!((&report["bytes"], &report["requests"]), (&(8 << 20).into(), &1.into()));
    assert!(number(&report, "/goodput_gbps") >= 93.0, "{report}");
}

#[test]
fn a_file_comes_back_only_if_nothing_has_changed() {
    for length in [0, 5000] {
        let folder = Folder::with_input(length);
        gcm(&folder, "--aad 0xFEED01 in -o secret").succeeds();
        assert_eq!(folder.read("secret"), sealed(&folder, &[0xfe, 0xed, 0x01]));
        gcm(&folder, "--aad feed01 --decrypt secret -o out").succeeds();
        assert_eq!(folder.read("out"), folder.read("in"));
        for output in ["out", "-"] {
            let mut forged = gcm(&folder, &format!("--aad feed --decrypt secret -o {output}"));
            folder.refuses(&mut forged, 1, "tag does not match");
        }
    }
}

#[test]
fn a_node_without_gcm_or_long_keys_names_what_it_lacks() {
    let folder = Folder::with_input(5000);
    let node = "builtin = ['aes']\n[aes]\ngcm = false\nmax_key_bits = 128\n[rmt]\nenabled = false";
    folder.write("node.toml", node);
    let aes = |mode: &str, key: &str, iv: &str| {
        folder.dpu(&format!("aes --config node.toml --mode {mode} --key {key} --iv {iv} in -o out"))
    };
    folder.refuses(&mut aes("gcm", KEY_128, NONCE), 1, "built with `gcm = false`");
    folder.refuses(&mut aes("ctr", KEY_256, IV), 1, "built with `max_key_bits = 128`");
    aes("ctr", KEY_128, IV).succeeds();
    assert_eq!(folder.read("out"), folder.openssl(KEY_128, IV));
}

#[test]
fn an_input_that_cannot_be_a_message_is_refused() {
    let folder = Folder::with_input(15);
    folder.refuses(&mut gcm(&folder, "--decrypt in -o out"), 1, "too short");
    let long = tempfile::NamedTempFile::new().unwrap();
    long.as_file().set_len((1 << 30) + 1).unwrap();
    folder.refuses(gcm(&folder, "-o out").arg(long.path()), 1, "at most 1 GiB");
}

#[test]
fn the_benchmark_checks_every_tag() {
    let words = "bench aes --mode gcm --size 4KiB --requests 64 --clients 4";
    let report = Folder::new().dpu(words).json();
    assert_eq!((&report["bytes"], &report["mismatches"]), (&(64 * 4096).into(), &0.into()));
}

#[test]
fn the_core_alone_takes_a_beat_a_cycle_in_either_mode() {
    for mode in ["ctr", "gcm"] {
        let words = format!("bench aes-core --mode {mode} --size 64KiB --requests 4");
        let report = Folder::new().dpu(&words).json();
        assert_eq!(report["mismatches"], 0);
        assert!((124.0..128.0).contains(&number(&report, "/goodput_gbps")), "{report}");
    }
}
