//! The registers of users' cores.

use dpu_abi::arguments::{LAYOUT, LAYOUT_BYTES, MAX_LAYOUT_BYTES};
use dpu_abi::cores::{
    self, Access, AddressBits, FIRST_OFFSET, GUARDED, PLAIN, PLAIN_WITH_AXI_LITE,
};
use dpu_abi::registers::accelerator_window;
use dpu_driver::{RegisterBus, Registers, in_window};
use dpu_protocol::handshake::Step;
use hdl_gen::regmap::{Command, Ro};

use super::{Agent, AgentError, Result};

/// A word that a set-up writes to an accelerator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CoreRegister {
    pub accelerator: String,
    /// On its AXI-Lite port if it has one, and otherwise in its window.
    pub offset: u32,
    pub value: u32,
}

/// What the node has counted of a user's core since its reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CoreActivity {
    /// How often it was reset for stalling or for breaking a rule.
    pub faults: u64,
    /// For a plain core, the cycles in which a request waited for it: the mean of its instances.
    pub busy_cycles: Option<u64>,
}

impl<B: RegisterBus + ?Sized> Agent<B> {
    /// Writes a register of every instance of `accelerator`. The node restores it whenever it resets
    /// the core.
    pub fn write_core_register(&mut self, accelerator: &str, offset: u32, data: u32) -> Result<()> {
        let access = Access { address: offset, data, instance: 0, is_write: true };
        self.access_core(accelerator, access).map(drop)
    }

    /// `None` for an accelerator that is neither plain nor guarded.
    pub fn core_activity(&mut self, accelerator: &str) -> Result<Option<CoreActivity>> {
        let (window, kind) = self.core_window(accelerator)?;
        let busy_cycles = match kind {
            PLAIN | PLAIN_WITH_AXI_LITE => {
                let instances = self.bus.read(window + cores::INSTANCES.offset)?;
                let all = self.bus.count(Ro::at(window + cores::BUSY_CYCLES.offset))?;
                Some(all / u64::from(instances.max(1)))
            }
            GUARDED => None,
            _ => return Ok(None),
        };
        let faults = self.bus.count(Ro::at(window + cores::FAULTS.offset))?;
        Ok(Some(CoreActivity { faults, busy_cycles }))
    }

    /// Undoes what an earlier agent wrote to the cores, ends all its connections for those that hear of
    /// that, and finds the chains. Not even a reset of the node clears what a core has in RAM.
    pub(super) fn take_over_cores(&mut self) -> Result<()> {
        self.survey_cores(true)?;
        (0..self.sizes.queue_pairs).try_for_each(|it| self.tell_of_end(it as u16))
    }

    /// Finds the chains, and the cores that hear of the ends of connections.
    pub(super) fn survey_cores(&mut self, forgets_registers: bool) -> Result<()> {
        for (index, name) in (0..).zip(self.accelerators.clone()) {
            let (window, kind @ (PLAIN | PLAIN_WITH_AXI_LITE | GUARDED)) =
                self.core_window(&name)?
            else {
                continue;
            };
            if forgets_registers {
                self.bus.write(window + cores::FORGET.offset, 1)?;
            }
            if kind == GUARDED {
                continue;
            }
            if self.bus.get(in_window(index, cores::HEARS_OF_ENDS))? {
                self.books.hearers.push(window);
            }
            let steps = cores::Step::all_in(&self.bus.get(in_window(index, cores::STEPS))?);
            if !steps.is_empty() {
                let told =
                    |it: &cores::Step| Step(it.accelerator, it.argument_bytes, it.is_counted);
                self.books.chains.push((index, steps.iter().map(told).collect()));
            }
        }
        Ok(())
    }

    /// Tells the cores that want to know of a connection that has no request left in the node.
    pub(super) fn tell_of_end(&mut self, connection: u16) -> Result<()> {
        for window in &self.books.hearers {
            self.bus.command(Command::<u16, ()>::at(window + cores::ENDED.offset), connection)?;
        }
        Ok(())
    }

    /// Undoes every write to the registers of `accelerator`, if it is plain or guarded.
    pub(super) fn forget_core_registers(&mut self, accelerator: &str) -> Result<()> {
        if let (window, PLAIN | PLAIN_WITH_AXI_LITE | GUARDED) = self.core_window(accelerator)? {
            self.bus.write(window + cores::FORGET.offset, 1)?;
        }
        self.books.set_up_registers.retain(|it| it.0 != accelerator);
        Ok(())
    }

    /// Whether it is a plain core, which ends a standing handle without a look at it.
    pub(super) fn is_plain(&mut self, accelerator: &str) -> Result<bool> {
        Ok(matches!(self.core_window(accelerator)?.1, PLAIN | PLAIN_WITH_AXI_LITE))
    }

    /// What a grant says of the named arguments of its `accelerators`.
    pub(super) fn layouts(&mut self, accelerators: &[(String, u8)]) -> Result<Vec<(u8, String)>> {
        let mut layouts = Vec::new();
        for (name, index) in accelerators {
            let (window, PLAIN | PLAIN_WITH_AXI_LITE) = self.core_window(name)? else { continue };
            let length = self.bus.read(window + LAYOUT_BYTES.offset)?.min(MAX_LAYOUT_BYTES as u32);
            let mut text = Vec::new();
            for offset in (0..length).step_by(4) {
                text.extend(self.bus.read(window + LAYOUT.offset + offset)?.to_le_bytes());
            }
            text.truncate(length as usize);
            layouts.extend((length > 0).then(|| (*index, String::from_utf8_lossy(&text).into())));
        }
        Ok(layouts)
    }

    /// Where its window starts, and what its `KIND` shows.
    fn core_window(&mut self, accelerator: &str) -> Result<(u32, u32)> {
        let window = accelerator_window(self.index_of(accelerator)?.into());
        Ok((window, self.bus.read(window + cores::KIND.offset)?))
    }

    /// Does one access to a core's registers, and gives the word that it reads.
    pub fn access_core(&mut self, accelerator: &str, access: Access) -> Result<u32> {
        let window = accelerator_window(self.index_of(accelerator)?.into());
        access_in_window(&mut self.bus, window, accelerator, access)
    }
}

impl CoreRegister {
    /// Writes it on a `bus` that leads to nothing but its accelerator's window.
    pub fn write_in_window(&self, bus: &mut impl RegisterBus) -> Result<()> {
        let access = Access { address: self.offset, data: self.value, instance: 0, is_write: true };
        access_in_window(bus, 0, &self.accelerator, access).map(drop)
    }
}

fn access_in_window(
    bus: &mut (impl RegisterBus + ?Sized),
    window: u32,
    accelerator: &str,
    access: Access,
) -> Result<u32> {
    let (kind, offset) = (bus.read(window + cores::KIND.offset)?, access.address);
    if !offset.is_multiple_of(4) {
        return Err(AgentError::OutOfRange("a register's offset", "a multiple of 4"));
    }
    if kind == PLAIN_WITH_AXI_LITE {
        let widths = bus.get(Ro::<AddressBits>::at(window + cores::ADDRESS_BITS.offset))?;
        if let Some(bits) = widths.too_few_for(access) {
            return Err(AgentError::BeyondCore { accelerator: accelerator.into(), offset, bits });
        }
        let command = Command::<Access, bool>::at(window + cores::ACCESS.offset);
        if bus.secret_command(command, access)? {
            return Err(AgentError::CoreRefused { accelerator: accelerator.into(), offset });
        }
        return Ok(bus.read(window + cores::READ_DATA.offset)?);
    }
    if offset >= FIRST_OFFSET {
        return Err(AgentError::OutOfRange("without AXI-Lite, an offset", "below 0x3f00"));
    }
    if access.is_write {
        bus.write(window + offset, access.data)?;
    }
    Ok(bus.read(window + offset)?)
}
