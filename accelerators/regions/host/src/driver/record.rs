//! What the driver knows of one region, and the entry that the hardware gets for it.

use dpu_driver::{Caller, Outcome, Seats, TenantId, Window};
use dpu_protocol::{Rights, hexadecimal};
use hdl_gen::U;
use serde::{Deserialize, Serialize};

use crate::abi::{self, Entry, Home};
use crate::calls::{Region, Sharing, Storage};

#[derive(Serialize, Deserialize)]
pub struct Record {
    #[serde(with = "hexadecimal")]
    pub tenant: TenantId,
    pub tenant_name: String,
    pub name: String,
    pub number: u32,
    pub length: u32,
    pub sharing: Sharing,
    pub storage: Storage,
    /// Where it starts in the node's own memory.
    pub base: u32,
    /// The connection and the credit of each of its standing handles.
    pub paths: Vec<(u16, u16)>,
    /// Its entry has been struck, and verbs may still be under way.
    pub is_withdrawn: bool,
}

impl Record {
    /// One in a host's memory, so far without a path.
    pub fn new(owner: &Caller, name: &str, number: u32, length: u32, sharing: Sharing) -> Self {
        Self {
            tenant: owner.tenant,
            tenant_name: owner.name.clone(),
            name: name.into(),
            number,
            length,
            sharing,
            storage: Storage::Host,
            base: 0,
            paths: Vec::new(),
            is_withdrawn: false,
        }
    }

    /// Whether it is the caller's tenant's, and has this name.
    pub fn is(&self, caller: &Caller, name: &str) -> bool {
        self.tenant == caller.tenant && self.name.eq_ignore_ascii_case(name)
    }

    fn rights_of(&self, tenant: &TenantId, name: &str) -> Rights {
        let granted = self.sharing.tenants.iter().filter(|it| it.0.eq_ignore_ascii_case(name));
        let own = if *tenant == self.tenant { self.sharing.own } else { Rights::NONE };
        granted.fold(own, |all, (_, &rights)| all | rights)
    }

    /// What the caller's tenant may know of it.
    pub fn seen_by(&self, caller: &Caller) -> Option<Region> {
        let rights = self.rights_of(&caller.tenant, &caller.name);
        let is_known = rights != Rights::NONE || caller.tenant == self.tenant;
        (is_known && !self.is_withdrawn).then(|| self.with_rights(rights))
    }

    pub fn with_rights(&self, rights: Rights) -> Region {
        let &Self { number, length, storage, .. } = self;
        Region {
            name: format!("{}/{}", self.tenant_name, self.name),
            number,
            length,
            rights,
            storage,
        }
    }

    /// Writes its entry, with the rights of the tenants that have `seats` now.
    pub fn publish(&self, window: &mut Window, seats: &Seats) -> Outcome {
        if self.is_withdrawn {
            return strike(window, self.number as u8);
        }
        let holders = |right: Rights| {
            let holders = seats.iter().filter(|it| self.rights_of(it.1, it.2).contains(right));
            holders.fold(0, |mask, (seat, ..)| mask | 1_u64 << seat)
        };
        let entry = Entry {
            readers: holders(Rights::READ),
            writers: holders(Rights::WRITE),
            updaters: holders(Rights::ATOMIC),
            number: self.number,
            length: self.length,
            base: self.base,
            owner: self.paths.first().map_or(0, |it| it.0),
            last_path: U::new(self.paths.len().saturating_sub(1) as u128),
            home: match self.storage {
                Storage::Host => Home::Host,
                Storage::Sram => Home::Sram,
                Storage::Memory => Home::Memory,
            },
        };
        window.command(abi::REGION, entry)
    }
}

/// Makes the entry at `index` refuse every verb.
pub fn strike(window: &mut Window, index: u8) -> Outcome {
    let entry = Entry {
        readers: 0,
        writers: 0,
        updaters: 0,
        number: index.into(),
        length: 0,
        base: 0,
        owner: 0,
        last_path: U::ZERO,
        home: Home::Nowhere,
    };
    window.command(abi::REGION, entry)
}
