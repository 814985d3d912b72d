//! The table `[programs]`.

use dpu_programs_host::abi::Capacity;
use dpu_programs_host::loader::MAX_SLOTS;
use dpu_toml::values::PowerOfTwo;
use dpu_toml::{Fault, Item};
use serde::Deserialize;

use crate::rtl::MAX_THREADS;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    threads: Option<PowerOfTwo<16, { MAX_THREADS as u32 }>>,
    instructions: Option<PowerOfTwo<256, { MAX_SLOTS as u32 }>>,
}

pub fn read(table: &Item) -> Result<Capacity, Fault> {
    let keys: Keys = table.read()?;
    Ok(Capacity {
        threads: keys.threads.map_or(MAX_THREADS as u32, |it| it.0),
        instructions: keys.instructions.map_or(4096, |it| it.0),
    })
}
