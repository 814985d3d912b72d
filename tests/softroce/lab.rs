//! The guest, cabled to a fresh node.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use crate::cable::Traffic;
use crate::guest::Guest;
use crate::node::{Counters, Node};

const RKEY: u32 = 0x21b;
const ADDRESS: u64 = 0x7f00_0000_1000;
pub const REGION_BYTES: u32 = 16 * 1024;

/// The first PSN of each side's requests.
#[derive(Clone, Copy)]
pub struct Psns {
    pub guest: u32,
    pub node: u32,
}

impl Psns {
    pub const ORDINARY: Self = Self { guest: 0x12_3456, node: 0xab_cdef };
}

pub struct Lab {
    pub mtu: u32,
    pub is_lossy: bool,
    /// Each program gets a new number in the same place of the node's table, so that late frames of
    /// the one before mean nothing to it.
    qp: u32,
    node: Node,
    guest: MutexGuard<'static, Option<Guest>>,
}

impl Lab {
    /// Waits for the guest to be free, and starts `dpu serve` with these flags. Gives `None` if the
    /// suite is skipped.
    pub fn open(flags: &[&str]) -> Option<Self> {
        static IS_WANTED: LazyLock<bool> = LazyLock::new(Guest::is_wanted);
        static GUEST: Mutex<Option<Guest>> = Mutex::new(None);
        if !*IS_WANTED {
            return None;
        }
        let mut guest = GUEST.lock().unwrap_or_else(PoisonError::into_inner);
        guest.take_if(|guest| guest.is_busy());
        let booted = guest.get_or_insert_with(Guest::boot);
        booted.leave_tunnel();
        let node = Node::start(flags);
        booted.cable.plug_into(&node.socket());
        Some(Self { mtu: 1024, is_lossy: false, qp: 0x12, node, guest })
    }

    pub fn guest(&mut self) -> &mut Guest {
        self.guest.as_mut().unwrap()
    }

    /// Looks at the cable's traffic, or changes how it is treated.
    pub fn traffic<T>(&mut self, look: impl FnOnce(&mut Traffic) -> T) -> T {
        look(&mut self.guest().cable.traffic.lock().unwrap())
    }

    pub fn set_up(&self, setup: &str) {
        self.node.set_up(setup);
    }

    /// Waits until a metric of a node with `--metrics` has this value.
    pub fn await_metric(&self, name: &str, value: u64) {
        self.node.await_metric(name, value);
    }

    /// Runs one check of the guest's `verbs` program.
    pub fn check(&mut self, check: &str, psns: Psns) {
        let Self { mtu, qp, .. } = *self;
        let Psns { guest, node } = psns;
        let lossy = if self.is_lossy { "--lossy" } else { "" };
        let command = format!(
            "verbs {check} --node-qp {qp:#x} --node-psn {node:#x} --psn {guest:#x} --mtu {mtu} \
             --rkey {RKEY:#x} --address {ADDRESS:#x} {lossy}"
        );
        let output = self.run_peer(&command, check.starts_with("datagram"), node);
        assert_eq!(output, format!("{check}: passed"));
    }

    /// Runs a stock ping-pong program as a client, and returns its output.
    pub fn pingpong(&mut self, command: &str) -> String {
        let (qp, psn) = (self.qp, Psns::ORDINARY.node);
        let command =
            format!("handshake {qp:#x} {psn:#x} {command} --gid-idx 1 --events 127.0.0.1");
        self.run_peer(&command, command.contains("_ud_"), psn)
    }

    fn run_peer(&mut self, command: &str, is_datagram: bool, send_psn: u32) -> String {
        let peer = self.guest().start_peer(command);
        let Self { mtu, qp, .. } = *self;
        let service = match is_datagram {
            true => "type = 'ud'\nqkey = 0x11111111",
            // Its 31 retries still outlast a guest that a busy machine holds up for three seconds.
            false if self.is_lossy => "timeout_us = 100000",
            false => "",
        };
        let region = format!(
            "[[region]]
             rkey = {RKEY}
             address = {ADDRESS}
             length = {REGION_BYTES}
             access = ['read', 'write', 'atomic']"
        );
        self.node.set_up(&format!(
            "{region}
             [[qp]]
             number = {qp}
             accelerator = 'echo'
             peer_ip = '192.0.2.2'
             peer_mac = '02:00:00:00:00:02'
             send_psn = {send_psn}
             mtu = {mtu}
             {service}
             {peer}"
        ));
        self.qp += 0x1_0000;
        if self.is_lossy {
            self.guest().resume_peer();
            self.node.set_up(&region);
        }
        self.guest().finish_peer()
    }

    /// Stops the node, which must have found nothing wrong with the form of any frame.
    pub fn close(mut self) -> Counters {
        let counters = self.node.stop();
        counters.assert_zero(&["rx_icrc_errors", "rx_length_errors", "rx_checksum_errors"]);
        counters.assert_zero(&["rx_unsupported", "rx_invalid_requests", "rx_bad_responses"]);
        counters
    }
}
