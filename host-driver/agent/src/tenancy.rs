//! Keeps a core that is not shared to one user.
//!
//! Nothing but programming the FPGA clears a core's RAM. So before anyone can call such a core, the
//! node is given that user's mark, which it keeps for just as long.

use dpu_abi::registers::{SINGLE_TENANT, tenant_mark};
use dpu_driver::{RegisterBus, Registers, TenantId};
use dpu_protocol::handshake::Withheld;
use ring::digest::{SHA256, digest};

use super::{Agent, AgentError, Result};

/// Stands in the node for one user of a core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark(u32);

impl Mark {
    const TENANT: u32 = 1 << 31;
    const DOMAIN: u32 = 1 << 16;

    /// No tenant chooses its certificate, and so none can aim at another's mark.
    pub fn of_tenant(owner: &TenantId) -> Self {
        let hash = digest(&SHA256, owner);
        Self(Self::TENANT | u32::from_le_bytes(std::array::from_fn(|at| hash.as_ref()[at])))
    }

    /// The fixed queue pairs of one protection domain are one user.
    pub(super) fn of_domain(domain: u16) -> Self {
        Self(Self::DOMAIN | u32::from(domain))
    }

    /// Whether it is a tenant's, and not that of fixed queue pairs.
    pub fn is_tenant(self) -> bool {
        self.0 & Self::TENANT != 0
    }
}

/// A core that is not shared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PrivateCore {
    pub name: String,
    /// Whose data it may hold.
    pub user: Option<Mark>,
}

impl<B: RegisterBus + ?Sized> Agent<B> {
    /// The node's cores that serve only one user each.
    pub fn private_cores(&mut self) -> Result<Vec<PrivateCore>> {
        let (mask, mut cores) = (self.bus.get(SINGLE_TENANT)?, Vec::new());
        for (index, name) in (0..).zip(&self.accelerators).filter(|it| mask >> it.0 & 1 == 1) {
            let word = self.bus.read(tenant_mark(index).offset)?;
            cores.push(PrivateCore { name: name.clone(), user: (word != 0).then_some(Mark(word)) });
        }
        Ok(cores)
    }

    /// Takes out of `accelerators` the cores that another than `user` has had.
    pub(super) fn withhold_cores(
        &mut self,
        user: Mark,
        accelerators: &mut Vec<(String, u8)>,
    ) -> Result<Vec<(String, Withheld)>> {
        let cores = self.private_cores()?;
        let is_anothers = |(name, _): &mut (String, u8)| {
            cores.iter().any(|core| core.name == *name && core.user.is_some_and(|it| it != user))
        };
        Ok(accelerators.extract_if(.., is_anothers).map(|it| (it.0, Withheld::Taken)).collect())
    }

    /// Gives `user` those of these accelerators that are not shared, until the FPGA is programmed.
    pub(super) fn mark_cores(&mut self, user: Mark, accelerators: &[(String, u8)]) -> Result<()> {
        let mask = self.bus.get(SINGLE_TENANT)?;
        for (name, index) in accelerators.iter().filter(|it| mask >> it.1 & 1 == 1) {
            let register = tenant_mark((*index).into());
            self.bus.set(register, user.0)?;
            if self.bus.read(register.offset)? != user.0 {
                return Err(AgentError::CoreTaken(name.clone()));
            }
        }
        Ok(())
    }
}
