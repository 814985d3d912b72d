//! A client's calls: loading programs, and the request that runs one.

use dpu_client_core::{Buffer, CallError, Control, ControlError, Procedure, Request, Secret};
use dpu_regions_host::client::{Line, explain};
use hdl_gen::Bundle;

use crate::abi::{Head, NAME, ProgramFault};
use crate::calls::{self, Program};
use crate::loader::{BadProgram, code_of, translate};

/// As hexadecimal, so much code leaves a control call room for the rest.
const PART_BYTES: usize = 1792;

/// Why a program was not loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// The node would not run it.
    #[error(transparent)]
    Program(#[from] BadProgram),
    /// The agent refused.
    #[error(transparent)]
    Control(#[from] ControlError),
}

/// Loads a `function` of an object, or its only one.
pub fn load(
    line: impl Line,
    name: &str,
    object: &[u8],
    function: Option<&str>,
) -> Result<Program, LoadError> {
    load_code(line, name, &code_of(object, function)?)
}

/// The same for bare instructions.
pub fn load_code(mut line: impl Line, name: &str, code: &[u8]) -> Result<Program, LoadError> {
    // The agent checks it too. This gives the error its type.
    translate(code)?;
    let mut program = None;
    for (index, part) in code.chunks(PART_BYTES).enumerate() {
        let call = Control::new(NAME, calls::LOAD).with("name", name).with("length", code.len());
        program =
            line.ask(&call.with("offset", index * PART_BYTES).with("code", Secret::new(part)))?;
    }
    Ok(program.ok_or(ControlError::Lost("the agent has not answered with a program".into()))?)
}

pub fn list(mut line: impl Line) -> Result<Vec<Program>, ControlError> {
    let mut all = Vec::<Program>::new();
    loop {
        let call = Control::new(NAME, calls::LIST).with("after", all.last().map(|it| &it.name));
        match line.ask::<Vec<Program>>(&call)? {
            more if more.is_empty() => return Ok(all),
            more => all.extend(more),
        }
    }
}

pub fn find(line: impl Line, name: &str) -> Result<Option<Program>, ControlError> {
    Ok(list(line)?.into_iter().find(|it| it.name.eq_ignore_ascii_case(name)))
}

/// Tells whether there was one.
pub fn unload(mut line: impl Line, name: &str) -> Result<bool, ControlError> {
    Ok(line.ask::<Option<bool>>(&Control::new(NAME, calls::UNLOAD).with("name", name))?
        == Some(true))
}

/// Runs the program of this number.
pub fn run(program: u32, arguments: &[u8]) -> Request {
    let (entry, serial) = (program as u16, (program >> 16) as u16);
    let head = Head { entry, serial, length: arguments.len() as u32 };
    Request::new(NAME).body([&head.to_bytes(), arguments].concat()).procedure(Running)
}

struct Running;

impl Procedure for Running {
    fn end(self: Box<Self>, result: &mut Result<usize, CallError>, _: &mut [Option<Buffer>; 2]) {
        explain(result);
        if let Err(CallError::Core { code, message: message @ None }) = result {
            *message = ProgramFault::of_error(*code).map(|fault| fault.to_string());
        }
    }
}
