//! The parser.

use dpu_abi::crc32;
use dpu_abi::rmt::*;

use crate::Pipeline;
use crate::image::blank;

pub type Vector = [u32; CONTAINERS];

/// A header in a frame, with its place in bytes.
#[derive(Clone, Copy)]
pub struct Found {
    pub header: usize,
    pub start: usize,
    pub end: usize,
}

/// Where a slot that is present starts, in bytes, and the kind of its header.
#[derive(Clone, Copy)]
pub struct Filled {
    pub start: usize,
    pub kind: Kind,
}

#[derive(Default)]
pub struct Parsed {
    pub found: Vec<Found>,
    pub set: u16,
    pub slots: [Option<Filled>; SLOTS.len()],
    pub vector: Vector,
}

pub fn has(set: u16, header: usize) -> bool {
    set >> header & 1 == 1
}

impl Parsed {
    pub fn new(pipeline: &Pipeline, depth: u8, frame: &[u8]) -> Self {
        let window = &frame[..frame.len().min(WINDOW_BYTES)];
        let mut parsed = Self::default();
        let mut next = Some((0, 0));
        for _ in 0..depth {
            let Some((header, start)) = next else { break };
            let is_last = parsed.found.len() + 1 == usize::from(depth);
            next = parsed.visit(pipeline, window, header, start).filter(|_| !is_last);
            if next.take_if(|(header, _)| *header == MALFORMED).is_some() {
                parsed.set |= 1 << MALFORMED;
            }
        }
        for (slot, containers) in parsed.slots.iter().zip(SLOTS) {
            let Some(slot) = slot else { continue };
            for (at, container) in (slot.start..).step_by(4).zip(containers) {
                parsed.vector[container] = four_bytes(window, at);
            }
        }
        parsed
    }

    /// The slot of the frame's IPv4 or IPv6.
    pub fn network(&self) -> Option<Filled> {
        self.slots[NETWORK].filter(|it| matches!(it.kind, Kind::Ipv4 | Kind::Ipv6))
    }

    /// The slot of the UDP or TCP in that.
    pub fn transport(&self) -> Option<Filled> {
        let network = self.network()?;
        self.slots[TRANSPORT]
            .filter(|it| matches!(it.kind, Kind::Udp | Kind::Tcp) && it.start > network.start)
    }

    pub fn flow_hash(&self) -> u32 {
        let is_ipv6 = |slot: usize| self.slots[slot].is_some_and(|it| it.kind == Kind::Ipv6);
        let whole = |container: usize| (container, u32::MAX);
        let (mut parts, mut is_fragment) = (Vec::new(), false);
        if is_ipv6(NETWORK) {
            parts.extend([(0, 0xf_ffff), (1, 0xff00), whole(2), whole(3), whole(4)]);
            for (slot, _, count) in IPV6_REST.into_iter().filter(|it| is_ipv6(it.0)) {
                parts.extend(SLOTS[slot].clone().take(count).map(whole));
            }
        } else if self.network().is_some() {
            parts.extend([(2, 0xff_0000), whole(3), whole(4)]);
            is_fragment = self.vector[1] & 0x3fff != 0;
        }
        parts.extend(
            self.transport().filter(|_| !is_fragment).map(|_| whole(SLOTS[TRANSPORT].start)),
        );
        let turned =
            |(at, mask): (usize, u32)| (self.vector[at] & mask).rotate_left(flow_turn(at) as u32);
        crc32::advanced(parts.into_iter().map(turned).fold(0, |flow, it| flow ^ it), 32)
    }

    /// Gives the header that follows, and where it starts.
    fn visit(
        &mut self,
        pipeline: &Pipeline,
        window: &[u8],
        number: usize,
        start: usize,
    ) -> Option<(usize, usize)> {
        let header: Header = pipeline.headers.get(number).copied().unwrap_or_else(blank);
        let byte = four_bytes(window, start).to_be_bytes()[header.length_in_second_byte as usize];
        let words = header.base_words.get() as usize
            + (usize::from(byte & header.length_mask) << header.length_shift.get());
        let end = start + 2 * words;
        let least_end = start + 2 * header.least_words.get() as usize;
        let runs_on =
            header.may_run_on && window.len() == WINDOW_BYTES && least_end <= WINDOW_BYTES;
        let is_whole =
            end >= least_end && if runs_on { end < LONG_BYTES } else { end <= window.len() };

        for (filled, slot) in self.slots.iter_mut().zip(pipeline.slots) {
            if let Some(extract) =
                [slot.first, slot.second].iter().find(|it| has(it.headers, number))
            {
                let start = start + 2 * extract.at.get() as usize;
                let is_present = is_whole && start < WINDOW_BYTES;
                *filled = is_present.then_some(Filled { start, kind: header.kind });
            }
        }
        if !is_whole {
            self.set |= 1 << MALFORMED;
            return None;
        }
        self.set |= 1 << number;
        self.found.push(Found { header: number, start, end });
        let key = four_bytes(window, start + 2 * header.key_at.get() as usize);
        let matches = |rule: &&Rule| has(rule.from, number) && (key ^ rule.value) & rule.mask == 0;
        pipeline.rules.iter().find(matches).map(|rule| (rule.next.get() as usize, end))
    }
}

fn four_bytes(window: &[u8], at: usize) -> u32 {
    u32::from_be_bytes(std::array::from_fn(|byte| window.get(at + byte).copied().unwrap_or(0)))
}
