//! `dpu card`, on the simulated card and on a made-up sysfs whose BARs are plain files.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use dpu_abi::opennic::{PLUGIN, PORT_STRIDE, Plugin};
use dpu_abi::registers::{self as node, MAGIC, MAP_VERSION};
use dpu_abi::rmt::{Commit, RMT_COMMIT, RMT_RUNNING};
use dpu_abi::sizes::{Mtu, Sizes};
use dpu_card::{Role, Sysfs};
use hdl_gen::regmap::to_words;
use serde_json::{Value, json};

use crate::agent::Running;
use crate::{Folder, Run, number};

const ADDRESS: &str = "0000:3b:00.0";
// The shell's offsets are spelt out, as its own documents give them.
const BOX: u32 = 0x10_0000;
const RX_STATUS: u32 = 0x8204;

/// One PCI function in the folder `sys`.
struct Function(PathBuf);

impl Function {
    /// A card without a driver, whose link is up.
    fn new(folder: &Folder, address: &str, [vendor, device]: [&str; 2]) -> Self {
        let card = Self(folder.path(&format!("sys/bus/pci/devices/{address}")));
        fs::create_dir_all(&card.0).unwrap();
        card.write("vendor", format!("{vendor}\n"));
        card.write("device", format!("{device}\n"));
        card.write("config", [0xee, 0x10, 0x3f, 0x90, 0x06, 0]);
        card.write("enable", "0\n");
        card.write("resource0", "");
        File::create(card.0.join("resource2")).unwrap().set_len(4 << 20).unwrap();
        let shell = [(0, 0x0315_0942), (0x8024, 0x301), (0x800c, 1), (0x8014, 1), (RX_STATUS, 3)];
        shell.into_iter().for_each(|(offset, word)| card.set(offset, &[word]));
        card.set(BOX + node::ID.offset, &[MAGIC, MAP_VERSION]);
        card.set(BOX + node::READY.offset, &[1]);
        card.set(BOX + node::SIZES.offset, &to_words(&Sizes::DEFAULT));
        card.set(BOX + PLUGIN.offset, &to_words(&Plugin { mtu: Mtu::B4096, has_node: true }));
        card
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.0.join(name), bytes).unwrap();
    }

    fn bar(&self) -> File {
        File::options().read(true).write(true).open(self.0.join("resource2")).unwrap()
    }

    fn set(&self, offset: u32, words: &[u32]) {
        let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        self.bar().write_all_at(&bytes, offset.into()).unwrap();
    }

    fn get(&self, offset: u32) -> u32 {
        let mut bytes = [0; 4];
        self.bar().read_exact_at(&mut bytes, offset.into()).unwrap();
        u32::from_le_bytes(bytes)
    }

    fn bind_onic(&self) {
        symlink("../../drivers/onic", self.0.join("driver")).unwrap();
        fs::create_dir_all(self.0.join("net/enp59s0")).unwrap();
    }
}

/// A machine with one card.
fn machine() -> (Folder, Function) {
    let folder = Folder::new();
    let card = Function::new(&folder, ADDRESS, ["0x10ee", "0x903f"]);
    (folder, card)
}

impl Folder {
    fn card(&self, words: &str) -> Command {
        self.dpu(&format!("card {words} --sysfs sys"))
    }
}

/// Checks that `status` fails, and names this problem to scripts and to people.
#[track_caller]
fn finds(mut status: Command, problem: &str, explanation: &str) {
    let output = status.arg("--json").output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(1) && message.contains(explanation), "{message}");
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["problem"], problem);
}

#[test]
fn cards_are_found_by_their_ids_and_listed_without_being_touched() {
    let folder = Folder::new();
    fs::create_dir(folder.path("sys")).unwrap();
    assert_eq!(folder.card("list").json()["cards"], json!([]));
    Function::new(&folder, "0000:00:1f.0", ["0x8086", "0x903f"]);
    Function::new(&folder, "0000:18:00.0", ["0x10ee", "0x5004"]);
    finds(folder.card("status"), "no_card", "warm reboot");
    finds(folder.card("status --card 18:00.0"), "no_card", "no card at 0000:18:00.0");

    Function::new(&folder, ADDRESS, ["0x10ee", "0x903f"]).bind_onic();
    Function::new(&folder, "0000:3b:00.1", ["0x10ee", "0x913f"]);
    assert_eq!(folder.card("status").json()["driver"], "onic");
    finds(folder.card("status --card 3B:00.1"), "no_node", "port 1 of the card has no node");

    fs::remove_file(
        Function::new(&folder, "0000:af:00.0", ["0x10ee", "0x9048"]).0.join("resource2"),
    )
    .unwrap();
    let cards = folder.card("list").json()["cards"].take();
    let ports: Vec<_> = (0..3).map(|at| json!([cards[at]["card"], cards[at]["port"]])).collect();
    assert_eq!(json!(ports), json!([[ADDRESS, 0], ["0000:3b:00.1", 1], ["0000:af:00.0", 0]]));
    assert!(folder.card("list").text().contains("onic    enp59s0"));
    finds(folder.card("status"), "several_cards", "--card");
    folder.refuses(&mut folder.card("status --card ../3b:00.0"), 2, "PCI address");
}

#[test]
fn status_explains_each_way_in_which_a_card_can_be_wrong() {
    let all_ones = vec![u32::MAX; 1 << 20];
    for (offset, words, problem, explanation) in [
        (0, &all_ones[..], "all_ones", "warm reboot"),
        (0x8024, &[0], "not_opennic", "no OpenNIC shell"),
        (BOX, &[0xdead_beef], "no_plugin", "-user_plugin"),
        (BOX, &[0], "no_plugin", "stock NIC"),
        (BOX + 4, &[MAP_VERSION + 1], "other_version", "has version 3"),
        (0x8014, &[0], "link_down", "not enabled; run `dpu card up`"),
        (0x8090, &[1], "link_down", "in loopback"),
        (RX_STATUS, &[0xc0], "link_down", "RS-FEC is off here; if the peer differs"),
        (RX_STATUS, &[0x23], "link_down", "does not receive us"),
        (RX_STATUS, &[0x143], "link_down", "a fault of its own"),
    ] {
        let (folder, card) = machine();
        card.set(offset, words);
        finds(folder.card("status"), problem, explanation);
    }
    let (folder, card) = machine();
    card.bar().set_len(1 << 16).unwrap();
    finds(folder.card("status"), "not_opennic", "BAR2 has 65536 bytes");
}

#[test]
fn status_explains_lockdown_and_a_lack_of_permission() {
    let (folder, card) = machine();
    fs::create_dir_all(folder.path("sys/kernel/security")).unwrap();
    folder.write("sys/kernel/security/lockdown", "none [integrity] confidentiality\n");
    finds(folder.card("status"), "lockdown", "Secure Boot");
    folder.write("sys/kernel/security/lockdown", "[none] integrity confidentiality\n");
    assert!(folder.card("status").text().contains("03-15 09:42"));

    fs::set_permissions(card.0.join("resource2"), Permissions::from_mode(0o000)).unwrap();
    let mut status = folder.card("status");
    if fs::metadata(&card.0).unwrap().uid() == 0 {
        // Root gives up its right to ignore a file's permissions.
        status = folder.command("setpriv", "--bounding-set -dac_override --inh-caps -all");
        status.arg(env!("CARGO_BIN_EXE_dpu")).args(["card", "status", "--sysfs", "sys"]);
    }
    finds(status, "no_permission", "resource2; run this as root");
}

#[test]
fn memory_decoding_is_turned_on_only_where_no_driver_has_done_so() {
    let (folder, card) = machine();
    let enable = || fs::read_to_string(card.0.join("enable")).unwrap();
    folder.card("status").succeeds();
    assert_eq!(enable(), "0\n");
    card.write("config", [0xee, 0x10, 0x3f, 0x90, 0, 0]);
    folder.card("status").succeeds();
    assert_eq!(enable(), "1");
    card.bind_onic();
    finds(folder.card("status"), "all_ones", "warm reboot");
    folder.refuses(&mut folder.card("reset --all"), 1, "the driver `onic` is using");

    fs::remove_file(card.0.join("driver")).unwrap();
    symlink("../../drivers/vfio-pci", card.0.join("driver")).unwrap();
    finds(folder.card("status"), "held_by_driver", "vfio-pci");
}

#[test]
fn the_shell_is_not_reset_under_the_driver_of_another_port() {
    let (folder, card) = machine();
    Function::new(&folder, "0000:3b:00.1", ["0x10ee", "0x913f"]).bind_onic();
    folder.refuses(&mut folder.card("reset --all"), 1, "the driver `onic` is using");
    assert_eq!(card.get(0x004), 0);

    let other = Function::new(&folder, "0000:af:00.0", ["0x10ee", "0x903f"]);
    other.set(0x008, &[1]);
    folder.card("reset --all --card af:00.0").succeeds();
    assert_eq!(other.get(0x004), 1);
}

#[test]
fn an_agent_keeps_off_the_cmac_while_a_tool_has_either_port() {
    for address in [ADDRESS, "0000:3b:00.1"] {
        let (folder, card) = machine();
        let second = Function::new(&folder, "0000:3b:00.1", ["0x10ee", "0x913f"]);
        second.set(0xc024, &[0x301]);
        let plugin = Plugin { mtu: Mtu::B4096, has_node: true };
        second.set(BOX + PORT_STRIDE + PLUGIN.offset, &to_words(&plugin));
        let sysfs = Sysfs(folder.path("sys"));
        let open = |at: &str, role| sysfs.find(at.parse().ok()).unwrap().open(role).unwrap();

        let mut agent = open(ADDRESS, Role::Agent);
        assert!(agent.link_between_tools().unwrap().is_some());
        let _tool = open(address, Role::Tool);
        // A read of this would be an error.
        card.set(RX_STATUS, &[u32::MAX]);
        assert!(agent.link_between_tools().unwrap().is_none());
    }
}

#[test]
fn up_and_reset_write_the_registers_of_the_shell_and_give_up_in_time() {
    let (folder, card) = machine();
    for (words, block) in [("up", "the CMAC"), ("reset", "the node")] {
        let output = folder.card(words).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(message, format!("error: {block} did not come out of reset\n"));
    }
    assert_eq!([0x00c, 0x014].map(|offset| card.get(offset)), [0x10, 1]);
    card.set(0x010, &[0x10]);
    card.set(0x8014, &[0]);
    for (fec, enable, mode) in [("rs", 3, 7), ("OFF", 0, 0)] {
        assert_eq!(folder.card(&format!("up --fec {fec}")).json()["link"]["state"], "up");
        assert_eq!([0x907c, 0x9000, 0x8014, 0x800c].map(|it| card.get(it)), [enable, mode, 1, 1]);
    }
}

#[test]
fn commands_on_a_real_card_build_no_node() {
    let (folder, _card) = machine();
    folder.write("empty.toml", "builtin = []");
    folder.card("dump --config empty.toml").succeeds();
    folder.refuses(&mut folder.card("dump --config empty.toml --card sim"), 1, "accelerators");
}

#[test]
fn every_command_runs_on_the_simulated_card() {
    let folder = Folder::new();
    let run = |words: &str| folder.card(&format!("{words} --card sim"));
    let status = run("status").json();
    assert_eq!(json!([status["problem"], status["simulated"]]), json!([null, true]));
    assert_eq!(status["node"]["accelerators"][0], "aes");
    assert_eq!(run("list").json()["cards"][0]["card"], "sim");
    assert_eq!(run("reset --all").json()["reset"], "shell");
    assert_eq!(number(&run("counters").json(), "/inbound/3/frames"), 0.0);
    assert!(run("dump").text().starts_with("Nothing is stuck or has failed."));
    assert_eq!(number(&run("selftest --frames 3").json(), "/rounds/7/intact"), 3.0);
    let bench = folder.dpu("bench aes --size 64KiB --requests 2 --card sim").json();
    assert_eq!([number(&bench, "/mismatches"), number(&bench, "/bytes")], [0.0, 131_072.0]);
    folder.refuses(&mut run("up --fec off"), 1, "run `dpu card up --fec rs`");
}

#[test]
fn an_agent_shares_its_card_with_tools_and_outlives_a_reset() {
    let (folder, card) = machine();
    let network = BOX + node::NETWORK.offset;
    let agent = "agent --sysfs sys --metrics 127.0.0.1:0";
    folder.refuses(&mut folder.dpu(agent), 2, "needs --setup");
    folder.write("node.toml", "[network]\nip = '192.0.2.9'");
    let mut running = Running::start(&folder, &format!("{agent} --setup node.toml"));
    assert_eq!(folder.card("status").json()["node"]["ip"], "192.0.2.9");
    folder.card("dump").succeeds();
    let second = format!("{agent} --setup node.toml --state state --listen 127.0.0.1:0");
    for mut refused in [folder.card("selftest"), folder.dpu(&second)] {
        let message = String::from_utf8(refused.output().unwrap().stderr).unwrap();
        assert_eq!(message, "error: an agent or a self-test is using the card\n");
    }

    // The last word has the enable bit, and the first the IP address.
    card.set(network, &[0]);
    card.set(network + 8, &[0]);
    running.await_line("the node was reset");
    assert_eq!(card.get(network), 0xc000_0209);
    card.set(RX_STATUS, &[0xc0]);
    running.await_line("the link is down: the receiver finds no 100G signal");
    running.stop();
}

#[test]
fn a_card_that_awaits_a_program_is_opened_only_on_purpose() {
    let (folder, card) = machine();
    card.set(BOX + RMT_RUNNING.offset, &to_words(&Commit::HOLD));
    finds(folder.card("status"), "awaits_program", "drops every frame");
    folder.refuses(&mut folder.card("selftest"), 1, "drops every frame");

    folder.write("node.toml", "");
    let agent = "agent --sysfs sys --metrics 127.0.0.1:0 --setup node.toml";
    let mut without_a_program = folder.dpu(&format!("{agent} --state state --listen 127.0.0.1:0"));
    folder.refuses(&mut without_a_program, 1, "not in state/rmt-0000:3b:00.0.json");
    Running::start(&folder, &format!("{agent} --forget-rmt")).stop();
    assert_ne!(card.get(BOX + RMT_COMMIT.offset), 0);
}
