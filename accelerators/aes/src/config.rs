//! The table `[aes]`.

use dpu_aes_host::abi::Omitted;
use dpu_toml::values::PowerOfTwo;
use dpu_toml::{Fault, Item};
use hdl_gen::Bundle;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    gcm: Option<bool>,
    max_key_bits: Option<PowerOfTwo<128, 256>>,
}

/// Its settings. A node that omits nothing has none, and so the hash of one whose file has no such table.
pub fn read(table: &Item) -> Result<Vec<u8>, Fault> {
    let keys: Keys = table.read()?;
    let long_keys = keys.max_key_bits.is_some_and(|bits| bits.0 == 128);
    let omitted = Omitted { gcm: keys.gcm == Some(false), long_keys };
    Ok(if omitted == Omitted::NOTHING { Vec::new() } else { omitted.to_bytes() })
}

pub fn omitted(settings: &[u8]) -> Omitted {
    match settings {
        [] => Omitted::NOTHING,
        _ => Omitted::from_bytes(settings).expect("it has been read"),
    }
}
