//! The facade's errors, as instances of the classes in `errors.py`.

use std::fmt::Display;

use dpu_host_driver::{
    ConnectError, ConnectionError, ControlError, RegionFault, RequestError, TransportError,
};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

pub trait Raise: Display {
    /// Its exception, with these words.
    fn saying(&self, py: Python, message: &dyn Display) -> PyErr;

    fn raise(&self, py: Python) -> PyErr {
        self.saying(py, &self)
    }
}

pub fn exception(py: Python, class: &str, message: &dyn Display) -> PyErr {
    let errors = py.import("dpu_direct.errors");
    let made = errors.and_then(|it| it.call_method1(class, (message.to_string(),)));
    made.map_or_else(|failure| failure, PyErr::from_value)
}

fn with<'py>(py: Python<'py>, error: PyErr, name: &str, value: impl IntoPyObjectExt<'py>) -> PyErr {
    let set = value.into_py_any(py).and_then(|value| error.value(py).setattr(name, value));
    set.err().unwrap_or(error)
}

fn because(py: Python, error: PyErr, cause: &impl Raise) -> PyErr {
    error.set_cause(py, Some(cause.raise(py)));
    error
}

impl Raise for RequestError {
    fn saying(&self, py: Python, message: &dyn Display) -> PyErr {
        let of = |class| exception(py, class, message);
        match self {
            Self::UnknownAccelerator(_) => of("UnknownAccelerator"),
            Self::NotShared { .. } => of("NotShared"),
            Self::BodyTooLong(_) => of("ArgumentsTooLong"),
            Self::BufferTooLong(_) => of("BufferTooLong"),
            Self::Registration(cause) => cause.saying(py, message),
            Self::NotSent(cause) => because(py, of("NotSent"), cause),
            Self::OutcomeUnknown(cause) => because(py, of("OutcomeUnknown"), cause),
            Self::UnsupportedVersion => of("UnsupportedVersion"),
            Self::Malformed => of("Malformed"),
            Self::BadArguments | Self::Argument(_) => of("BadArguments"),
            Self::NoKey => of("NoKey"),
            Self::NotFound => of("NotFound"),
            Self::Exists => of("Exists"),
            Self::Changed => of("Changed"),
            Self::NotANumber => of("NotANumber"),
            Self::BatchLength { .. } => of("ArgumentsTooLong"),
            Self::KeyLength(_) => of("BadKeyLength"),
            Self::ValueTooLong(_) => of("ValueTooLong"),
            Self::NoRoom => of("NoRoom"),
            Self::NoNamespace => of("NoNamespace"),
            Self::BadTag => of("BadTag"),
            Self::Overflow { needed, .. } => with(py, of("Overflow"), "needed", needed),
            Self::AcceleratorFault => of("AcceleratorFault"),
            Self::InputTooLong => of("InputTooLong"),
            Self::AcceleratorTimedOut => of("AcceleratorTimedOut"),
            Self::Core { code, .. } => {
                let class = match self.region_fault() {
                    Some(RegionFault::NoRegion) => "NoRegion",
                    Some(RegionFault::Forbidden) => "Forbidden",
                    Some(RegionFault::OutOfBounds) => "OutOfBounds",
                    Some(RegionFault::OwnerLost) => "OwnerLost",
                    _ if self.program_fault().is_some() => "ProgramStopped",
                    _ => "CoreError",
                };
                with(py, of(class), "code", code)
            }
            Self::Step { name, cause, .. } => with(py, cause.saying(py, message), "step", name),
            Self::NoSuchStep(_) => of("BadArguments"),
            Self::BadCollective(_) => of("BadCollective"),
            Self::NoGroup => of("NoGroup"),
            Self::MemberLost => of("MemberLost"),
            Self::DeadlineMissed => of("DeadlineMissed"),
            Self::TypeMismatch => of("TypeMismatch"),
            Self::OperationMismatch => of("OperationMismatch"),
            Self::LengthMismatch => of("LengthMismatch"),
            Self::NodeLost { address, cause, .. } => {
                because(py, with(py, of("NodeLost"), "address", address), cause)
            }
            _ => of("RequestError"),
        }
    }
}

impl Raise for ConnectError {
    fn saying(&self, py: Python, message: &dyn Display) -> PyErr {
        let of = |class| exception(py, class, message);
        match self {
            Self::BadOption(_) => of("BadOption"),
            Self::Credentials(_) => of("BadCredentials"),
            Self::NoLibrary(_) => of("NoLibrary"),
            Self::NoDevice(_) => of("NoDevice"),
            Self::Control(cause) => cause.saying(py, message),
            Self::Unreachable(_) => of("NodeUnreachable"),
            Self::MtuMismatch { .. } => of("MtuMismatch"),
            Self::Transport(cause) => cause.saying(py, message),
            Self::AtNode { cause, .. } => cause.saying(py, message),
            _ => of("Error"),
        }
    }
}

impl Raise for ConnectionError {
    fn saying(&self, py: Python, message: &dyn Display) -> PyErr {
        let of = |class| exception(py, class, message);
        match self {
            Self::TimedOut(_) => of("NodeTimedOut"),
            Self::Transport(cause) => cause.saying(py, message),
            Self::Control(cause) => cause.saying(py, message),
            Self::NodeDown { address, .. } => with(py, of("NodeDown"), "address", address),
            Self::Closed => of("Closed"),
            _ => of("ConnectionFailed"),
        }
    }
}

impl Raise for ControlError {
    fn saying(&self, py: Python, message: &dyn Display) -> PyErr {
        let of = |class| exception(py, class, message);
        match self {
            Self::Unreachable { .. } => of("AgentUnreachable"),
            Self::WrongAgent => of("WrongAgent"),
            Self::Manifest(_) => of("BadManifest"),
            Self::Refused(it) => with(py, of("Refused"), "reason", it.reason.to_string()),
            Self::Ended(it) => with(py, of("SessionEnded"), "reason", it.reason.to_string()),
            Self::TimedOut(_) => of("AgentTimedOut"),
            _ => of("SessionLost"),
        }
    }
}

impl Raise for TransportError {
    fn saying(&self, py: Python, message: &dyn Display) -> PyErr {
        let class = match self {
            Self::MemoryLock { .. } => "MemoryLockLimit",
            Self::Simulator(_) => "SimulatorLost",
            _ => "DeviceFailed",
        };
        exception(py, class, message)
    }
}
