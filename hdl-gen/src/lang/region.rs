//! Regions: the parts of a design that are placed apart, such as on the dies of an FPGA.

use std::ops::Range;

use super::domain::ClockDomain;
use crate::ir::context::build;
use crate::ir::graph::InstanceId;
use crate::ir::regions::MAIN;

/// A place for instances of modules. [`Design::placements`](crate::Design::placements) lists them.
///
/// A path from one region to another must run from a register straight to a register without an
/// enable, as over a [`Border`](crate::Border). Anything else is an error.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    name: &'static str,
    domain: Option<ClockDomain>,
}

impl Region {
    /// Where everything is that has been given no other place.
    pub const MAIN: Self = Self::new(MAIN);

    /// The region called `name`.
    pub const fn new(name: &'static str) -> Self {
        Self { name, domain: None }
    }

    /// The same region, in which [`run`](Self::run) also enters `domain`.
    #[must_use]
    pub fn with_domain(self, domain: ClockDomain) -> Self {
        Self { domain: Some(domain), ..self }
    }

    /// What it is called.
    pub const fn name(self) -> &'static str {
        self.name
    }

    /// Places the modules that `body` calls, unless it places them itself. Logic outside those stays
    /// in the region of the present module.
    #[track_caller]
    pub fn run<R>(self, body: impl FnOnce() -> R) -> R {
        let (result, called) =
            Unplaced::run(|| self.domain.unwrap_or(ClockDomain::current()).run(body));
        called.place(self);
        result
    }
}

/// Instances whose region is chosen after they have been described.
pub struct Unplaced(Range<InstanceId>);

impl Unplaced {
    /// Gives what `body` gives, and the modules that it calls.
    pub fn run<R>(body: impl FnOnce() -> R) -> (R, Self) {
        let count = || build(|graph| graph.instances.len());
        let (first, result) = (count(), body());
        (result, Self(first..count()))
    }

    /// Puts them in `region`. They keep their clock domain.
    pub fn place(self, region: Region) {
        build(|graph| {
            let here = graph.instance;
            for instance in graph.instances[self.0].iter_mut().filter(|it| it.parent == here) {
                instance.region.get_or_insert(region.name);
            }
        });
    }
}
