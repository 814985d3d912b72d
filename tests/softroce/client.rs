//! `dpu --node` and the C library in the guest, calling the RTL through its agent.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::cable::Sender;
use crate::lab::Lab;
use crate::node::Counters;
use crate::programs;

pub const NODE: &str = "192.0.2.1";
/// Where the guest has the tenant's credentials.
pub const CREDENTIALS: &str = "/tmp/credentials";
/// Only a hang lasts this long.
pub const TIMEOUT_SECONDS: u64 = 90;
const DPU: &str = env!("CARGO_BIN_EXE_dpu");
pub const KEY: &str = "603deb1015ca71be2b73aef0857d77811f352c073b6108d72d9810a30914dff4";
/// Its low 64 bits overflow within the file.
pub const IV: &str = "f0f1f2f3f4f5f6f7ffffffffffffa000";

/// A lab whose node has an agent, and whose guest is a tenant of that.
pub struct Tenancy {
    pub lab: Lab,
    folder: TempDir,
}

impl Tenancy {
    pub fn open(flags: &[&str]) -> Option<Self> {
        let folder = TempDir::with_prefix("dpu agent ").unwrap();
        run_in(&folder, DPU, "tenant create guest --state state");
        Self::with_state_in(folder, "guest.credentials", flags)
    }

    /// The agent's folder and the credentials are those that the first release wrote.
    pub fn of_the_release() -> Option<Self> {
        let folder = TempDir::with_prefix("dpu agent ").unwrap();
        symlink(Path::new(programs::RELEASED).join("formats"), folder.path().join("kept")).unwrap();
        run_in(&folder, "cp", "-r kept/state state");
        run_in(&folder, "chmod", "-R go= state");
        Self::with_state_in(folder, "kept/alice.credentials", &[])
    }

    fn with_state_in(folder: TempDir, credentials: &str, flags: &[&str]) -> Option<Self> {
        let state = folder.path().join("state");
        let agent = ["--listen", NODE, "--state", state.to_str().unwrap()];
        let mut lab = Lab::open(&[&agent, flags].concat())?;
        let digits = run_in(&folder, "base64", &format!("-w0 {credentials}"));
        assert!(digits.len() < 4000, "the console takes no longer line");
        lab.guest().run(&format!("echo {digits} | base64 -d >{CREDENTIALS}"));
        Some(Self { lab, folder })
    }

    /// Runs `dpu tenant` on the guest's tenant.
    pub fn tenant(&self, action: &str) {
        run_in(&self.folder, DPU, &format!("tenant {action} guest --state state"));
    }

    /// Runs a command in the guest that must fail with status 1, and name this cause.
    #[track_caller]
    pub fn refuses(&mut self, command: &str, cause: &str) {
        let output = self.lab.guest().run(&format!("sh -c '{command}; test $? = 1'"));
        assert!(output.contains(cause), "no `{cause}` in: {output}");
    }

    /// Runs a command that turns `/bin/plain` into `/tmp/cipher`, which must be OpenSSL's.
    pub fn encrypts(&mut self, command: &str) -> String {
        fs::write(self.folder.path().join("plain"), programs::plain()).unwrap();
        let words = format!("enc -aes-256-ctr -K {KEY} -iv {IV} -in plain -out cipher");
        run_in(&self.folder, "openssl", &words);
        let expected = run_in(&self.folder, "sha256sum", "cipher");
        let output = self.lab.guest().run(command);
        let actual = self.lab.guest().run("sha256sum /tmp/cipher && rm /tmp/cipher");
        assert_eq!(actual[..64], expected[..64]);
        output
    }
}

fn run_in(folder: &TempDir, program: &str, words: &str) -> String {
    let output = Command::new(program).args(words.split(' ')).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn dpu(words: &str) -> String {
    format!("dpu {words} --node {NODE} --credentials {CREDENTIALS} --timeout {TIMEOUT_SECONDS}")
}

pub fn aes(flags: &str) -> String {
    dpu(&format!("aes --mode ctr --key {KEY} --iv {IV} /bin/plain -o /tmp/cipher {flags}"))
}

fn c_example() -> String {
    format!("encrypt {NODE} {CREDENTIALS} {KEY} {IV} </bin/plain >/tmp/cipher")
}

/// The console shows a progress bar before it.
pub fn report(output: &str) -> Value {
    serde_json::from_str(&output[output.find('{').unwrap()..]).unwrap()
}

/// Each request must have run once: 2 of the command's and 16 of the example's.
fn encrypt_both_ways(flags: &[&str]) -> Option<Counters> {
    let mut tenancy = Tenancy::open(flags)?;
    let report = report(&tenancy.encrypts(&aes("--json")));
    assert_eq!((&report["bytes"], &report["simulated"]), (&(1 << 20).into(), &false.into()));
    tenancy.encrypts(&c_example());
    let counters = tenancy.lab.close();
    assert_eq!(counters.get("requests"), 18);
    counters.assert_zero(&["qp_failures", "rx_access_errors"]);
    Some(counters)
}

#[test]
fn the_command_and_the_c_example_match_openssl() {
    encrypt_both_ways(&[]);
}

#[test]
fn they_match_openssl_at_one_percent_loss() {
    let Some(counters) = encrypt_both_ways(&["--loss", "0.01"]) else { return };
    counters.assert_raised(&["retransmits", "striped_packets"]);
}

#[test]
fn late_and_repeated_reads_end_no_connection_even_for_empty_requests() {
    let Some(mut tenancy) = Tenancy::open(&["--duplicate", "0.2", "--reorder", "0.05"]) else {
        return;
    };
    tenancy.encrypts(&c_example());
    // GCM lends its buffers for the request alone.
    let gcm =
        dpu(&format!("aes --mode gcm --key {KEY} --iv {} /tmp/text -o /tmp/sealed", &IV[..24]));
    let guest = tenancy.lab.guest();
    for length in [0, 1, 40_000] {
        guest.run(&format!("head -c {length} /bin/plain >/tmp/text; {gcm}"));
    }
    for work in ["aes --size 0", "aes --mode gcm --size 0", "aes --mode gcm --size 3000"] {
        guest.run(&dpu(&format!("bench {work} --requests 40 --depth 1")));
    }
    let counters = tenancy.lab.close();
    counters.assert_raised(&["rx_stale"]);
    counters.assert_zero(&["qp_failures"]);
}

#[test]
fn gcm_matches_its_reference_and_refuses_a_forgery() {
    let Some(mut tenancy) = Tenancy::open(&[]) else { return };
    let gcm = |words: &str| dpu(&format!("aes --mode gcm --key {KEY} --iv {} {words}", &IV[..24]));
    let guest = tenancy.lab.guest();
    guest.run(&dpu("bench aes --mode gcm --size 20000 --requests 4"));
    guest.run("head -c 50001 /bin/plain >/tmp/text");
    guest.run(&gcm("--aad 01 /tmp/text -o /tmp/sealed"));
    guest.run(&gcm("--aad 01 --decrypt /tmp/sealed -o /tmp/opened"));
    assert_eq!(guest.run("sha256sum </tmp/opened"), guest.run("sha256sum </tmp/text"));
    tenancy.refuses(&gcm("--decrypt /tmp/sealed -o /tmp/opened"), "tag does not match");
    assert_eq!(tenancy.lab.close().get("requests"), 7);
}

#[test]
fn the_benchmark_measures_a_running_node() {
    let Some(mut tenancy) = Tenancy::open(&[]) else { return };
    let bench = dpu("bench aes --size 100 --requests 601 --clients 2 --mtu 1024 --json");
    let report = report(&tenancy.lab.guest().run(&bench));
    assert_eq!([&report["requests"], &report["bytes"], &report["mismatches"]], [601, 60100, 0]);
    assert!(report["client_latency_ns"]["p50"].as_u64() > Some(0) && report["cycles"].is_null());
    assert_eq!(tenancy.lab.close().get("requests"), 601);
}

#[test]
fn a_users_core_is_called_and_measured() {
    let config = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/cores/node.toml");
    let Some(mut tenancy) = Tenancy::open(&["--config", config]) else { return };
    let call = |flags: &str| dpu(&format!("call wide /tmp/part -o /tmp/copy {flags}"));
    tenancy.lab.guest().run("head -c 50000 /bin/plain >/tmp/part");
    tenancy.lab.guest().run(&format!("{} && cmp /tmp/part /tmp/copy", call("")));
    tenancy.refuses(&call("--max-output 100"), "needs an output of 50000 bytes");
    let bench = dpu("bench call wide --input /tmp/part --requests 3 --clients 2 --json");
    let report = report(&tenancy.lab.guest().run(&bench));
    assert_eq!([&report["requests"], &report["bytes"], &report["mismatches"]], [3, 150_000, 0]);
}

#[test]
fn an_mtu_mismatch_is_named_with_its_direction() {
    let Some(mut tenancy) = Tenancy::open(&[]) else { return };
    for (sender, direction) in [(Sender::Guest, "to"), (Sender::Node, "from")] {
        tenancy.lab.traffic(|traffic| traffic.longest = Some((sender, 1514)));
        tenancy.refuses(&aes(""), &format!("MTU 4096 are lost on the way {direction} the node"));
    }
    tenancy.lab.guest().run(&dpu("bench aes --size 5000 --requests 1 --mtu 1024"));
    assert_eq!(tenancy.lab.close().get("requests"), 1);
}

#[test]
fn a_missing_device_or_library_and_a_low_memlock_limit_are_named() {
    let Some(mut tenancy) = Tenancy::open(&[]) else { return };
    tenancy.refuses(&aes("--device mlx5_0"), "none is named `mlx5_0`, only: rxe0");
    tenancy.refuses(&aes("--gid-index 0"), "only: 192.0.2.2 (rxe0, port 1, GID 1)");
    let hiding = |mount: &str| format!("unshare -m sh -c \"mount {mount}; {}\"", aes(""));
    let no_devices = hiding("-t tmpfs none /sys/class/infiniband");
    tenancy.refuses(&no_devices, "no usable RDMA device: this machine has none");
    let no_library = hiding("-o bind /bin/plain /lib/libibverbs.so.1");
    tenancy.refuses(&no_library, "cannot load libibverbs");
    // Root may exceed the limit, but not the root of a new user namespace.
    for command in [aes(""), c_example()] {
        let limited = format!("ulimit -l 64; unshare -r {command}");
        tenancy.refuses(&limited, "would exceed the memlock limit of 64 KiB");
    }
    assert_eq!(tenancy.lab.close().get("requests"), 0);
}
