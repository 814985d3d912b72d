//! The programs and stored files of `tests/released`. The Soft-RoCE suite runs its clients.

use std::os::unix::fs::symlink;

use dpu_abi::rmt::{RmtSizes, Shape};
use dpu_client_core::ControlError;
use dpu_client_core::connection::Session;
use dpu_direct::{Config, NodeBuilder, Reason, Sizes};
use dpu_protocol::session::Credentials;
use dpu_protocol::session::manifest::Attestation;
use hdl_gen::prelude::Bundle;
use serde_json::json;

use super::*;
use crate::agent::{PATIENCE, Running};
use crate::call::in_project;

fn released(name: &str) -> PathBuf {
    in_project("tests/released").join(name)
}

/// A copy of one of its folders. Git does not keep the modes that secrets need.
fn copy_of(name: &str) -> Folder {
    let folder = Folder::new();
    folder.command("cp", "-r").arg(released(name).join(".")).arg(".").succeeds();
    folder.command("chmod", "-R go= .").succeeds();
    folder
}

/// The two examples share one node, since each node is a model to build.
#[test]
fn the_cores_in_the_dsl_and_in_verilog_give_their_results() {
    let (folder, text) = (copy_of("examples/deflate"), "a liiiiiiiiiiiiiiiiiiine\n".repeat(100));
    folder.write("in", &text);
    let call = |words: &str| {
        let words = format!("call {words} in -o out --config node.toml");
        folder.example("released-own-node", &words).succeeds();
        folder.read("out")
    };
    assert_eq!(call("count --arg 0a"), 100_u32.to_le_bytes());
    assert_eq!(call("tail --arg 05"), b"iine\n");
    assert!(call("deflate").len() < text.len() / 2 && folder.inflated(15) == text.as_bytes());
    assert!(call("deflate --setup no-matches.toml").len() > text.len());
    assert!(folder.inflated(15) == text.as_bytes());
}

/// The example is built as a target of this package, so its own `Cargo.toml` is checked apart.
#[test]
fn the_outside_crates_dependencies_and_features_resolve() {
    let folder = Folder::new();
    for entry in fs::read_dir(in_project("")).unwrap().map(Result::unwrap) {
        symlink(entry.path(), folder.path("").join(entry.file_name())).unwrap();
    }
    fs::remove_file(folder.path("examples")).unwrap();
    folder.command("cp", "-r").arg(released("examples")).arg(".").succeeds();
    fs::copy(in_project("Cargo.lock"), folder.path("examples/own-node/Cargo.lock")).unwrap();
    let words = "tree --offline --depth 2 --manifest-path examples/own-node/Cargo.toml";
    let tree = folder.command(env!("CARGO"), words).text();
    for name in ["dpu-direct", "dpu-sim", "hdl-gen", "hdl-testbench"] {
        assert!(tree.contains(&format!(" {name} v")), "{tree}");
    }
}

#[test]
fn each_rmt_program_gives_the_frames_that_scapy_builds() {
    let (folder, script) = (Folder::new(), in_project("tests/cli/rmt_examples.py"));
    let mut python = folder.command("/usr/bin/python3", "");
    python.arg(script).arg(env!("CARGO_BIN_EXE_dpu")).arg(released("examples/rmt")).succeeds();
}

#[test]
fn each_configuration_describes_the_same_node() {
    let load = |name| Config::load(released(name)).unwrap();
    let sizes =
        |[queue_pairs, slots, replay_kib, inbox_kib, receive_kib, sram_kib, regions]: [u32; 7]| {
            Sizes {
                queue_pairs,
                slots,
                replay_pages: replay_kib * 1024 / 256,
                inbox_pages: inbox_kib * 1024 / 256,
                receive_beats: receive_kib * 1024 / 64,
                sram_bytes: sram_kib * 1024,
                regions,
            }
        };
    let rmt = |[ingress, egress]: [(u8, u8); 2], exact_entries, ternary_entries| {
        let [ingress, egress] = [ingress, egress].map(|(stages, depth)| Shape { stages, depth });
        Some(RmtSizes { ingress, egress, exact_entries, ternary_entries })
    };
    let usual = [(3, 7), (2, 5)];
    for (name, numbers, rmt) in [
        ("formats/defaults.toml", [1024, 4096, 1024, 512, 32, 1024, 16], rmt(usual, 512, 16)),
        ("formats/node.toml", [32, 128, 128, 256, 64, 2048, 4], rmt([(2, 6), (1, 4)], 256, 8)),
        ("examples/small.toml", [16, 16, 64, 64, 16, 64, 2], None),
        ("examples/large.toml", [16384, 65536, 2048, 1024, 32, 1024, 64], rmt(usual, 4096, 16)),
    ] {
        let config = load(name);
        assert_eq!((*config.sizes(), config.rmt_sizes()), (sizes(numbers), rmt), "{name}");
    }
    assert_eq!(load("formats/defaults.toml"), Config::default());
}

#[test]
fn a_configuration_chooses_and_sizes_the_accelerators_and_the_plugin() {
    let config = Config::load(released("formats/node.toml")).unwrap();
    // Its 512 places for keys had 64 bytes each.
    let (pages, key_places) = (((32 << 20) + 512 * 64) / 256, 1 << 18);
    let kv = dpu_kv_host::abi::Capacity { pages, key_places, namespaces: 8, is_in_memory: true };
    let reduce = dpu_reduce_host::abi::Capacity { groups: 4, slots: 32, pairs: 1024 };
    // Nothing else shows these short of a model, whose registers would.
    let shown = format!("{config:?}");
    for bytes in [kv.to_bytes(), reduce.to_bytes()] {
        assert!(shown.contains(&format!("{bytes:?}")), "{shown}");
    }
    assert!(shown.contains("mtu: B1024, second_port: Node"), "{shown}");
    let node = NodeBuilder::with_builtin(config).build().unwrap();
    assert_eq!(node.accelerator_names(), ["kv", "reduce"]);
}

#[test]
fn the_set_up_gives_the_replies_that_the_release_recorded() {
    let folder = copy_of("formats");
    let replay = "replay --setup setup.toml --from-wire requests.pcap --to-wire today.pcap";
    folder.dpu(replay).succeeds();
    let frames = |name| folder.command("tshark", "-n -x -r").arg(name).text();
    assert_eq!(frames("today.pcap"), frames("replies.pcap"));
}

#[test]
fn the_list_of_tenants_opens_whole_and_can_be_changed() {
    let folder = copy_of("formats");
    let tenant = |words: &str| folder.dpu(&format!("tenant {words} --state state"));
    let mut stored: Value = serde_json::from_str(&folder.text("state/tenants.json")).unwrap();
    let mut expected = stored["tenants"].take();
    assert_eq!(tenant("list").json()["tenants"], expected);

    tenant("update alice --slots 2048").succeeds();
    expected[0]["max_slots"] = 2048.into();
    fs::remove_file(folder.path("state/tenants.json")).unwrap();
    assert_eq!(tenant("list").json()["tenants"], expected);
}

#[test]
fn an_agent_admits_each_tenant_with_its_limits_and_the_signed_library() {
    let folder = copy_of("formats");
    let agent = Running::start(&folder, "serve --socket cable --require-manifest signing.key.pub");
    let library = Attestation::of(&folder.path("library"), &folder.path("library.manifest"));
    let library = library.unwrap();
    let welcome = |tenant: &str| {
        let credentials = Credentials::load(folder.path(&format!("{tenant}.credentials"))).unwrap();
        let session =
            Session::open_as(&agent.address, &credentials, Some(library.clone()), PATIENCE)?;
        let mut welcome = session.welcome().clone();
        welcome.accelerators.sort();
        Ok::<_, ControlError>(json!([welcome.tenant, welcome.accelerators, welcome.max_credits]))
    };
    assert_eq!(welcome("alice").unwrap(), json!(["alice", ["aes", "echo", "kv", "reduce"], 1024]));
    assert_eq!(welcome("bob").unwrap(), json!(["bob", ["aes", "kv"], 256]));
    let carol = welcome("carol").unwrap_err();
    assert!(matches!(&carol, ControlError::Refused(it) if it.reason == Reason::Revoked), "{carol}");

    // A tenant of today's is given the certificate that the agent has kept.
    folder.dpu("tenant create dave --state state").succeeds();
    assert_eq!(welcome("dave").unwrap()[0], "dave");
}

#[test]
fn the_manifest_verifies_and_its_key_signs_as_it_did() {
    let folder = copy_of("formats");
    let verify = || folder.dpu("manifest verify --signer signing.key.pub library");
    verify().succeeds();
    // An Ed25519 signature depends only on the key and the message.
    folder.dpu("manifest sign --key signing.key library -o again").succeeds();
    assert_eq!(folder.text("again"), folder.text("library.manifest"));
    folder.write("library", "Another file.");
    folder.refuses(&mut verify(), 1, "the library differs");
}
