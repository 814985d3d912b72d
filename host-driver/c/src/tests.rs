//! The exported functions, against a node in software.

#[allow(dead_code)]
#[path = "../../tests/driver/stand_in.rs"]
mod stand_in;

use std::collections::HashSet;
use std::ffi::CStr;
use std::fs;
use std::mem::zeroed;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::ptr::{null, null_mut};

use super::collective::*;
use super::dma_buf::*;
use super::gcm::*;
use super::*;

fn connect() -> *mut dpu_connection {
    dpu_connection::into_raw(stand_in::connect(1).0, 0)
}

fn shout(input: &[u8], output: &mut [u8], context: usize) -> dpu_request {
    dpu_request {
        size: size_of::<dpu_request>(),
        accelerator: c"upper".as_ptr(),
        body: null(),
        body_length: 0,
        input: input.as_ptr().cast(),
        input_length: input.len(),
        output: output.as_mut_ptr().cast(),
        output_capacity: output.len(),
        context: context as _,
    }
}

#[track_caller]
fn assert_refused(status: Status, cause: &str) {
    // SAFETY: the text lasts until the next error.
    let text = unsafe { CStr::from_ptr(dpu_last_error()) }.to_string_lossy();
    assert!(status == DPU_ERROR_ARGUMENT && text.contains(cause), "{status}: {text}");
}

#[test]
fn acks_carry_their_context_status_and_length() {
    let (connection, node) = stand_in::connect(1);
    let (connection, mut output, mut length) = (dpu_connection::into_raw(connection, 0), [0; 4], 0);
    // SAFETY: all pointers are valid, and the memory outlasts the requests.
    unsafe {
        assert_eq!(dpu_call(connection, &shout(b"abc", &mut output, 0), &mut length), DPU_OK);
        assert_eq!(output[..length], *b"ABC");

        let mut ack = dpu_ack { size: size_of::<dpu_ack>(), ..zeroed() };
        assert_eq!(dpu_async_post_req(connection, &shout(b"longer", &mut output, 7)), DPU_OK);
        assert_eq!(dpu_poll_ack_req(connection, &mut ack, -1), DPU_OK);
        assert_eq!((ack.context.addr(), ack.status, ack.length), (7, DPU_ERROR_OVERFLOW, 6));
        assert_eq!(dpu_poll_ack_req(connection, &mut ack, -1), DPU_NO_ACK);

        node.with(|node| node.is_stalled = true);
        assert_eq!(dpu_async_post_req(connection, &shout(b"", &mut [], 8)), DPU_OK);
        assert_eq!(dpu_async_ack_req(connection, &mut ack), DPU_NO_ACK);
        assert_eq!(dpu_close(connection), DPU_OK);
        assert_eq!(dpu_poll_ack_req(connection, &mut ack, 1000), DPU_OK);
        assert_eq!((ack.context.addr(), ack.status), (8, DPU_ERROR_OUTCOME_UNKNOWN));
        dpu_disconnect(connection);
    }
}

#[test]
fn gcm_gives_plaintext_only_after_a_good_tag() {
    let connection = connect();
    let request = |direction, input: &[u8], output: &mut [u8]| dpu_aes_gcm_request {
        size: size_of::<dpu_aes_gcm_request>(),
        direction,
        iv: [1; 12],
        associated: c"header".as_ptr().cast(),
        associated_length: 6,
        input: input.as_ptr().cast(),
        input_length: input.len(),
        output: output.as_mut_ptr().cast(),
        output_capacity: output.len(),
        context: 9 as _,
    };
    let (mut sealed, mut opened, mut length) = ([0; 20], [0; 4], 0);
    // SAFETY: all pointers are valid, and the memory outlasts the requests.
    unsafe {
        assert_eq!(dpu_load_aes_gcm_key(connection, [7_u8; 16].as_ptr().cast(), 16), DPU_OK);
        let sealing = request(DPU_ENCRYPT, b"text", &mut sealed);
        assert_eq!((dpu_aes_gcm_call(connection, &sealing, &mut length), length), (DPU_OK, 20));

        let opening = request(DPU_DECRYPT, &sealed, &mut opened);
        let forged = dpu_aes_gcm_request { associated_length: 5, ..opening };
        assert_eq!(dpu_aes_gcm_call(connection, &forged, &mut length), DPU_ERROR_TAG);
        assert_eq!((opened, length), ([0; 4], 0));
        let mut ack = dpu_ack { size: size_of::<dpu_ack>(), ..zeroed() };
        assert_eq!(dpu_aes_gcm_post(connection, &opening), DPU_OK);
        assert_eq!(dpu_poll_ack_req(connection, &mut ack, -1), DPU_OK);
        assert_eq!((ack.context.addr(), ack.status, ack.length, &opened), (9, DPU_OK, 4, b"text"));

        assert_refused(dpu_aes_gcm_post(connection, &request(0, b"", &mut [])), "the direction");
        dpu_disconnect(connection);
    }
}

#[test]
fn a_collective_may_work_in_place() {
    let connection = connect();
    let (mut values, mut length) = ([1, -2], 0);
    let place = values.as_mut_ptr().cast::<c_void>();
    // SAFETY: each pointer is valid or is refused before it is used, and outlasts the requests.
    unsafe {
        let sum = dpu_collective {
            size: size_of::<dpu_collective>(),
            operation: DPU_SPARSE_ALL_REDUCE,
            element: DPU_I32,
            input: place,
            input_length: 8,
            output: place,
            output_capacity: 8,
            context: 4 as _,
            ..zeroed()
        };
        assert_eq!(dpu_collective_call(connection, &sum, null_mut()), DPU_ERROR_NO_GROUP);
        assert_refused(dpu_join_group(connection, null(), 0, 3), "the group's name is null");
        assert_eq!(dpu_join_group(connection, c"job".as_ptr(), 0, 3), DPU_OK);
        assert_eq!((dpu_collective_call(connection, &sum, &mut length), length), (DPU_OK, 8));

        let mut ack = dpu_ack { size: size_of::<dpu_ack>(), ..zeroed() };
        let dense = dpu_collective { operation: DPU_ALL_REDUCE, ..sum };
        assert_eq!(dpu_collective_post(connection, &dense), DPU_OK);
        assert_eq!(dpu_poll_ack_req(connection, &mut ack, -1), DPU_OK);
        assert_eq!((ack.context.addr(), ack.status), (4, DPU_OK));
        for (collective, cause) in [
            (dpu_collective { operation: 0, ..sum }, "no operation 0"),
            (dpu_collective { element: 0, ..sum }, "DPU_I32 or DPU_F32"),
            (dpu_collective { combine: DPU_MAX, ..sum }, "must be DPU_SUM"),
            (dpu_collective { input: null(), ..sum }, "the input is null"),
            (dpu_collective { operation: DPU_REDUCE, root: 3, ..sum }, "no rank 3"),
            (dpu_collective { deadline_ms: u64::MAX, ..sum }, "a deadline is at most"),
        ] {
            assert_refused(dpu_collective_call(connection, &collective, null_mut()), cause);
        }
        assert_eq!(dpu_leave_group(connection), DPU_OK);
        assert_eq!(dpu_collective_call(connection, &sum, null_mut()), DPU_ERROR_NO_GROUP);
        dpu_disconnect(connection);
    }
    assert_eq!(values, [9, -18]);
}

#[test]
fn null_and_bad_arguments_are_named() {
    let connection = connect();
    let (good, mut made, mut kept) = (shout(b"", &mut [], 0), connection, null_mut());
    let (name, memory) = (c"name".as_ptr(), c"memory".as_ptr().cast_mut().cast());
    // SAFETY: each pointer is valid, or is refused before it is used.
    unsafe {
        let options = dpu_options { size: size_of::<dpu_options>(), ..zeroed() };
        assert_refused(dpu_connect(null(), name, null(), &mut made), "DPU_NODE is not set");
        assert!(made.is_null());
        assert_refused(dpu_connect(name, null(), null(), &mut made), "DPU_CREDENTIALS is not");
        assert_refused(dpu_connect(name, name, null(), null_mut()), "connection is null");
        for (options, cause) in [
            (dpu_options { size: 0, ..options }, "_INIT macro"),
            (dpu_options { port: 256, ..options }, "the port cannot be 256"),
            (dpu_options { mtu: 1500, ..options }, "not 1500"),
            (dpu_options { flags: 2, ..options }, "the flags cannot be 0x2"),
            (dpu_options { service_level: 8, has_service_level: 1, ..options }, "at most 7, not 8"),
            (dpu_options { credits: 5000, ..options }, "not 5000"),
            (dpu_options { device: c"\xff".as_ptr(), ..options }, "not UTF-8"),
        ] {
            assert_refused(dpu_connect(name, name, &options, &mut made), cause);
        }
        for (request, cause) in [
            (dpu_request { accelerator: null(), ..good }, "the accelerator is null"),
            (dpu_request { body_length: 1, ..good }, "the body is null"),
            (dpu_request { body_length: 1 << 40, ..good }, "at most 200 bytes"),
            (dpu_request { input_length: usize::MAX, ..good }, "the input cannot have"),
            (dpu_request { output: null_mut(), output_capacity: 1, ..good }, "the output is null"),
        ] {
            assert_refused(dpu_call(connection, &request, null_mut()), cause);
            assert_refused(dpu_async_post_req(connection, &request), cause);
        }
        assert_refused(dpu_call(null_mut(), &good, null_mut()), "the connection is null");
        assert_refused(dpu_call(connection, null(), null_mut()), "the request is null");
        assert_refused(dpu_async_ack_req(connection, null_mut()), "the ack is null");
        assert_refused(dpu_load_aes_key(connection, memory, 6), "not 6");
        assert_refused(dpu_load_aes_key(connection, null(), 16), "the key is null");
        assert_refused(dpu_register(connection, memory, 6, 4, &mut kept), "the roles");
        assert_refused(dpu_aes_ctr_body([0; 16].as_ptr(), null_mut()), "the body is null");
        assert_refused(dpu_close(null_mut()), "the connection is null");
        dpu_deregister(null_mut());
        dpu_disconnect(null_mut());
        dpu_disconnect(connection);
    }
    assert_eq!(guard(|| panic!("on purpose")), DPU_ERROR_OTHER);
}

#[test]
fn the_cache_names_a_key_or_value_that_it_cannot_take() {
    let (connection, bytes) = (connect(), [0_u8; 4097]);
    let bytes = bytes.as_ptr().cast();
    // SAFETY: each pointer is valid, or is refused before it is used.
    unsafe {
        assert_eq!(kv::dpu_kv_set(connection, bytes, 65, bytes, 1), DPU_ERROR_KEY_LENGTH);
        assert_eq!(kv::dpu_kv_set(connection, bytes, 1, bytes, 4097), DPU_ERROR_VALUE_LENGTH);
        assert_refused(kv::dpu_kv_delete(connection, null(), 1), "the key is null");
        let status = kv::dpu_kv_get(connection, bytes, 1, null_mut(), 1, null_mut());
        assert_refused(status, "the value is null");

        let mut ack = dpu_ack { size: size_of::<dpu_ack>(), ..zeroed() };
        assert_eq!(kv::dpu_kv_post_delete(connection, null(), 0, 5 as _), DPU_OK);
        assert_eq!(dpu_poll_ack_req(connection, &mut ack, -1), DPU_OK);
        assert_eq!((ack.context.addr(), ack.status), (5, DPU_ERROR_KEY_LENGTH));
        dpu_disconnect(connection);
    }
}

#[test]
fn operations_on_one_key_wait_for_each_other_unless_the_flag_is_set() {
    for (flags, sent) in [(0, 1), (DPU_UNORDERED.into(), 2)] {
        let (connection, node) = stand_in::connect(2);
        let (connection, key) =
            (dpu_connection::into_raw(connection, flags), c"key".as_ptr().cast());
        node.with(|node| node.is_stalled = true);
        // SAFETY: all pointers are valid.
        unsafe {
            assert_eq!(kv::dpu_kv_post_set(connection, key, 3, key, 3, null_mut()), DPU_OK);
            assert_eq!(kv::dpu_kv_post_delete(connection, key, 3, null_mut()), DPU_OK);
            assert_eq!(node.with(|node| node.arrived.len()), sent);
            dpu_disconnect(connection);
        }
    }
}

#[test]
fn what_lies_behind_the_options_of_an_older_header_is_not_read() {
    // SAFETY: all pointers are valid.
    unsafe {
        let older = dpu_options { size: 48, timeout_ms: 7, flags: u64::MAX, ..zeroed() };
        let whole = read(&older, "the options").ok().unwrap();
        assert_eq!((whole.timeout_ms, whole.flags), (7, 0));
    }
}

#[test]
fn a_newer_header_works_until_its_new_fields_are_used() {
    #[repr(C)]
    struct Newer(dpu_request, u64);
    let connection = connect();
    let request = dpu_request { size: size_of::<Newer>(), ..shout(b"", &mut [], 0) };
    // SAFETY: all pointers are valid.
    unsafe {
        let call = |newer: Newer| dpu_call(connection, (&raw const newer).cast(), null_mut());
        assert_eq!(call(Newer(request, 0)), DPU_OK);
        assert_refused(call(Newer(request, 1)), "needs a newer library");
        dpu_disconnect(connection);
    }
}

#[test]
fn every_status_has_a_text_of_its_own() {
    let constants = include_str!("status.rs").lines().filter_map(|it| it.split_once(": Status = "));
    let statuses = constants.map(|(_, value)| value.trim_end_matches(';').parse().unwrap());
    // SAFETY: the texts are never freed.
    let text = |status| unsafe { CStr::from_ptr(dpu_status_text(status)) };
    let texts: Vec<_> = statuses.chain([Status::MIN]).map(text).collect();
    assert!(texts.len() > 2 && HashSet::<_>::from_iter(&texts).len() == texts.len(), "{texts:?}");
}

/// The Rust in a folder and below it, apart from what Cargo has built.
fn sources(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(_) if path.ends_with("target") => String::new(),
        Ok(entries) => entries.map(|it| sources(&it.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|it| it == "rs") => {
            fs::read_to_string(path).unwrap()
        }
        Err(_) => String::new(),
    }
}

/// The errors are `#[non_exhaustive]`, so the compiler does not notice a variant without a status.
#[test]
fn no_known_error_becomes_dpu_error_other() {
    let sources = sources(Path::new("../.."));
    let between = |text: &str, start: String| -> String {
        text.split_once(&start).expect(&start).1.split_once("\n}").unwrap().0.into()
    };
    let words = |text: &str| -> Vec<String> {
        text.split(|it: char| !it.is_alphanumeric()).map(String::from).collect()
    };
    for name in ["ConnectError", "ControlError", "RequestError"] {
        let arms = between(include_str!("status.rs"), format!("impl From<{name}> for Failure"));
        let arms = arms.lines().filter(|it| !it.contains("DPU_ERROR_OTHER"));
        let mapped: Vec<_> = arms.flat_map(words).collect();
        let definition = between(&sources, format!("\npub enum {name} {{"));
        let variants = definition.lines().filter_map(|it| it.strip_prefix("    "));
        let variants: Vec<_> = variants.filter(|it| it.starts_with(char::is_uppercase)).collect();
        assert!(!variants.is_empty());
        for variant in variants {
            assert!(mapped.contains(&words(variant)[0]), "{name}::{variant} needs a status");
        }
    }
}

#[test]
fn addresses_in_a_dma_buf_are_never_followed() {
    let (connection, file) = (connect(), tempfile::tempfile().unwrap());
    let (fd, memory) = (file.as_raw_fd(), ptr::without_provenance_mut::<c_void>(4096));
    let (mut kept, mut other) = (null_mut(), null_mut());
    // SAFETY: all pointers are valid but `memory`, which is a GPU's.
    unsafe {
        let register = |fd, start, place| {
            dpu_register_dmabuf(connection, fd, 0, memory.wrapping_add(start), 64, DPU_INPUT, place)
        };
        assert_refused(register(-1, 0, &raw mut kept), "the fd cannot be -1");
        assert_eq!(register(fd, 0, &raw mut kept), DPU_OK);
        assert_refused(register(fd, 63, &raw mut other), "another dma-buf");

        // The stand-in has no NIC that could reach it.
        let (no_nic, outside) = ("only an RDMA device", "partly outside");
        for (start, input_length, cause) in [(8, 56, no_nic), (8, 57, outside), (-1, 2, outside)] {
            let input = memory.wrapping_offset(start);
            let request = dpu_request { input, input_length, ..shout(b"", &mut [], 0) };
            assert_refused(dpu_call(connection, &request, null_mut()), cause);
        }
        assert_refused(kv::dpu_kv_set(connection, c"k".as_ptr().cast(), 1, memory, 8), no_nic);

        dpu_deregister(kept);
        assert_eq!(register(fd, 63, &raw mut other), DPU_OK);
        dpu_disconnect(connection);
        dpu_deregister(other);
    }
}
