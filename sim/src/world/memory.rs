//! The DRAM model on the node's memory port, or on the plugin's ports to the HBM.

use dpu_abi::memory::{
    HBM_PORT_NAME, HBM_READY, HBM_RUNS, HbmMaster, HbmSlave, Master, PORT_NAME, Slave,
};
use hdl_gen::Bundle;
use hdl_testbench::Pins;
use hdl_testbench::verilator::{Model, PortId};

use super::ports::PortFinder;
use super::{Result, WorldOptions};
use crate::dram::Dram;
use crate::hbm::Hbm;

pub(super) enum MemoryPort {
    Plain { bus: Bus, dram: Box<Dram> },
    Hbm { buses: [Bus; 2], runs: PortId, is_ready: PortId, hbm: Box<Hbm> },
}

pub(super) struct Bus {
    master: Pins,
    slave: Pins,
}

impl MemoryPort {
    /// `None` for a node that has no such port.
    pub fn find(ports: &PortFinder<'_>, options: &WorldOptions) -> Result<Option<Self>> {
        let (dram, seed) = (options.dram, options.link.seed);
        if let Some(is_ready) = ports.1.port(HBM_READY) {
            let bus =
                |index| Bus::find::<HbmMaster, HbmSlave>(ports, &format!("{HBM_PORT_NAME}{index}"));
            let (buses, runs) = ([bus(0)?, bus(1)?], ports.find(HBM_RUNS, false, 1)?);
            return Ok(Some(Self::Hbm {
                buses,
                runs,
                is_ready,
                hbm: Box::new(Hbm::new(dram, seed)),
            }));
        }
        if ports.1.port(&format!("{PORT_NAME}_arvalid")).is_none() {
            return Ok(None);
        }
        let bus = Bus::find::<Master, Slave>(ports, PORT_NAME)?;
        Ok(Some(Self::Plain { bus, dram: Box::new(Dram::new(dram, seed)) }))
    }

    pub fn is_busy(&self) -> bool {
        match self {
            Self::Plain { dram, .. } => dram.is_busy(),
            Self::Hbm { hbm, .. } => hbm.is_busy(),
        }
    }

    pub fn cycle(&mut self, model: &mut Model) -> Result<()> {
        match self {
            Self::Plain { bus, dram } => {
                bus.slave.write(model, &dram.cycle(&bus.master(model))?.to_bytes());
            }
            Self::Hbm { buses, runs, is_ready, hbm } => {
                let masters = buses.each_ref().map(|bus| bus.master(model));
                let slaves = hbm.cycle(model.get_u64(*runs) == 1, &masters)?;
                buses
                    .iter()
                    .zip(slaves)
                    .for_each(|(bus, it)| bus.slave.write(model, &it.to_bytes()));
                model.set_u64(*is_ready, hbm.is_ready().into());
            }
        }
        Ok(())
    }

    /// Keeps the memory's outputs low while the node is in reset.
    pub fn hold(&self, model: &mut Model) {
        match self {
            Self::Plain { bus, .. } => bus.slave.write(model, &[0; Slave::BYTES]),
            Self::Hbm { buses, is_ready, .. } => {
                buses.iter().for_each(|bus| bus.slave.write(model, &[0; HbmSlave::BYTES]));
                model.set_u64(*is_ready, 0);
            }
        }
    }
}

impl Bus {
    fn find<M: Bundle, S: Bundle>(ports: &PortFinder<'_>, prefix: &str) -> Result<Self> {
        Ok(Self {
            master: pins::<M>(ports, prefix, false)?,
            slave: pins::<S>(ports, prefix, true)?,
        })
    }

    fn master<M: Bundle>(&self, model: &Model) -> M {
        M::from_bytes(&self.master.read(model)).expect("any bits are a master's")
    }
}

fn pins<T: Bundle>(ports: &PortFinder<'_>, prefix: &str, are_inputs: bool) -> Result<Pins> {
    let mut names = Vec::new();
    for (field, width) in T::fields() {
        let name = format!("{prefix}_{field}");
        ports.find(&name, are_inputs, width)?;
        names.push(name);
    }
    Ok(Pins::new(ports.1, &names))
}
