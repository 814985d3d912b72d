//! How a request fails: the client's errors, the node's statuses and the accelerators' own, as one.

use std::sync::Arc;

use dpu_client_core::{CallError, Status};
use dpu_kv_host::abi::Unmet;
use dpu_kv_host::client::LengthError;
use dpu_reduce_host::client::BadCollective;

use crate::{ConnectionError, TransportError, Withheld};

/// Why a request has no result.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RequestError {
    /// Not sent: the node lacks the named accelerator, or the connection may not call it.
    #[error("{}", CallError::UnknownAccelerator(.0.clone()))]
    UnknownAccelerator(String),
    /// Not sent: the core is not shared, and this tenant is not the one that it serves.
    #[error("{}", CallError::NotShared { name: name.clone(), reason: *reason })]
    #[non_exhaustive]
    NotShared {
        /// The core.
        name: String,
        /// Why it is not this tenant's.
        reason: Withheld,
    },
    /// Not sent: the body has this many bytes.
    #[error("{}", CallError::BodyTooLong(*.0))]
    BodyTooLong(usize),
    /// The accelerator has no argument of a name that the request gives, or its value does not suit.
    #[error(transparent)]
    Argument(crate::ArgumentError),
    /// Not sent: the input or the output has this many bytes.
    #[error("{}", CallError::BufferTooLong(*.0))]
    BufferTooLong(usize),
    /// Not sent: a buffer could not be registered.
    #[error("{}", CallError::Registration(.0.clone()))]
    Registration(Arc<TransportError>),
    /// Not sent: the connection had ended before the request's turn.
    #[error("{}", CallError::NotSent(.0.clone()))]
    NotSent(ConnectionError),
    /// The connection ended with the request in flight. It ran once, in part, or not at all.
    #[error("{}", CallError::OutcomeUnknown(.0.clone()))]
    OutcomeUnknown(ConnectionError),
    /// The node speaks another version of RAAP.
    #[error("{}", Status::UnsupportedVersion)]
    UnsupportedVersion,
    /// The node's own check of the request's format failed.
    #[error("{}", Status::Malformed)]
    Malformed,
    /// The accelerator does not accept the body.
    #[error("{}", Status::BadArguments)]
    BadArguments,
    /// No fitting key has been loaded.
    #[error("{}", Status::NoKey)]
    NoKey,
    /// The cache does not hold the key.
    #[error("{}", Status::NotFound)]
    NotFound,
    /// The key has a value, so none was added.
    #[error("{}", Unmet::Exists)]
    Exists,
    /// The key's value does not have the version that the request named, and stays as it is.
    #[error("{}", Unmet::Changed)]
    Changed,
    /// The key's value cannot be counted, and stays as it is.
    #[error("{}", Unmet::NotANumber)]
    NotANumber,
    /// Not sent: a batch of the cache has no keys, or more than one request has room for.
    #[error("{}", LengthError::Batch { given: *given, fit: *fit })]
    #[non_exhaustive]
    BatchLength {
        /// The keys that it has.
        given: usize,
        /// How many of them, from the first on, would fit.
        fit: usize,
    },
    /// The cache takes no key of this many bytes.
    #[error("{}", LengthError::Key(*.0))]
    KeyLength(usize),
    /// The cache takes no value of this many bytes. The key keeps its old one.
    #[error("{}", LengthError::Value(*.0))]
    ValueTooLong(usize),
    /// The value alone exceeds the tenant's quota. The key keeps its old value.
    #[error("{}", Status::NoRoom)]
    NoRoom,
    /// The agent has given the connection no part of the cache, or has taken it away.
    #[error("{}", Status::NoNamespace)]
    NoNamespace,
    /// AES-GCM: the input, the associated data, the IV or the key is not the one that was encrypted.
    #[error("{}", Status::BadTag)]
    BadTag,
    /// The output is too small. In a collective it may be another member's.
    #[error("{}", CallError::Overflow { needed: *needed })]
    #[non_exhaustive]
    Overflow {
        /// The length of the whole result; zero for a member that gets none.
        needed: usize,
    },
    /// The accelerator failed, or broke the node's rules. The ack's `diagnosis` may say which.
    #[error("{}", Status::AcceleratorFault)]
    AcceleratorFault,
    /// The input is longer than the accelerator's limit.
    #[error("{}", Status::TooLong)]
    InputTooLong,
    /// The accelerator made no progress within its time-out. For a plain core, the ack's `diagnosis`
    /// says how far it had come.
    #[error("{}", Status::TimedOut)]
    AcceleratorTimedOut,
    /// The accelerator gave an error of its own.
    #[error("{}", CallError::Core { code: *code, message: message.clone() })]
    #[non_exhaustive]
    Core {
        /// Which one. A plain core gives it on its error port.
        code: u32,
        /// What that means, if the accelerator's host half says so.
        message: Option<String>,
    },
    /// A step of a chain failed. Of several it is the earliest.
    #[error("step {number} of the chain, `{name}`, failed: {cause}")]
    #[non_exhaustive]
    Step {
        /// Its place in the chain, from 1.
        number: usize,
        /// Its accelerator.
        name: String,
        /// What that would have said if it had been called by itself.
        cause: Box<Self>,
    },
    /// Not sent: it has arguments for a step of this name, and its accelerator has no such step.
    #[error("{}", CallError::NoSuchStep(.0.clone()))]
    NoSuchStep(String),
    /// The library found this fault in a collective's arguments.
    #[error("{0}")]
    BadCollective(String),
    /// A collective needs a connection that has joined a group.
    #[error("{}", Status::NoGroup)]
    NoGroup,
    /// A member has died or left. Every later collective of the group fails too.
    #[error("{}", Status::MemberLost)]
    MemberLost,
    /// A member did not post the collective in time. The group can go on.
    #[error("{}", Status::DeadlineMissed)]
    DeadlineMissed,
    /// The members' elements differ in type.
    #[error("{}", Status::TypeMismatch)]
    TypeMismatch,
    /// The members ask for different collectives, operators or roots.
    #[error("{}", Status::OperationMismatch)]
    OperationMismatch,
    /// The members' vectors differ in length.
    #[error("{}", Status::LengthMismatch)]
    LengthMismatch,
    /// One of a connection's several nodes is lost, and every later collective fails too. If it is
    /// the first, the whole connection has ended.
    #[error("{}", CallError::NodeLost { address: address.clone(), cause: cause.clone() })]
    #[non_exhaustive]
    NodeLost {
        /// That node's address, as it was given.
        address: String,
        /// Why the connection to it has ended.
        cause: ConnectionError,
    },
}

#[doc(hidden)]
impl From<CallError> for RequestError {
    fn from(error: CallError) -> Self {
        match error {
            CallError::UnknownAccelerator(name) => Self::UnknownAccelerator(name),
            CallError::NotShared { name, reason } => Self::NotShared { name, reason },
            CallError::BodyTooLong(length) => Self::BodyTooLong(length),
            CallError::BufferTooLong(length) => Self::BufferTooLong(length),
            CallError::Registration(cause) => Self::Registration(cause),
            CallError::NotSent(cause) => Self::NotSent(cause),
            CallError::OutcomeUnknown(cause) => Self::OutcomeUnknown(cause),
            CallError::NodeLost { address, cause } => Self::NodeLost { address, cause },
            CallError::Overflow { needed } => Self::Overflow { needed },
            CallError::Core { code, message } => Self::Core { code, message },
            CallError::Status(status) | CallError::Diagnosed(status, _) => of_status(status),
            CallError::Step { number, name, cause } => {
                Self::Step { number, name, cause: Box::new((*cause).into()) }
            }
            CallError::NoSuchStep(name) => Self::NoSuchStep(name),
            CallError::Own(own) => of_accelerator(&*own).unwrap_or(Self::BadArguments),
        }
    }
}

fn of_accelerator(error: &(dyn std::error::Error + 'static)) -> Option<RequestError> {
    let of_length = |error: &LengthError| match *error {
        LengthError::Key(length) => RequestError::KeyLength(length),
        LengthError::Value(length) => RequestError::ValueTooLong(length),
        LengthError::Batch { given, fit } => RequestError::BatchLength { given, fit },
    };
    let of_unmet = |error: &Unmet| match error {
        Unmet::Exists => RequestError::Exists,
        Unmet::Changed => RequestError::Changed,
        Unmet::NotANumber => RequestError::NotANumber,
    };
    let of_collective = |BadCollective(problem): &_| RequestError::BadCollective(problem.clone());
    (error.downcast_ref().map(of_length))
        .or_else(|| error.downcast_ref().map(of_unmet))
        .or_else(|| error.downcast_ref().map(of_collective))
        .or_else(|| error.downcast_ref().cloned().map(RequestError::Argument))
}

fn of_status(status: Status) -> RequestError {
    match status {
        Status::UnsupportedVersion => RequestError::UnsupportedVersion,
        Status::Malformed => RequestError::Malformed,
        Status::BadArguments => RequestError::BadArguments,
        Status::NoKey => RequestError::NoKey,
        Status::NotFound => RequestError::NotFound,
        Status::NoRoom => RequestError::NoRoom,
        Status::NoNamespace => RequestError::NoNamespace,
        Status::BadTag => RequestError::BadTag,
        Status::NoGroup => RequestError::NoGroup,
        Status::MemberLost => RequestError::MemberLost,
        Status::DeadlineMissed => RequestError::DeadlineMissed,
        Status::TypeMismatch => RequestError::TypeMismatch,
        Status::OperationMismatch => RequestError::OperationMismatch,
        Status::LengthMismatch => RequestError::LengthMismatch,
        Status::TooLong => RequestError::InputTooLong,
        Status::TimedOut => RequestError::AcceleratorTimedOut,
        // Only the cache's own calls know which length it was.
        Status::KeyTooLong => RequestError::KeyLength(0),
        Status::ValueTooLong => RequestError::ValueTooLong(0),
        _ => RequestError::AcceleratorFault,
    }
}
