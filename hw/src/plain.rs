//! Plain cores as accelerators: they take one whole request, and give one whole result.

use std::mem;
use std::time::Duration;

use dpu_abi::arguments::{self, LAYOUT, LAYOUT_BYTES, Layout};
use dpu_abi::cores::{self, ADDRESS_BITS, KIND, PLAIN, PLAIN_WITH_AXI_LITE};
use dpu_abi::hverb::{HverbIn, HverbOut};
use dpu_abi::raap::{MAX_BODY_BYTES, Status};
use dpu_abi::sizes::Sizes;
use dpu_cores::chain::StepKind;
use dpu_cores::memory::Windows;
use dpu_cores::{
    AxisCore, CYCLES_PER_MICROSECOND, Containment, CoreIn, CoreOut, Limits, Order, Registers,
    axis_core, forgets, packet_core, plain, register_port,
};
use hdl_gen::instantiate;
use hdl_gen::packet::Packets;
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, Description, RegMap, Ro, Rw};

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
    pub layout: Layout,
    pub is_shared: bool,
    /// What its table says that is probably not meant.
    pub warnings: Vec<String>,
}

impl VerilogCore {
    fn has_axi_lite(&self) -> bool {
        self.axis.has("s_axil_awvalid")
    }

    /// Lets the agent read the names of its arguments, if it has any.
    fn show_layout(&self, map: &RegMap) {
        let text = self.layout.to_string();
        for (offset, bytes) in (LAYOUT.offset..).step_by(4).zip(text.as_bytes().chunks(4)) {
            let word = bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
            map.ro(Ro::<u32>::at(offset), word);
        }
        if !text.is_empty() {
            map.ro(LAYOUT_BYTES, text.len());
        }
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
        let names =
            arguments::descriptions().into_iter().filter(|_| !self.layout.fields.is_empty());
        let mut registers = adapter_registers(&self.limits, self.has_axi_lite());
        registers.extend(names);
        registers.sort_by_key(|register| register.offset);
        registers
    }

    fn inbox_bytes(&self, _: &Sizes) -> u32 {
        self.limits.inbox_bytes()
    }

    fn takes_segments_at_once(&self) -> bool {
        true
    }

    fn as_step(&self) -> Option<StepKind> {
        Some(StepKind::plain(self.limits))
    }

    fn containment(&self) -> Option<Containment> {
        None
    }

    fn allows_reordering(&self) -> bool {
        true
    }

    fn memory_bytes(&self) -> u64 {
        Windows::new(&self.axis.masters).bytes(self.limits.instances)
    }

    #[named]
    fn build(&self, sizes: &Sizes, mut hverb: HverbIn, csr: CsrBusSig) -> (HverbOut, UInt) {
        let (map, has_axi_lite) = (RegMap::new(csr), self.has_axi_lite());
        map.ro(KIND, if has_axi_lite { PLAIN_WITH_AXI_LITE } else { PLAIN });
        let mut port = has_axi_lite.then(|| {
            map.ro(ADDRESS_BITS, self.axis.address_bits);
            register_port(&map, &self.presets, self.limits.instances, forgets(csr))
        });
        self.show_layout(&map);
        let (order, core_clk) =
            (Order::after(&self.presets), self.axis.clock.map(|it| it.generate()));
        let (memory, mut windows) = (hverb.memory.take(), Windows::new(&self.axis.masters));
        let mut verbs = plain(sizes, &self.limits, hverb, &map, |given| {
            let shared = port.as_mut().map(|port| {
                let (jobs, wire) = port.instances.remove(0);
                (Registers { jobs, is_preset: port.is_ready }, wire)
            });
            let (registers, wire) = shared.unzip();
            let (core, reply) = windows.instance(|memory| {
                axis_core(&self.axis, &order, given, core_clk, registers, memory)
            });
            wire.zip(reply).into_iter().for_each(|(wire, reply)| wire.set(reply));
            core
        });
        verbs.memory = memory.map(|replies| windows.finish(replies));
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

    /// As [`new`](Self::new), for a core that is not reset between requests, but only after a fault.
    ///
    /// It is also given the number of the connection that calls, and between requests that of each
    /// connection that has ended. Both have 16 bits. It must take all of each input, and has one instance.
    pub fn with_state<A: Bundle + 'static>(
        name: &str,
        core: impl Fn(Packets<A::Sig>, UInt, Stream<UInt>) -> Packets<Enum<Status>> + 'static,
    ) -> Self {
        let mut made = Self::new::<A>(name, |input| input.map_head(|_| Status::Ok.constant()));
        made.limits = Limits { keeps_state: true, hears_of_ends: true, ..made.limits };
        made.core = Box::new(move |mut given, _| {
            let none = Stream::new(false.constant(), given.ended.payload);
            let (connection, ended) = (given.connection, mem::replace(&mut given.ended, none));
            packet_core::<A>(given, |input| core(input, connection, ended))
        });
        made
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
        own.into_iter().chain(adapter_registers(&self.limits, false)).collect()
    }

    fn inbox_bytes(&self, _: &Sizes) -> u32 {
        self.limits.inbox_bytes()
    }

    fn takes_segments_at_once(&self) -> bool {
        true
    }

    fn as_step(&self) -> Option<StepKind> {
        Some(StepKind::plain(self.limits))
    }

    fn containment(&self) -> Option<Containment> {
        None
    }

    fn allows_reordering(&self) -> bool {
        true
    }

    fn refusal(&self) -> Option<String> {
        let Limits { instances, argument_bits, timeout_cycles, .. } = self.limits;
        if !(1..=Limits::MAX_INSTANCES).contains(&instances) {
            Some(format!("it may have 1 to {} instances, not {instances}", Limits::MAX_INSTANCES))
        } else if self.limits.keeps_state && instances > 1 {
            Some("it keeps state, and so has one instance".to_owned())
        } else if argument_bits > 8 * MAX_BODY_BYTES {
            Some(format!("its arguments may have {MAX_BODY_BYTES} bytes at most"))
        } else if !(1..=MAX_TIMEOUT_US).contains(&(timeout_cycles / CYCLES_PER_MICROSECOND)) {
            Some("its time-out must be from 1 µs to 1 s".to_owned())
        } else {
            None
        }
    }

    fn build(&self, sizes: &Sizes, hverb: HverbIn, csr: CsrBusSig) -> (HverbOut, UInt) {
        let map = RegMap::new(csr);
        map.ro(KIND, PLAIN);
        let settings = reset_when(forgets(csr), || (self.settings)(&map));
        let verbs = plain(sizes, &self.limits, hverb, &map, |given| {
            let is_stale = is_written_since(given.is_reset, csr);
            let mut core = instantiate(&format!("{}_core", self.name), &[], |module| {
                (self.core)(module.argument("given", given), module.argument("settings", settings))
            });
            // One that keeps state has no settings, and the write that tells of an end must not reset it.
            if !self.limits.keeps_state {
                core.state.is_stale = is_stale;
            }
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

/// Those of the node's registers for cores that this one has.
pub(crate) fn adapter_registers(limits: &Limits, has_axi_lite: bool) -> Vec<Description> {
    let mut registers = cores::descriptions();
    registers.retain(|register| match register.offset {
        offset if offset == cores::STEPS.offset => false,
        offset if offset == cores::ENDED.offset => limits.hears_of_ends,
        offset => has_axi_lite || offset < cores::ACCESS.offset,
    });
    registers
}
