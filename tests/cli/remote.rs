//! `--node`, as far as it goes without a node. The Soft-RoCE suite has the rest.

use crate::Folder;

const BENCH: &str = "bench aes --size 1 --requests 1";

#[test]
fn the_flags_of_a_simulation_are_refused_beside_a_node() {
    let folder = Folder::with_input(16);
    for flag in ["--loss 0.1", "--seed 1", "--link-delay 5", "--pcap run.pcap", "--setup in"] {
        let words = format!("--node 127.0.0.1 {flag}");
        folder.refuses(&mut folder.aes(&format!("in -o out {words}")), 2, "cannot be used with");
        folder.refuses(&mut folder.dpu(&format!("{BENCH} {words}")), 2, "cannot be used with");
    }
    for (words, cause) in [
        ("--node 127.0.0.1 --plot plot.svg", "cannot be used with"),
        ("--node 127.0.0.1 --config in", "--config describes a node to build"),
        ("--node 127.0.0.1 --clients 129", "1 to 128 clients"),
        ("--device rxe0", "--node"),
        ("--no-stripes --loss 0.01", "need --node"),
    ] {
        folder.refuses(&mut folder.dpu(&format!("{BENCH} {words}")), 2, cause);
    }
}

#[test]
fn credentials_come_from_the_flag_the_variable_or_the_usual_place() {
    let folder = Folder::with_input(16);
    let aes = |words: &str, variable: &str| {
        let mut command = folder.aes(&format!("in --node 127.0.0.1 --mtu 1024 {words}"));
        command.env("DPU_CREDENTIALS", variable).env("XDG_CONFIG_HOME", "config");
        command
    };
    folder.refuses(&mut aes("-o out --credentials flag", "variable"), 1, "credentials flag:");
    folder.refuses(&mut aes("-o out", "variable"), 1, "credentials variable:");
    folder.refuses(&mut aes("-o out", ""), 1, "credentials config/dpu-direct/credentials:");
    folder.write("mine", "no key");
    folder.refuses(&mut aes("-o out", "mine"), 1, "no credentials");
    folder.refuses(&mut aes("-o mine", "mine"), 2, "the credentials");
}
