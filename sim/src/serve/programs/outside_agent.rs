//! An agent that is a process of its own, and so can be killed and replaced while the node runs on.
//!
//! ```text
//! a program ═ its session ═► OutsideAgent ═ TCP on loopback ═► dpu agent
//!                   World ◄═════════ the registers' socket ═══════╝
//! ```

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddrV4, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;

use dpu_abi::registers::{NETWORK, Network};
use dpu_agent::remote_bus::{Order, YOURS};
use dpu_agent::service::Origin;
use dpu_client_core::simulated::peer_process;
use dpu_driver::{RegisterBus, Registers};

use super::{Agency, Outlet};
use crate::World;
use crate::serve::{Remote, ServeError, Socket};

/// Offers a node's registers to one agent at a time, and passes sessions on to that.
pub struct OutsideAgent {
    desk: Arc<Desk>,
    sessions: BTreeMap<u64, Sender<Vec<u8>>>,
    _socket: Socket,
}

#[derive(Default)]
struct Desk {
    is_taken: AtomicBool,
    /// Where the present agent listens, once it has said.
    address: Mutex<Option<SocketAddrV4>>,
}

impl OutsideAgent {
    /// `remote` reaches the thread that will run `world`, whose own agent must have made nothing.
    pub fn new(socket: Socket, world: &mut World, remote: Remote) -> Result<Self, ServeError> {
        // The first agent then finds the node as after its reset.
        world.with_agent(|agent| Ok(agent.bus_mut().set(NETWORK, Network::DISABLED)?))?;
        socket.make_private()?;
        let (listener, desk) = (socket.listener(), Arc::<Desk>::default());
        let shared = desk.clone();
        thread::spawn(move || {
            for mut agent in listener.incoming().flatten().filter(|it| peer_process(it).is_ok()) {
                let is_free = !shared.is_taken.swap(true, Ordering::SeqCst);
                // If it has gone already, its first order tells.
                let _ = agent.write_all(&[if is_free { YOURS } else { !YOURS }]);
                if is_free {
                    let (desk, remote) = (shared.clone(), remote.clone());
                    thread::spawn(move || desk.serve(agent.into(), &remote));
                }
            }
        });
        Ok(Self { desk, sessions: BTreeMap::new(), _socket: socket })
    }
}

impl Desk {
    /// Jobs run in order, so all that a killed agent has sent comes before its successor's first access.
    fn serve(&self, agent: Arc<UnixStream>, remote: &Remote) {
        let mut orders = BufReader::new(&*agent);
        while let Some(order) = Order::read(&mut orders) {
            let agent = agent.clone();
            match order {
                Order::Listening(address) => {
                    self.set_address(Some(address).filter(|it| it.ip().is_loopback()))
                }
                Order::Write { offset, value } => remote.post(move |world| {
                    world.feed_watchdog();
                    world.with_agent(|it| Ok(it.bus_mut().write(offset, value)?))
                }),
                Order::Read { offset } => remote.post(move |world| {
                    world.feed_watchdog();
                    let word = world.with_agent(|it| Ok(it.bus_mut().read(offset)?))?;
                    let _ = (&*agent).write_all(&word.to_le_bytes());
                    Ok(())
                }),
            }
        }
        self.set_address(None);
        self.is_taken.store(false, Ordering::SeqCst);
    }

    fn set_address(&self, address: Option<SocketAddrV4>) {
        *self.address.lock().expect("no holder panics") = address;
    }
}

impl Agency for OutsideAgent {
    /// Without an agent the session closes at once.
    fn open(&mut self, number: u64, _: Origin, outlet: Outlet) {
        let Some(address) = *self.desk.address.lock().expect("no holder panics") else { return };
        let (sender, calls) = mpsc::channel();
        if thread::Builder::new().spawn(move || relay(address, &calls, outlet)).is_ok() {
            self.sessions.insert(number, sender);
        }
    }

    fn hear(&mut self, number: u64, bytes: Vec<u8>) {
        self.sessions.get(&number).inspect(|session| drop(session.send(bytes)));
    }

    fn close(&mut self, number: u64) {
        self.sessions.remove(&number);
    }
}

/// Carries one session both ways, until either end closes it.
fn relay(address: SocketAddrV4, calls: &Receiver<Vec<u8>>, outlet: Outlet) -> io::Result<()> {
    let mut agent = TcpStream::connect(address)?;
    agent.set_nodelay(true)?;
    let mut answers = agent.try_clone()?;
    thread::Builder::new().spawn(move || {
        let mut bytes = [0; 4096];
        while let Ok(count @ 1..) = answers.read(&mut bytes) {
            outlet.send(bytes[..count].to_vec());
        }
    })?;
    let _ = calls.iter().try_for_each(|bytes| agent.write_all(&bytes));
    agent.shutdown(Shutdown::Both)
}
