//! The table `[kv]`.

use dpu_kv_host::abi::Capacity;
use dpu_toml::values::{PowerOfTwo, Size, quote_size};
use dpu_toml::{Fault, Item, KIB, MIB, Spanned};
use serde::Deserialize;

use crate::rtl::{DEFAULT, MOST_NAMESPACES};

/// What a size is a multiple of.
const STEP_BYTES: u32 = 256 * KIB;
const LEAST_BYTES: u32 = 512 * KIB;
/// The most on chip, and the default behind the memory port.
const AMPLE_BYTES: u32 = 16 * MIB;
/// With its index, this fills the largest window that a card's HBM has.
const MOST_BYTES: u32 = 3072 * MIB;
/// The room that each of `key_places` adds, and how many there are unless it is given.
const PLACE_BYTES: u32 = 64;
const DEFAULT_PLACES: u32 = 16_384;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    values: Option<Values>,
    bytes: Option<Spanned<Size>>,
    namespaces: Option<PowerOfTwo<2, MOST_NAMESPACES>>,
    /// The first format gives the room in these two parts.
    value_bytes: Option<Spanned<Size>>,
    key_places: Option<PowerOfTwo<256, { 1 << 22 }>>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
enum Values {
    OnChip,
    Memory,
}

pub fn read(table: &Item) -> Result<Capacity, Fault> {
    let Keys { values, bytes, namespaces, value_bytes, key_places } = table.read()?;
    let is_in_memory = values == Some(Values::Memory);
    let default = if is_in_memory { AMPLE_BYTES } else { DEFAULT.bytes() as u32 };
    let bytes = match (bytes, value_bytes.is_some() || key_places.is_some()) {
        (None, false) => default,
        (Some(bytes), false) => room(&bytes, is_in_memory)?,
        (Some(bytes), true) => {
            return Err(Fault::must_be(
                &bytes,
                "the only size, without `value_bytes` or `key_places`",
            ));
        }
        (None, true) => {
            let for_values = value_bytes.map(|size| room(&size, is_in_memory)).transpose()?;
            for_values.unwrap_or(default - DEFAULT_PLACES * PLACE_BYTES)
                + key_places.map_or(DEFAULT_PLACES, |it| it.0) * PLACE_BYTES
        }
    };
    let pages = bytes / Capacity { is_in_memory, ..DEFAULT }.page_bytes() as u32;
    Ok(Capacity {
        pages,
        // Even with a key in every page, a third of the index is then free.
        key_places: (pages / 2 * 3).next_power_of_two(),
        namespaces: namespaces.map_or(DEFAULT.namespaces, |it| it.0),
        is_in_memory,
    })
}

fn room(size: &Spanned<Size>, is_in_memory: bool) -> Result<u32, Fault> {
    let bytes = size.get_ref().0;
    let (most, place) =
        if is_in_memory { (MOST_BYTES, "in memory") } else { (AMPLE_BYTES, "on chip") };
    if bytes.is_multiple_of(STEP_BYTES) && (LEAST_BYTES..=most).contains(&bytes) {
        return Ok(bytes);
    }
    let [step, least, most] = [STEP_BYTES, LEAST_BYTES, most].map(quote_size);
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
