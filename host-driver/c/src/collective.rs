//! The functions of groups and collectives.

use std::ffi::c_void;

use dpu_host_driver::{Element, KeyCount, Operator, Request};

use super::*;

pub const DPU_MAX_GROUP_SIZE: usize = 64;
const _: () = assert!(DPU_MAX_GROUP_SIZE == Request::MAX_GROUP_SIZE);

/// All get the inputs, combined element by element.
pub const DPU_ALL_REDUCE: u32 = 1;
/// The same for sums; blocks of 1 KiB of zeros do not travel.
pub const DPU_SPARSE_ALL_REDUCE: u32 = 2;
/// The root alone gets the combined inputs.
pub const DPU_REDUCE: u32 = 3;
/// The others get the root's input, in outputs of just its length.
pub const DPU_BROADCAST: u32 = 4;
/// All get the inputs end to end, by rank.
pub const DPU_ALL_GATHER: u32 = 5;
/// The root gets the inputs' dpu_key_counts, summed by key.
pub const DPU_MERGE: u32 = 6;
/// Each input is an equal piece for every rank. Each member gets its own pieces, combined.
pub const DPU_REDUCE_SCATTER: u32 = 7;
/// Ends once all have posted it. It needs no buffers.
pub const DPU_BARRIER: u32 = 8;

/// How a reduction combines elements.
pub const DPU_SUM: u32 = 0;
pub const DPU_MIN: u32 = 1;
pub const DPU_MAX: u32 = 2;
pub const DPU_AVERAGE: u32 = 3;

/// The elements' type. The node works on the first five as they are. docs/collectives.md says
/// what the library does for the others, how floats are rounded, and what NaNs give.
pub const DPU_I32: u32 = 1;
pub const DPU_F32: u32 = 2;
pub const DPU_I64: u32 = 3;
pub const DPU_BF16: u32 = 4;
pub const DPU_F16: u32 = 5;
pub const DPU_F64: u32 = 6;
pub const DPU_I8: u32 = 7;
pub const DPU_I16: u32 = 8;
pub const DPU_U8: u32 = 9;
pub const DPU_U16: u32 = 10;
pub const DPU_U32: u32 = 11;
pub const DPU_U64: u32 = 12;
pub const DPU_BOOL: u32 = 13;
pub const DPU_COMPLEX64: u32 = 14;
pub const DPU_COMPLEX128: u32 = 15;

/// Pad the key with zeros. One for which the node's table has no room comes more than once in the
/// result, so add its counts up, and lend an output as long as all inputs together.
#[repr(C)]
pub struct dpu_key_count {
    pub key: [u8; 24],
    pub count: u64,
}
const _: () = assert!(size_of::<dpu_key_count>() == KeyCount::BYTES);
const _: () = assert!(std::mem::offset_of!(dpu_key_count, count) == KeyCount::MAX_KEY_BYTES);

/// All members must post the same collectives in the same order, and each succeeds or fails for
/// all. A member that gets no result needs no output. The buffers are as in dpu_request, but they
/// may overlap, at the cost of a copy of the input.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct dpu_collective {
    pub size: usize,
    pub operation: u32,
    /// DPU_SUM, or in a dense reduction also DPU_MIN, DPU_MAX or DPU_AVERAGE.
    pub combine: u32,
    /// DPU_I32, DPU_F32 or another type, for a reduction.
    pub element: u32,
    /// A rank, for DPU_REDUCE, DPU_BROADCAST and DPU_MERGE.
    pub root: u32,
    /// For the others to post: 30 s by default, and 1,000 s at most.
    pub deadline_ms: u64,
    pub input: *const c_void,
    /// In bytes.
    pub input_length: usize,
    pub output: *mut c_void,
    pub output_capacity: usize,
    pub context: *mut c_void,
}

impl dpu_collective {
    unsafe fn convert(self, handle: &dpu_connection) -> Result<Request, Failure> {
        // SAFETY: the caller's; C leaves the input and the output alone until the ack.
        let (input, output) = unsafe {
            (
                Foreign::new(self.input, self.input_length, "the input")?,
                Foreign::new(self.output, self.output_capacity, "the output")?,
            )
        };
        // The library writes to the output while it reads the input, so they must be apart.
        let overlaps = dma_buf::overlap(&input.addresses(), &output.addresses());
        let input = match handle.input(input)? {
            input if overlaps && input.dma_buf().is_none() => Buffer::from(input.to_vec()),
            input => input,
        };
        let request = self.start()?.input(input).output(handle.output(output)?);
        Ok(match self.deadline_ms {
            0 => request,
            given => request.deadline(Duration::from_millis(given)),
        })
    }

    fn start(self) -> Result<Request, Failure> {
        let element = match self.element {
            DPU_I32 => Ok(Element::I32),
            DPU_F32 => Ok(Element::F32),
            DPU_I64 => Ok(Element::I64),
            DPU_BF16 => Ok(Element::Bf16),
            DPU_F16 => Ok(Element::F16),
            DPU_F64 => Ok(Element::F64),
            DPU_I8 => Ok(Element::I8),
            DPU_I16 => Ok(Element::I16),
            DPU_U8 => Ok(Element::U8),
            DPU_U16 => Ok(Element::U16),
            DPU_U32 => Ok(Element::U32),
            DPU_U64 => Ok(Element::U64),
            DPU_BOOL => Ok(Element::Bool),
            DPU_COMPLEX64 => Ok(Element::Complex64),
            DPU_COMPLEX128 => Ok(Element::Complex128),
            _ => Err(Failure::argument("the element must be a type such as DPU_I32 or DPU_F32")),
        };
        let is_dense = matches!(self.operation, DPU_ALL_REDUCE | DPU_REDUCE | DPU_REDUCE_SCATTER);
        let operator = match self.combine {
            DPU_SUM => Operator::Sum,
            DPU_MIN if is_dense => Operator::Min,
            DPU_MAX if is_dense => Operator::Max,
            DPU_AVERAGE if is_dense => Operator::Average,
            _ => {
                return Err(Failure::argument(
                    "combine must be DPU_SUM, or in a dense reduction DPU_MIN, DPU_MAX or DPU_AVERAGE",
                ));
            }
        };
        let root = self.root as usize;
        Ok(match self.operation {
            DPU_ALL_REDUCE => Request::all_reduce(operator, element?),
            DPU_SPARSE_ALL_REDUCE => Request::sparse_all_reduce(element?),
            DPU_REDUCE => Request::reduce(operator, element?, root),
            DPU_REDUCE_SCATTER => Request::reduce_scatter(operator, element?),
            DPU_BARRIER => Request::barrier(),
            DPU_BROADCAST => Request::broadcast(root),
            DPU_ALL_GATHER => Request::all_gather(),
            DPU_MERGE => Request::merge(root),
            other => return Err(Failure::argument(format!("there is no operation {other}"))),
        })
    }
}

/// Joins the tenant's group of this name, which has `size` members, as the one of `rank`, from 0.
/// It does not wait for the others: the first collective does. A connection is in one group at
/// most.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_join_group(
    connection: *mut dpu_connection,
    name: *const c_char,
    rank: u32,
    size: u32,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let (handle, name) = (dpu_connection::get(connection)?, text(name, "the group's name")?);
        handle.connection()?.join_group(name, rank as usize, size as usize)?;
        Ok(DPU_OK)
    })
}

/// Leaves the group, as dpu_close does too. That breaks it for all members, and frees its name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_leave_group(connection: *mut dpu_connection) -> Status {
    guard(|| {
        // SAFETY: the caller's.
        unsafe { dpu_connection::get(connection)? }.connection()?.leave_group()?;
        Ok(DPU_OK)
    })
}

/// As dpu_call. A null pointer or an unknown constant is refused without the other members hearing
/// of it, so leave the group after DPU_ERROR_ARGUMENT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_collective_call(
    connection: *mut dpu_connection,
    collective: *const dpu_collective,
    length: *mut usize,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let handle = dpu_connection::get(connection)?;
        Ok(handle.call(read(collective, "the collective")?.convert(handle)?, length))
    })
}

/// The same without waiting, like dpu_async_post_req.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_collective_post(
    connection: *mut dpu_connection,
    collective: *const dpu_collective,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let (handle, given) =
            (dpu_connection::get(connection)?, read(collective, "the collective")?);
        handle.post(given.convert(handle)?, given.context)?;
        Ok(DPU_OK)
    })
}
