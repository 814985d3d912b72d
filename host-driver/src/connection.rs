//! The calls that serve any accelerator.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use dpu_client_core::transport::Access;

use crate::{
    Ack, Buffer, ConnectError, ConnectOptions, ConnectionError, Control, ControlError, Request,
    RequestId, TransportError,
};

/// A connection to a node, through this machine's RDMA NIC or to a simulator.
///
/// Every [`Request`] ends in exactly one [`Ack`], which gives its buffers back. If the connection
/// fails, times out or is revoked, all its requests end with an error, and so do later ones.
///
/// ```
/// # mod stand_in { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/driver/stand_in.rs")); }
/// # use dpu_host_driver::Request;
/// # let (connection, _) = stand_in::connect(8);
/// // The first block of NIST SP 800-38A, F.5.1.
/// let key = 0x2b7e151628aed2a6abf7158809cf4f3c_u128.to_be_bytes();
/// let iv = 0xf0f1f2f3f4f5f6f7f8f9fafbfcfdfeff_u128.to_be_bytes();
/// let text = 0x6bc1bee22e409f96e93d7e117393172a_u128.to_be_bytes().to_vec();
///
/// connection.load_aes_key(&key)?;
/// let ack = connection.call(Request::aes_ctr(iv).input(text).output(vec![0; 16]));
/// assert_eq!(ack.result?, 16);
/// assert_eq!(*ack.output.unwrap(), 0x874d6191b620e3261bef6864990db6ce_u128.to_be_bytes());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Any number of threads may share it. A thread that waits polls for 100 µs, and then sleeps. Two
/// threads of its own resend requests and renew the lease, so the child of a `fork` must neither
/// use nor drop it.
///
/// Dropping it ends the node's access to memory, and gives the connection back to the agent.
#[derive(Debug)]
pub struct Connection(pub(crate) dpu_client_core::Connection);

impl Connection {
    /// Connects to the node whose agent is at `HOST` or `HOST:PORT`, or to the simulated one at
    /// `sim:PATH`, as the tenant whose `credentials` file this is.
    ///
    /// With several addresses between commas, those nodes share each collective of a
    /// [group](Self::join_group), and the first serves all other requests.
    ///
    /// ```
    /// # use dpu_host_driver::{ConnectError, Connection};
    /// match Connection::connect("192.0.2.1", "no-such-file.pem") {
    ///     Ok(connection) => println!("may call {:?}", connection.accelerators()),
    ///     Err(error) => assert!(matches!(error, ConnectError::Credentials(_))),
    /// }
    /// ```
    pub fn connect(address: &str, credentials: impl AsRef<Path>) -> Result<Self, ConnectError> {
        Self::connect_with(address, credentials, &ConnectOptions::default())
    }

    /// The same, with options.
    ///
    /// ```
    /// # use dpu_host_driver::{ConnectOptions, Connection};
    /// let mut options = ConnectOptions::default();
    /// options.mtu = Some(1500);
    /// let refused = Connection::connect_with("192.0.2.1", "tenant.pem", &options).unwrap_err();
    /// assert_eq!(refused.to_string(), "the MTU must be 256, 512, 1024, 2048 or 4096, not 1500");
    /// ```
    pub fn connect_with(
        address: &str,
        credentials: impl AsRef<Path>,
        options: &ConnectOptions,
    ) -> Result<Self, ConnectError> {
        dpu_client_core::Connection::connect(address, credentials, options).map(Self)
    }

    /// Connects to the node that `DPU_NODE` names, with the credentials that `DPU_CREDENTIALS`
    /// names. `dpu run` sets both.
    pub fn from_env() -> Result<Self, ConnectError> {
        let (address, credentials) =
            (ConnectOptions::default_address()?, ConnectOptions::default_credentials()?);
        Self::connect(&address, credentials)
    }

    /// The names of the accelerators that it may call.
    pub fn accelerators(&self) -> &[String] {
        self.0.accelerators()
    }

    /// Has the agent pass a call on to an accelerator's driver, and waits for the answer, which is
    /// `null` if there is none to give. So a secret reaches the node without crossing RoCE.
    pub fn control(&self, call: &Control) -> Result<serde_json::Value, ControlError> {
        self.0.control(call)
    }

    /// Registers a buffer once, for all the requests that take any part of its memory as their
    /// input. Any other input is copied for each request, but a [`DmaBuf`](crate::DmaBuf) is refused.
    ///
    /// The node can read the whole buffer, between requests too, until the buffer is dropped or
    /// unwrapped, or the connection ends. Dropping it waits until 10 ms after its latest request.
    ///
    /// ```
    /// # mod stand_in { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/driver/stand_in.rs")); }
    /// # use dpu_host_driver::{Buffer, Request};
    /// # let (connection, _) = stand_in::connect(8);
    /// let (mut input, mut output) = (Buffer::from(vec![0; 64]), Buffer::from(vec![0; 64]));
    /// connection.register_input(&mut input)?;
    /// connection.register_output(&mut output)?;
    ///
    /// for word in ["one", "three"] {
    ///     input.bytes_mut().unwrap()[..word.len()].copy_from_slice(word.as_bytes());
    ///     let request = Request::new("upper").input_range(input, 0..word.len()).output(output);
    ///     let ack = connection.call(request);
    ///     (input, output) = (ack.input.unwrap(), ack.output.unwrap());
    ///     assert_eq!(&output[..ack.result?], word.to_uppercase().as_bytes());
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn register_input(&self, buffer: &mut Buffer) -> Result<(), TransportError> {
        self.0.keep_registered(buffer, Access::RemoteRead)
    }

    /// The same for outputs: the node can write the whole buffer, and not read it. It writes only
    /// what a request offers, but the NIC no longer holds it to that.
    pub fn register_output(&self, buffer: &mut Buffer) -> Result<(), TransportError> {
        self.0.keep_registered(buffer, Access::RemoteWrite)
    }

    /// Makes a request, and waits for its ack, which no other thread sees.
    ///
    /// ```
    /// # mod stand_in { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/driver/stand_in.rs")); }
    /// # use dpu_host_driver::{Request, RequestError};
    /// # let (connection, _) = stand_in::connect(8);
    /// let ack = connection.call(Request::new("upper").input(b"text".to_vec()).output(vec![0; 2]));
    /// assert!(matches!(ack.result, Err(RequestError::Overflow { needed: 4, .. })));
    /// ```
    pub fn call(&self, request: Request) -> Ack {
        self.0.call(request.0).convert()
    }

    /// Posts a request, which is sent as soon as a credit is free. It does not wait.
    ///
    /// A request that fails the format check is never sent, and its ack is ready at once. Only a
    /// collective still takes its turn, so that it fails for the other members too.
    ///
    /// ```
    /// # mod stand_in { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/driver/stand_in.rs")); }
    /// # use dpu_host_driver::Request;
    /// # use std::collections::HashMap;
    /// # let (connection, _) = stand_in::connect(2);
    /// let mut pending = HashMap::new();
    /// for word in ["acks", "come", "in", "any", "order"] {
    ///     let request = Request::new("upper").input(Vec::from(word)).output(vec![0; word.len()]);
    ///     pending.insert(connection.async_post_req(request), word);
    /// }
    /// while let Some(ack) = connection.poll_ack_req() {
    ///     let word = pending.remove(&ack.id).unwrap();
    ///     assert_eq!(&*ack.output.unwrap(), word.to_uppercase().as_bytes());
    /// }
    /// assert!(pending.is_empty());
    /// ```
    pub fn async_post_req(&self, request: Request) -> RequestId {
        self.0.async_post_req(request.0)
    }

    /// Takes the oldest ack of a posted request, whichever thread posted it. It does not wait.
    pub fn async_ack_req(&self) -> Option<Ack> {
        self.poll_ack_req_timeout(Duration::ZERO)
    }

    /// The same, but it waits; the requests' time-out bounds the wait. `None` means that the acks
    /// of all posted requests have been taken.
    pub fn poll_ack_req(&self) -> Option<Ack> {
        Some(self.0.poll_ack_req()?.convert())
    }

    /// Waits for an ack for this long, even if no request has been posted yet. Giving up the wait
    /// ends no request.
    pub fn poll_ack_req_timeout(&self, timeout: Duration) -> Option<Ack> {
        Some(self.0.poll_ack_req_timeout(timeout)?.convert())
    }

    /// How much time has passed for a simulated node, or `None` for a real one.
    ///
    /// While a process that has asked is connected, simulated time stands still whenever a program
    /// has yet to post or to wait, for up to a quarter of a second. So the difference of two
    /// readings is the node's time, and neither the program's nor the simulator's.
    pub fn simulated_time(&self) -> Result<Option<Duration>, ConnectionError> {
        self.0.simulated_time()
    }

    /// The counters of a simulated node by their names, or `None` for a real one, whose counters
    /// are its operator's. Reading them takes some simulated microseconds.
    pub fn simulated_counters(&self) -> Result<Option<BTreeMap<String, u64>>, ConnectionError> {
        self.0.simulated_counters()
    }

    /// A [`call`](Self::call) for bindings, whose waits must stay interruptible.
    #[doc(hidden)]
    pub fn begin_call(&self, request: Request) -> dpu_client_core::PendingCall {
        self.0.begin_call(request.0)
    }

    /// Does what dropping does, for bindings that share it.
    #[doc(hidden)]
    pub fn release(&self) {
        self.0.release();
    }

    /// Ends the node's access to all memory. Every unfinished request gets an ack with an error.
    pub fn close(&self) {
        self.0.close();
    }

    /// Why the connection has ended, if it has. It never recovers: make a new one.
    pub fn error(&self) -> Option<ConnectionError> {
        self.0.error()
    }
}

#[doc(hidden)]
impl From<dpu_client_core::Connection> for Connection {
    fn from(connection: dpu_client_core::Connection) -> Self {
        Self(connection)
    }
}
