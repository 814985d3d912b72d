//! Clock domains.

use std::iter::successors;

use super::boolean::Bool;
use super::interface::leaves;
use super::signal::Signal;
use super::state::{mark, reg, reg_from_zero, wire};
use crate::error::ErrorKind;
use crate::ir::context::{build, if_building};
use crate::ir::graph::{Domain, DomainId, Graph, TOP};
use crate::ir::names::check_external;

/// A clock and its synchronous reset.
///
/// Every register, memory and input belongs to the domain that was current when it was declared,
/// and logic to the domain of what it reads. Mixing two is an error; [`synchronize`],
/// [`synchronize_pulse`](crate::synchronize_pulse) and [`cross_to`](crate::Stream::cross_to) cross.
#[derive(Clone, Copy, Debug)]
pub struct ClockDomain(DomainId);

impl ClockDomain {
    /// A new domain, driven by the ports `<name>_clk` and `<name>_rst` of the top module.
    #[track_caller]
    pub fn new(name: &str) -> Self {
        build(|graph| Self::add(graph, name, graph.domains.len()))
    }

    /// A new domain inside the current module, which the signal `clock` drives. Its `reset` applies
    /// alone, and must be of the new domain: give a wire, and set that afterwards.
    #[track_caller]
    pub fn derived(name: &str, clock: Bool, reset: Bool) -> Self {
        let (clock, domain) = (wire(clock), local_domain(reset, true));
        build(|graph| {
            check_external("clock domain", name, graph.site).unwrap_or_else(|error| error.raise());
            let signal = clock.0.node(graph);
            let new = &mut graph.domains[domain.0];
            (new.name, new.clock, new.clock_signal) = (name.to_owned(), domain.0, Some(signal));
        });
        domain
    }

    fn add(graph: &mut Graph, name: &str, clock: DomainId) -> Self {
        check_external("clock domain", name, graph.site).unwrap_or_else(|error| error.raise());
        if graph.domains.iter().any(|other| other.name == name) {
            graph.fail(ErrorKind::Name, format!("the clock domain `{name}` exists already"));
        }
        graph.domains.push(Domain::new(name, clock));
        Self(graph.domains.len() - 1)
    }

    /// The domain that the description is in.
    pub fn current() -> Self {
        build(|graph| Self(graph.domain))
    }

    /// Its place in [`Design::clock_domains`](crate::Design::clock_domains).
    pub fn index(self) -> usize {
        let place = if_building(|graph| {
            let outermost = successors(Some(self.0), |&id| graph.domains.get(id)?.within).last();
            let earlier = graph.domains.iter().take(outermost.unwrap_or(self.0));
            earlier.filter(|domain| domain.within.is_none()).count()
        });
        place.unwrap_or(self.0)
    }

    /// Describes `body` in this domain. Modules called in it have this domain as `clk` and `rst`.
    #[track_caller]
    pub fn run<R>(self, body: impl FnOnce() -> R) -> R {
        let outer = build(|graph| {
            let id = self.id(graph);
            std::mem::replace(&mut graph.domain, id)
        });
        let result = body();
        build(|graph| graph.domain = outer);
        result
    }

    fn id(self, graph: &Graph) -> DomainId {
        if self.0 >= graph.domains.len() {
            graph.fail(ErrorKind::Misuse, "this clock domain belongs to another design");
        }
        self.0
    }
}

/// For a top module whose ports others have named. A `Bench` cannot drive such domains.
#[doc(hidden)]
impl ClockDomain {
    /// Gives the top module's port for this domain's clock the name `port`.
    #[track_caller]
    pub fn name_clock(self, port: &str) {
        build(|graph| {
            check_external("port", port, graph.site).unwrap_or_else(|error| error.raise());
            let clock = graph.domains[self.id(graph)].clock;
            graph.domains[clock].clock_port = Some(port.to_owned());
        });
    }

    /// Resets this domain while `reset` holds, a signal of the top module, in place of a port.
    #[track_caller]
    pub fn drive_reset(self, reset: Bool) {
        let named = wire(reset);
        build(|graph| {
            let (id, node) = (self.id(graph), named.0.node(graph));
            if graph.instance != TOP || graph.domains[id].reset.replace(node).is_some() {
                graph.fail(ErrorKind::Misuse, "a domain's reset is driven once, at the top level");
            }
            graph.nodes[node].name = Some(format!("{}_rst", graph.domains[id].name));
            graph.nodes[node].name_is_final = true;
        });
    }

    /// A domain on the same clock that `reset` resets. Signals pass freely between the two.
    #[track_caller]
    pub fn with_reset(self, name: &str, reset: Bool) -> Self {
        let domain = build(|graph| Self::add(graph, name, graph.domains[self.id(graph)].clock));
        domain.drive_reset(reset);
        domain
    }
}

/// Describes `body`, whose registers and modules are also reset in each cycle in which `reset` holds.
///
/// It stays on the current clock, so signals pass in and out freely. Its assertions rest meanwhile.
#[track_caller]
pub fn reset_when<R>(reset: Bool, body: impl FnOnce() -> R) -> R {
    local_domain(reset, false).run(body)
}

/// As [`reset_when`], but `reset` applies alone, so that no gate lies between it and its loads. It must
/// therefore cover the reset around it, as a [`reset_flag`] does.
#[track_caller]
pub fn reset_by<R>(reset: Bool, body: impl FnOnce() -> R) -> R {
    local_domain(reset, true).run(body)
}

/// A register that is true from power-on, and after each cycle of reset.
#[track_caller]
pub fn reset_flag() -> Bool {
    let flag = reg(true);
    mark(flag.0, |register| register.carries_reset = true);
    flag
}

#[track_caller]
fn local_domain(reset: Bool, follows: bool) -> ClockDomain {
    let named = wire(reset);
    build(|graph| {
        let (reset, within) = (Some(named.0.node(graph)), Some(graph.domain));
        let name = format!("local_{}", graph.domains.len());
        let clock = graph.domains[graph.domain].clock;
        graph.domains.push(Domain { reset, within, follows, ..Domain::new(&name, clock) });
        ClockDomain(graph.domains.len() - 1)
    })
}

/// Brings a level from another domain into the current one, through two flip-flops.
///
/// Take it straight from a register, as logic can glitch. It must last two cycles of this domain.
#[track_caller]
pub fn synchronize(level: Bool) -> Bool {
    synchronize_bits(level)
}

/// As [`synchronize`], for a value of which one bit changes at a time.
#[track_caller]
#[crate::named]
pub(crate) fn synchronize_bits<S: Signal>(value: S) -> S {
    let (metastable, settled) = (reg_from_zero(value), reg_from_zero(value));
    for stage in leaves(&(metastable, settled)) {
        mark(stage, |register| register.synchronizes = true);
    }
    metastable.set(value);
    settled.set(metastable);
    settled
}
