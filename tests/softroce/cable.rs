//! The cable between the guest and a node. It notes RoCEv2 packets, and can lose chosen ones.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

const MANAGEMENT_QP: u32 = 1;
/// Where a frame has the low byte of its management datagram's attribute.
const MAD_ATTRIBUTE: usize = 79;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sender {
    Guest,
    Node,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Packet {
    pub sender: Sender,
    pub opcode: u8,
    pub qp: u32,
    pub psn: u32,
}

impl Packet {
    /// Reads the BTH of an untagged IPv4 frame for UDP port 4791.
    fn parse(sender: Sender, frame: &[u8]) -> Option<Self> {
        let bth = frame.get(42..54)?;
        let is_roce = frame[12..14] == [8, 0] && frame[23] == 17 && frame[36..38] == [0x12, 0xb7];
        let field = |at: usize| u32::from_be_bytes([0, bth[at], bth[at + 1], bth[at + 2]]);
        is_roce.then(|| Self { sender, opcode: bth[0], qp: field(5), psn: field(9) })
    }
}

/// What has crossed the cable since its node was plugged in.
#[derive(Default)]
pub struct Traffic {
    /// Loses the first packet of each opcode from each side, and every so many after it. The same
    /// packet is never lost twice, so a correct peer always gets through.
    pub loses_one_in: Option<usize>,
    /// Loses all RoCEv2 frames of this side that have more than so many bytes.
    pub longest: Option<(Sender, usize)>,
    pub seen: BTreeSet<Packet>,
    pub lost: BTreeSet<Packet>,
    /// How many messages of the connection manager each side has sent, by their attribute; and how
    /// many more of each are to be lost.
    pub mads: BTreeMap<(Sender, u8), usize>,
    pub mads_to_lose: BTreeMap<(Sender, u8), usize>,
    /// Delivers those that it does not lose twice.
    pub repeats_mads: bool,
    counts: BTreeMap<(Sender, u8), usize>,
}

impl Traffic {
    /// How many times a frame is delivered.
    fn copies(&mut self, sender: Sender, frame: &[u8]) -> usize {
        match Packet::parse(sender, frame) {
            Some(Packet { qp: MANAGEMENT_QP, .. }) => {
                let kind = (sender, frame[MAD_ATTRIBUTE]);
                *self.mads.entry(kind).or_default() += 1;
                match self.mads_to_lose.get_mut(&kind) {
                    Some(left @ 1..) => {
                        *left -= 1;
                        0
                    }
                    _ => 1 + usize::from(self.repeats_mads),
                }
            }
            packet => packet.is_none_or(|packet| self.carries(packet, frame.len())).into(),
        }
    }

    fn carries(&mut self, packet: Packet, bytes: usize) -> bool {
        if self.longest.is_some_and(|(sender, longest)| sender == packet.sender && bytes > longest)
        {
            return false;
        }
        if !self.seen.insert(packet) {
            return true;
        }
        let count = self.counts.entry((packet.sender, packet.opcode)).or_default();
        let is_lost = self.loses_one_in.is_some_and(|period| count.is_multiple_of(period));
        *count += 1;
        self.lost.extend(is_lost.then_some(packet));
        !is_lost
    }
}

pub struct Cable {
    pub traffic: Arc<Mutex<Traffic>>,
    guest: UnixStream,
    node: Arc<Mutex<Option<UnixStream>>>,
    from_node: Option<JoinHandle<()>>,
}

impl Cable {
    pub fn new(guest: UnixStream) -> Self {
        let cable = Self { guest, traffic: Arc::default(), node: Arc::default(), from_node: None };
        let node = cable.node.clone();
        cable.relay(Sender::Guest, &cable.guest, move |bytes| {
            // What the guest sends while no node listens is lost, as on a real cable.
            let _ = node.lock().unwrap().as_ref().map(|mut node| node.write_all(bytes));
        });
        cable
    }

    /// Moves its far end to the node that listens on `socket`.
    pub fn plug_into(&mut self, socket: &Path) {
        let node = UnixStream::connect(socket).unwrap();
        if let Some(former) = self.node.lock().unwrap().replace(node.try_clone().unwrap()) {
            let _ = former.shutdown(Shutdown::Both);
        }
        if let Some(former) = self.from_node.take() {
            former.join().unwrap();
        }
        *self.traffic.lock().unwrap() = Traffic::default();
        let guest = self.guest.try_clone().unwrap();
        let deliver = move |bytes: &[u8]| drop((&guest).write_all(bytes));
        self.from_node = Some(self.relay(Sender::Node, &node, deliver));
    }

    fn relay(
        &self,
        sender: Sender,
        source: &UnixStream,
        deliver: impl Fn(&[u8]) + Send + 'static,
    ) -> JoinHandle<()> {
        let (source, traffic) = (source.try_clone().unwrap(), self.traffic.clone());
        thread::spawn(move || {
            while let Ok(bytes) = read_with_length(&source) {
                let copies = traffic.lock().unwrap().copies(sender, &bytes[4..]);
                (0..copies).for_each(|_| deliver(&bytes));
            }
        })
    }
}

/// One frame, after the four bytes that give its length.
fn read_with_length(mut source: &UnixStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    source.read_exact(&mut length)?;
    let mut bytes = length.to_vec();
    bytes.resize(4 + u32::from_be_bytes(length) as usize, 0);
    source.read_exact(&mut bytes[4..]).map(|()| bytes)
}
