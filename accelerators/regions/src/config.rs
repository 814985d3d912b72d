//! The table `[regions]`.

use dpu_regions_host::abi::{Capacity, PAGE_BYTES};
use dpu_toml::values::{BinarySize, PowerOfTwo};
use dpu_toml::{Fault, Item, KIB, MIB};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    count: Option<PowerOfTwo<2, 128>>,
    sram_bytes: Option<BinarySize<PAGE_BYTES, { 16 * MIB }>>,
    memory_bytes: Option<BinarySize<PAGE_BYTES, { 2048 * MIB }>>,
}

pub fn read(table: &Item) -> Result<Capacity, Fault> {
    let keys: Keys = table.read()?;
    Ok(Capacity {
        regions: keys.count.map_or(64, |it| it.0),
        sram_bytes: keys.sram_bytes.map_or(256 * KIB, |it| it.0),
        memory_bytes: keys.memory_bytes.map_or(0, |it| it.0),
    })
}
