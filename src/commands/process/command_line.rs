//! This process's command line, which every user of the machine can read in `/proc`.

#![allow(unsafe_code)]

use std::env;
use std::ffi::{CStr, OsString, c_char};
use std::os::unix::ffi::OsStrExt;

const KEY: &[u8] = b"--key";
const KEY_JOINED: &[u8] = b"--key=";

unsafe extern "C" {
    /// The C library's pointer to the first argument, where the kernel put it.
    static program_invocation_name: *mut c_char;
}

/// The arguments. What follows `--key` is then overwritten where others can see it.
pub fn take() -> Vec<OsString> {
    let arguments = Vec::from_iter(env::args_os());
    // SAFETY: the C library sets it before `main`, and nothing here changes it.
    let mut place = unsafe { program_invocation_name };
    let mut follows_flag = false;
    for argument in arguments.iter().map(|it| it.as_bytes()) {
        // SAFETY: the kernel lays the arguments out as C strings, one after another, and each of
        // those before this one has been found there.
        if place.is_null() || unsafe { CStr::from_ptr(place) }.to_bytes() != argument {
            break;
        }
        let key = if follows_flag { Some(argument) } else { argument.strip_prefix(KEY_JOINED) };
        let secret = key.map_or(0, <[u8]>::len);
        // SAFETY: these bytes end the string that was just compared. It lies on the first stack,
        // which can be written, and nothing borrows it.
        unsafe { place.add(argument.len() - secret).write_bytes(b'x', secret) };
        place = place.wrapping_add(argument.len() + 1);
        follows_flag = argument == KEY;
    }
    arguments
}
