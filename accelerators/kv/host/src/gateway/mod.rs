//! memcached's text and meta protocols, in front of a [`Pool`].
//!
//! ```text
//! a client ═ TCP ═► session ─► text, meta ─► operations ─► rounds ─► Pool
//!                   frames     make a task    say what it   runs many
//!                   commands   of each        does          at once
//! ```
//!
//! Each client has a thread, and all share the pool. memcached 1.6 is the reference for every reply.

mod meta;
mod operations;
mod rounds;
mod session;
mod stats;
mod task;
mod text;
mod words;

use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::client::Calls;
use crate::pool::Pool;
use stats::{Count, Stats};

/// How long the listener rests when the process has no descriptor or thread left.
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// The standard library's 128 would make some of many simultaneous clients wait a second.
const BACKLOG: i32 = 1024;
const UNPOISONED: &str = "no holder panics";

pub struct Gateway {
    /// It must report outages.
    pool: Pool,
    max_clients: u64,
    stats: Stats,
    /// When a `flush_all` with a delay is due.
    flush_at: Mutex<Option<Instant>>,
    flush_changed: Condvar,
}

impl Gateway {
    pub fn new(pool: Pool, max_clients: u64) -> Arc<Self> {
        let (stats, flush_at, flush_changed) = Default::default();
        Arc::new(Self { pool, max_clients, stats, flush_at, flush_changed })
    }

    /// Also raises the process's limit of open files, which is usually less than the clients need.
    pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
        let maximum = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        let listener = TcpListener::bind(address)?;
        rustix::net::listen(&listener, BACKLOG)?;
        Ok(listener)
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// Serves for as long as the process lasts.
    pub fn serve(self: &Arc<Self>, listener: &TcpListener) {
        let gateway = self.clone();
        thread::spawn(move || gateway.flush_when_due());
        for client in listener.incoming() {
            client.and_then(|it| self.admit(it)).unwrap_or_else(|_| thread::sleep(RETRY_PAUSE));
        }
    }

    fn admit(self: &Arc<Self>, mut client: TcpStream) -> io::Result<()> {
        let seat = Seat::take(self);
        if self.stats.get(Count::Clients) > self.max_clients {
            self.stats.add(Count::Rejected);
            // It fits the empty buffer of a new socket. If the client has gone, so be it.
            let _ = client.write_all(b"ERROR Too many open connections\r\n");
            return Ok(());
        }
        self.stats.add(Count::Accepted);
        let serve = move || seat.serve(client);
        thread::Builder::new().name("dpu-gateway".into()).spawn(serve).map(drop)
    }

    /// Each `flush_all` takes the place of one that is still to come.
    fn flush_later(&self, due: Option<Instant>) {
        *self.flush_at.lock().expect(UNPOISONED) = due;
        self.flush_changed.notify_all();
    }

    fn flush_when_due(&self) {
        let mut due = self.flush_at.lock().expect(UNPOISONED);
        loop {
            if due.take_if(|it| *it <= Instant::now()).is_some() {
                // A node that is down is flushed when it is back.
                let _ = self.pool.flush();
            }
            let left = due.map_or(Duration::MAX, |it| it.saturating_duration_since(Instant::now()));
            due = self.flush_changed.wait_timeout(due, left).expect(UNPOISONED).0;
        }
    }
}

/// Counts a client for as long as it is there.
struct Seat(Arc<Gateway>);

impl Seat {
    fn take(gateway: &Arc<Gateway>) -> Self {
        gateway.stats.add(Count::Clients);
        Self(gateway.clone())
    }

    fn serve(self, client: TcpStream) {
        // However its socket fails, the client is gone.
        let _ = session::serve(&self.0, client);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.stats.subtract(Count::Clients);
    }
}
