//! Several nodes as one service.

use std::fmt;
use std::path::Path;

use dpu_aes_host::abi::{self as aes, Mode};
use dpu_aes_host::client::load_key;
use dpu_kv_host::client::Calls;

use crate::{
    Ack, ConnectError, ConnectOptions, Control, ControlError, NodeStatus, PoolOptions, Request,
};

/// Connections to a list of nodes, which any number of threads may share.
///
/// Each key of the cache has its home on one node, and any other request goes to the least busy. A node
/// that is lost costs only its own keys, and the pool connects to it again by itself.
///
/// ```no_run
/// # use dpu_host_driver::Pool;
/// let pool = Pool::connect("node-1,node-2,node-3", "alice.credentials")?;
/// pool.kv_set("greeting", "hello")?;
/// assert_eq!(pool.kv_get("greeting")?.as_deref(), Some(&b"hello"[..]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// While a key's node is down, reading the key is a miss unless [`PoolOptions::reports_outages`] is set,
/// and changing it is an error. After such an error that node's keys are flushed before any pool reads
/// them again. `docs/pools.md` has the conditions.
pub struct Pool(pub(crate) dpu_kv_host::pool::Pool);

impl Pool {
    /// Connects to the nodes whose addresses `list` has between commas. It fails only if none is up.
    ///
    /// All processes that share keys must name the same nodes in the same way, in any order.
    pub fn connect(list: &str, credentials: impl AsRef<Path>) -> Result<Self, ConnectError> {
        Self::connect_with(list, credentials, &PoolOptions::default())
    }

    /// The same, with options.
    pub fn connect_with(
        list: &str,
        credentials: impl AsRef<Path>,
        options: &PoolOptions,
    ) -> Result<Self, ConnectError> {
        let mut options = options.clone();
        options.repeatable.push(aes::NAME.into());
        dpu_kv_host::pool::Pool::connect(list, credentials.as_ref(), &options).map(Self)
    }

    /// Connects to the nodes that `DPU_NODE` names, with the credentials that `DPU_CREDENTIALS` names.
    pub fn from_env() -> Result<Self, ConnectError> {
        let list = ConnectOptions::default_address()?;
        Self::connect(&list, ConnectOptions::default_credentials()?)
    }

    /// Makes a request on the node that suits it, and waits for its ack.
    ///
    /// If that node is lost, a request that any node can serve goes to another, provided that it was not
    /// sent yet or is [repeatable](PoolOptions::repeatable). One of the cache never does.
    pub fn call(&self, request: Request) -> Ack {
        self.0.call_all(vec![request.0]).remove(0).convert()
    }

    /// Makes all of `requests` at once, and gives their acks in the same order. Their ids mean nothing.
    pub fn call_all(&self, requests: impl IntoIterator<Item = Request>) -> Vec<Ack> {
        let acks = self.0.call_all(requests.into_iter().map(|it| it.0).collect());
        acks.into_iter().map(dpu_client_core::Ack::convert).collect()
    }

    /// Makes a control call on every node, and again on each that comes back. It takes the place of an
    /// earlier call of its name. The pool keeps it in memory, and wipes it when it is dropped.
    ///
    /// It fails if no node does it. One that has not yet done it serves only the cache.
    pub fn load(&self, call: &Control) -> Result<(), ControlError> {
        self.0.nodes().load(call)
    }

    /// [Loads](Self::load) a key for counter mode, as [`Connection::load_aes_key`](crate::Connection::load_aes_key) does.
    pub fn load_aes_key(&self, key: &[u8]) -> Result<(), ControlError> {
        self.load(&load_key(Mode::Ctr, key))
    }

    /// The same for GCM. A pool's first key decides its mode.
    pub fn load_aes_gcm_key(&self, key: &[u8]) -> Result<(), ControlError> {
        self.load(&load_key(Mode::Gcm, key))
    }

    /// How each node is doing, in the order of the list.
    pub fn nodes(&self) -> Vec<NodeStatus> {
        self.0.nodes().status()
    }

    /// The place in the list of the node that has a key of the cache.
    pub fn kv_home(&self, key: impl AsRef<[u8]>) -> usize {
        self.0.nodes().home_of(key.as_ref())
    }

    /// Ends every connection for good, as dropping it does.
    pub fn close(&self) {
        self.0.nodes().close();
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.nodes()).finish()
    }
}
