//! The table `[reduce]`.

use dpu_reduce_host::abi::Capacity;
use dpu_toml::values::PowerOfTwo;
use dpu_toml::{Fault, Item};
use serde::Deserialize;

use crate::rtl::{DEFAULT, LEAST, MOST, SLOTS_PER_GROUP};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    groups: Option<PowerOfTwo<{ LEAST.groups }, { MOST.groups }>>,
    slots: Option<PowerOfTwo<{ LEAST.slots }, { MOST.slots }>>,
    pairs: Option<PowerOfTwo<{ LEAST.pairs }, { MOST.pairs }>>,
}

pub fn read(table: &Item) -> Result<Capacity, Fault> {
    let keys: Keys = table.read()?;
    let groups = keys.groups.map_or(DEFAULT.groups, |it| it.0);
    let (slots, least) = (keys.slots.map_or(DEFAULT.slots, |it| it.0), SLOTS_PER_GROUP * groups);
    if slots < least {
        let message = format!("{groups} groups need {least} `slots`, not {slots}");
        return Err(Fault::new(table.at, message));
    }
    Ok(Capacity { groups, slots, pairs: keys.pairs.map_or(DEFAULT.pairs, |it| it.0) })
}

/// Reads the flag for a tenant's quota.
pub fn groups(text: &str) -> Result<u64, String> {
    let count = text.parse().ok().filter(|it| (1..=1 << 16).contains(it));
    count.ok_or("expected a number from 1 to 65536".into())
}
