//! Jobs for a server from other threads, around a stand-in for a node.

use std::sync::mpsc;
use std::thread;

use dpu_abi::registers::TIME;
use dpu_driver::Registers;
use dpu_sim::serve::{Cable, Remote, ServeError, Server};
use dpu_sim::{World, WorldError, WorldOptions};
use tempfile::TempDir;

use crate::stand_in;

fn open() -> (World, Server, TempDir) {
    let (mut options, folder) = (WorldOptions::default(), TempDir::new().unwrap());
    options.is_open = true;
    let mut world = World::new(stand_in::library(), &Default::default(), &options).unwrap();
    world.settle().unwrap();
    (world, Server::new(Cable::socket(&folder.path().join("cable")).unwrap()), folder)
}

/// Posts `job`, and waits for its result; `None` if the server has stopped.
fn call<R: Send + 'static>(
    remote: &Remote,
    job: impl FnOnce(&mut World) -> Result<R, WorldError> + Send + 'static,
) -> Option<R> {
    let (answer, result) = mpsc::channel();
    remote.post(move |world| job(world).map(|it| drop(answer.send(it))));
    result.recv().ok()
}

#[test]
fn a_job_wakes_the_server_and_uses_its_agent() {
    let (mut world, server, _folder) = open();
    let (remote, late) = (server.remote(), server.remote());
    let caller = thread::spawn(move || {
        let time =
            || call(&remote, |world| world.with_agent(|agent| Ok(agent.bus_mut().get(TIME)?)));
        let first = time().unwrap();
        while call(&remote, |world| Ok(world.idle_until())).unwrap().is_none() {}
        let second = time().unwrap();
        remote.stop();
        (first, second)
    });
    server.run(&mut world, |_| ()).unwrap();
    let (first, second) = caller.join().unwrap();
    assert!(first < second);
    assert_eq!(call(&late, |_| Ok(())), None);
}

#[test]
fn a_job_that_fails_ends_the_run_and_frees_those_who_wait() {
    let (mut world, server, folder) = open();
    let remote = server.remote();
    remote.post(|_| Err(WorldError::Idle));
    let caller = thread::spawn(move || call(&remote, |_| Ok(())));
    assert!(matches!(server.run(&mut world, |_| ()), Err(ServeError::World(WorldError::Idle))));
    assert_eq!(caller.join().unwrap(), None);
    assert!(!folder.path().join("cable").exists());
}
