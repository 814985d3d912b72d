//! The UNIX socket through which `dpu rmt` reaches the agent of a running node.
//!
//! A connection carries one JSON call, which ends with its input, and then one JSON answer.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::{self, PathBuf};
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use dpu_abi::rmt::RMT_SIZES;
use dpu_agent::Socket;
use dpu_agent::{Agent, Program};
use dpu_cli::console;
use dpu_driver::{RegisterBus, Registers};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Kept, listing};
use crate::commands::agent::tenant::State;

const VERSION: u64 = 1;
const DEFAULT_NAME: &str = "rmt.socket";
/// The longest program, with every byte escaped.
const MAX_CALL_BYTES: u64 = 8 << 20;
/// For a caller to say what it wants, or to take its answer.
const CALLER_PATIENCE: Duration = Duration::from_secs(5);
/// A simulated node takes seconds to load a full table.
const AGENT_PATIENCE: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
#[group(skip)]
pub struct Control {
    /// The UNIX socket by which `dpu rmt` reaches the node [default: rmt.socket in --state]
    #[arg(long, global = true, value_name = "PATH")]
    control: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    Load { text: String },
    Add { table: String, keys: Vec<String>, action: String },
    Remove { table: String, keys: Vec<String> },
    List { table: Option<String> },
}

/// A call on its way to the thread that has the agent.
pub struct Errand(Call, Sender<Result<Value>>);

impl Errand {
    pub fn run(self, agent: &mut Agent<impl RegisterBus + ?Sized>, kept: &mut Kept) {
        // If the socket has closed, nobody wants the answer.
        let _ = self.1.send(self.0.obey(agent, kept));
    }
}

impl Call {
    fn obey(self, agent: &mut Agent<impl RegisterBus + ?Sized>, kept: &mut Kept) -> Result<Value> {
        let running = agent.program().cloned().unwrap_or_default();
        let (next, news) = match &self {
            Self::List { table } => {
                return listing::tables(&running, table.as_deref(), &agent.hits()?);
            }
            Self::Load { text } => {
                (Program::from_text(text)?, "a new RMT program is running".into())
            }
            Self::Add { table, keys, action } => (
                running.with_entry(table, keys, action)?,
                format!("an entry was added to `{}`", running.table(table)?.name),
            ),
            Self::Remove { table, keys } => (
                running.without_entry(table, keys)?,
                format!("an entry was removed from `{}`", running.table(table)?.name),
            ),
        };
        // The folder comes before the node, so that no change is ever in force that a kill would undo.
        // So it must be known by then that the next agent could load it.
        let mut reloaded = next.clone();
        reloaded.compact();
        reloaded.compile(agent.bus_mut().get(RMT_SIZES)?)?;
        kept.keep(&next)?;
        let outcome = match self {
            Self::Load { .. } => agent.load_program(next),
            _ => agent.change_program(next),
        };
        outcome.or_else(|error| kept.keep(&running).and(Err(error.into())))?;
        console::log(news);
        Ok(Value::Null)
    }
}

impl Control {
    /// Several nodes may share a folder, so the default socket is only for the first.
    pub fn listen(&self, state: &State) -> Result<Option<Socket>> {
        let listen = || -> Result<Socket> {
            let path = self.path(state)?;
            let socket = Socket::listen(&path)?;
            socket.make_private()?;
            Ok(socket)
        };
        match listen() {
            Ok(socket) => Ok(Some(socket)),
            Err(error) if self.control.is_some() => Err(error),
            Err(error) => {
                console::note(format!("`dpu rmt` needs --control to reach this node: {error:#}"));
                Ok(None)
            }
        }
    }

    /// Names the node of `dpu serve`, which has nothing but this socket to be known by.
    pub fn node_name(&self, state: &State) -> Result<String> {
        let socket = path::absolute(self.path(state)?)?;
        if socket == path::absolute(state.folder()?.join(DEFAULT_NAME))? {
            return Ok("serve".into());
        }
        let digest = Sha256::digest(socket.as_os_str().as_encoded_bytes());
        Ok(format!("serve-{}", hex::encode(&digest[..8])))
    }

    /// Makes a call, and gives its result.
    pub fn ask(&self, state: &State, call: &Call) -> Result<Value> {
        let path = self.path(state)?;
        let place = path.display();
        let mut agent = UnixStream::connect(&path)
            .with_context(|| format!("cannot reach `dpu serve` or `dpu agent` at {place}"))?;
        let mut exchange = || -> Result<Value> {
            agent.set_read_timeout(Some(AGENT_PATIENCE))?;
            agent.set_write_timeout(Some(AGENT_PATIENCE))?;
            agent.write_all(json!({ "version": VERSION, "call": call }).to_string().as_bytes())?;
            agent.shutdown(Shutdown::Write)?;
            Ok(serde_json::from_str(&io::read_to_string(&agent)?)?)
        };
        let answer = exchange().with_context(|| format!("the node at {place} did not answer"))?;
        answer["error"].as_str().map_or(Ok(answer["result"].clone()), |it| Err(anyhow!("{it}")))
    }

    fn path(&self, state: &State) -> Result<PathBuf> {
        self.control.clone().map_or_else(|| Ok(state.folder()?.join(DEFAULT_NAME)), Ok)
    }
}

/// Gives `deliver` each call that comes through `socket`.
pub fn deliver_calls(socket: &Socket, deliver: impl Fn(Errand) + Send + 'static) {
    let listener = socket.listener();
    thread::spawn(move || {
        for caller in listener.incoming() {
            // A caller that has left is no concern of the node's, but a lack of files may last.
            if caller.and_then(|caller| answer(&caller, &deliver)).is_err() {
                thread::sleep(Duration::from_millis(10));
            }
        }
    });
}

fn answer(mut caller: &UnixStream, deliver: &impl Fn(Errand)) -> io::Result<()> {
    caller.set_read_timeout(Some(CALLER_PATIENCE))?;
    caller.set_write_timeout(Some(CALLER_PATIENCE))?;
    let text = io::read_to_string(caller.take(MAX_CALL_BYTES))?;
    let result = || {
        let message: Value = serde_json::from_str(&text)?;
        ensure!(
            message["version"] == VERSION,
            "the node speaks version {VERSION} of this protocol"
        );
        let (sender, result) = mpsc::channel();
        deliver(Errand(Call::deserialize(&message["call"])?, sender));
        result.recv().ok().context("the node is stopping")?
    };
    let answer = match result() {
        Ok(result) => json!({ "result": result }),
        Err(error) => json!({ "error": format!("{error:#}") }),
    };
    caller.write_all(answer.to_string().as_bytes())
}
