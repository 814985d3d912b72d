//! Pipelines whose stages all move together.

use std::cell::{Cell, OnceCell, RefCell};
use std::panic::Location;

use rustc_hash::FxHashMap;

use super::lanes::{is_registered, sample_freely};
use super::latency::Distances;
use crate::error::{Error, ErrorKind, Site, fail};
use crate::ir::context::build;
use crate::ir::graph::{ALWAYS, NodeId};
use crate::lang::interface::leaves;
use crate::lang::naming::{hint, name_after, name_for_good};
use crate::lang::stage::Stage;
use crate::prelude::*;

/// Builds a pipeline one stage at a time.
///
/// Each value knows its stage, and logic that mixes two stages is an error. [`step!`] ends a stage.
/// [`meet!`] waits for what has been [`read`](Pipeline::read) or [`ask`](Pipeline::ask)ed. Both carry
/// the values that they name into the new stage, from however far back.
///
/// ```
/// # use hdl_gen::prelude::*;
/// #[module]
/// fn square_plus_self(x: Stream<UInt>) -> Stream<UInt> {
///     let (mut pipe, x) = Pipeline::new(x);
///     step!(pipe, x, square = x * x);
///     step!(pipe, sum = square + x);
///     pipe.finish(sum)
/// }
/// # Design::new("top", || output("y", square_plus_self(input_stream::<u8>("x")))).unwrap();
/// ```
pub struct Pipeline {
    valid: Bool,
    /// The wire that lets all stages move, unless they always do.
    moving: Option<Bool>,
    stage: Stage,
    exits: Vec<Exit>,
    /// The register that takes a signal out of a stage, so that none is made twice.
    registers: RefCell<FxHashMap<(NodeId, u32), UInt>>,
}

/// The most bits of a stage that logic enables. `fire` has other loads too, such as the stage's reads.
const ENABLED_BITS: usize = 528;

/// The end of a stage.
struct Exit {
    /// Whether the stage holds an item, and whether that leaves it.
    valid: Bool,
    fire: Bool,
    /// The bits that `fire` enables so far.
    loads: Cell<usize>,
    /// The same as `fire`, for the bits that it has no room for.
    twin: OnceCell<Bool>,
}

/// What [`Pipeline::hold`] gives: the value itself, which now knows its stage.
pub type Held<T> = T;

/// A memory that a [`Pipeline`] can [`read`](Pipeline::read).
pub trait ReadPort {
    /// What it holds.
    type Word: Signal;

    /// Reads `address` when `enable` holds.
    #[track_caller]
    fn read_word(self, enable: Bool, address: UInt) -> Self::Word;
}

impl<T: Operand + Copy> ReadPort for Ram<T> {
    type Word = T::Sig;

    fn read_word(self, enable: Bool, address: UInt) -> T::Sig {
        self.read(enable, address)
    }
}

/// Ends the current stage of a [`Pipeline`], and carries the named values into the next.
///
/// `step!(pipe, a, b = a + 1)` defines `b`, and then binds `a` and `b` to what the next stage sees
/// of them. A value may come from any earlier stage; one that has no stage counts as this stage's.
#[macro_export]
macro_rules! step {
    ($pipe:ident $(, $name:ident $(= $value:expr)?)* $(,)?) => {
        $($(let $name = $value;)? let $name = $pipe.enlist(stringify!($name), $name);)*
        $pipe.end_stage();
        $(let $name = $pipe.carry(stringify!($name), $name);)*
    };
}

/// As [`step!`], but moves on to the stage in which the last of the named values arrives. If all are
/// there already, it stays in this stage, and only brings the earlier ones here.
#[macro_export]
macro_rules! meet {
    ($pipe:ident $(, $name:ident $(= $value:expr)?)+ $(,)?) => {
        $($(let $name = $value;)? let $name = $pipe.enlist(stringify!($name), $name);)+
        $($pipe.wait_for($name);)+
        $(let $name = $pipe.carry(stringify!($name), $name);)+
    };
}

impl Pipeline {
    /// A pipeline fed by `input`, which stalls as a whole while its result waits; and the payload.
    /// End it with [`finish`](Pipeline::finish), which drives its `moving`.
    #[track_caller]
    pub fn new<T: Signal>(input: Stream<T>) -> (Self, T) {
        let moving = wire_like(input.valid);
        name_for_good(moving.0, "moving");
        input.ready.set(moving);
        let (pipe, payload) = Self::from_flow(Flow::new(input.valid, input.payload));
        (Self { moving: Some(moving), ..pipe }, payload)
    }

    /// A pipeline fed by `input`, which never stalls; and the payload. End it with
    /// [`flow`](Pipeline::flow).
    #[track_caller]
    pub fn from_flow<T: Signal>(input: Flow<T>) -> (Self, T) {
        let (valid, stage) = (input.valid.any_stage(), Stage::first_of_new_pipeline());
        let pipe =
            Self { valid, moving: None, stage, exits: vec![], registers: RefCell::default() };
        let payload = pipe.hold(input.payload.any_stage());
        (pipe, payload)
    }

    /// How many stages have ended: the cycles from the input to here, without stalls.
    pub fn latency(&self) -> usize {
        self.exits.len()
    }

    /// Whether the current stage holds an item.
    pub fn valid(&self) -> Bool {
        Bool(self.valid.0.in_stage(Some(Stage { is_handshake: true, ..self.stage })))
    }

    /// Whether an item leaves the current stage in this cycle.
    #[track_caller]
    pub fn fire(&self) -> Bool {
        self.valid() & self.moving()
    }

    #[track_caller]
    fn moving(&self) -> Bool {
        self.moving.unwrap_or(true.constant())
    }

    /// Reads `memory` for the item in the current stage. The word belongs to the stage in which it
    /// arrives.
    #[track_caller]
    pub fn read<M: ReadPort>(&self, memory: M, address: UInt) -> M::Word {
        let (address, first_node) = (self.hold(address), build(|graph| graph.nodes.len()));
        self.time(memory.read_word(self.fire(), address), first_node)
    }

    /// As [`read`](Pipeline::read), by [`Ram::fetch`]: the way to read a deep memory.
    #[track_caller]
    pub fn fetch<T: Operand + Copy>(&self, memory: Ram<T>, address: UInt) -> T::Sig {
        let address = self.hold(address);
        self.ask(|| memory.fetch(self.fire(), address))
    }

    /// Describes a `block` that is started by [`fire`](Pipeline::fire) or by a
    /// [`flow`](Pipeline::flow), such as a module with a pipeline of its own.
    ///
    /// Each signal of its result belongs to the stage in which it arrives, which is found by
    /// counting registers. If the pipeline can stall, a result must arrive in the next stage, and
    /// stay until the block is started again.
    #[track_caller]
    pub fn ask<T: Interface>(&self, block: impl FnOnce() -> T) -> T {
        let (_, first_node) = (self.fire(), build(|graph| graph.nodes.len()));
        self.time(block(), first_node)
    }

    #[track_caller]
    fn time<T: Interface>(&self, result: T, first_node: NodeId) -> T {
        let (fire, site) = (self.fire(), Location::caller());
        let distances = build(|graph| Distances::measure(graph, fire.0.node(graph), first_node));
        result.map_leaves("", &mut |_, _, leaf| {
            let Some(cycles) = distances.to(build(|graph| leaf.peek(graph))) else { return leaf };
            if cycles > 1 && self.moving.is_some() {
                let message = format!(
                    "this takes {cycles} cycles and cannot stall, but the pipeline can: begin it \
                     with `from_flow`"
                );
                Error::new(ErrorKind::Stage, site, message).raise();
            }
            leaf.in_stage(Some(Stage { index: self.stage.index + cycles, ..self.stage }))
        })
    }

    /// Ends the current stage, and gives `values` as the next one sees them. [`step!`] does the same
    /// by name.
    #[track_caller]
    pub fn step<T: Signal>(&mut self, values: T) -> T {
        let values = self.hold(values);
        self.end_stage();
        self.bring(values, "", |_, _, _, _| {})
    }

    /// `value`, as one of the current stage. Without this a register, a port or a module's result
    /// has no stage, and so could not be carried from here.
    #[track_caller]
    pub fn hold<T: Signal>(&self, value: T) -> T {
        let (value, site) = (self.enlist("", value), Location::caller());
        for leaf in leaves(&value) {
            if self.index_of(leaf) != Some(self.stage.index) {
                self.refuse(leaf, site);
            }
        }
        value
    }

    /// A value of an earlier stage, as it is for the item in the current one.
    #[track_caller]
    pub fn get<T: Signal>(&self, value: T) -> T {
        self.bring(value, "", |copy, original, _, suffix| name_after(copy, original, suffix))
    }

    /// Removes the item in the current stage unless `keep` holds.
    #[track_caller]
    pub fn filter(&mut self, keep: Bool) {
        self.valid = self.valid & self.hold(keep).any_stage();
    }

    /// `payload` for each item as it leaves the current stage.
    #[track_caller]
    pub fn flow<T: Signal>(&self, payload: T) -> Flow<T> {
        Flow::new(self.fire(), self.hold(payload).any_stage())
    }

    /// Ends a pipeline that began with [`Pipeline::new`]. Its `ready` reaches every stage, so a
    /// long or wide one is best followed by a [`cut`](Stream::cut) or a queue.
    #[track_caller]
    pub fn finish<T: Signal>(self, payload: T) -> Stream<T> {
        let (result, moving) = self.result(payload);
        moving.set(result.ready | !result.valid);
        result
    }

    /// As [`finish`](Pipeline::finish) with a [`skid`](Stream::skid) after it, whose `ready` alone moves
    /// the stages. So they wait for no logic.
    #[track_caller]
    pub fn finish_with_skid<T: Signal>(self, payload: T) -> Stream<T> {
        let (result, moving) = self.result(payload);
        moving.set(result.ready);
        result.skid()
    }

    #[track_caller]
    fn result<T: Signal>(self, payload: T) -> (Stream<T>, Bool) {
        let Some(moving) = self.moving else {
            fail(ErrorKind::Misuse, "a pipeline that begins with `from_flow` ends with `flow`");
        };
        (Stream::new(self.valid, self.hold(payload).any_stage()), moving)
    }

    /// The register that takes `leaf` out of stage `index`.
    #[track_caller]
    fn register(&self, leaf: UInt, index: usize) -> UInt {
        let exit = &self.exits[index];
        let loads = exit.loads.get() + leaf.width();
        if loads <= ENABLED_BITS || is_registered(exit.fire) {
            exit.loads.set(loads);
            return leaf.sample(exit.fire);
        }
        let Some(moving) = self.moving else { return sample_freely(leaf, exit.fire) };
        let Some(before) = self.exits[..index].last() else { return leaf.sample(moving) };
        leaf.sample(*exit.twin.get_or_init(|| {
            // Inverted, so that synthesis does not merge it with the stage's `valid`.
            let is_empty = reg(true);
            name_for_good(is_empty.0, &format!("is_empty_s{index}"));
            is_empty.set_when(moving, !before.valid);
            moving & !is_empty
        }))
    }

    fn index_of(&self, leaf: UInt) -> Option<u32> {
        let stage =
            build(|graph| graph.stage_of(leaf).filter(|_| graph.width(leaf.peek(graph)) > 0));
        stage.filter(|stage| stage.pipeline == self.stage.pipeline).map(|stage| stage.index)
    }

    /// Fails, unless `leaf` has no bits and so no stage.
    fn refuse(&self, leaf: UInt, site: Site) {
        let (Some(its), now) = (self.index_of(leaf), self.stage.index) else { return };
        let signal = build(|graph| graph.describe(leaf.peek(graph)));
        let remedy =
            if its < now { "carry it here with `step!`" } else { "wait for it with `meet!`" };
        let message = format!("{signal} is of stage {its}, but this is stage {now}: {remedy}");
        Error::new(ErrorKind::Stage, site, message).raise()
    }

    /// Carries `value` here. `name` gets each new register, the signal that it started as, that
    /// signal's path and the stage's suffix.
    #[track_caller]
    fn bring<T: Signal>(&self, value: T, path: &str, name: impl Fn(UInt, UInt, &str, &str)) -> T {
        let site = Location::caller();
        // The registers are the pipeline's, even if an arm is the first to ask for them.
        let scope = build(|graph| std::mem::replace(&mut graph.scope, ALWAYS));
        let brought = value.map_leaves(path, &mut |path, _, original| {
            let from = self.index_of(original).unwrap_or(self.stage.index);
            if from > self.stage.index {
                self.refuse(original, site);
            }
            let mut leaf = original.in_stage(None);
            for index in from..self.stage.index {
                let key = (build(|graph| leaf.node(graph)), index);
                leaf = *self.registers.borrow_mut().entry(key).or_insert_with(|| {
                    let copy = self.register(leaf, index as usize);
                    build(|graph| {
                        let id = copy.peek(graph);
                        graph.nodes[id].site = site;
                    });
                    name(copy, original, path, &format!("s{}", index + 1));
                    copy
                });
            }
            leaf.in_stage(Some(self.stage))
        });
        build(|graph| graph.scope = scope);
        brought
    }
}

/// What [`step!`] and [`meet!`] are made of.
#[doc(hidden)]
impl Pipeline {
    /// Gives the current stage to whatever in `value` has none.
    pub fn enlist<T: Signal>(&self, name: &str, value: T) -> T {
        if !name.is_empty() {
            hint(&value, name);
        }
        value.map_leaves("", &mut |_, _, leaf| {
            let index = self.index_of(leaf).unwrap_or(self.stage.index);
            leaf.in_stage(Some(Stage { index, ..self.stage }))
        })
    }

    #[track_caller]
    pub fn end_stage(&mut self) {
        let fire = self.fire().any_stage();
        self.exits.push(Exit {
            valid: self.valid,
            fire,
            loads: Cell::new(0),
            twin: OnceCell::new(),
        });
        self.stage.index += 1;
        let valid = reg(false);
        name_for_good(valid.0, &format!("valid_s{}", self.stage.index));
        valid.set_when(self.moving(), self.valid);
        self.valid = valid;
    }

    #[track_caller]
    pub fn wait_for(&mut self, value: impl Signal) {
        let arrival = leaves(&value).into_iter().filter_map(|leaf| self.index_of(leaf)).max();
        while Some(self.stage.index) < arrival {
            self.end_stage();
        }
    }

    #[track_caller]
    pub fn carry<T: Signal>(&self, name: &str, value: T) -> T {
        self.bring(value, name, |copy, _, path, suffix| {
            name_for_good(copy, &format!("{path}_{suffix}"));
        })
    }
}
