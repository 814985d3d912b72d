//! Connections to a list of nodes, which come back by themselves.
//!
//! A [`Pool`] has a thread for each node, which makes a new [`Link`] whenever the last has ended. It
//! knows where a key belongs and which node is least busy. What an accelerator must do about a node
//! that has been away is left to that accelerator.

mod link;
mod member;
mod placement;
mod roaming;

use std::ops::Deref;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use dpu_protocol::Control;
use dpu_protocol::session::Credentials;

pub use link::{Link, Posted};
pub use member::NodeStatus;
pub use roaming::Roaming;

use crate::connection::distinct_addresses;
use crate::{ConnectError, ConnectOptions, ConnectionError, ControlError, lock};
use member::Member;

/// How to make a pool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolOptions {
    /// Those of the connection to each node.
    pub connect: ConnectOptions,
    /// Whether reading a key whose node is down is an error. By default it is a miss.
    pub reports_outages: bool,
    /// Accelerators whose requests do no harm if they run twice. If a node is lost with one of those in
    /// flight, another node gets it.
    pub repeatable: Vec<String>,
    /// Whether a simulated node's time is to keep up with the wall clock, however busy that node is, so
    /// that lifetimes are as long as on a card. Simulated times then measure nothing.
    pub keeps_wall_time: bool,
}

/// Owns the [`Members`], and ends their connections when it is dropped.
pub struct Pool(Arc<Members>);

/// All of a pool that its threads share.
pub struct Members {
    all: Vec<Member>,
    credentials: Credentials,
    options: PoolOptions,
    /// The control calls that every connection gets. It is held while one gets them.
    loads: Mutex<Vec<Control>>,
    /// How often those have changed.
    edition: AtomicU64,
    /// Makes nodes that are equally busy take turns.
    turn: AtomicUsize,
    on_return: OnReturn,
}

/// Is told of a node that is up again, on that node's thread.
pub type OnReturn = Box<dyn Fn(&Members, usize) + Send + Sync>;

impl Pool {
    /// Tries the nodes of `list`, all at the same time. It fails only if none is up.
    pub fn connect(
        list: &str,
        credentials: &Path,
        options: &PoolOptions,
        on_return: OnReturn,
    ) -> Result<Self, ConnectError> {
        options.connect.check()?;
        let all = Vec::from_iter(distinct_addresses(list)?.into_iter().map(Member::new));
        let credentials = Credentials::load(credentials).map_err(ConnectError::Credentials)?;
        let (options, (loads, edition, turn)) = (options.clone(), Default::default());
        let pool =
            Self(Arc::new(Members { all, credentials, options, loads, edition, turn, on_return }));
        let (report, outcomes) = mpsc::channel();
        for node in 0..pool.count() {
            let (members, report) = (pool.0.clone(), report.clone());
            let keep =
                move || members.keep(node, move |outcome| drop(report.send((node, outcome))));
            let started = thread::Builder::new().name("dpu-pool".into()).spawn(keep);
            started.map_err(crate::TransportError::Device)?;
        }
        let failures =
            outcomes.iter().take(pool.count()).filter_map(|it| Some((it.0, it.1.err()?)));
        let mut failures = Vec::from_iter(failures);
        failures.sort_by_key(|it| it.0);
        match (failures.len() == pool.count()).then(|| failures.swap_remove(0).1) {
            None => Ok(pool),
            Some(cause) if pool.count() == 1 => Err(cause),
            Some(cause) => {
                Err(ConnectError::AtNode { address: pool.address(0).into(), cause: cause.into() })
            }
        }
    }
}

impl Members {
    /// How many nodes it has, up or down. They go by their places in the list.
    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn address(&self, node: usize) -> &str {
        &self.all[node].address
    }

    pub fn options(&self) -> &PoolOptions {
        &self.options
    }

    pub fn status(&self) -> Vec<NodeStatus> {
        self.all.iter().map(Member::status).collect()
    }

    /// The connection to a node, unless that is down.
    pub fn link(&self, node: usize) -> Result<Arc<Link>, ConnectionError> {
        self.all[node].link()
    }

    /// Makes a control call on every connection, now and to come. It takes the place of an earlier one
    /// of its name. It fails, and is forgotten, unless some node does it; a node that has not is given no
    /// request that another could serve.
    pub fn load(&self, call: &Control) -> Result<(), ControlError> {
        let mut loads = lock(&self.loads);
        let edition = self.edition.load(SeqCst);
        let outcomes = Vec::from_iter((0..self.count()).map(|node| {
            let link = self.link(node).map_err(|cause| ControlError::Lost(cause.to_string()))?;
            link.connection.control(call)?;
            // One that lacked an earlier call is left to its thread.
            let _ = link.edition.compare_exchange(edition, edition + 1, SeqCst, SeqCst);
            Ok(())
        }));
        if outcomes.iter().all(Result::is_err) {
            let errors = outcomes.into_iter().filter_map(Result::err);
            let telling = errors.min_by_key(|it| !matches!(it, ControlError::Refused(_)));
            return Err(telling.expect("a pool has a node"));
        }
        loads.retain(|it| (it.accelerator(), it.name()) != (call.accelerator(), call.name()));
        loads.push(call.clone());
        self.edition.store(edition + 1, SeqCst);
        Ok(())
    }

    /// Ends every connection for good, and waits until the agents have them back.
    pub fn close(&self) {
        let links = Vec::from_iter(self.all.iter().filter_map(Member::close));
        links.iter().for_each(|link| link.connection.close());
        links.iter().for_each(|link| link.connection.release());
    }
}

impl Deref for Pool {
    type Target = Members;

    fn deref(&self) -> &Members {
        &self.0
    }
}

impl Drop for Pool {
    /// A thread that is still trying to connect ends by itself.
    fn drop(&mut self) {
        self.close();
    }
}
