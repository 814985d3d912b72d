//! The node's AXI-Lite port as the agent's register bus.

use std::cell::Cell;
use std::rc::Rc;

use dpu_driver::{BusError, RegisterBus};
use hdl_testbench::verilator::PortId;

use super::idle::LONG_WAIT;
use super::ports::PortFinder;
use super::{Bench, Result, WorldError};

/// How long an access may take.
const MAX_CYCLES: u32 = 1000;
/// The node ignores higher address bits, so a larger offset would reach another register.
const ADDRESS_SPACE: u32 = 1 << 20;
const OKAY: u64 = 0;

#[derive(Clone, Copy)]
pub(super) struct AxiPorts {
    write_address: Channel,
    write_data: Channel,
    write_response: Channel,
    read_address: Channel,
    read_response: Channel,
    read_data: PortId,
}

#[derive(Clone, Copy)]
struct Channel {
    valid: PortId,
    ready: PortId,
    payload: PortId,
}

impl AxiPorts {
    pub fn find(ports: &PortFinder<'_>) -> Result<Self> {
        let channel =
            |name: &str, payload: &str, is_input: bool, width: usize| -> Result<Channel> {
                Ok(Channel {
                    valid: ports.find(&format!("s_axil_{name}valid"), is_input, 1)?,
                    ready: ports.find(&format!("s_axil_{name}ready"), !is_input, 1)?,
                    payload: ports.find(&format!("s_axil_{name}{payload}"), is_input, width)?,
                })
            };
        Ok(Self {
            write_address: channel("aw", "addr", true, 32)?,
            write_data: channel("w", "data", true, 32)?,
            write_response: channel("b", "resp", false, 2)?,
            read_address: channel("ar", "addr", true, 32)?,
            read_response: channel("r", "resp", false, 2)?,
            read_data: ports.find("s_axil_rdata", false, 32)?,
        })
    }
}

/// What stopped the simulation during an access, which a [`BusError`] has no way to say.
#[derive(Clone, Default)]
pub(super) struct Failure(Rc<Cell<Option<WorldError>>>);

impl Failure {
    /// The root cause of an error of the driver's.
    pub fn explain(&self, error: impl Into<WorldError>) -> WorldError {
        self.0.take().unwrap_or(error.into())
    }

    /// Keeps what stopped an access to `offset`. The first failure is the cause of all that follow.
    pub fn keep(&self, error: WorldError, offset: u32) -> BusError {
        self.0.set(self.0.take().or(Some(error)));
        BusError::NoAnswer(offset)
    }
}

/// Each access takes simulated cycles, in which traffic goes on and clients are served. On a
/// card it goes through the card's driver.
impl RegisterBus for Bench {
    fn read(&mut self, offset: u32) -> Result<u32, BusError> {
        if let Some(mut card) = self.card() {
            return card.read(offset);
        }
        self.read_port(offset)
    }

    fn write(&mut self, offset: u32, value: u32) -> Result<(), BusError> {
        if let Some(mut card) = self.card() {
            return card.write(offset, value);
        }
        self.write_port(offset, value)
    }

    fn may_have_changed(&mut self) -> bool {
        let rests = self.sleep.alarm.is_some_and(|alarm| alarm > self.now() + LONG_WAIT);
        std::mem::replace(&mut self.sleep.has_stirred, !rests)
    }
}

impl Bench {
    /// Reads through the top level's AXI-Lite port.
    pub(super) fn read_port(&mut self, offset: u32) -> Result<u32, BusError> {
        let AxiPorts { read_address, read_response, .. } = self.node.axi;
        self.access(offset, &[(read_address, offset)], read_response)
    }

    pub(super) fn write_port(&mut self, offset: u32, value: u32) -> Result<(), BusError> {
        let AxiPorts { write_address, write_data, write_response, .. } = self.node.axi;
        self.access(offset, &[(write_address, offset), (write_data, value)], write_response)?;
        // A write may have set something going.
        self.stay_awake();
        Ok(())
    }

    fn access(
        &mut self,
        offset: u32,
        requests: &[(Channel, u32)],
        response: Channel,
    ) -> Result<u32, BusError> {
        if !offset.is_multiple_of(4) || offset >= ADDRESS_SPACE {
            return Err(BusError::Refused(offset));
        }
        match self.wake().and_then(|()| self.handshake(requests, response)) {
            Ok(Some((OKAY, data))) => Ok(data),
            Ok(Some(_)) => Err(BusError::Refused(offset)),
            Ok(None) => Err(BusError::NoAnswer(offset)),
            Err(error) => Err(self.failure.keep(error, offset)),
        }
    }

    /// Offers each request until it is taken, and gives the response's code and the read data.
    fn handshake(
        &mut self,
        requests: &[(Channel, u32)],
        response: Channel,
    ) -> Result<Option<(u64, u32)>> {
        for &(channel, value) in requests {
            self.node.model.set_u64(channel.valid, 1);
            self.node.model.set_u64(channel.payload, value.into());
        }
        self.node.model.set_u64(response.ready, 1);
        for _ in 0..MAX_CYCLES {
            let get = |port| self.node.model.get_u64(port);
            let answer = (get(response.valid) != 0)
                .then(|| (get(response.payload), get(self.node.axi.read_data) as u32));
            let taken: Vec<_> = requests.iter().filter(|(it, _)| get(it.ready) != 0).collect();
            while !self.node.clocks_bus_next() {
                self.cycle()?;
            }
            self.cycle()?;
            taken.iter().for_each(|(channel, _)| self.node.model.set_u64(channel.valid, 0));
            if answer.is_some() {
                return Ok(answer);
            }
        }
        Ok(None)
    }
}
