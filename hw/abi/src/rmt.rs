//! The match-action pipeline: the machine that programs are compiled for, and its registers.
//!
//! ```text
//! wire ─► ingress ─► engine, host or wire        engine, host or wire ─► egress ─► wire
//!
//! each:   parser ─► header vector ─► stage ─► … ─► stage ─► deparser
//! ```
//!
//! A *word* is 2 bytes, and all headers are whole words. A *container* is 4 bytes, read as a
//! big-endian number. A *set* of headers has bit `h` for header `h`.
//!
//! # Parser
//!
//! The parser sees a frame's first [`WINDOW_BYTES`]. Bytes beyond them or the frame read as zero. It
//! starts with header 0 at word 0, and visits at most [`Shape::depth`] headers. For each:
//!
//! 1. The [`Slot`]s that name the header now belong to it, whoever had them before.
//! 2. If it is shorter than [`Header::least_words`], or ends beyond the frame or the window, its
//!    slots become absent, [`MALFORMED`] joins the frame's set, and parsing ends. But one that
//!    [`Header::may_run_on`] can end anywhere before byte [`LONG_BYTES`], if the frame fills the
//!    window and the header's least words lie within it.
//! 3. Otherwise it is *parsed*, and joins the set. If it is the last that `depth` allows, parsing
//!    ends.
//! 4. The first [`Rule`] that matches names the header that follows. If none does, parsing ends. If
//!    it names [`MALFORMED`], that joins the set and parsing ends.
//!
//! # Header vector
//!
//! The vector is [`CONTAINERS`] containers: those of the [`SLOTS`], and then [`METADATA`], which
//! starts as zero. A slot that belongs to no header, or would start beyond the window, is absent. It
//! starts as zero too, and can be changed like metadata.
//!
//! The frame's *flow* is the XOR of these containers as parsed, each [turned](flow_turn) by its number:
//!
//! - with IPv4 (see the deparser's roles), its protocol and its addresses;
//! - with IPv6, all of its slot but the version, the traffic class, the length and the hop limit, and
//!   the containers of [`IPV6_REST`] whose slot is present and of [`Kind::Ipv6`];
//! - with UDP or TCP, the ports, unless IPv4's header is a fragment's.
//!
//! # Stages
//!
//! A stage builds a [`Key`] as its [`Stage`] says, and takes the first of these that is valid and
//! matches: its exact entry in way 0, that in way 1, its ternary entries from the lowest up, and its
//! default. It counts a hit for that entry and runs its [`Action`]. Every stage sees every frame,
//! even one that an earlier stage has sent to [`Destination::Drop`].
//!
//! # Deparser
//!
//! *Old* is the vector as parsed, and *new* as the last stage left it. A frame for
//! [`Destination::Drop`] is dropped. For the others:
//!
//! 1. **The splice.** If any parsed header is in the union of the actions' `pop` sets, the words from
//!    the start of the first such header to the end of the last are removed, and `at` is where they
//!    began. Otherwise `at` is the end of the last parsed header in `push_after`, or 0 if there is
//!    none. The [`Template`], if any, goes in at `at`. The frame is *spliced* if it pops or pushes,
//!    and `growth` is the bytes pushed less the bytes popped.
//! 2. **Roles.** The frame has *IPv4* or *IPv6* if slot [`NETWORK`] is present and its header is of
//!    that [`Kind`]. It has *UDP* or *TCP* likewise by slot [`TRANSPORT`], but only if it has IPv4 or
//!    IPv6 and that slot starts later than [`NETWORK`]. A splice is *inside* a slot's header if `at`
//!    is beyond the slot's start. The payload is *disturbed* if the frame has UDP or TCP, and the
//!    splice is inside it or a later-numbered slot that is present and starts no earlier has changed.
//! 3. **Lengths.** `growth` is added, modulo 2¹⁶, to the new length field of IPv4, IPv6 and UDP if the
//!    splice is inside them.
//! 4. **The ICRC.** A frame is *RoCE* if it has UDP, and the old or the new destination port is 4791.
//!    It is *resealed* if it is RoCE and a bit that the ICRC covers differs between old and new: any
//!    of [`TRANSPORT`] but bytes 6, 7 and 12, and with IPv4 any of [`NETWORK`] but bytes 1, 8, 10 and
//!    11. The four bytes that end the datagram, by its old UDP length, are then XORed with the change
//!    that this makes to the ICRC, as far as the frame has them. So a wrong ICRC stays as wrong.
//! 5. **Checksums** are mended as in RFC 1624, so wrong ones stay wrong too. If any covered word
//!    differs, the new field `c` becomes `!(!c + Σ(!old + new))` in ones'-complement arithmetic, which
//!    is never 0xffff. IPv4's covers the other 9 words of its slot. UDP's and TCP's cover the other 9
//!    of theirs, and IPv4's addresses. A UDP checksum of 0 stays 0, and a result of 0 becomes 0xffff.
//!    If the frame is resealed or its payload disturbed, its UDP checksum becomes 0.
//! 6. **Inner packets.** Slot [`INNER`] may hold a tunnel's IPv4 header, [`Kind::InnerIpv4`], or the one
//!    that an ICMP error quotes, [`Kind::QuotedIpv4`]. Its checksum is mended likewise, over the words
//!    that its kind lists. For a quote, so is word 3 of slot [`QUOTED_TRANSPORT`], as a checksum of UDP or
//!    TCP by its kind, and word 1 of slot [`QUOTING`] by the opposite. That needs both slots present, the
//!    latter of [`Kind::Icmp`], and the old IPv4 length to reach the end of the quoted UDP or TCP header.
//!    A UDP checksum of 0 leaves both as they are.
//! 7. Each present slot's `old ^ new` is XORed into the frame, as far as the frame and the window
//!    reach. Then the splice is made. A frame that has popped and is now shorter than 60 bytes is
//!    padded with zeros.
//!
//! A frame that cannot be mended is dropped and counted instead. That is one
//!
//! - that is spliced, with `at` and the template together longer than [`FRONT_BYTES`];
//! - that ends before the headers that it pops do;
//! - that has IPv4, if an action [`Action::verifies`] it and the old header is not *sound*. A sound one
//!   has version 4, a source that is not [martian](crate::wire::is_martian), and a right checksum if it
//!   has no options. Its length reaches the splice's end, and agrees with that of UDP, if any;
//! - with a splice inside IPv4, if the old header is a fragment's (more fragments, or an offset);
//! - whose IPv4 addresses have changed, and whose old header says TCP or UDP at fragment offset 0,
//!   but which has neither;
//! - whose payload is disturbed, if it has TCP or IPv6;
//! - that is RoCE, with a disturbed payload or a splice inside its IP header;
//! - that is resealed, unless it has IPv4 and is no fragment, [`TRANSPORT`] starts 10 words after
//!   [`NETWORK`], and the old UDP length is the old IPv4 length less 20, a multiple of 4, at least 24
//!   and below 16,384.
//!
//! # Loading
//!
//! The node holds two programs: the running one, and a spare that no frame sees. To load one, give
//! [`RMT_CLEAR`]; write every rule and slot of each direction that is to be enabled, and the headers,
//! stages, actions, templates and entries that it uses; then give [`RMT_COMMIT`]. Each frame sees
//! one program, whole. Only entries can be written to the running program, and doing so spoils the
//! spare. Nothing can be read back but hits. A write to a place that the node lacks does nothing.
//!
//! # Resets
//!
//! A reset removes the program, but one bit remembers that there was one. The pipeline then *holds*:
//! it drops and counts every frame in both directions, until the next [`RMT_COMMIT`]. Only a commit
//! that enables nothing, or configuring the FPGA, clears that bit. A commit does nothing unless
//! [`RMT_CLEAR`] has been given since the reset, so a load that a reset has cut in two never runs.

use hdl_gen::prelude::*;
use hdl_gen::regmap::{Command, Ro};

use crate::crc32;

/// How much of a frame the parser sees.
pub const WINDOW_BYTES: usize = 128;
/// A header that runs on beyond the window ends before this byte.
pub const LONG_BYTES: usize = 512;
/// A pushed header, and all that comes before it, fit in this many bytes.
pub const FRONT_BYTES: usize = 64;
/// The headers of each direction, numbered from 0.
pub const HEADERS: usize = 15;
/// The number that stands for a header which is cut short or refused.
pub const MALFORMED: usize = HEADERS;
/// The parser's rules in each direction.
pub const RULES: usize = 16;
/// The containers of each slot.
pub const SLOTS: [std::ops::Range<usize>; 5] = [0..5, 5..10, 10..14, 14..16, 16..18];
/// The slot in which the deparser looks for an IP header.
pub const NETWORK: usize = 0;
/// The slot in which it looks for UDP or TCP. After UDP it has room for 12 bytes of the next header.
pub const TRANSPORT: usize = 1;
/// The slot in which it looks for an IPv4 header that a tunnel carries or an ICMP error quotes.
pub const INNER: usize = 2;
/// The slots of the quoted UDP header, or of the quoted TCP header from word 5, and of ICMP's own.
pub const QUOTED_TRANSPORT: usize = 3;
pub const QUOTING: usize = 4;
/// Where the flow finds the addresses' bytes that IPv6's own slot has no room for: a slot, the word of
/// the header at which it starts, and how many of its containers count.
pub const IPV6_REST: [(usize, usize, usize); 2] = [(2, 12, 4), (4, 10, 1)];
/// The containers that are no part of the frame. They also fill in a [`Template`].
pub const METADATA: std::ops::Range<usize> = 18..22;
pub const CONTAINERS: usize = METADATA.end;
/// As the source of a [`Transfer`]: the [`Key::hash`] of this stage's key.
pub const HASH: usize = CONTAINERS;
/// As the source of a [`Transfer`]: the frame's flow, as a CRC-32's register 32 zero bits later.
pub const FLOW_HASH: usize = HASH + 1;
/// The actions of each stage.
pub const ACTIONS: usize = 16;
/// The templates of each direction.
pub const TEMPLATES: usize = 16;
/// The places in which a key's exact entry may be.
pub const WAYS: usize = 2;
/// Hit counters wrap at this width.
pub const HIT_BITS: usize = 48;

/// The bits by which a container is rotated left on its way into the flow. Addresses and ports mostly
/// differ in their low bits, and those must not cancel.
pub const fn flow_turn(container: usize) -> usize {
    5 * container % 32
}

hdl_gen::registers! {
    /// The sizes of the match-action pipeline. All zero if the node has none.
    pub const RMT_SIZES: Ro<RmtSizes> = Ro::at(0x1_0000);
    /// What the latest `RMT_COMMIT` was given. After a reset all but `holds` is zero.
    pub const RMT_RUNNING: Ro<Commit> = Ro::at(0x1_0020);
    /// The hits of the entry that `RMT_READ_HITS` named last.
    pub const RMT_HITS: Ro<u64> = Ro::at(0x1_0030);
    /// Empties every table of the spare program, defaults included.
    pub const RMT_CLEAR: Command<(), ()> = Command::at(0x1_0040);
    /// Makes the spare program the running one, and then zeroes all hits. The new spare must be
    /// cleared and written afresh. Does nothing before the first `RMT_CLEAR` after a reset.
    pub const RMT_COMMIT: Command<Commit, ()> = Command::at(0x1_0050);
    /// Brings the hits of an entry of the running program into `RMT_HITS`.
    pub const RMT_READ_HITS: Command<Place, ()> = Command::at(0x1_0060);
    /// Writes a header of the spare program.
    pub const RMT_HEADER: Command<Put<Header>, ()> = Command::at(0x1_0100);
    /// Writes a parser rule of the spare program.
    pub const RMT_RULE: Command<Put<Rule>, ()> = Command::at(0x1_0120);
    /// Writes a slot of the spare program.
    pub const RMT_SLOT: Command<Put<Slot>, ()> = Command::at(0x1_0140);
    /// Writes how a stage of the spare program builds its key. The index is ignored.
    pub const RMT_STAGE: Command<Put<Stage>, ()> = Command::at(0x1_0160);
    /// Writes an action of a stage of the spare program.
    pub const RMT_ACTION: Command<Put<Action>, ()> = Command::at(0x1_0200);
    /// Writes a template of the spare program.
    pub const RMT_TEMPLATE: Command<Put<Template>, ()> = Command::at(0x1_0280);
    /// Writes an entry of either program. A frame sees all of it or none. In the running program
    /// this zeroes its hits.
    pub const RMT_ENTRY: Command<Put<Entry>, ()> = Command::at(0x1_0300);
}

/// The sizes that a configuration chooses.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct RmtSizes {
    pub ingress: Shape,
    pub egress: Shape,
    /// In each stage, over both ways. A power of two.
    pub exact_entries: u16,
    /// In each stage.
    pub ternary_entries: u16,
}

/// How long one direction's pipeline is.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The most headers that the parser visits in one frame.
    pub depth: u8,
    pub stages: u8,
}

impl RmtSizes {
    pub const DEFAULT: Self = Self {
        ingress: Shape { depth: 7, stages: 3 },
        egress: Shape { depth: 5, stages: 2 },
        exact_entries: 512,
        ternary_entries: 16,
    };

    pub const fn shape(self, direction: Direction) -> Shape {
        match direction {
            Direction::Ingress => self.ingress,
            Direction::Egress => self.egress,
        }
    }

    /// The exact entries in each way of a stage.
    pub const fn rows(self) -> usize {
        self.exact_entries as usize / WAYS
    }

    /// The index at which `way` looks for `key`, which is masked already.
    pub fn exact_index(self, key: Key, way: usize) -> usize {
        way * self.rows() + (key.hash() >> (16 * way)) as usize % self.rows()
    }

    /// The index of a stage's ternary entry. Rank 0 is tried first.
    pub const fn ternary_index(self, rank: usize) -> usize {
        self.exact_entries as usize + rank
    }

    /// The index of a stage's default, which is its last entry.
    pub const fn default_index(self) -> usize {
        self.ternary_index(self.ternary_entries as usize)
    }
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
#[bundle(width = 8)]
pub enum Direction {
    Ingress,
    Egress,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Commit {
    /// Any value, by which software knows the program again.
    pub tag: u64,
    /// Whether each direction is enabled. Frames go around one that is not, unchanged and sooner.
    pub ingress: bool,
    pub egress: bool,
    /// Whether, with neither enabled, the frames that would go around are dropped instead.
    pub holds: bool,
}

impl Commit {
    /// Makes a node without a program drop every frame until it gets one.
    pub const HOLD: Self = Self { tag: 0, ingress: false, egress: false, holds: true };
}

/// Where something is in a program.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub index: u16,
    /// Ignored for headers, rules, slots and templates.
    pub stage: u8,
    pub direction: Direction,
}

/// A write of `value` to `place`.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Put<T> {
    pub place: Place,
    pub value: T,
}

/// What the deparser takes a header for. Its slot must then start where it does, unless said otherwise.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Other,
    Ipv4,
    /// Only its length is mended, so a program must not change its addresses.
    Ipv6,
    Udp,
    Tcp,
    /// Words 0, 4, 6 and 7 of its slot are mended for. The checksum of what it carries is not.
    InnerIpv4,
    /// Its slot starts 2 words into it. Words 4 to 7 of that, the addresses, are mended for.
    QuotedIpv4,
    Icmp,
}

/// A header is `base_words + ((byte & length_mask) << length_shift)` words long, where `byte` is its
/// first byte or its second.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub base_words: U<6>,
    pub least_words: U<6>,
    pub length_mask: u8,
    pub length_shift: U<2>,
    pub length_in_second_byte: bool,
    /// Its rules see the 4 bytes that start this many words into it, even beyond its end.
    pub key_at: U<4>,
    pub kind: Kind,
    /// Whether it may end beyond the window. It can then be popped, but no header after it is parsed.
    pub may_run_on: bool,
}

/// An edge of the parse graph. It matches if the header is in `from` and `(key ^ value) & mask` is 0.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    pub value: u32,
    pub mask: u32,
    /// A set of headers. Empty in a rule that is not in use.
    pub from: u16,
    pub next: U<4>,
}

/// Which bytes of a frame fill a slot. If a header is in both sets, `first` counts.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub first: Extract,
    pub second: Extract,
}

/// The bytes that start `at` words into any of a set of headers, even beyond its end.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extract {
    pub headers: u16,
    pub at: U<5>,
}

/// Where a frame comes from. In ingress that is always the wire; in egress it is the wire for a
/// frame that ingress has sent back.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Wire,
    Host,
    Engine,
}

/// What egress is told of a frame, on its first beat.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub source: Source,
    /// The frame's bytes.
    pub length: u16,
}

/// What a stage looks up.
#[derive(Bundle, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Key {
    /// Four containers, the first in the lowest bits.
    pub containers: u128,
    /// The frame's set of headers, as parsed. Pops and pushes do not change it.
    pub headers: u16,
    /// The code of the frame's [`Source`].
    pub source: U<2>,
}

impl Key {
    pub const POLYNOMIAL: u32 = crc32::POLYNOMIAL;

    /// The CRC-32 of its 19 bytes, from a register of zero and not inverted.
    pub fn hash(self) -> u32 {
        self.to_bytes().iter().fold(0, |crc, &byte| crc32::advanced(crc ^ u32::from(byte), 8))
    }
}

/// How a stage builds its key.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stage {
    /// The numbers of the key's four containers. One that the vector lacks reads as zero.
    pub containers: [u8; 4],
    /// The key is ANDed with this before it is hashed or matched.
    pub mask: Key,
    /// Whether its table continues that of the stage before. It then does nothing for a frame that
    /// has matched an entry there, other than the default, or that was passed over there likewise.
    pub continues: bool,
}

/// An exact entry matches a key that equals `key`, a ternary one if they agree in the bits of
/// `mask`, and a default always.
#[derive(Bundle, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    /// The action's arguments: [`Value::DataLow`] and [`Value::DataHigh`].
    pub data: u64,
    pub key: Key,
    pub mask: Key,
    pub action: U<4>,
    pub valid: bool,
    /// Whether this write is to the running program and not to the spare.
    pub is_live: bool,
}

/// Where a frame goes.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// In an action: leave it as it is. At the end of ingress: the node's own steering decides, by
    /// the frame as the deparser leaves it. At the end of egress: the wire.
    Normal,
    /// A later stage cannot undo this.
    Drop,
    /// Like `Host`, for ingress only: egress takes both for `Drop`. The node's VLAN tag, if it has
    /// one, is removed, and a frame too short to hold a UDP port goes to the host.
    Engine,
    Host,
    /// From ingress, by way of egress.
    Wire,
}

/// What is done to a frame. All its parts read the vector as the stage received it.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Action {
    /// These two change even-numbered containers. If they name the same, and the mask of `even_b`
    /// is not zero, `even_a` does nothing.
    pub even_a: Operation,
    pub even_b: Operation,
    /// Likewise for odd-numbered ones.
    pub odd_a: Operation,
    pub odd_b: Operation,
    pub transfer_a: Transfer,
    pub transfer_b: Transfer,
    /// A set of headers to remove, beside those of earlier stages.
    pub pop: u16,
    /// If it `pushes`, this and `template` replace those of earlier stages.
    pub push_after: u16,
    pub template: U<4>,
    pub pushes: bool,
    /// Whether the frame is dropped if its IPv4 header is not sound.
    pub verifies: bool,
    pub destination: Destination,
}

/// Changes the bits in `mask` of container `2 * pair`, or of the next for an odd operation. One that
/// the vector lacks is left alone.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operation {
    pub mask: u32,
    pub constant: u32,
    pub pair: U<4>,
    pub value: Value,
    /// Whether the bits come from `container + (value & mask)` and not from `value`. Ignored for the
    /// value of a transfer.
    pub adds: bool,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Constant,
    DataLow,
    DataHigh,
    TransferA,
    TransferB,
}

/// A container, the [`HASH`] or the [`FLOW_HASH`], rotated left by some bits. Any higher number reads as zero.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub from: U<5>,
    pub rotation: U<5>,
}

/// Headers to push: the first `words` of `bytes`, with each blank that is in use XORed in.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Template {
    pub bytes: [u8; FRONT_BYTES],
    /// At most 32. A frame that pushes more cannot be mended.
    pub words: U<6>,
    /// The four containers of [`METADATA`], two words each.
    pub metadata_0: Blank,
    pub metadata_1: Blank,
    pub metadata_2: Blank,
    pub metadata_3: Blank,
    /// One word each: the bytes from the template's start to the frame's end, before any padding,
    /// less `ip_length_less` or `udp_length_less`, modulo 2¹⁶. Ingress cannot know how long a frame
    /// is, and takes these two as not in use.
    pub ip_length: Blank,
    pub udp_length: Blank,
    pub ip_length_less: u8,
    pub udp_length_less: u8,
    /// One word: the complement of the ones'-complement sum of `sum` and of the words of every other
    /// blank that is in use and `is_summed`.
    pub checksum: Blank,
    pub sum: u16,
}

/// A part of a template that differs from frame to frame.
#[derive(Bundle, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Blank {
    /// In words from the template's start. What falls beyond its end is lost.
    pub at: U<5>,
    pub is_used: bool,
    pub is_summed: bool,
}
