//! The real server on loopback, in a thread of its own.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::sync::mpsc::{self, Sender, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use dpu_agent::Agent;
use dpu_agent::service::{Linux, Options, Server, Store, Tenant};
use dpu_client_core::ControlError;
use dpu_client_core::connection::Session;
use dpu_protocol::session::Credentials;
use tempfile::TempDir;

use super::new_agent;
use crate::mock_node::{MockNode, host_halves};

/// Only against hangs.
pub const PATIENCE: Duration = Duration::from_secs(120);

type Job = Box<dyn FnOnce(&mut Server, &mut Agent<MockNode>) + Send>;

pub struct Rig {
    pub folder: TempDir,
    pub store: Store,
    pub address: String,
    metrics: SocketAddr,
    jobs: Sender<Job>,
}

impl Rig {
    /// No lease or handshake runs out, however busy the machine is.
    pub fn start(change: impl FnOnce(&mut Options)) -> Self {
        let folder = TempDir::new().unwrap();
        let store = Store::open(&folder.path().join("state"), host_halves().quotas()).unwrap();
        let mut options = Options::default();
        (options.lease, options.handshake_timeout) = (10 * PATIENCE, 10 * PATIENCE);
        change(&mut options);
        let mut server = Server::new(store.clone(), options, Linux::default()).unwrap();
        let loopback = "127.0.0.1:0".parse().unwrap();
        let address = server.listen(loopback).unwrap().to_string();
        let metrics = server.serve_metrics(loopback).unwrap();
        let (jobs, queue) = mpsc::channel::<Job>();
        thread::spawn(move || {
            let mut agent = new_agent();
            loop {
                server.turn(&mut agent, Duration::from_millis(10));
                match queue.try_recv() {
                    Ok(job) => job(&mut server, &mut agent),
                    Err(TryRecvError::Empty) => {}
                    Err(TryRecvError::Disconnected) => return,
                }
            }
        });
        Self { folder, store, address, metrics, jobs }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn create(&self, tenant: Tenant) -> Credentials {
        let path = self.path(&tenant.name);
        self.store.create(tenant, &path).unwrap();
        Credentials::load(path).unwrap()
    }

    pub fn open(&self, credentials: &Credentials) -> Result<Session, ControlError> {
        Session::open_as(&self.address, credentials, None, PATIENCE)
    }

    pub fn ask<R: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Server, &mut Agent<MockNode>) -> R + Send + 'static,
    ) -> R {
        let (answer, result) = mpsc::channel();
        self.jobs
            .send(Box::new(|server, agent| {
                let answer = answer;
                drop(answer.send(job(server, agent)));
            }))
            .unwrap();
        result.recv_timeout(PATIENCE).unwrap()
    }

    pub fn until(&self, holds: fn(&mut Server, &mut Agent<MockNode>) -> bool) {
        let start = Instant::now();
        while !self.ask(holds) {
            assert!(start.elapsed() < PATIENCE, "it never came to that");
        }
    }

    pub fn http(&self, request: &str) -> String {
        let (mut socket, mut response) = (TcpStream::connect(self.metrics).unwrap(), String::new());
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(request.as_bytes()).unwrap();
        socket.read_to_string(&mut response).unwrap();
        response
    }

    pub fn metrics(&self) -> String {
        self.http("GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n")
    }
}
