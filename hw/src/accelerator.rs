//! How a core joins a node.

use dpu_abi::cores::{self, FIRST_OFFSET};
use dpu_abi::hverb::{HverbIn, HverbOut, MAX_READ_BYTES};
use dpu_abi::sizes::{PAGE_BYTES, Sizes};
use dpu_cores::chain::{Step, StepKind};
use dpu_cores::{Containment, guarded};
use dpu_driver::HostHalf;
use dpu_noc::Inbox;
use hdl_gen::instantiate;
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, Description};

/// A core that clients can call. It gets a port of the NoC and a window of registers.
///
/// ```
/// use dpu_abi::hverb::{HverbIn, HverbOut};
/// use dpu_abi::{raap::Status, sizes::Sizes};
/// # use dpu_builtin::Config;
/// use dpu_hw::{Accelerator, NodeBuilder};
/// use hdl_gen::{packet::BeatSig, prelude::*, regmap::CsrBusSig};
///
/// /// Inverts every bit of its input.
/// struct Invert;
///
/// impl Accelerator for Invert {
///     fn name(&self) -> &str {
///         "invert"
///     }
///
///     // It keeps nothing from one piece to the next.
///     fn is_shared(&self) -> bool {
///         true
///     }
///
///     fn build(&self, sizes: &Sizes, hverb: HverbIn, _: CsrBusSig) -> (HverbOut, UInt) {
///         let verbs = dpu_noc::interleaved::<()>(sizes, hverb, |pieces| {
///             let inverted = pieces.map(|beat| BeatSig { data: !beat.data, ..beat });
///             inverted.map_head(|_| Status::Ok.constant()).stage()
///         });
///         (verbs, uint(32, 0))
///     }
/// }
///
/// let node = NodeBuilder::with_builtin(Config::default()).accelerator(Invert).build()?;
/// assert_eq!(node.accelerator_names(), ["aes", "echo", "kv", "reduce", "invert"]);
/// # Ok::<(), dpu_hw::BuildError>(())
/// ```
pub trait Accelerator {
    /// What clients call it, and its instance in the top module: at most 31 lower-case letters,
    /// digits and underscores, starting with a letter.
    fn name(&self) -> &str;

    /// Whether its author vouches that nothing of one tenant's requests can reach another. If not,
    /// which is the default, the agent lets it serve only one tenant.
    fn is_shared(&self) -> bool {
        false
    }

    /// Its registers, for the manual and the header file. Offsets count from its window.
    fn registers(&self) -> Vec<Description> {
        Vec::new()
    }

    /// How many bytes of the shared SRAM it wants as its window. Only with a window can it post
    /// receives, and read and write the SRAM.
    fn sram_bytes(&self, _sizes: &Sizes) -> u32 {
        0
    }

    /// How many bytes of READ data may wait for it. It gets the next power of two, at least the
    /// longest READ, and at most the configuration's `inbox_bytes`, which is the default. One
    /// connection needs 128 KiB for line rate. From 256 KiB an inbox is UltraRAM, and else block RAM.
    fn inbox_bytes(&self, sizes: &Sizes) -> u32 {
        sizes.inbox_pages * PAGE_BYTES as u32
    }

    /// Whether it takes READ data as that comes, within a few cycles and whatever else happens. Its
    /// inbox is then only a limit, and takes no memory. If it does stall, so does all that the node
    /// receives, so this counts only if it has no [`containment`](Self::containment).
    fn takes_segments_at_once(&self) -> bool {
        false
    }

    /// Whether its WRITEs may reach a client in any order, and pass its READs. That holds if a request
    /// writes no byte twice, and READs none that it has written. The node then keeps a long request's
    /// rate on a lossy network, by spreading it over stripes.
    fn allows_reordering(&self) -> bool {
        false
    }

    /// How many bytes of external memory it wants as its window; they are rounded up to a power of
    /// two. If any accelerator wants some, the node gets the AXI4 port `m_axi_memory`.
    ///
    /// The node never clears the window, and programming the FPGA need not. It may hold what an
    /// earlier tenant left, so give a client nothing from it that was not written since the reset.
    fn memory_bytes(&self) -> u64 {
        0
    }

    /// How many [verbs on regions](dpu_abi::regions) it may have under way, if it uses regions. They
    /// pass paths that all users share, so it must have no [`containment`](Self::containment).
    fn region_labels(&self) -> usize {
        0
    }

    /// Whether it serves those verbs.
    #[doc(hidden)]
    fn serves_regions(&self) -> bool {
        false
    }

    /// Whether it makes [atomics](dpu_abi::hverb::Atomic), for which the engine then gets logic. It
    /// must have no containment.
    fn makes_atomics(&self) -> bool {
        false
    }

    /// Whether it has [requests delivered again](HverbOut::recalls). It must have no containment.
    fn recalls_requests(&self) -> bool {
        false
    }

    /// The limits within which it is held. If it stalls past its time-out, breaks a handshake or
    /// posts a verb outside its requests, those that it holds fail, and it is reset. Its writable
    /// [`registers`](Self::registers) are then restored; they must lie below 0x3f00.
    ///
    /// With `None` it is trusted, and costs less area and latency.
    fn containment(&self) -> Option<Containment> {
        Some(Containment::default())
    }

    /// Its part in the host's software, if it keeps anything for connections or tenants, or has
    /// control calls, quotas, metrics, a deadline or errors of its own. The node's agent must then
    /// be a program that has it too.
    fn host_half(&self) -> Option<HostHalf> {
        None
    }

    /// What a chain must know of it, if it can be a step. It then serves the links of its port.
    #[doc(hidden)]
    fn as_step(&self) -> Option<StepKind> {
        None
    }

    /// Its steps, if it is a chain.
    #[doc(hidden)]
    fn steps(&self) -> &[Step] {
        &[]
    }

    /// Why it cannot be built as it is configured.
    #[doc(hidden)]
    fn refusal(&self) -> Option<String> {
        None
    }

    /// Describes its hardware, and gives its verbs and its 32 bits of read data.
    ///
    /// The channels of `hverb` that it has no use for may be left alone.
    ///
    /// `csr` carries only the accesses to its window, with addresses that count from there. Read
    /// data must be valid four cycles after a read, and stay until the next access.
    fn build(&self, sizes: &Sizes, hverb: HverbIn, csr: CsrBusSig) -> (HverbOut, UInt);
}

/// The indices of the `accelerators` that are not shared.
pub(crate) fn single_tenant(accelerators: &[Box<dyn Accelerator>]) -> Vec<u32> {
    (0..).zip(accelerators).filter(|(_, it)| !it.is_shared()).map(|(index, _)| index).collect()
}

/// The inbox that `accelerator` gets.
pub(crate) fn inbox(accelerator: &dyn Accelerator, sizes: &Sizes) -> Inbox {
    let bytes = accelerator.inbox_bytes(sizes).max(MAX_READ_BYTES as u32);
    Inbox {
        pages: bytes.div_ceil(PAGE_BYTES as u32).next_power_of_two().min(sizes.inbox_pages),
        is_stored: !accelerator.takes_segments_at_once() || accelerator.containment().is_some(),
    }
}

/// What `#[module]` makes of a function, for a module whose name is known only now.
pub(crate) fn instance(
    accelerator: &dyn Accelerator,
    sizes: &Sizes,
    hverb: HverbIn,
    csr: CsrBusSig,
) -> (HverbOut, UInt) {
    let (name, results) = (accelerator.name(), ["hverb", "read_data"]);
    let core = |name: &str, hverb: HverbIn, csr: CsrBusSig| {
        instantiate(name, &results, |module| {
            let hverb = module.argument("hverb", hverb).ignorable();
            accelerator.build(sizes, hverb, module.argument("csr", csr))
        })
    };
    let Some(limits) = accelerator.containment() else { return core(name, hverb, csr) };
    instantiate(name, &results, |module| {
        let (hverb, csr) = (module.argument("hverb", hverb), module.argument("csr", csr));
        let facts = (limits, &accelerator.registers()[..], accelerator.sram_bytes(sizes) > 0);
        guarded(facts, hverb, csr, |hverb, csr| core(&format!("{name}_core"), hverb, csr))
    })
}

/// The registers in the window of `accelerator`: its own, and its guard's.
pub(crate) fn registers(accelerator: &dyn Accelerator) -> Vec<Description> {
    let is_guards = |it: &Description| it.offset <= cores::FAULTS.offset;
    let guards = cores::descriptions().into_iter().filter(is_guards);
    let guards = guards.filter(|_| accelerator.containment().is_some());
    accelerator.registers().into_iter().chain(guards).collect()
}

/// Why `accelerator` cannot be built or contained.
pub(crate) fn fault(accelerator: &dyn Accelerator) -> Option<String> {
    let Some(limits) = accelerator.containment() else { return accelerator.refusal() };
    let mut registers = accelerator.registers().into_iter();
    if let Some(register) = registers.find(|it| it.end() > FIRST_OFFSET.into()) {
        Some(format!("{} ends beyond {FIRST_OFFSET:#x}, where its guard's start", register.name))
    } else if accelerator.region_labels() > 0
        || accelerator.makes_atomics()
        || accelerator.recalls_requests()
    {
        Some("its guard knows no regions, atomics or recalls, so it can have no containment".into())
    } else if !(1..=64).contains(&limits.handles) || limits.timeout_cycles < 16 {
        Some("it may hold 1 to 64 handles, and its time-out is at least 16 cycles".to_owned())
    } else {
        None
    }
}
