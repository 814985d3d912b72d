//! One graph holds every instance of a design, so that checks see across module boundaries.

use std::sync::atomic::{AtomicU32, Ordering};

use rustc_hash::FxHashMap;

use super::bits::Bits;
use super::sources::Sources;
use crate::design::Design;
use crate::error::{Errors, Site};
use crate::lang::stage::Stages;

pub type NodeId = usize;
pub type InstanceId = usize;
pub type DomainId = usize;
pub type MemoryId = usize;
pub type ScopeId = usize;

pub const TOP: InstanceId = 0;
pub const MAIN_DOMAIN: DomainId = 0;
/// The scope outside every `when`.
pub const ALWAYS: ScopeId = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    And,
    Or,
    Xor,
    Add,
    Sub,
    Mul,
    Equal,
    Less,
    SignedMul,
    SignedLess,
    ShiftLeft,
    ShiftRight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    And,
    Or,
    Xor,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A value, and for an enum's variant the name of its `localparam`.
    Constant(Bits, Option<String>),
    /// An input of the top module.
    Pin(DomainId),
    /// A signal of the parent or of a child, seen through a port.
    Import(NodeId),
    Wire,
    Register(Register),
    Not(NodeId),
    Binary(Binary, NodeId, NodeId),
    Reduction(Reduction, NodeId),
    /// Condition, value if true, value if false.
    Select(NodeId, NodeId, NodeId),
    /// Operand and lowest bit.
    Slice(NodeId, usize),
    /// Lowest part first.
    Concat(Vec<NodeId>),
    Repeat(NodeId),
    /// An asynchronous read at an address. A synchronous one is a register that takes this.
    Read(MemoryId, NodeId),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Register {
    pub domain: DomainId,
    pub reset_value: Option<NodeId>,
    /// Whether it is a flip-flop of a synchroniser, which may sample another domain.
    pub synchronizes: bool,
    /// Whether it is zero before any reset, as an FPGA's flip-flops are once it is configured.
    pub starts_at_zero: bool,
    /// Whether it is there to cover a distance, and so must not become part of a shift register.
    pub relays: bool,
    /// Whether it drives a reset: it starts at one, and is never merged with its equals.
    pub carries_reset: bool,
}

impl Register {
    pub fn new(domain: DomainId, reset_value: Option<NodeId>) -> Self {
        Self { domain, reset_value, ..Self::default() }
    }
}

/// A clock and a reset.
#[derive(Debug)]
pub struct Domain {
    pub name: String,
    /// The domain whose clock it runs on: its own, unless it differs from another only in reset.
    pub clock: DomainId,
    /// What the top module calls that clock, if not by the usual name.
    pub clock_port: Option<String>,
    /// The signal that clocks it, in place of a port.
    pub clock_signal: Option<NodeId>,
    /// The signal that resets it, in place of a port.
    pub reset: Option<NodeId>,
    /// For a `reset_when`, the domain around it, whose reset applies too.
    pub within: Option<DomainId>,
    /// Whether `reset` follows that of the domain around it, and so applies alone.
    pub follows: bool,
}

impl Domain {
    pub fn new(name: &str, clock: DomainId) -> Self {
        let name = name.to_owned();
        let (clock_port, clock_signal) = (None, None);
        Self { name, clock, clock_port, clock_signal, reset: None, within: None, follows: false }
    }
}

/// A value given to a wire or register. Of those whose condition holds, the last wins.
#[derive(Clone, Copy, Debug)]
pub struct Assignment {
    pub scope: ScopeId,
    pub condition: Option<NodeId>,
    pub value: NodeId,
    /// A wire's declared default, which one unconditional assignment may replace.
    pub is_default: bool,
    /// Rises from one `set` to the next, whatever they set.
    pub order: usize,
    pub site: Site,
}

#[derive(Debug)]
pub struct Node {
    pub op: Op,
    pub width: usize,
    pub instance: InstanceId,
    pub assignments: Vec<Assignment>,
    pub name: Option<String>,
    /// Whether enclosing bindings leave the name as it is.
    pub name_is_final: bool,
    /// The innermost binding that it was built for, to name it after if it needs a name.
    pub purpose: Option<&'static str>,
    /// The first name of a `let` of several that it was built for, which tells namesakes apart.
    pub qualifier: Option<&'static str>,
    /// The doc comment of the `let` that named it.
    pub doc: &'static str,
    pub site: Site,
}

impl Node {
    /// The nodes that its operation reads, assignments aside.
    pub fn operands(&self) -> Vec<NodeId> {
        match &self.op {
            Op::Constant(..) | Op::Pin(_) | Op::Wire | Op::Register(_) => Vec::new(),
            Op::Import(a) | Op::Not(a) | Op::Reduction(_, a) | Op::Slice(a, _) => vec![*a],
            Op::Repeat(a) | Op::Read(_, a) => vec![*a],
            Op::Binary(_, a, b) => vec![*a, *b],
            Op::Select(condition, a, b) => vec![*condition, *a, *b],
            Op::Concat(parts) => parts.clone(),
        }
    }

    /// The conditions and values of its assignments.
    pub fn assigned(&self) -> impl Iterator<Item = NodeId> {
        self.assignments.iter().flat_map(|step| step.condition.into_iter().chain([step.value]))
    }

    /// Whether it only passes bits on, with no gate or register.
    pub fn is_wiring(&self) -> bool {
        match self.op {
            Op::Import(_) | Op::Slice(..) | Op::Concat(_) | Op::Repeat(_) => true,
            Op::Wire => matches!(self.assignments[..], [only] if only.condition.is_none()),
            _ => false,
        }
    }

    /// The nodes on which its value depends within one cycle.
    pub fn combinational_inputs(&self) -> Vec<NodeId> {
        if self.op == Op::Wire { self.assigned().collect() } else { self.operands() }
    }
}

#[derive(Debug)]
pub struct Port {
    pub name: String,
    pub is_input: bool,
    /// The port's signal inside the module.
    pub inner: NodeId,
    /// The signal that the parent connects; the top module has none.
    pub outer: Option<NodeId>,
    pub site: Site,
}

#[derive(Debug)]
pub struct Assertion {
    pub violated: NodeId,
    /// Whether a proof takes it for granted.
    pub is_assumed: bool,
    pub message: String,
    pub domain: DomainId,
    pub site: Site,
}

#[derive(Debug)]
pub struct Instance {
    pub module: String,
    /// The binding that took its result, which tells instances of one module apart.
    pub binding: Option<&'static str>,
    pub parent: InstanceId,
    /// The domain that is `clk` and `rst` inside it.
    pub domain: DomainId,
    /// The region that it is placed in, if not in its parent's.
    pub region: Option<&'static str>,
    pub children: Vec<InstanceId>,
    pub ports: Vec<Port>,
    pub assertions: Vec<Assertion>,
    /// The finished design that it is an instance of, if it has no body here.
    pub embedded: Option<Design>,
    /// The doc comment of its function.
    pub doc: &'static str,
    /// The doc comments of its arguments and their fields, by the port that each begins with.
    pub port_docs: Vec<(String, &'static str)>,
    /// A word for each argument that is a parameter, such as `depth16`. That for zero is empty.
    pub parameters: Vec<String>,
    /// Where its module is defined.
    pub origin: Site,
    pub site: Site,
}

impl Instance {
    pub fn new(module: &str, parent: InstanceId, domain: DomainId, site: Site) -> Self {
        let (children, ports, assertions) = (Vec::new(), Vec::new(), Vec::new());
        let module = module.to_owned();
        Self {
            module,
            binding: None,
            parent,
            domain,
            region: None,
            children,
            ports,
            assertions,
            embedded: None,
            doc: "",
            port_docs: Vec::new(),
            parameters: Vec::new(),
            origin: site,
            site,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Storage {
    Distributed,
    Block,
    Ultra,
    Rom { words: Vec<Bits>, is_block: bool },
}

/// How the rows of a deep UltraRAM are joined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeepAccess {
    /// By a multiplexer, so that a word comes after one cycle.
    Banked,
    /// By their cascade, with registers before it and after it.
    Cascaded,
}

/// The words in one row of UltraRAMs, and the bits in one column.
pub const ULTRA_WORDS: usize = 4096;
pub const ULTRA_WIDTH: usize = 72;
/// The most rows that one cascade joins.
pub const CASCADE_HEIGHT: usize = 8;

#[derive(Debug)]
pub struct Write {
    pub enable: NodeId,
    pub address: NodeId,
    /// The word, lowest bits first: one lane, or one for each byte.
    pub lanes: Vec<Lane>,
    pub domain: DomainId,
    pub site: Site,
}

/// A part of a written word, which may have an enable of its own.
#[derive(Debug)]
pub struct Lane {
    pub enable: Option<NodeId>,
    pub data: NodeId,
}

impl Write {
    /// The nodes that it reads, each as often as its text does.
    pub fn inputs(&self) -> impl Iterator<Item = NodeId> {
        let of_lane = |lane: &Lane| lane.enable.into_iter().chain([self.address, lane.data]);
        [self.enable].into_iter().chain(self.lanes.iter().flat_map(of_lane))
    }
}

#[derive(Debug)]
pub struct Memory {
    pub storage: Storage,
    pub depth: usize,
    pub write: Option<Write>,
    /// Whether it may be read in another clock domain than it is written in.
    pub is_dual_clock: bool,
    /// How it is read, once it is, if it is deeper than one UltraRAM.
    pub access: Option<DeepAccess>,
    /// A node of the memory's width that stands for it in naming.
    pub handle: NodeId,
}

impl Memory {
    /// The rows of UltraRAMs that it takes, if any.
    pub fn ultra_rows(&self) -> usize {
        if self.storage == Storage::Ultra { self.depth.div_ceil(ULTRA_WORDS) } else { 0 }
    }
}

/// One arm of a `when` chain or of a `switch`.
#[derive(Debug, Default)]
pub struct Scope {
    pub parent: ScopeId,
    pub choice: usize,
    /// Its place among the arms of its choice.
    pub arm: usize,
    /// Whether this arm and all around it are taken.
    pub condition: Option<NodeId>,
    /// Whether its assignments to Rust variables count in [`Tally::values`].
    pub is_watched: bool,
    /// Whether the description has left it.
    pub is_closed: bool,
}

/// How much the description has done, by which an arm sees whether its condition is used.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// What a condition applies to: `set`, memory writes, assertions and further arms.
    pub effects: usize,
    /// What it does not: signals made, and Rust variables assigned.
    pub values: usize,
}

/// A `when` chain or a `switch`.
#[derive(Debug)]
pub struct Choice {
    pub parent: ScopeId,
    pub arms: usize,
    pub is_exhaustive: bool,
    /// What a `switch` is on.
    pub subject: Option<NodeId>,
    /// Each arm's condition as it was written, or its variant. An `otherwise` has none.
    pub tests: Vec<NodeId>,
}

/// A variant of an enum.
#[derive(Debug)]
pub struct Variant {
    /// Its own name, in `snake_case`.
    pub name: String,
    pub doc: &'static str,
}

pub struct Graph {
    /// Tells this design's signals from those left over from another.
    pub serial: u32,
    pub nodes: Vec<Node>,
    pub instances: Vec<Instance>,
    pub memories: Vec<Memory>,
    pub domains: Vec<Domain>,
    pub scopes: Vec<Scope>,
    pub choices: Vec<Choice>,
    /// Pure operations already built, so that each is built once in an instance.
    pub interned: FxHashMap<(InstanceId, usize, Op), NodeId>,
    pub tally: Tally,
    /// The arm and the place of each assignment of a signal to a Rust variable outside that arm.
    pub confinements: Vec<(ScopeId, Site)>,
    pub stages: Stages,
    /// For a register that needs no enable, the condition under which its value counts.
    pub cues: FxHashMap<NodeId, NodeId>,
    /// By the name of their `localparam`.
    pub variants: FxHashMap<String, Variant>,
    pub sources: Sources,
    /// The mistakes after which the description could go on.
    pub errors: Errors,
    /// The nodes that stand in for the results of such mistakes.
    pub stand_ins: Vec<NodeId>,
    // Where the description is now.
    pub instance: InstanceId,
    pub domain: DomainId,
    pub scope: ScopeId,
    pub site: Site,
}

impl Graph {
    pub fn new(top: &str, site: Site) -> Self {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        Self {
            serial: SERIAL.fetch_add(1, Ordering::Relaxed),
            nodes: Vec::new(),
            instances: vec![Instance::new(top, TOP, MAIN_DOMAIN, site)],
            memories: Vec::new(),
            domains: vec![Domain::new("main", MAIN_DOMAIN)],
            scopes: vec![Scope::default()],
            choices: Vec::new(),
            interned: FxHashMap::default(),
            tally: Tally::default(),
            confinements: Vec::new(),
            stages: Stages::default(),
            cues: FxHashMap::default(),
            variants: FxHashMap::default(),
            sources: Sources::default(),
            errors: Errors::default(),
            stand_ins: Vec::new(),
            instance: TOP,
            domain: MAIN_DOMAIN,
            scope: ALWAYS,
            site,
        }
    }

    /// Adds a node to the current instance as it is, without folding or sharing.
    pub fn push(&mut self, op: Op, width: usize) -> NodeId {
        self.nodes.push(Node {
            op,
            width,
            instance: self.instance,
            assignments: Vec::new(),
            name: None,
            name_is_final: false,
            purpose: None,
            qualifier: None,
            doc: "",
            site: self.site,
        });
        self.nodes.len() - 1
    }

    pub fn width(&self, id: NodeId) -> usize {
        self.nodes[id].width
    }

    pub fn constant_of(&self, id: NodeId) -> Option<&Bits> {
        match &self.nodes[id].op {
            Op::Constant(bits, _) => Some(bits),
            _ => None,
        }
    }
}
