//! Clock domains.

use super::boolean::Bool;
use super::signal::Signal;
use super::state::reg_like;
use crate::emit::names::check_external;
use crate::error::ErrorKind;
use crate::ir::context::build;
use crate::ir::graph::{DomainId, Op};

/// A clock and its synchronous reset.
///
/// Every register, memory and input belongs to the domain that was current when it was declared,
/// and logic to the domain of what it reads. Mixing two is an error; [`synchronize`] crosses.
#[derive(Clone, Copy, Debug)]
pub struct ClockDomain(DomainId);

impl ClockDomain {
    /// A new domain, driven by the ports `<name>_clk` and `<name>_rst` of the top module.
    #[track_caller]
    pub fn new(name: &str) -> Self {
        build(|graph| {
            check_external("clock domain", name, graph.site).unwrap_or_else(|error| error.raise());
            if graph.domains.iter().any(|other| other == name) {
                graph.fail(ErrorKind::Name, format!("the clock domain `{name}` exists already"));
            }
            graph.domains.push(name.to_owned());
            Self(graph.domains.len() - 1)
        })
    }

    /// The domain that the description is in.
    pub fn current() -> Self {
        build(|graph| Self(graph.domain))
    }

    /// Its place in [`Design::clock_domains`](crate::Design::clock_domains).
    pub fn index(self) -> usize {
        self.0
    }

    /// Describes `body` in this domain. Modules called in it have this domain as `clk` and `rst`.
    #[track_caller]
    pub fn run<R>(self, body: impl FnOnce() -> R) -> R {
        let outer = build(|graph| {
            if self.0 >= graph.domains.len() {
                graph.fail(ErrorKind::Misuse, "this clock domain belongs to another design");
            }
            std::mem::replace(&mut graph.domain, self.0)
        });
        let result = body();
        build(|graph| graph.domain = outer);
        result
    }
}

/// Brings a level from another domain into the current one, through two flip-flops.
#[track_caller]
#[crate::named]
pub fn synchronize(level: Bool) -> Bool {
    let (metastable, settled) = (reg_like(level), reg_like(level));
    [metastable, settled].into_iter().for_each(allow_crossing);
    metastable.set(level);
    settled.set(metastable);
    settled
}

fn allow_crossing(stage: Bool) {
    build(|graph| {
        let node = stage.0.node(graph);
        if let Op::Register(register) = &mut graph.nodes[node].op {
            register.synchronizes = true;
        }
    });
}
