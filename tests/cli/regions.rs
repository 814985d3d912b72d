//! Regions and programs as users meet them: the commands, the library and the examples.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::thread;
use std::time::Duration;

use dpu_direct::{
    ConnectOptions, Connection, ExportError, RegionFault, Request, Rights, SharedMemory, Sharing,
};

use super::*;
use crate::agent::Running;
use crate::serve::Server;

const CONFIG: &str = "--config node.toml";
const LIST_WALK: &[u8] = include_bytes!("../../accelerators/programs/bpf/list.o");

fn folder_with_node(input_bytes: usize) -> Folder {
    let folder = Folder::with_input(input_bytes);
    folder.write("node.toml", include_str!("../../examples/regions.toml"));
    folder
}

struct Site {
    server: Server,
    folder: Folder,
}

/// A process that runs until this is dropped.
struct Background(Child);

impl Background {
    /// Waits for its first line, which must have these `words`.
    fn start(command: &mut Command, words: &str) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let child = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let (started, mut lines) = (Self(child), BufReader::new(reader).lines());
        let line = lines.next().expect("it says something").unwrap();
        assert!(line.contains(words), "{command:?}: {line}");
        thread::spawn(move || lines.for_each(drop));
        started
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Site {
    fn start(flags: &str) -> Self {
        let folder = folder_with_node(100_000);
        for tenant in ["alice --quota max_regions=3", "bob", "carol"] {
            folder.dpu(&format!("tenant create {tenant} --state state")).succeeds();
        }
        let server =
            Server::of(&mut folder.dpu(&format!("serve {CONFIG} --state state --json {flags}")));
        Self { server, folder }
    }

    fn address(&self) -> String {
        format!("sim:{}", self.folder.path("state/node.socket").display())
    }

    fn connect(&self, tenant: &str) -> Connection {
        Connection::connect(&self.address(), self.folder.path(&format!("{tenant}.credentials")))
            .unwrap()
    }

    fn as_tenant(&self, tenant: &str, mut command: Command) -> Command {
        command
            .env("DPU_NODE", self.address())
            .env("DPU_CREDENTIALS", format!("{tenant}.credentials"));
        command
    }

    fn dpu(&self, tenant: &str, words: &str) -> Command {
        self.as_tenant(tenant, self.folder.dpu(words))
    }

    #[track_caller]
    fn refuses(&self, tenant: &str, words: &str, cause: &str) {
        let output = self.dpu(tenant, words).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains(cause), "{words}: {message}");
    }
}

/// A list for `list.c` whose items have the keys 1, 2 and 3, and start at 8.
fn list() -> Vec<u8> {
    let item = |key: u64, next: u64| {
        [&key.to_le_bytes()[..], &next.to_le_bytes(), &[key as u8; 64]].concat()
    };
    [vec![0; 8], item(1, 88), item(2, 168), item(3, 0)].concat()
}

#[test]
fn the_commands_export_copy_and_walk() {
    let site = Site::start("");
    let export = "region export source --input in --allow carol:r --paths 2";
    let exporter = Background::start(&mut site.dpu("alice", export), "exported");
    site.dpu("bob", "region create sink --size 100KiB --in memory --allow carol:w").succeeds();
    site.dpu("carol", "region copy alice/source bob/sink@7").succeeds();
    assert!(
        site.dpu("bob", "region read sink@7 --size 100000").succeeds().stdout
            == site.folder.read("in")
    );
    let listed = site.dpu("carol", "region list").json();
    assert_eq!([0, 1].map(|it| &listed["regions"][it]["rights"]), ["r", "w"]);
    site.refuses("bob", "region read alice/source", "no region `alice/source`");
    site.refuses("carol", "region write alice/source in", "lacks that right");
    site.refuses("carol", "region withdraw bob/sink", "only its owner's tenant");
    site.refuses("bob", "region write sink@3KiB in", "");
    site.refuses("bob", "region create sink --size 1", "sink");
    site.refuses("bob", "region create large --size 1MiB", "SRAM");
    drop(exporter);
    while site.dpu("alice", "region list").text().contains("source") {
        thread::sleep(Duration::from_millis(10));
    }

    site.folder.write("list", list());
    site.folder.write("list.o", LIST_WALK);
    site.dpu("bob", "region write sink list").succeeds();
    site.dpu("bob", "program load walk list.o").succeeds();
    assert!(site.dpu("bob", "program list").text().contains("walk"));
    assert_eq!(
        site.dpu("bob", "program run walk u64:3 region:sink u32:8").succeeds().stdout,
        [3; 64]
    );
    site.refuses("bob", "program run walk u64:4 region:sink u32:8", "");
    site.refuses(
        "bob",
        "program run walk u64:4 region:sink u32:0x100000",
        "beyond the region's end",
    );
    site.refuses("carol", "program run walk", "walk");
    site.refuses("bob", "program check in", "cannot load in");
    assert_eq!(site.dpu("bob", "program unload walk").json()["found"], true);
    site.dpu("bob", "region withdraw sink").succeeds();
    site.server.stop();
}

#[test]
fn the_benchmarks_check_what_they_get() {
    let folder = folder_with_node(0);
    for words in [
        "copy --size 10000 --requests 5 --from sram",
        "walk --structure tree --keys 100 --requests 20",
    ] {
        let report = folder.dpu(&format!("bench {words} {CONFIG} {ALL_FAULTS}")).json();
        assert_eq!(report["mismatches"], 0, "{words}");
    }
    folder.refuses(&mut folder.dpu("bench walk --paths 5"), 2, "--paths");
}

#[test]
fn an_export_takes_a_credit_and_counts_against_the_quota() {
    let site = Site::start("");
    let mut options = ConnectOptions::default();
    options.credits = Some(2);
    let credentials = site.folder.path("alice.credentials");
    let narrow = Connection::connect_with(&site.address(), credentials, &options).unwrap();
    let (memory, sharing) = (SharedMemory::new(64).unwrap(), Sharing::default());
    for _ in 0..3 {
        let region = narrow.export("one", &memory, &sharing).unwrap();
        assert!(matches!(narrow.export("two", &memory, &sharing), Err(ExportError::LastCredit)));
        narrow.call(Request::write(region.at(0), b"word".to_vec())).result.unwrap();
        narrow.withdraw("one").unwrap();
    }
    assert!(memory.to_vec().starts_with(b"word"));
    let wide = site.connect("alice");
    let outcomes = ["a", "b", "c", "d"].map(|name| wide.export(name, &memory, &sharing));
    assert!(matches!(&outcomes, [Ok(_), Ok(_), Ok(_), Err(it)] if it.to_string().contains("3")));
}

#[test]
fn exports_and_programs_outlast_the_agent() {
    let site = Site::start("--registers registers");
    let agent =
        || Running::start(&site.folder, "agent --registers registers --metrics 127.0.0.1:0");
    let first = agent();
    let [alice, bob] = ["alice", "bob"].map(|tenant| site.connect(tenant));
    let memory = SharedMemory::new(1000).unwrap();
    memory.write(0, &list());
    let region =
        alice.export("list", &memory, &Sharing::default().with("bob", Rights::READ)).unwrap();
    let walk = bob.load_program("walk", LIST_WALK, None).unwrap();
    let query = [2, 0, region.number, 8].map(u32::to_le_bytes).concat();
    let look_up = |connection: &Connection| {
        let ack = connection.call(Request::run(walk.number, &query).output(vec![0; 64]));
        ack.result.map(|_| ack.output.unwrap().to_vec())
    };

    // This kills it.
    drop(first);
    assert_eq!(look_up(&bob).unwrap(), [2; 64]);
    let _second = agent();
    assert_eq!(look_up(&site.connect("bob")).unwrap(), [2; 64]);
    assert_eq!(bob.programs().unwrap(), std::slice::from_ref(&walk));
    alice.export("more", &memory, &Sharing::default()).unwrap();
    alice.withdraw("list").unwrap();
    assert_eq!(look_up(&bob).unwrap_err().region_fault(), Some(RegionFault::NoRegion));
}

#[test]
fn ping_and_tcp_cross_the_examples_ethernet() {
    let site = Site::start("");
    let program = site.folder.example("ethernet", "").get_program().to_owned();
    let stations = [0, 1].map(|number| {
        let mut command = site.folder.command("unshare", "--user --map-root-user --net");
        command.arg(&program).args([&number.to_string(), "2"]);
        Background::start(&mut site.as_tenant("bob", command), "is up")
    });
    let inside = |number: usize, words: &str| {
        let target = stations[number].0.id();
        site.folder
            .command("nsenter", &format!("-t {target} --user --net --preserve-credentials {words}"))
    };
    for number in [0, 1] {
        inside(number, &format!("ip address add 192.0.2.1{number}/24 dev dpu0")).succeeds();
    }
    inside(0, "ping -c 3 -i 0.1 -w 60 -s 7000 192.0.2.11").succeeds();

    let receive = "import shutil, socket
listener = socket.create_server(('192.0.2.11', 5000))
print('listening', flush=True)
shutil.copyfileobj(listener.accept()[0].makefile('rb'), open('out', 'wb'))";
    let send = "import socket
socket.create_connection(('192.0.2.11', 5000)).sendall(open('in', 'rb').read() * 10)";
    let mut receiver = Background::start(inside(1, "python3 -c").arg(receive), "listening");
    inside(0, "python3 -c").arg(send).succeeds();
    assert!(receiver.0.wait().unwrap().success());
    assert!(site.folder.read("out") == site.folder.read("in").repeat(10));
}

#[test]
fn a_stock_client_writes_and_reads_the_examples_disk() {
    let site = Site::start("");
    let export = "region export disk --size 128KiB --allow bob:rw --allow carol:r";
    let _exporter = Background::start(&mut site.dpu("alice", export), "exported");
    let _servers = ["bob", "carol"].map(|tenant| {
        let command = site.folder.example("disk", &format!("alice/disk {tenant}.nbd"));
        Background::start(&mut site.as_tenant(tenant, command), "serving")
    });
    let copy =
        |words: &str| site.folder.command("nbdcopy", &format!("--request-size=16384 {words}"));
    copy("in nbd+unix:///?socket=bob.nbd").succeeds();
    copy("nbd+unix:///?socket=carol.nbd out").succeeds();
    assert!(site.folder.read("out") == [site.folder.read("in"), vec![0; 31_072]].concat());
    assert!(!copy("in nbd+unix:///?socket=carol.nbd").output().unwrap().status.success());
}

#[test]
fn the_c_example_walks_its_own_list() {
    let (folder, root) = (folder_with_node(0), Path::new(env!("CARGO_MANIFEST_DIR")));
    let libraries = std::env::current_exe().unwrap().with_file_name("");
    let mut compiler = folder.command("cc", "-std=c99 -Wall -Wextra -Wpedantic -Werror -o walk -I");
    compiler.arg(root.join("host-driver/c/include")).arg(root.join("examples/walk.c"));
    compiler.arg("-L").arg(&libraries).arg("-ldpu_client").succeeds();
    folder.write("list.o", LIST_WALK);
    let mut run = folder.dpu(&format!("run {CONFIG} -- ./walk"));
    run.env("LD_LIBRARY_PATH", libraries).stdin(fs::File::open(folder.path("list.o")).unwrap());
    assert_eq!(run.text(), "the value of 8\nthe value of 8\nthere is no such region\n");
}

#[test]
fn a_run_ends_cleanly_though_an_export_is_left() {
    let (folder, dpu) = (folder_with_node(0), env!("CARGO_BIN_EXE_dpu"));
    let script = "$1 region export left --size 64 >/dev/null 2>&1 &
        until $1 region read left --size 1; do sleep 0.1; done; trap \"kill -KILL $!\" EXIT
        ! $1 region withdraw mistyped && ! $1 program unload mistyped";
    folder.write("script", script);
    folder.dpu(&format!("run {CONFIG} -- sh script {dpu}")).succeeds();
}
