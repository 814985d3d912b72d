//! Streams of messages at a model's ports.

use std::marker::PhantomData;

use hdl_gen::Bundle;
use hdl_testbench::Pins;
use hdl_testbench::verilator::{Model, PortId};

use crate::world::ports::PortFinder;
use crate::world::{Result, WorldError};

pub struct Channel<T> {
    valid: PortId,
    ready: PortId,
    payload: Pins,
    is_offering: bool,
    message: PhantomData<T>,
}

impl<T: Bundle> Channel<T> {
    pub fn find(ports: &PortFinder<'_>, name: &str, is_input: bool) -> Result<Self> {
        Ok(Self {
            valid: ports.find(&format!("{name}_valid"), is_input, 1)?,
            ready: ports.find(&format!("{name}_ready"), !is_input, 1)?,
            payload: pins::<T>(ports, name)?,
            is_offering: false,
            message: PhantomData,
        })
    }

    /// For an input: offers the `next` message, once the one before has been taken.
    pub fn offer(&mut self, model: &mut Model, next: impl FnOnce() -> Option<T>) {
        if !self.is_offering {
            let message = next().inspect(|it| self.payload.write(model, &it.to_bytes()));
            self.is_offering = message.is_some();
            model.set_u64(self.valid, self.is_offering.into());
        }
    }

    /// For an input: notes whether the coming edge takes what is on offer.
    pub fn is_taken(&mut self, model: &Model) -> bool {
        let is_taken = self.is_offering && model.get_u64(self.ready) == 1;
        self.is_offering &= !is_taken;
        is_taken
    }

    /// For an output: is ready for all that comes.
    pub fn invite(&self, model: &mut Model) {
        model.set_u64(self.ready, 1);
    }

    /// For an output: the message that the coming edge brings.
    pub fn arrival(&self, model: &Model) -> Option<T> {
        let decode = || T::from_bytes(&self.payload.read(model)).expect("the adapter's are valid");
        (model.get_u64(self.valid) == 1).then(decode)
    }
}

pub fn pins<T: Bundle>(ports: &PortFinder<'_>, name: &str) -> Result<Pins> {
    let missing = || WorldError::MissingPort { kind: "bundle", name: name.into(), width: T::WIDTH };
    Pins::find::<T>(ports.1, name).ok_or_else(missing)
}
