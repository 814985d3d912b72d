//! What a program can ask a simulated node.

use std::ffi::c_char;

use dpu_host_driver::ConnectionError;

use crate::arguments::{not_null, text};
use crate::dpu_connection;
use crate::status::{
    DPU_ERROR_NOT_SIMULATED, DPU_ERROR_UNREACHABLE, DPU_OK, Failure, Status, guard,
};

/// Gives the nanoseconds that have passed for a simulated node. From the first call on, simulated
/// time stands still whenever a program has yet to post or to wait, for up to a quarter of a second.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_simulated_time(
    connection: *mut dpu_connection,
    nanoseconds: *mut u64,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let place = not_null(nanoseconds, "the place for the time")?;
        let time = answer(dpu_connection::get(connection)?.connection()?.simulated_time())?;
        place.write(time.as_nanos() as u64);
        Ok(DPU_OK)
    })
}

/// Gives a counter of a simulated node, such as "retransmits".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_simulated_counter(
    connection: *mut dpu_connection,
    name: *const c_char,
    count: *mut u64,
) -> Status {
    // SAFETY: the caller's.
    guard(|| unsafe {
        let (name, place) = (text(name, "the name")?, not_null(count, "the place for the count")?);
        let counters = answer(dpu_connection::get(connection)?.connection()?.simulated_counters())?;
        let unknown = || Failure::argument(format!("the node has no counter named `{name}`"));
        place.write(*counters.get(name).ok_or_else(unknown)?);
        Ok(DPU_OK)
    })
}

fn answer<T>(given: Result<Option<T>, ConnectionError>) -> Result<T, Failure> {
    let given = given.map_err(|cause| Failure(DPU_ERROR_UNREACHABLE, cause.to_string()))?;
    given.ok_or_else(|| Failure(DPU_ERROR_NOT_SIMULATED, "the node is not simulated".into()))
}
