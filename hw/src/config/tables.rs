//! The tables `[sizes]`, `[rmt]`, `[opennic]` and `[floorplan]`.

use dpu_abi::rmt::{RmtSizes, Shape};
use dpu_abi::sizes::{Mtu, PAGE_BYTES, Sizes};
use dpu_toml::values::{BinarySize, Number, PowerOfTwo};
use dpu_toml::{KIB, MIB};
use hdl_gen::packet::BEAT_BYTES;
use serde::Deserialize;

use crate::dies::Dies;
use crate::opennic::{Options, SecondPort};

/// The least holds the longest READ, and a reserve beside it.
type Buffer = BinarySize<{ 64 * KIB }, { 8 * MIB }>;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SizeKeys {
    queue_pairs: Option<PowerOfTwo<16, 65_536>>,
    slots: Option<PowerOfTwo<16, 65_536>>,
    replay_bytes: Option<Buffer>,
    inbox_bytes: Option<Buffer>,
    receive_bytes: Option<BinarySize<{ 16 * KIB }, MIB>>,
    sram_bytes: Option<BinarySize<{ 64 * KIB }, { 16 * MIB }>>,
    regions: Option<PowerOfTwo<2, 64>>,
}

impl From<SizeKeys> for Sizes {
    fn from(keys: SizeKeys) -> Self {
        let (default, page, beat) = (Self::DEFAULT, PAGE_BYTES as u32, BEAT_BYTES as u32);
        Self {
            queue_pairs: keys.queue_pairs.map_or(default.queue_pairs, |it| it.0),
            slots: keys.slots.map_or(default.slots, |it| it.0),
            replay_pages: keys.replay_bytes.map_or(default.replay_pages, |it| it.0 / page),
            inbox_pages: keys.inbox_bytes.map_or(default.inbox_pages, |it| it.0 / page),
            receive_beats: keys.receive_bytes.map_or(default.receive_beats, |it| it.0 / beat),
            sram_bytes: keys.sram_bytes.map_or(default.sram_bytes, |it| it.0),
            regions: keys.regions.map_or(default.regions, |it| it.0),
        }
    }
}

type Stages = Number<u8, 1, 8>;
type Depth = Number<u8, 4, 12>;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RmtKeys {
    enabled: Option<bool>,
    ingress_stages: Option<Stages>,
    egress_stages: Option<Stages>,
    ingress_depth: Option<Depth>,
    egress_depth: Option<Depth>,
    exact_entries: Option<PowerOfTwo<128, 16_384>>,
    ternary_entries: Option<Number<u16, 1, 64>>,
}

impl RmtKeys {
    /// The pipeline's sizes, or `None` if it is left out.
    pub fn sizes(self) -> Option<RmtSizes> {
        let default = RmtSizes::DEFAULT;
        let shape = |stages: Option<Stages>, depth: Option<Depth>, default: Shape| Shape {
            stages: stages.map_or(default.stages, |it| it.0),
            depth: depth.map_or(default.depth, |it| it.0),
        };
        self.enabled.unwrap_or(true).then_some(RmtSizes {
            ingress: shape(self.ingress_stages, self.ingress_depth, default.ingress),
            egress: shape(self.egress_stages, self.egress_depth, default.egress),
            exact_entries: self.exact_entries.map_or(default.exact_entries, |it| it.0 as u16),
            ternary_entries: self.ternary_entries.map_or(default.ternary_entries, |it| it.0),
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OpennicKeys {
    mtu: Option<PowerOfTwo<256, 4096>>,
    second_port: Option<SecondPort>,
}

impl From<OpennicKeys> for Options {
    fn from(keys: OpennicKeys) -> Self {
        Self {
            mtu: keys.mtu.and_then(|it| Mtu::from_size(it.0 as usize)).unwrap_or(Self::DEFAULT.mtu),
            second_port: keys.second_port.unwrap_or(Self::DEFAULT.second_port),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FloorplanKeys {
    dies: Option<Number<u8, 1, 2>>,
}

impl FloorplanKeys {
    pub fn dies(self) -> Option<Dies> {
        self.dies.map(|it| if it.0 == 1 { Dies::One } else { Dies::Two })
    }
}
