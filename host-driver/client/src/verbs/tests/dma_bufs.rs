//! A file stands in for a GPU's memory. Only the double maps it, so the library has no way to its bytes.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::*;
use crate::{CallError, DmaBuf};

const START: usize = 4096 + 24;

/// One that starts with `bytes`, in the middle of a page of its file.
fn exported(bytes: &[u8], length: usize) -> (File, DmaBuf) {
    let file = tempfile::tempfile().unwrap();
    file.set_len((START + length) as u64).unwrap();
    file.write_all_at(bytes, START as u64).unwrap();
    (file.try_clone().unwrap(), DmaBuf::new(file, START..START + length))
}

fn refusal(client: &mut Client<VerbsTransport>, request: Request) -> String {
    client.async_post_req(request, NOW);
    let ack = client.async_ack_req(NOW).unwrap();
    assert!(ack.credit.is_none() && matches!(ack.result, Err(CallError::Registration(_))));
    ack.result.unwrap_err().to_string()
}

#[test]
fn the_node_reads_and_writes_slices_of_a_dma_buf_that_is_registered_once() {
    for driver in drivers() {
        let machine = Machine::new(driver, JUMBO);
        let (mut client, nic) = connect(&machine, 4);
        let (file, whole) = exported(b"one two", 16);
        for access in [Access::RemoteRead, Access::RemoteWrite] {
            nic.keep_registered(&mut whole.clone().into(), access).unwrap();
        }
        let before = machine.observe().registrations;
        for (from, to) in [(0..3, 8..12), (4..7, 12..16)] {
            let request = Request::new("upper").input(whole.slice(from).unwrap());
            client.async_post_req(request.output_range(whole.clone(), to), NOW);
        }
        let first = next_request(&machine).unwrap();
        answer(&machine, &nic, first);
        serve(&machine, &nic);
        for ack in [(); 2].map(|()| client.async_ack_req(NOW).unwrap()) {
            assert_eq!((ack.result.unwrap(), ack.output.unwrap().len()), (3, 16));
        }
        let mut bytes = [0; 16];
        file.read_exact_at(&mut bytes, START as u64).unwrap();
        assert_eq!((&bytes, machine.observe().registrations), (b"one two\0ONE\0TWO\0", before));

        // A late READ finds its rkey, until the last handle has gone.
        assert_eq!(machine.read(nic.pair.number, first.input).unwrap(), b"one");
        drop(whole);
        assert_eq!(machine.read(nic.pair.number, first.input), None);
    }
}

#[test]
fn a_dma_buf_serves_only_where_and_how_it_was_registered() {
    for driver in drivers() {
        let machine = Machine::new(driver, JUMBO);
        let (mut client, nic) = connect(&machine, 4);
        let ((_, whole), (_, twin)) = (exported(b"", 64), exported(b"", 64));
        nic.keep_registered(&mut whole.slice(0..32).unwrap().into(), Access::RemoteRead).unwrap();
        let upper = || Request::new("upper");
        for (request, cause) in [
            (upper().input(whole.clone()), "not registered as an input"),
            (upper().input_range(twin, 0..32), "not registered as an input"),
            (upper().output_range(whole.clone(), 0..32), "not registered as an output"),
            (upper().input_range(whole.clone(), 60..65), "inside a buffer of 64 bytes"),
        ] {
            assert!(refusal(&mut client, request).contains(cause), "{cause}");
        }
        assert!(whole.slice(60..65).is_none());

        let beyond = DmaBuf::new(tempfile::tempfile().unwrap(), 0..1);
        let refused = nic.keep_registered(&mut beyond.into(), Access::RemoteRead).unwrap_err();
        assert!(refused.to_string().contains("Invalid argument"), "{refused}");
    }
}
