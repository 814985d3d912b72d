//! A chain's request, whose body has a part for each step.

use std::any::Any;
use std::mem;

use dpu_abi::raap::Status;
use dpu_protocol::handshake::{Grant, Step};

use super::arguments::place;
use super::procedure::{Procedure, Round};
use super::{CallError, Request};
use crate::Buffer;

/// The requests that give some of a chain's steps their arguments.
#[derive(Default)]
struct Steps {
    given: Vec<Request>,
    /// The procedures that have been given the round, in the order of their steps.
    begun: Vec<Box<dyn Procedure>>,
}

impl Request {
    /// Gives the step of a chain that `step` names the arguments of that request.
    pub fn step(mut self, step: Self) -> Self {
        if !(&*self.procedure as &dyn Any).is::<Steps>() {
            self = self.procedure(Steps::default());
        }
        self.amend(|steps: &mut Steps| steps.given.push(step))
    }
}

impl Procedure for Steps {
    fn copy(&self) -> Option<Box<dyn Procedure>> {
        let given = self.given.iter().map(Request::bare_copy).collect::<Option<_>>()?;
        Some(Box::new(Self { given, begun: Vec::new() }))
    }

    fn begin(&mut self, round: &mut Round) -> Result<(), CallError> {
        let (grant, mut start) = (round.grant, 0);
        for (index, (name, Step(accelerator, room, is_counted))) in
            steps_of(grant, round.accelerator).enumerate()
        {
            let part = start..start + usize::from(is_counted) + usize::from(room);
            start = part.end;
            let Some(step) = self.given.extract_if(.., |it| it.accelerator == name).last() else {
                continue;
            };
            let mut body = self
                .begin_step(index, accelerator, step, round)
                .and_then(|body| {
                    if body.len() > room.into() {
                        Err(Status::BadArguments.into())
                    } else {
                        Ok(body)
                    }
                })
                .map_err(|cause| cause.in_step(index + 1, name))?;
            if is_counted {
                body.insert(0, body.len() as u8);
            }
            body.resize(part.len(), 0);
            round.body.resize(round.body.len().max(part.end), 0);
            round.body[part].copy_from_slice(&body);
        }
        self.given
            .first()
            .map_or(Ok(()), |it| Err(CallError::NoSuchStep(it.accelerator.to_string())))
    }

    fn end(self: Box<Self>, result: &mut Result<usize, CallError>, lent: &mut [Option<Buffer>; 2]) {
        self.begun.into_iter().rev().for_each(|procedure| procedure.end(result, lent));
    }
}

impl Steps {
    /// Lets a step's own procedure see the chain's buffers, and gives its body.
    fn begin_step(
        &mut self,
        index: usize,
        accelerator: u8,
        mut step: Request,
        chain: &mut Round,
    ) -> Result<Vec<u8>, CallError> {
        if step.input.is_some() || step.output.is_some() {
            return Err(Status::BadArguments.into());
        }
        step.flaw.take().map_or(Ok(()), Err)?;
        place(chain.grant, &step.accelerator, &step.arguments, &mut step.body)?;
        step.procedure.become_step(index);
        let (input, output, states) = (&mut *chain.input, &mut *chain.output, &mut *chain.states);
        let (body, grant) = (&mut step.body, chain.grant);
        let begun =
            step.procedure.begin(&mut Round { body, input, output, states, grant, accelerator });
        self.begun.push(step.procedure);
        begun.map(|()| mem::take(&mut step.body))
    }
}

/// The steps of the accelerator `index`, with their names. It has none unless it is a chain.
pub(super) fn steps_of(grant: &Grant, index: u8) -> impl Iterator<Item = (&str, Step)> {
    let name_of = |index: u8| grant.accelerators.iter().find(|it| it.1 == index);
    let steps = grant.chains.iter().filter(move |it| it.0 == index).flat_map(|it| &it.1);
    steps.map(move |&step| (name_of(step.0).map_or("", |it| &it.0), step))
}
