//! A simulation that has started, and how it ends.

use std::time::{Duration, Instant};

use anyhow::Result;
use dpu_sim::{Report, World, WorldError};
use dpu_workload::{Sample, WorkloadError};
use hdl_testbench::verilator;

use super::console;
use super::files::Output;

pub struct Running {
    pub world: World,
    pub(crate) traces: [Option<Output>; 3],
    pub(crate) start: Instant,
    pub(crate) is_open: bool,
}

/// A simulation that ended cleanly.
pub struct Finished {
    pub report: Report,
    /// From reset to the final check, without the time to build the model.
    pub wall: Duration,
    /// The node's output over time, if that was [measured](crate::simulation::Simulation::measure).
    pub samples: Vec<Sample>,
}

impl Running {
    /// Checks that everything is idle, unless the workload has failed, and keeps the traces.
    pub fn end<T>(self, outcome: Result<T>) -> Result<(T, Finished)> {
        let Self { mut world, traces, start, is_open } = self;
        let keep_traces = || traces.into_iter().flatten().try_for_each(Output::commit);
        let (error, traces_are_whole) = match outcome {
            Ok(value) => match check(world, is_open) {
                Ok(report) => {
                    let finished = Finished { report, wall: start.elapsed(), samples: Vec::new() };
                    return keep_traces().map(|()| (value, finished));
                }
                Err(error) => (error.into(), true),
            },
            Err(error) => (error, world.close_traces().is_ok()),
        };
        // The traces of a failed run are kept too: they are what explains it.
        if traces_are_whole
            && !is_about_a_trace(&error)
            && let Err(error) = keep_traces()
        {
            console::note(format!("error: {error:#}"));
        }
        Err(error)
    }
}

/// An open world's peers may stop at any moment, so its node need not be idle.
fn check(mut world: World, is_open: bool) -> Result<Report, WorldError> {
    if !is_open {
        return world.finish();
    }
    let report = world.report();
    world.close_traces().and(report)
}

fn is_about_a_trace(error: &anyhow::Error) -> bool {
    let cause = match error.downcast_ref() {
        Some(WorkloadError::World(cause)) => Some(cause),
        _ => error.downcast_ref(),
    };
    matches!(
        cause,
        Some(WorldError::File { .. } | WorldError::Model(verilator::Error::Wave { .. }))
    )
}
