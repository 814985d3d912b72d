//! The table `[kv]`.

use dpu_kv_host::abi::{Capacity, PAGE_BYTES};
use dpu_toml::values::{PowerOfTwo, Size, quote_size};
use dpu_toml::{Fault, Item, KIB, MIB, Spanned};
use serde::Deserialize;

use crate::rtl::{DEFAULT, LEAST, MOST};

/// What `value_bytes` is a multiple of.
const STEP_BYTES: u32 = 256 * KIB;
/// Room for values: the most on chip, and the default behind the memory port.
const AMPLE_BYTES: u32 = 16 * MIB;
const PAGE: u32 = PAGE_BYTES as u32;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    values: Option<Values>,
    value_bytes: Option<Spanned<Size>>,
    key_places: Option<PowerOfTwo<{ LEAST.key_places }, { MOST.key_places }>>,
    namespaces: Option<PowerOfTwo<{ LEAST.namespaces }, { MOST.namespaces }>>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
enum Values {
    OnChip,
    Memory,
}

pub fn read(table: &Item) -> Result<Capacity, Fault> {
    let keys: Keys = table.read()?;
    let is_in_memory = keys.values == Some(Values::Memory);
    let default = if is_in_memory { AMPLE_BYTES / PAGE } else { DEFAULT.pages };
    Ok(Capacity {
        pages: keys.value_bytes.map_or(Ok(default), |size| pages(&size, is_in_memory))?,
        key_places: keys.key_places.map_or(DEFAULT.key_places, |it| it.0),
        namespaces: keys.namespaces.map_or(DEFAULT.namespaces, |it| it.0),
        is_in_memory,
    })
}

fn pages(size: &Spanned<Size>, is_in_memory: bool) -> Result<u32, Fault> {
    let (bytes, least) = (size.get_ref().0, LEAST.pages * PAGE);
    let (most, place) =
        if is_in_memory { (MOST.pages * PAGE, "in memory") } else { (AMPLE_BYTES, "on chip") };
    if bytes.is_multiple_of(STEP_BYTES) && (least..=most).contains(&bytes) {
        return Ok(bytes / PAGE);
    }
    let [step, least, most] = [STEP_BYTES, least, most].map(quote_size);
    let allowed = format!("a multiple of {step} from {least} to {most} for values {place}");
    Err(Fault::must_be(size, allowed))
}

/// Reads the flag for a tenant's quota.
pub fn quota(text: &str) -> Result<u64, String> {
    match dpu_toml::size(text)? {
        0 => Err("to keep a tenant from the cache, leave `kv` out of --accelerators".into()),
        bytes => Ok(bytes),
    }
}
