//! A client's calls: exporting and finding regions, and the requests that copy.

use std::thread;
use std::time::Duration;

use dpu_abi::regions::RegionFault;
use dpu_client_core::procedure::{Company, Round, States};
use dpu_client_core::{
    Buffer, CallError, Connection, ConnectionError, Control, ControlError, Procedure, Request,
    Rights, Share, ShareError, SharedMemory, Status, TransportError,
};
use hdl_gen::Bundle;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::abi::{Body, NAME, Operation, Place};
use crate::calls::{self, Region, Registration, Sharing, Storage};

/// A withdrawal is asked about after these pauses, each twice the one before.
const FIRST_PAUSE: Duration = Duration::from_micros(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);
/// A wait has no deadline. This is only what every clock can still add.
const LONGEST_WAIT: Duration = Duration::from_secs(100 * 24 * 3600);
/// The bytes of a copy are in no buffer of its request, so its time-out must be told of them.
const GRACE_PER_MIB: Duration = Duration::from_secs(1);

/// Why memory could not be exported.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExportError {
    /// The connection has only one credit that no export has taken.
    #[error("{}", ShareError::LastCredit)]
    LastCredit,
    /// The connection has ended.
    #[error(transparent)]
    Ended(ConnectionError),
    /// The device refused the memory or its rights, or the memlock limit is too low.
    #[error("cannot register the memory: {0}")]
    Transport(TransportError),
    /// The agent refused.
    #[error(transparent)]
    Control(#[from] ControlError),
}

impl From<ShareError> for ExportError {
    fn from(error: ShareError) -> Self {
        match error {
            ShareError::LastCredit => Self::LastCredit,
            ShareError::Ended(cause) => Self::Ended(cause),
            ShareError::Transport(cause) => Self::Transport(cause),
        }
    }
}

/// A connection, whether of a program or inside a simulation.
pub trait Line {
    fn control(&mut self, call: &Control) -> Result<Value, ControlError>;

    /// Waits for a credit, and shares the memory.
    fn share(&mut self, memory: &SharedMemory, rights: Rights) -> Result<Share, ShareError>;

    fn unshare(&mut self, credit: u16);

    fn with_states<T>(&mut self, change: impl FnOnce(&mut States) -> T) -> T;

    fn pause(&mut self, span: Duration);

    /// A control call whose answer is a `T`.
    fn ask<T: DeserializeOwned>(&mut self, call: &Control) -> Result<T, ControlError> {
        let misfit =
            |cause| ControlError::Lost(format!("the agent's answer makes no sense: {cause}"));
        serde_json::from_value(self.control(call)?).map_err(misfit)
    }
}

impl Line for &Connection {
    fn control(&mut self, call: &Control) -> Result<Value, ControlError> {
        Connection::control(self, call)
    }

    fn share(&mut self, memory: &SharedMemory, rights: Rights) -> Result<Share, ShareError> {
        loop {
            match self.with_client(|client, _| client.share(memory, rights))? {
                Some(share) => return Ok(share),
                None => self.wait_until(|client| client.can_share()),
            }
        }
    }

    fn unshare(&mut self, credit: u16) {
        self.with_client(|client, now| client.unshare(credit, now));
    }

    fn with_states<T>(&mut self, change: impl FnOnce(&mut States) -> T) -> T {
        self.with_client(|client, _| change(client.states()))
    }

    fn pause(&mut self, span: Duration) {
        thread::sleep(span);
    }
}

/// The credits that a connection's exports have, each with its region's number.
#[derive(Default)]
struct Exports(Vec<(u16, u32)>);

/// Frees the credits and the memory of exports that have been withdrawn, by whichever connection.
fn reclaim(line: &mut impl Line) -> Result<(), ControlError> {
    let held = line.with_states(|states| states.get::<Exports>().0.clone());
    if held.is_empty() {
        return Ok(());
    }
    let in_use: Vec<u16> = line.ask(&Control::new(NAME, calls::CREDITS))?;
    // Another thread may have freed some meanwhile, and used their credits again.
    let is_over = |export: &mut (u16, u32)| held.contains(export) && !in_use.contains(&export.0);
    let over = line
        .with_states(|states| Vec::from_iter(states.get::<Exports>().0.extract_if(.., is_over)));
    over.into_iter().for_each(|(credit, _)| line.unshare(credit));
    Ok(())
}

fn call(action: &str, name: &str) -> Control {
    Control::new(NAME, action).with("name", name)
}

pub fn export(
    line: impl Line,
    name: &str,
    memory: &SharedMemory,
    sharing: &Sharing,
) -> Result<Region, ExportError> {
    let call = call(calls::EXPORT, name).with("sharing", sharing);
    lend(line, call, memory, sharing.all_rights())
}

/// Further paths only serve reads.
pub fn add_path(line: impl Line, name: &str, memory: &SharedMemory) -> Result<Region, ExportError> {
    lend(line, call(calls::ADD_PATH, name), memory, Rights::READ)
}

fn lend(
    mut line: impl Line,
    call: Control,
    memory: &SharedMemory,
    rights: Rights,
) -> Result<Region, ExportError> {
    reclaim(&mut line)?;
    let Share { credit, buffer } = line.share(memory, rights)?;
    let memory =
        Registration { address: buffer.address, rkey: buffer.rkey, length: buffer.length, credit };
    let region: Region =
        line.ask(&call.with("memory", memory)).inspect_err(|_| line.unshare(credit))?;
    line.with_states(|states| states.get::<Exports>().0.push((credit, region.number)));
    Ok(region)
}

pub fn create(
    mut line: impl Line,
    name: &str,
    length: u32,
    storage: Storage,
    sharing: &Sharing,
) -> Result<Region, ControlError> {
    let call = call(calls::CREATE, name).with("length", length).with("storage", storage);
    line.ask(&call.with("sharing", sharing))
}

pub fn open(mut line: impl Line, name: &str) -> Result<Region, ControlError> {
    line.ask(&call(calls::OPEN, name))
}

pub fn list(mut line: impl Line) -> Result<Vec<Region>, ControlError> {
    let mut all = Vec::<Region>::new();
    loop {
        let call = Control::new(NAME, calls::LIST).with("after", all.last().map(|it| &it.name));
        match line.ask::<Vec<Region>>(&call)? {
            more if more.is_empty() => return Ok(all),
            more => all.extend(more),
        }
    }
}

/// Returns once no verb touches the region. An owner that does not answer is given up, so that comes.
pub fn withdraw(mut line: impl Line, name: &str) -> Result<(), ControlError> {
    let mut pause = FIRST_PAUSE;
    while line.ask::<Option<bool>>(&call(calls::WITHDRAW, name))? == Some(false) {
        line.pause(pause);
        pause = LONGEST_PAUSE.min(2 * pause);
    }
    reclaim(&mut line)
}

/// Copies between two regions.
pub fn copy(from: Place, to: Place, length: u32) -> Request {
    let request = request(Body { operation: Operation::Copy, length, from, to });
    match (from.region == 0 || to.region == 0, overlap(from, to, length)) {
        (true, _) => request.flawed(error_of(RegionFault::NoRegion)),
        (_, true) => request.flawed(Status::BadArguments.into()),
        _ => request,
    }
}

/// Whether so many bytes at the two places have any in common. Chunks are copied in any order.
pub fn overlap(from: Place, to: Place, length: u32) -> bool {
    from.region == to.region && from.offset.abs_diff(to.offset) < length
}

/// Copies from a region into the request's output.
pub fn read(from: Place, length: u32) -> Request {
    within_region(from, Body { operation: Operation::Copy, length, from, to: Place::OWN })
}

/// Copies the request's input into a region.
pub fn write(to: Place) -> Request {
    within_region(to, Body { operation: Operation::Copy, length: 0, from: Place::OWN, to })
}

/// Ends once the region has been notified.
pub fn wait(region: u32) -> Request {
    let to = Place { region, offset: 0 };
    within_region(to, Body { operation: Operation::Wait, length: 0, from: Place::OWN, to })
}

/// Makes a copy or a write notify. Any other request stays as it is.
pub fn notifying(request: Request) -> Request {
    request.amend(|Copying(body)| {
        if body.operation == Operation::Copy && body.to != Place::OWN {
            body.operation = Operation::CopyAndNotify;
        }
    })
}

fn within_region(place: Place, body: Body) -> Request {
    match place.region {
        0 => request(body).flawed(error_of(RegionFault::NoRegion)),
        _ => request(body),
    }
}

fn request(body: Body) -> Request {
    Request::new(NAME).procedure(Copying(body))
}

fn error_of(fault: RegionFault) -> CallError {
    CallError::Core {
        code: RegionFault::FIRST_CODE + fault as u32,
        message: Some(fault.to_string()),
    }
}

/// Says what an error's code means, if it is that of a region's fault.
pub fn explain(result: &mut Result<usize, CallError>) {
    if let Err(CallError::Core { code, .. }) = *result
        && let Some(fault) = RegionFault::of_error(code)
    {
        *result = Err(error_of(fault));
    }
}

struct Copying(Body);

impl Procedure for Copying {
    fn begin(&mut self, round: &mut Round) -> Result<(), CallError> {
        if self.0.from == Place::OWN {
            let length = round.input.length()?;
            self.0.length = length.try_into().or(Err(CallError::BufferTooLong(length)))?;
        }
        *round.body = self.0.to_bytes();
        Ok(())
    }

    fn company(&self) -> Option<Company> {
        let grace = match self.0.operation {
            Operation::Wait => LONGEST_WAIT,
            _ => GRACE_PER_MIB * (self.0.length >> 20),
        };
        (!grace.is_zero()).then_some(Company { members: 1, grace })
    }

    fn end(self: Box<Self>, result: &mut Result<usize, CallError>, _: &mut [Option<Buffer>; 2]) {
        explain(result);
    }
}
