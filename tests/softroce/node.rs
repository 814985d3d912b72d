//! A running `dpu serve`.

use std::io::{self, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::Value;
use tempfile::TempDir;

use crate::lines::Lines;

pub struct Node {
    serve: Child,
    messages: Lines,
    folder: TempDir,
    /// Where it serves its metrics, if it does.
    metrics: Option<String>,
}

impl Node {
    /// Starts it with an empty set-up. Its capture outlasts the test, which prints where it is.
    pub fn start(flags: &[&str]) -> Self {
        let folder = TempDir::with_prefix("dpu node ").unwrap();
        fs::write(folder.path().join("setup.toml"), "").unwrap();
        let name = format!("softroce-{}.pcap", thread::current().name().unwrap_or_default());
        let capture = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        println!("capture: {}", capture.display());

        let mut command = Command::new(env!("CARGO_BIN_EXE_dpu"));
        command.args(["serve", "--socket", "cable", "--setup", "setup.toml", "--json", "--pcap"]);
        command.arg(capture).args(flags).current_dir(&folder).env("DPU_STATE", "state");
        let mut serve = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let messages = Lines::of("node", serve.stderr.take().unwrap());
        let mut node = Self { messages, serve, folder, metrics: None };
        let said = node.messages.through(|line| line.contains("listening"));
        node.metrics = said.iter().find_map(|line| {
            Some(line.strip_prefix("the metrics are at http://")?.strip_suffix("/metrics")?.into())
        });
        node
    }

    pub fn await_metric(&self, name: &str, value: u64) {
        let (start, wanted) = (Instant::now(), format!("\ndpu_{name} {value}\n"));
        loop {
            let mut socket = TcpStream::connect(self.metrics.as_ref().unwrap()).unwrap();
            socket.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
            if io::read_to_string(socket).unwrap().contains(&wanted) {
                return;
            }
            assert!(start.elapsed() < Duration::from_secs(120), "{name} never came to {value}");
            thread::sleep(Duration::from_millis(250));
        }
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("cable")
    }

    pub fn set_up(&self, setup: &str) {
        fs::write(self.folder.path().join("setup.toml"), setup).unwrap();
        self.signal("HUP");
        let said = self.messages.through(|line| line == "set up" || line.starts_with("error"));
        assert_eq!(said.last().unwrap(), "set up");
    }

    pub fn stop(&mut self) -> Counters {
        self.signal("TERM");
        let report: Value = serde_json::from_reader(self.serve.stdout.take().unwrap()).unwrap();
        assert!(self.serve.wait().unwrap().success());
        let counters = report["counters"].as_object().unwrap();
        counters.iter().filter(|it| it.1 != 0).for_each(|(name, it)| println!("{name}: {it}"));
        Counters(report["counters"].clone())
    }

    fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.serve.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }
}

impl Drop for Node {
    /// A clean stop finishes the capture, which a test that failed needs most.
    fn drop(&mut self) {
        if self.serve.try_wait().is_ok_and(|status| status.is_none()) {
            self.signal("TERM");
            let _ = self.serve.wait();
        }
    }
}

pub struct Counters(Value);

impl Counters {
    #[track_caller]
    pub fn get(&self, name: &str) -> u64 {
        self.0[name].as_u64().unwrap_or_else(|| panic!("there is no counter {name}"))
    }

    #[track_caller]
    pub fn assert_raised(&self, names: &[&str]) {
        for name in names {
            assert_ne!(self.get(name), 0, "{name}");
        }
    }

    #[track_caller]
    pub fn assert_zero(&self, names: &[&str]) {
        for name in names {
            assert_eq!(self.get(name), 0, "{name}");
        }
    }
}
