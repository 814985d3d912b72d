//! Lengths, and the checksums of IPv4, UDP and TCP, in three steps of a cycle each.

use dpu_abi::rmt::{Kind, METADATA, NETWORK, SLOTS, TRANSPORT};
use dpu_abi::wire::PROTOCOL_UDP;
use hdl_gen::prelude::*;

use super::Splice;
use crate::vector::{END_BITS, ExtentSig, Extracted, Roles, SLOT_COUNT};
use crate::words::{checksum_of, sum};

const PROTOCOL_TCP: u8 = 6;

// The numbers of some words in their headers.
pub const IPV4_LENGTH: usize = 1;
const IPV4_FRAGMENT: usize = 3;
const IPV4_PROTOCOL: usize = 4;
pub const IPV4_CHECKSUM: usize = 5;
const IPV4_ADDRESSES: [usize; 4] = [6, 7, 8, 9];
const IPV6_LENGTH: usize = 2;
pub const DESTINATION_PORT: usize = 1;
pub const UDP_LENGTH: usize = 2;
const UDP_CHECKSUM: usize = 3;
const TCP_CHECKSUM: usize = 8;
/// The words of each of the two slots that are mended.
pub const SLOT_WORDS: usize = 10;

/// A word as it was parsed, and as the stages have left it.
#[derive(Clone, Copy, Signal)]
pub struct Word {
    pub old: UInt,
    pub new: UInt,
}

impl Word {
    pub fn change(self) -> UInt {
        self.old ^ self.new
    }

    fn grown_if(self, grows: Bool, growth: UInt) -> Self {
        Self { new: grows.select(self.new + growth, self.new), ..self }
    }
}

/// What some words' changes add to a checksum.
#[derive(Clone, Copy, Signal)]
struct Change {
    sum: UInt,
    is_any: Bool,
}

impl Change {
    fn of(words: impl IntoIterator<Item = Word> + Clone) -> Self {
        Self {
            sum: sum(words.clone().into_iter().flat_map(|word| [!word.old, word.new])),
            is_any: any(words.into_iter().map(|word| word.old.ne(word.new))),
        }
    }

    fn plus(self, other: Self) -> Self {
        Self { sum: self.sum + other.sum, is_any: self.is_any | other.is_any }
    }

    /// Takes out an old word, or starts from a checksum's `field`, which comes to the same.
    fn onto(self, field: UInt) -> Self {
        Self { sum: self.sum + sum([!field]), ..self }
    }
}

/// A frame's slots, as they were parsed and as the stages have left them.
#[derive(Clone, Copy, Signal)]
pub struct Slots {
    pub old: Extracted,
    pub new: Extracted,
    pub extents: [ExtentSig; SLOT_COUNT],
}

impl Slots {
    pub fn word(self, slot: usize, word: usize) -> Word {
        let (container, low) = (SLOTS[slot].start + word / 2, 16 * (1 - word % 2));
        let half = |of: Extracted| of[container].bits(low..low + 16);
        Word { old: half(self.old), new: half(self.new) }
    }
}

/// What a splice, or a change beyond the headers, does to a frame.
#[derive(Clone, Copy, Signal)]
pub struct Damage {
    /// Whether the splice is inside IP, and whether the payload is disturbed.
    pub is_in_ip: Bool,
    pub is_disturbed: Bool,
    /// Whether the frame must be dropped.
    pub is_hopeless: Bool,
}

/// A cycle after a frame, takes its `splice` and whether it `is_resealed`, and gives the damage.
/// After two, gives `old ^ new` of every container of the slots, mended.
#[module]
pub fn mender(frames: Flow<Slots>, splice: Splice, is_resealed: Bool) -> (Damage, Extracted) {
    let (mut pipe, slots) = Pipeline::from_flow(frames);
    step!(pipe, survey = Fields::of(slots).survey());
    let (mending, damage) = survey.mend(splice, is_resealed);
    step!(pipe, mending);
    let changes = mending.changes();
    (damage, changes)
}

/// The same slots, and what the deparser takes them for.
#[derive(Clone, Copy, Signal)]
pub struct Fields {
    pub network: [Word; SLOT_WORDS],
    pub transport: [Word; SLOT_WORDS],
    /// `old ^ new` of every container; zero in a slot that is absent.
    changes: Extracted,
    pub extents: [ExtentSig; SLOT_COUNT],
    pub has_ipv4: Bool,
    has_ipv6: Bool,
    pub has_udp: Bool,
    has_tcp: Bool,
}

impl Fields {
    #[named]
    pub fn of(slots: Slots) -> Self {
        let Slots { old, new, extents } = slots;
        let words_of = |slot: usize| std::array::from_fn(|word| slots.word(slot, word));
        let mut changes = [u32::zeros(); METADATA.start];
        for (range, extent) in SLOTS.into_iter().zip(extents) {
            range.for_each(|at| changes[at] = extent.is_present.select(old[at] ^ new[at], 0));
        }
        let Roles { has_ipv4, has_ipv6, has_udp, has_tcp } = Roles::of(extents);
        Self {
            network: words_of(NETWORK),
            transport: words_of(TRANSPORT),
            changes,
            extents,
            has_ipv4,
            has_ipv6,
            has_udp,
            has_tcp,
        }
    }

    /// Whether the old IPv4 header has more fragments or an offset.
    pub fn is_fragment(self) -> Bool {
        self.network[IPV4_FRAGMENT].old.bits(..14).any()
    }

    /// The first step: all that does not depend on the splice.
    #[named]
    fn survey(self) -> Survey {
        let Self { network, transport, extents, .. } = self;
        let addresses = Change::of(IPV4_ADDRESSES.map(|word| network[word]));
        let of_ipv4 = Change::of([0, 2, IPV4_FRAGMENT, IPV4_PROTOCOL].map(|word| network[word]));
        // The word in which one protocol has its checksum is covered by the other's.
        let (udp_field, tcp_field) = (transport[UDP_CHECKSUM], transport[TCP_CHECKSUM]);
        let is_tcp = extents[TRANSPORT].kind.eq(Kind::Tcp);
        let (field, other) = is_tcp.select((tcp_field, udp_field), (udp_field, tcp_field));
        let of_transport = [
            Change::of([0, DESTINATION_PORT, 4, 5].map(|word| transport[word])),
            Change::of([transport[6], transport[7], transport[9], other]),
        ];

        let changes_payload = any((TRANSPORT + 1..SLOT_COUNT).map(|slot| {
            let is_changed = concat(self.changes[SLOTS[slot].clone()].iter().copied()).any();
            is_changed & extents[slot].at.ge(extents[TRANSPORT].at)
        }));
        let protocol = network[IPV4_PROTOCOL].old.bits(..8);
        let hides_transport = all([
            self.has_ipv4 & !self.has_udp & !self.has_tcp,
            protocol.eq(PROTOCOL_UDP) | protocol.eq(PROTOCOL_TCP),
            network[IPV4_FRAGMENT].old.bits(..13).eq(0),
        ]);
        Survey {
            fields: self,
            addresses,
            of_ipv4: of_ipv4.onto(network[IPV4_CHECKSUM].new),
            of_transport,
            field: field.new,
            changes_payload,
            hides_transport,
        }
    }
}

#[derive(Clone, Copy, Signal)]
struct Survey {
    fields: Fields,
    addresses: Change,
    /// The rest that each checksum covers, but for the length.
    of_ipv4: Change,
    of_transport: [Change; 2],
    /// The new checksum field of UDP or TCP.
    field: UInt,
    /// Whether a slot behind the transport's has changed.
    changes_payload: Bool,
    /// Whether IPv4 carries a checksum that the parser has not reached.
    hides_transport: Bool,
}

impl Survey {
    /// The second step: the lengths, and the sums.
    #[named]
    fn mend(self, splice: Splice, is_resealed: Bool) -> (Mending, Damage) {
        let Fields { mut network, mut transport, has_ipv4, has_ipv6, has_udp, has_tcp, .. } =
            self.fields;
        let is_inside = |slot: usize| splice.at.gt(self.fields.extents[slot].at.widen(END_BITS));
        let (is_in_ip, is_in_transport) = (is_inside(NETWORK), is_inside(TRANSPORT));
        let growth = (splice.pushed.widen(16) - splice.popped.widen(16)) << 1;
        network[IPV4_LENGTH] = network[IPV4_LENGTH].grown_if(has_ipv4 & is_in_ip, growth);
        network[IPV6_LENGTH] = network[IPV6_LENGTH].grown_if(has_ipv6 & is_in_ip, growth);
        let ipv4 = self.of_ipv4.plus(self.addresses).onto(network[IPV4_LENGTH].old);

        // If UDP's length grows, its checksum becomes 0. So the sum need not wait for that.
        let pseudo_header = has_ipv4.select(self.addresses, self.addresses.zeroed());
        let parts = [pseudo_header, self.of_transport[0], self.of_transport[1]];
        let covered = parts.into_iter().fold(Change::of([transport[UDP_LENGTH]]), Change::plus);
        transport[UDP_LENGTH] = transport[UDP_LENGTH].grown_if(has_udp & is_in_transport, growth);

        let is_disturbed = (has_udp | has_tcp) & (is_in_transport | self.changes_payload);
        let is_hopeless = any([
            has_ipv4 & is_in_ip & self.fields.is_fragment(),
            self.hides_transport & self.addresses.is_any,
            is_disturbed & (has_tcp | has_ipv6),
        ]);
        let mending = Mending {
            fields: Fields { network, transport, ..self.fields },
            ipv4,
            transport: covered.onto(self.field),
            drops_udp_checksum: is_resealed | is_disturbed | self.field.eq(0),
        };
        (mending, Damage { is_in_ip, is_disturbed, is_hopeless })
    }
}

#[derive(Clone, Copy, Signal)]
struct Mending {
    /// With their lengths mended.
    fields: Fields,
    /// All but the new length.
    ipv4: Change,
    transport: Change,
    drops_udp_checksum: Bool,
}

impl Mending {
    /// The third step: the checksums.
    #[named]
    fn changes(self) -> Extracted {
        let Fields { mut network, mut transport, mut changes, extents, .. } = self.fields;
        let mend = |word: &mut Word, condition: Bool, value: UInt| {
            word.new = condition.select(value, word.new);
        };
        let length = network[IPV4_LENGTH];
        let ipv4 = self.ipv4.plus(Change { sum: sum([length.new]), is_any: length.change().any() });
        let (of_ipv4, of_transport) = (checksum_of(ipv4.sum), checksum_of(self.transport.sum));
        let (has_udp, is_changed) = (self.fields.has_udp, self.transport.is_any);
        mend(&mut network[IPV4_CHECKSUM], self.fields.has_ipv4 & ipv4.is_any, of_ipv4);
        mend(&mut transport[TCP_CHECKSUM], self.fields.has_tcp & is_changed, of_transport);
        let of_udp = of_transport.eq(0).select(u16::MAX, of_transport);
        mend(&mut transport[UDP_CHECKSUM], has_udp & is_changed, of_udp);
        mend(&mut transport[UDP_CHECKSUM], has_udp & self.drops_udp_checksum, u16::zeros());

        for (slot, words) in [(NETWORK, network), (TRANSPORT, transport)] {
            for (container, pair) in changes[SLOTS[slot].clone()].iter_mut().zip(words.chunks(2)) {
                let change = concat([pair[1].change(), pair[0].change()]);
                *container = extents[slot].is_present.select(change, 0);
            }
        }
        changes
    }
}
