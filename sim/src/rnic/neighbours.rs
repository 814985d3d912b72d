//! Address resolution.

use std::collections::{BTreeMap, VecDeque};
use std::net::Ipv4Addr;

use crate::time::Picos;
use crate::wire::{Arp, ArpOperation, Frame, Host, Mac};

/// The wait after the first request. It doubles with each, so a search lasts about 41 ms.
const FIRST_WAIT: Picos = Picos::from_nanos(10_000);
const MAX_REQUESTS: u32 = 12;

/// The ARP cache of one port, and the ARP frames that it has to send.
pub(super) struct Neighbours {
    host: Host,
    table: BTreeMap<Ipv4Addr, Entry>,
    outbox: VecDeque<Frame<'static>>,
}

enum Entry {
    Searching { requests: u32, deadline: Picos },
    Known(Mac),
    Unreachable,
}

impl Neighbours {
    pub fn new(host: Host) -> Self {
        Self { host, table: BTreeMap::new(), outbox: VecDeque::new() }
    }

    /// The port that has `ip`. If that is unknown, a search is under way when this returns.
    pub fn resolve(&mut self, ip: Ipv4Addr, now: Picos) -> Option<Host> {
        match self.table.get(&ip) {
            Some(&Entry::Known(mac)) => return Some(Host { mac, ip }),
            Some(Entry::Searching { .. }) => {}
            Some(Entry::Unreachable) | None => {
                self.table.insert(ip, Entry::Searching { requests: 0, deadline: now });
            }
        }
        None
    }

    /// Handles a message for this port, and tells whether it revealed an address that was wanted.
    pub fn receive(&mut self, arp: &Arp) -> bool {
        if arp.operation == ArpOperation::Request {
            self.outbox.push_back(Frame::arp_reply(self.host, arp.sender));
        }
        self.table.get_mut(&arp.sender.ip).is_some_and(|entry| {
            !matches!(std::mem::replace(entry, Entry::Known(arp.sender.mac)), Entry::Known(_))
        })
    }

    /// Asks again where an answer is overdue, and returns the addresses that it gives up on.
    pub fn retry(&mut self, now: Picos) -> Vec<Ipv4Addr> {
        let mut unreachable = Vec::new();
        for (&ip, entry) in &mut self.table {
            match entry {
                Entry::Searching { deadline, .. } if now < *deadline => {}
                Entry::Searching { requests: MAX_REQUESTS, .. } => {
                    *entry = Entry::Unreachable;
                    unreachable.push(ip);
                }
                Entry::Searching { requests, deadline } => {
                    self.outbox.push_back(Frame::arp_request(self.host, ip));
                    *deadline = now + FIRST_WAIT * (1 << *requests);
                    *requests += 1;
                }
                Entry::Known(_) | Entry::Unreachable => {}
            }
        }
        unreachable
    }

    pub fn next_deadline(&self) -> Option<Picos> {
        let deadline = |entry: &Entry| match entry {
            Entry::Searching { deadline, .. } => Some(*deadline),
            Entry::Known(_) | Entry::Unreachable => None,
        };
        self.table.values().filter_map(deadline).min()
    }

    pub fn has_frame(&self) -> bool {
        !self.outbox.is_empty()
    }

    pub fn next_frame(&mut self) -> Option<Vec<u8>> {
        self.outbox.pop_front().map(|frame| frame.to_bytes())
    }
}
