//! Capture files for `dpu replay`, written and read without the library that it uses.

use std::time::Duration;

use dpu_sim::wire::{Body, Frame, Host, Packet};

use super::*;

pub const CAPTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/sim/tests/captures");

pub type Timed = (Duration, Vec<u8>);

/// How a classic pcap is written.
#[derive(Clone, Copy)]
pub struct Layout {
    pub is_big_endian: bool,
    pub has_nanoseconds: bool,
    pub link_type: u32,
}

impl Layout {
    pub const USUAL: Self = Self { is_big_endian: false, has_nanoseconds: true, link_type: 1 };

    pub fn words(self, words: &[u32]) -> Vec<u8> {
        let bytes = if self.is_big_endian { u32::to_be_bytes } else { u32::to_le_bytes };
        words.iter().copied().flat_map(bytes).collect()
    }

    /// The word that holds these two halves, in this order.
    pub fn halves(self, first: u32, second: u32) -> u32 {
        if self.is_big_endian { first << 16 | second } else { second << 16 | first }
    }

    pub fn write(self, frames: &[Timed]) -> Vec<u8> {
        let (magic, unit) = if self.has_nanoseconds { (0xa1b23c4d, 1) } else { (0xa1b2c3d4, 1000) };
        let mut file = self.words(&[magic, self.halves(2, 4), 0, 0, 65535, self.link_type]);
        for (time, frame) in frames {
            let (seconds, length) = (time.as_secs() as u32, frame.len() as u32);
            file.extend(self.words(&[seconds, time.subsec_nanos() / unit, length, length]));
            file.extend(frame);
        }
        file
    }
}

/// The frames of a classic pcap.
pub fn read(file: &[u8]) -> Vec<Timed> {
    let from_bytes = if file[0] == 0xa1 { u32::from_be_bytes } else { u32::from_le_bytes };
    let word = |at: usize| from_bytes(file[at..at + 4].try_into().unwrap());
    let unit = if word(0) == 0xa1b23c4d { 1 } else { 1000 };
    let (mut frames, mut at) = (Vec::new(), 24);
    while at < file.len() {
        let end = at + 16 + word(at + 8) as usize;
        let time = Duration::new(word(at).into(), word(at + 4) * unit);
        frames.push((time, file[at + 16..end].to_vec()));
        at = end;
    }
    frames
}

pub fn untimed(frames: Vec<Timed>) -> Vec<Vec<u8>> {
    frames.into_iter().map(|(_, frame)| frame).collect()
}

pub fn spaced(gap: Duration, frames: impl IntoIterator<Item = Vec<u8>>) -> Vec<Timed> {
    (0..).map(|index| gap * index).zip(frames).collect()
}

/// The frames of one of the Soft-RoCE captures.
pub fn capture(name: &str) -> Vec<Vec<u8>> {
    untimed(read(&fs::read(format!("{CAPTURES}/{name}.pcap")).unwrap()))
}

pub fn roce(frame: &[u8]) -> Option<Packet<'_>> {
    match Frame::parse(frame).unwrap().body {
        Body::Roce(_, packet) => Some(packet),
        _ => None,
    }
}

pub fn mac_text(host: Host) -> String {
    host.mac.map(|byte| format!("{byte:02x}")).join(":")
}

pub fn network_table(node: Host) -> String {
    format!("[network]\nmac = '{}'\nip = '{}'\n", mac_text(node), node.ip)
}

/// A `[[qp]]` whose peer has the same number, ready for more keys.
pub fn qp_table(number: u32, peer: Host) -> String {
    let (ip, mac) = (peer.ip, mac_text(peer));
    format!("[[qp]]\nnumber = {number}\npeer_qp = {number}\npeer_ip = '{ip}'\npeer_mac = '{mac}'\n")
}

/// A `[[region]]` with every right, ready for more keys.
pub fn region_table(rkey: u32, address: u64, length: u64) -> String {
    let access = "access = ['read', 'write', 'atomic']";
    format!("[[region]]\nrkey = {rkey}\naddress = {address}\nlength = {length}\n{access}\n")
}

pub struct Replayed {
    pub report: Value,
    pub to_wire: Vec<Timed>,
    pub to_host: Vec<Timed>,
}

impl Replayed {
    pub fn new(setup: &str, from_wire: &[Timed], from_host: &[Timed]) -> Self {
        let folder = Folder::new();
        folder.write("setup.toml", setup);
        folder.write("wire", Layout::USUAL.write(from_wire));
        folder.write("host", Layout::USUAL.write(from_host));
        Self::run(&folder, "--setup setup.toml --from-wire wire --from-host host")
    }

    pub fn run(folder: &Folder, inputs: &str) -> Self {
        let words = format!("replay {inputs} --to-wire to-wire --to-host to-host");
        let report = folder.dpu(&words).json();
        let [to_wire, to_host] = ["to-wire", "to-host"].map(|name| read(&folder.read(name)));
        Self { report, to_wire, to_host }
    }

    #[track_caller]
    pub fn count(&self, counter: &str) -> usize {
        number(&self.report, &format!("/counters/{counter}")) as usize
    }
}
