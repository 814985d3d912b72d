//! `dpu agent --registers`, with a plain file for the node's registers.

use std::fs::File;
use std::os::unix::fs::FileExt;

use dpu_abi::registers::{ID, MAGIC, MAP_BYTES, MAP_VERSION, NETWORK, READY, SIZES};
use dpu_abi::rmt::{Commit, RMT_RUNNING, RMT_SIZES, RmtSizes};
use dpu_abi::sizes::Sizes;
use hdl_gen::regmap::to_words;

use crate::agent::Running;
use crate::{Folder, Run};

const AGENT: &str = "agent --metrics 127.0.0.1:0 --setup setup.toml --registers";
const ADDRESS: u32 = 0xc000_0209;

/// The file `uio0`, which reads like a node after its reset.
struct Window(File);

impl Window {
    fn new(folder: &Folder) -> Self {
        folder.write("setup.toml", "[network]\nip = '192.0.2.9'");
        let window = Self(File::create_new(folder.path("uio0")).unwrap());
        window.0.set_len(MAP_BYTES.into()).unwrap();
        window.set(ID.offset, &[MAGIC, MAP_VERSION]);
        window.set(READY.offset, &[1]);
        window.set(SIZES.offset, &to_words(&Sizes::DEFAULT));
        window.set(RMT_SIZES.offset, &to_words(&RmtSizes::DEFAULT));
        window
    }

    fn set(&self, offset: u32, words: &[u32]) {
        let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        self.0.write_all_at(&bytes, offset.into()).unwrap();
    }

    /// The last word has the enable bit, and the first the IP address.
    fn reset(&self) {
        self.set(NETWORK.offset, &[0; 3]);
    }

    fn get(&self, offset: u32) -> u32 {
        let mut bytes = [0; 4];
        self.0.read_exact_at(&mut bytes, offset.into()).unwrap();
        u32::from_le_bytes(bytes)
    }
}

fn refuses(folder: &Folder, words: &str, status: i32, message: &str) {
    let words = format!("{AGENT} {words} --state state --listen 127.0.0.1:0");
    let output = folder.dpu(&words).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(status) && said.contains(message), "{said}");
}

#[test]
fn an_agent_has_its_node_alone_and_outlives_a_reset_but_not_the_node() {
    let folder = Folder::new();
    let window = Window::new(&folder);
    let mut running = Running::start(&folder, &format!("{AGENT} uio0"));
    assert_eq!(window.get(NETWORK.offset), ADDRESS);
    refuses(&folder, "uio0", 1, "--registers uio0: another agent is using it");

    window.reset();
    running.await_line("the node was reset");
    assert_eq!(window.get(NETWORK.offset), ADDRESS);
    window.set(ID.offset, &[u32::MAX]);
    running.await_line("the agent has lost its node");
}

#[test]
fn a_node_that_awaits_a_program_gets_the_one_that_is_kept() {
    let folder = Folder::new();
    let window = Window::new(&folder);
    window.set(RMT_RUNNING.offset, &to_words(&Commit::HOLD));
    refuses(&folder, "uio0", 1, "not in state/rmt-registers-");

    folder.write("rmt.toml", include_str!("../../examples/rmt/firewall.toml"));
    let mut running = Running::start(&folder, &format!("{AGENT} uio0 --rmt rmt.toml"));
    folder.dpu("rmt add blocked ipv4.src=192.0.2.66 --do drop --state state").succeeds();
    running.stop();
    window.reset();
    let mut running = Running::start(&folder, &format!("{AGENT} uio0"));
    assert!(folder.dpu("rmt list --state state").text().contains("192.0.2.66"));
    running.stop();
}

#[test]
fn a_file_that_is_no_node_is_refused_and_left_as_it_is() {
    let folder = Folder::new();
    let (_window, other) = (Window::new(&folder), vec![7; MAP_BYTES as usize]);
    folder.write("short", [0; 4096]);
    folder.write("other", &other);
    refuses(&folder, "absent", 1, "--registers absent: No such file");
    refuses(&folder, "short", 1, "it has 4096 bytes, and a node's registers take 1048576");
    refuses(&folder, "other", 1, "its ID register reads 0x07070707");
    refuses(&folder, "uio0 --card sim", 2, "cannot be used with");
    assert!(folder.read("other") == other);
}
