//! Plain cores as accelerators: they take one whole request, and give one whole result.

use std::time::Duration;

use dpu_abi::cores::{self, ADDRESS_BITS, KIND, PLAIN, PLAIN_WITH_AXI_LITE};
use dpu_abi::hverb::{HverbIn, HverbOut};
use dpu_abi::raap::{MAX_BODY_BYTES, Status};
use dpu_abi::sizes::Sizes;
use dpu_cores::{
    AxisCore, CYCLES_PER_MICROSECOND, Containment, CoreIn, CoreOut, Limits, Order, axis_core,
    forgets, packet_core, plain, register_port,
};
use hdl_gen::instantiate;
use hdl_gen::packet::Packets;
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, Description, RegMap, Rw};

use crate::Accelerator;

/// A client gives up after about as long.
pub const MAX_TIMEOUT_US: u32 = 1_000_000;

/// A table `[[accelerator]]` of the configuration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerilogCore {
    pub name: String,
    pub axis: AxisCore,
    pub limits: Limits,
    /// The address and the word of each register that is written after the node's reset.
    pub presets: Vec<(u32, u32)>,
    pub is_shared: bool,
}

impl VerilogCore {
    fn has_axi_lite(&self) -> bool {
        self.axis.ports.iter().any(|port| port.0.starts_with("s_axil"))
    }
}

impl Accelerator for VerilogCore {
    fn name(&self) -> &str {
        &self.name
    }

    fn is_shared(&self) -> bool {
        self.is_shared
    }

    fn registers(&self) -> Vec<Description> {
        adapter_registers(self.has_axi_lite())
    }

    fn inbox_bytes(&self, _: &Sizes) -> u32 {
        // Several instances have buffers of their own, and a narrow core needs little ahead.
        match (self.limits.instances, self.axis.input_bytes) {
            (1, 16..) => u32::MAX / 2,
            (1, _) => 64 << 10,
            (instances, _) => (instances as u32) << 15,
        }
    }

    fn containment(&self) -> Option<Containment> {
        None
    }

    #[named]
    fn build(&self, _: &Sizes, hverb: HverbIn, csr: CsrBusSig) -> (HverbOut, UInt) {
        let (map, has_axi_lite) = (RegMap::new(csr), self.has_axi_lite());
        map.ro(KIND, if has_axi_lite { PLAIN_WITH_AXI_LITE } else { PLAIN });
        let mut port = has_axi_lite.then(|| {
            map.ro(ADDRESS_BITS, self.axis.address_bits);
            register_port(&map, &self.presets, self.limits.instances, forgets(csr))
        });
        let order = Order::after(&self.presets);
        let verbs = plain(&self.limits, hverb, &map, |given| {
            let (accesses, wire) = port.as_mut().map(|port| port.instances.remove(0)).unzip();
            let (mut core, reply) = axis_core(&self.axis, &order, given, accesses);
            if let (Some(port), Some(wire), Some(reply)) = (&port, wire, reply) {
                wire.set(reply);
                core.state.is_ready = core.state.is_ready & port.is_ready;
            }
            core
        });
        (verbs, map.finish())
    }
}

/// A core in the DSL that takes a packet and gives a packet. It needs no knowledge of RDMA.
///
/// The head of the input is the request's arguments, and that of the result's last beat its status.
/// The core gets one request at a time, and is reset after each. It fails that request, and no
/// other, if it stalls or breaks the handshake. It serves one tenant, unless it is
/// [`shared`](Self::shared).
///
/// ```
/// use dpu_abi::raap::Status;
/// # use dpu_builtin::Config;
/// use dpu_hw::{NodeBuilder, StreamCore};
/// use hdl_gen::{packet::BeatSig, prelude::*};
///
/// let xor = StreamCore::new::<u8>("xor", |input| {
///     let masked = input.map(|beat| BeatSig { data: beat.data ^ beat.head.repeat(64), ..beat });
///     masked.map_head(|_| Status::Ok.constant())
/// });
/// let node = NodeBuilder::new(Config::default()).accelerator(xor.instances(2)).build()?;
/// assert_eq!(node.accelerator_names(), ["xor"]);
/// # Ok::<(), dpu_hw::BuildError>(())
/// ```
#[must_use]
pub struct StreamCore {
    name: String,
    limits: Limits,
    is_shared: bool,
    register: Description,
    /// Adds the register to a map, and gives its bits.
    settings: Box<dyn Fn(&RegMap) -> UInt>,
    core: Box<dyn Fn(CoreIn, UInt) -> CoreOut>,
}

impl StreamCore {
    /// The accelerator `name`, whose requests have the arguments `A`: at most 200 bytes, and zero
    /// where a request gives fewer.
    pub fn new<A: Bundle + 'static>(
        name: &str,
        core: impl Fn(Packets<A::Sig>) -> Packets<Enum<Status>> + 'static,
    ) -> Self {
        Self::with_settings::<A, ()>(name, Rw::at(0, ()), move |input, ()| core(input))
    }

    /// The same, for a core that is also given the value of `register`, which its reset spares.
    pub fn with_settings<A: Bundle + 'static, S: Bundle + 'static>(
        name: &str,
        register: Rw<S>,
        core: impl Fn(Packets<A::Sig>, S::Sig) -> Packets<Enum<Status>> + 'static,
    ) -> Self {
        Self {
            name: name.to_owned(),
            limits: Limits { argument_bits: A::WIDTH, ..Limits::DEFAULT },
            is_shared: false,
            register: register.describe("SETTINGS", "What the core is given."),
            settings: Box::new(move |map| map.rw(register).pack()),
            core: Box::new(move |given, settings| {
                packet_core::<A>(given, |input| core(input, S::unpack(settings)))
            }),
        }
    }

    /// Vouches that its reset leaves nothing of one request for the next, so that it may serve any
    /// number of tenants. Reset does not touch a `Ram`, a `reg_like` or a `sample`.
    pub fn shared(mut self) -> Self {
        self.is_shared = true;
        self
    }

    /// Has from 1 to 16 copies serve requests side by side.
    pub fn instances(mut self, count: usize) -> Self {
        self.limits.instances = count;
        self
    }

    /// Refuses an input of more than `bytes`.
    pub fn max_input(mut self, bytes: u32) -> Self {
        self.limits.max_input = bytes;
        self
    }

    /// Sets how long it may make no progress: from 1 µs to 1 s, and 1 ms by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        let micros = u32::try_from(timeout.as_micros()).unwrap_or(u32::MAX);
        self.limits.timeout_cycles = micros.saturating_mul(CYCLES_PER_MICROSECOND);
        self
    }
}

impl Accelerator for StreamCore {
    fn name(&self) -> &str {
        &self.name
    }

    fn is_shared(&self) -> bool {
        self.is_shared
    }

    fn registers(&self) -> Vec<Description> {
        let own = (!self.register.reset.is_empty()).then(|| self.register.clone());
        own.into_iter().chain(adapter_registers(false)).collect()
    }

    fn containment(&self) -> Option<Containment> {
        None
    }

    fn refusal(&self) -> Option<String> {
        let Limits { instances, argument_bits, timeout_cycles, .. } = self.limits;
        if !(1..=Limits::MAX_INSTANCES).contains(&instances) {
            Some(format!("it may have 1 to {} instances, not {instances}", Limits::MAX_INSTANCES))
        } else if argument_bits > 8 * MAX_BODY_BYTES {
            Some(format!("its arguments may have {MAX_BODY_BYTES} bytes at most"))
        } else if !(1..=MAX_TIMEOUT_US).contains(&(timeout_cycles / CYCLES_PER_MICROSECOND)) {
            Some("its time-out must be from 1 µs to 1 s".to_owned())
        } else {
            None
        }
    }

    fn build(&self, _: &Sizes, hverb: HverbIn, csr: CsrBusSig) -> (HverbOut, UInt) {
        let map = RegMap::new(csr);
        map.ro(KIND, PLAIN);
        let settings = reset_when(forgets(csr), || (self.settings)(&map));
        let verbs = plain(&self.limits, hverb, &map, |given| {
            let is_stale = is_written_since(given.is_reset, csr);
            let mut core = instantiate(&format!("{}_core", self.name), &[], |module| {
                (self.core)(module.argument("given", given), module.argument("settings", settings))
            });
            core.state.is_stale = is_stale;
            core
        });
        (verbs, map.finish())
    }
}

/// Whether a write has reached the registers on `csr` since `is_reset` last held.
#[named]
fn is_written_since(is_reset: Bool, csr: CsrBusSig) -> Bool {
    // A map takes a cycle over a write.
    let (writes, is_written) = (csr.write.delayed(), reg(false));
    is_written.set_when(writes | is_reset, writes);
    is_written
}

fn adapter_registers(has_axi_lite: bool) -> Vec<Description> {
    let mut registers = cores::descriptions();
    registers.retain(|register| has_axi_lite || register.offset < cores::ACCESS.offset);
    registers
}
