//! Statuses, and the text of each thread's latest error.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{self, AssertUnwindSafe};

use dpu_host_driver::{ConnectError, ControlError, RegionFault, RequestError, TransportError};

/// DPU_OK, DPU_NO_ACK, or an error. Errors are negative, and later versions may add some.
pub type Status = i32;

pub const DPU_OK: Status = 0;
pub const DPU_NO_ACK: Status = 1;
pub const DPU_ERROR_OTHER: Status = -1;
/// A null pointer, a value out of range, or a malformed request.
pub const DPU_ERROR_ARGUMENT: Status = -2;
/// The file of credentials is missing or damaged.
pub const DPU_ERROR_CREDENTIALS: Status = -3;
/// No libibverbs, or no RoCEv2 device that leads to the node.
pub const DPU_ERROR_NO_DEVICE: Status = -4;
/// The device failed or refused.
pub const DPU_ERROR_DEVICE: Status = -5;
/// The limit on locked memory is too low.
pub const DPU_ERROR_MEMLOCK: Status = -6;
/// Small frames get through, and full-size ones do not.
pub const DPU_ERROR_MTU: Status = -7;
/// The agent or the node does not answer.
pub const DPU_ERROR_UNREACHABLE: Status = -8;
/// The agent refused, or has ended the session.
pub const DPU_ERROR_REFUSED: Status = -9;
/// The connection has ended, so make a new one. The request did not run.
pub const DPU_ERROR_NOT_SENT: Status = -10;
/// The connection has ended, so make a new one. The request ran once, in part, or not at all.
pub const DPU_ERROR_OUTCOME_UNKNOWN: Status = -11;
/// The node lacks the accelerator, or the tenant may not call it.
pub const DPU_ERROR_NO_ACCELERATOR: Status = -12;
/// The accelerator does not accept the body.
pub const DPU_ERROR_BODY: Status = -13;
/// The connection has no key for this operation.
pub const DPU_ERROR_NO_KEY: Status = -14;
/// The output is too small; the length is what it needs.
pub const DPU_ERROR_OVERFLOW: Status = -15;
/// The accelerator failed.
pub const DPU_ERROR_ACCELERATOR: Status = -16;
/// AES-GCM: the message is not the one that was encrypted.
pub const DPU_ERROR_TAG: Status = -17;
/// The node speaks another version of the protocol.
pub const DPU_ERROR_VERSION: Status = -18;
/// Only a simulated node can answer this.
pub const DPU_ERROR_NOT_SIMULATED: Status = -19;
/// The cache does not hold the key. This and the next three leave the cache as it was.
pub const DPU_ERROR_NOT_FOUND: Status = -20;
/// The key is empty, or longer than DPU_KV_MAX_KEY_BYTES.
pub const DPU_ERROR_KEY_LENGTH: Status = -21;
/// The value is longer than DPU_KV_MAX_VALUE_BYTES.
pub const DPU_ERROR_VALUE_LENGTH: Status = -22;
/// The tenant's part of the cache cannot take the value.
pub const DPU_ERROR_NO_ROOM: Status = -23;
/// The key has a value, so none was added. This and the next two leave it as it was.
pub const DPU_ERROR_EXISTS: Status = -24;
/// The key's value has another version.
pub const DPU_ERROR_CHANGED: Status = -25;
/// The key's value is not a decimal number below 2^64.
pub const DPU_ERROR_NOT_A_NUMBER: Status = -26;
/// The connection has joined no group. This and the next six end a collective.
pub const DPU_ERROR_NO_GROUP: Status = -30;
/// A member has died or left. The group stays broken.
pub const DPU_ERROR_MEMBER_LOST: Status = -31;
/// A member did not post in time.
pub const DPU_ERROR_DEADLINE: Status = -32;
/// The members' elements differ.
pub const DPU_ERROR_TYPE_MISMATCH: Status = -33;
/// The members' operations, operators or roots differ.
pub const DPU_ERROR_OPERATION_MISMATCH: Status = -34;
/// The members' lengths differ.
pub const DPU_ERROR_LENGTH_MISMATCH: Status = -35;
/// One of the connection's several nodes is lost; dpu_last_error has its address.
pub const DPU_ERROR_NODE_LOST: Status = -36;
/// There is no such region, or the tenant has no right in it.
pub const DPU_ERROR_NO_REGION: Status = -50;
/// The tenant lacks that right in the region.
pub const DPU_ERROR_FORBIDDEN: Status = -51;
/// The access reaches beyond the region's end.
pub const DPU_ERROR_OUT_OF_BOUNDS: Status = -52;
/// The region's owner does not answer. A write may or may not have happened.
pub const DPU_ERROR_OWNER_LOST: Status = -53;
/// The program is not there, or has broken a rule or exceeded a budget.
pub const DPU_ERROR_PROGRAM: Status = -54;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

pub struct Failure(pub Status, pub String);

impl Failure {
    pub fn argument(problem: impl ToString) -> Self {
        Self(DPU_ERROR_ARGUMENT, problem.to_string())
    }

    /// Makes it this thread's latest error.
    pub fn report(self) -> Status {
        let text = CString::new(self.1.replace('\0', "\\0")).unwrap_or_default();
        // A thread that is ending may have lost its variables already.
        let _ = LAST_ERROR.try_with(|last| last.replace(text));
        self.0
    }
}

/// Runs the body of an exported function, and lets no panic out.
pub fn guard(body: impl FnOnce() -> Result<Status, Failure>) -> Status {
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    let bug = |_| Err(Failure(DPU_ERROR_OTHER, "the library has a bug, and panicked".into()));
    outcome.unwrap_or_else(bug).unwrap_or_else(Failure::report)
}

/// What a status means, in general. The text is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn dpu_status_text(status: Status) -> *const c_char {
    let text = match status {
        DPU_OK => c"done",
        DPU_NO_ACK => c"there is no ack",
        DPU_ERROR_OTHER => c"the call failed",
        DPU_ERROR_ARGUMENT => c"an argument is wrong",
        DPU_ERROR_CREDENTIALS => c"the credentials cannot be used",
        DPU_ERROR_NO_DEVICE => c"there is no usable RDMA device",
        DPU_ERROR_DEVICE => c"the RDMA device failed",
        DPU_ERROR_MEMLOCK => c"the memlock limit is too low",
        DPU_ERROR_MTU => c"full-size frames do not get through",
        DPU_ERROR_UNREACHABLE => c"the agent or the node does not answer",
        DPU_ERROR_REFUSED => c"the agent refused",
        DPU_ERROR_NOT_SENT => c"the connection had ended, so the request was not sent",
        DPU_ERROR_OUTCOME_UNKNOWN => c"the connection ended with the request in flight",
        DPU_ERROR_NO_ACCELERATOR => c"the connection has no such accelerator",
        DPU_ERROR_BODY => c"the accelerator does not accept the request's body",
        DPU_ERROR_NO_KEY => c"the connection has no key for this operation",
        DPU_ERROR_OVERFLOW => c"the result does not fit the output",
        DPU_ERROR_ACCELERATOR => c"the accelerator failed",
        DPU_ERROR_TAG => c"the authentication tag does not match",
        DPU_ERROR_VERSION => c"the node speaks another version of RAAP",
        DPU_ERROR_NOT_SIMULATED => c"the node is not simulated",
        DPU_ERROR_NOT_FOUND => c"the cache does not hold the key",
        DPU_ERROR_KEY_LENGTH => c"the key is empty or too long",
        DPU_ERROR_VALUE_LENGTH => c"the value is too long",
        DPU_ERROR_NO_ROOM => c"the tenant's part of the cache has no room for the value",
        DPU_ERROR_EXISTS => c"the key has a value already",
        DPU_ERROR_CHANGED => c"the key's value has another version",
        DPU_ERROR_NOT_A_NUMBER => c"the key's value is not a number",
        DPU_ERROR_NO_GROUP => c"the connection is in no group",
        DPU_ERROR_MEMBER_LOST => c"a member of the group has died or left",
        DPU_ERROR_DEADLINE => c"a member of the group missed the deadline",
        DPU_ERROR_TYPE_MISMATCH => c"the members' elements differ in type",
        DPU_ERROR_OPERATION_MISMATCH => c"the members ask for different operations",
        DPU_ERROR_LENGTH_MISMATCH => c"the members' vectors differ in length",
        DPU_ERROR_NODE_LOST => c"one of the group's nodes is lost",
        DPU_ERROR_NO_REGION => c"there is no such region",
        DPU_ERROR_FORBIDDEN => c"the tenant lacks that right in the region",
        DPU_ERROR_OUT_OF_BOUNDS => c"the access reaches beyond the region's end",
        DPU_ERROR_OWNER_LOST => c"the connection to the region's owner has failed",
        DPU_ERROR_PROGRAM => c"the node has stopped the program",
        _ => c"an unknown status",
    };
    text.as_ptr()
}

/// The cause of this thread's latest error, be it a call's or an ack's. It lasts until the next.
#[unsafe(no_mangle)]
pub extern "C" fn dpu_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

fn of_transport(error: &TransportError) -> Status {
    match error {
        TransportError::MemoryLock { .. } => DPU_ERROR_MEMLOCK,
        TransportError::DmaBuf(_) => DPU_ERROR_ARGUMENT,
        TransportError::Simulator(_) => DPU_ERROR_UNREACHABLE,
        _ => DPU_ERROR_DEVICE,
    }
}

impl From<TransportError> for Failure {
    fn from(error: TransportError) -> Self {
        Self(of_transport(&error), error.to_string())
    }
}

impl From<ControlError> for Failure {
    fn from(error: ControlError) -> Self {
        use ControlError::*;
        let status = match error {
            Unreachable { .. } | TimedOut(_) | Lost(_) => DPU_ERROR_UNREACHABLE,
            Refused(_) | Ended(_) => DPU_ERROR_REFUSED,
            WrongAgent | Manifest(_) => DPU_ERROR_CREDENTIALS,
            _ => DPU_ERROR_OTHER,
        };
        Self(status, error.to_string())
    }
}

impl From<ConnectError> for Failure {
    fn from(error: ConnectError) -> Self {
        use ConnectError::*;
        let text = error.to_string();
        let status = match error {
            AtNode { cause, .. } => Self::from(*cause).0,
            Control(cause) => return cause.into(),
            Transport(cause) => return cause.into(),
            BadOption(_) => DPU_ERROR_ARGUMENT,
            Credentials(_) => DPU_ERROR_CREDENTIALS,
            NoLibrary(_) | NoDevice(_) => DPU_ERROR_NO_DEVICE,
            Unreachable(_) => DPU_ERROR_UNREACHABLE,
            MtuMismatch { .. } => DPU_ERROR_MTU,
            _ => DPU_ERROR_OTHER,
        };
        Self(status, text)
    }
}

impl From<RequestError> for Failure {
    fn from(error: RequestError) -> Self {
        use RequestError::*;
        let status = match &error {
            UnknownAccelerator(_) | NotShared { .. } | NoNamespace => DPU_ERROR_NO_ACCELERATOR,
            NotFound => DPU_ERROR_NOT_FOUND,
            KeyLength(_) => DPU_ERROR_KEY_LENGTH,
            ValueTooLong(_) => DPU_ERROR_VALUE_LENGTH,
            NoRoom => DPU_ERROR_NO_ROOM,
            Exists => DPU_ERROR_EXISTS,
            Changed => DPU_ERROR_CHANGED,
            NotANumber => DPU_ERROR_NOT_A_NUMBER,
            BodyTooLong(_) | BufferTooLong(_) | InputTooLong | Malformed => DPU_ERROR_ARGUMENT,
            BatchLength { .. } => DPU_ERROR_ARGUMENT,
            Registration(cause) => of_transport(cause),
            NotSent(_) => DPU_ERROR_NOT_SENT,
            OutcomeUnknown(_) => DPU_ERROR_OUTCOME_UNKNOWN,
            BadArguments => DPU_ERROR_BODY,
            BadCollective(_) => DPU_ERROR_ARGUMENT,
            NoGroup => DPU_ERROR_NO_GROUP,
            MemberLost => DPU_ERROR_MEMBER_LOST,
            DeadlineMissed => DPU_ERROR_DEADLINE,
            TypeMismatch => DPU_ERROR_TYPE_MISMATCH,
            OperationMismatch => DPU_ERROR_OPERATION_MISMATCH,
            LengthMismatch => DPU_ERROR_LENGTH_MISMATCH,
            NodeLost { .. } => DPU_ERROR_NODE_LOST,
            BadTag => DPU_ERROR_TAG,
            UnsupportedVersion => DPU_ERROR_VERSION,
            NoKey => DPU_ERROR_NO_KEY,
            Overflow { .. } => DPU_ERROR_OVERFLOW,
            AcceleratorFault | AcceleratorTimedOut => DPU_ERROR_ACCELERATOR,
            Core { .. } => match error.region_fault() {
                Some(RegionFault::NoRegion) => DPU_ERROR_NO_REGION,
                Some(RegionFault::Forbidden) => DPU_ERROR_FORBIDDEN,
                Some(RegionFault::OutOfBounds) => DPU_ERROR_OUT_OF_BOUNDS,
                Some(RegionFault::OwnerLost) => DPU_ERROR_OWNER_LOST,
                _ if error.program_fault().is_some() => DPU_ERROR_PROGRAM,
                _ => DPU_ERROR_ACCELERATOR,
            },
            Step { cause, .. } => Self::from((**cause).clone()).0,
            Argument(_) | NoSuchStep(_) => DPU_ERROR_ARGUMENT,
            _ => DPU_ERROR_OTHER,
        };
        Self(status, error.to_string())
    }
}
