//! The control calls of `regions`, and what they carry.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use dpu_protocol::{Rights, hexadecimal};
use serde::{Deserialize, Serialize};

use crate::abi::Place;

pub const EXPORT: &str = "export_region";
pub const ADD_PATH: &str = "add_path";
pub const CREATE: &str = "create_region";
pub const OPEN: &str = "open_region";
pub const LIST: &str = "list_regions";
pub const WITHDRAW: &str = "withdraw_region";
pub const CREDITS: &str = "region_credits";

/// Who may do what in a region.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct Sharing {
    pub(crate) own: Rights,
    pub(crate) tenants: BTreeMap<String, Rights>,
}

impl Sharing {
    /// The owner's own tenant has these `rights`, and so far nobody else has any.
    pub fn new(rights: Rights) -> Self {
        Self { own: rights, tenants: BTreeMap::new() }
    }

    /// Gives the tenant of this name these `rights`. It need not exist yet.
    pub fn with(mut self, tenant: impl Into<String>, rights: Rights) -> Self {
        self.tenants.insert(tenant.into(), rights);
        self
    }

    /// The rights that anybody has.
    pub fn all_rights(&self) -> Rights {
        self.tenants.values().fold(self.own, |all, &rights| all | rights)
    }
}

/// The owner's tenant may read and write.
impl Default for Sharing {
    fn default() -> Self {
        Self::new(Rights::READ | Rights::WRITE)
    }
}

/// Which memory a region is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Storage {
    /// Its owner's, which has exported it.
    Host,
    /// The node's SRAM.
    Sram,
    /// The DRAM or HBM behind the node's memory port.
    Memory,
}

/// A region, as one tenant sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Region {
    /// The name of its owner's tenant, a `/`, and its own name.
    pub name: String,
    /// What requests and programs call it, on any connection of a tenant that has rights in it. A
    /// region that is exported again has another.
    pub number: u32,
    /// How many bytes it has.
    pub length: u32,
    /// What this tenant may do in it.
    pub rights: Rights,
    /// Which memory it is in.
    pub storage: Storage,
}

impl Region {
    /// Its byte at `offset`.
    pub fn at(&self, offset: u32) -> Place {
        Place { region: self.number, offset }
    }
}

/// Registered memory of a client's, and the credit whose slot its handle is to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registration {
    #[serde(with = "hexadecimal::wide")]
    pub address: u64,
    pub rkey: u32,
    pub length: u32,
    pub credit: u16,
}

impl FromStr for Storage {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let all = [Self::Host, Self::Sram, Self::Memory];
        let named = all.into_iter().find(|it| it.to_string().eq_ignore_ascii_case(text));
        named.ok_or("expected host, sram or memory")
    }
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
