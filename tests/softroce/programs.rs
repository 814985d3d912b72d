//! The programs of this build that run in the guest.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
pub const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released");

/// The guest's file `/bin/plain`: 1 MiB.
pub fn plain() -> Vec<u8> {
    let mut bytes = vec![0; 1 << 20];
    ChaCha8Rng::seed_from_u64(0).fill_bytes(&mut bytes);
    bytes
}

/// Fills `folder` with `dpu`, the C examples of today and of the first release, their library, this
/// test program as `suite`, the example `disk`, eBPF objects, and `plain`. The emulated guest unpacks them all, so they are
/// stripped.
pub fn gather(folder: &Path) {
    let suite = env::current_exe().unwrap();
    let library = suite.with_file_name("libdpu_client.so");
    let dpu = env!("CARGO_BIN_EXE_dpu").into();
    for (file, name) in [(dpu, "dpu"), (library, "libdpu_client.so"), (suite, "suite")] {
        let status = Command::new("strip").arg(file).arg("-o").arg(folder.join(name)).status();
        assert!(status.unwrap().success());
    }
    // `cargo test` with `--test` builds no examples, and only a test of the long suite needs this one.
    let disk = Path::new(env!("CARGO_BIN_EXE_dpu")).with_file_name("examples").join("disk");
    if disk.exists() {
        assert!(
            Command::new("strip")
                .arg(disk)
                .arg("-o")
                .arg(folder.join("disk"))
                .status()
                .unwrap()
                .success()
        );
    }
    for name in ["count.o", "hash.o"] {
        fs::copy(format!("{ROOT}/accelerators/programs/bpf/{name}"), folder.join(name)).unwrap();
    }
    let versions = [(ROOT, "host-driver/c/include", ""), (RELEASED, "include", "released_")];
    for (root, headers, prefix) in versions {
        for name in ["all_reduce", "cache", "encrypt"] {
            let (mut compiler, source) = (Command::new("cc"), format!("examples/{name}.c"));
            compiler.args([&source, "-I", headers, "-Wl,-rpath,$ORIGIN", "-L"]).arg(folder);
            compiler.args(["-ldpu_client", "-o"]).arg(folder.join(format!("{prefix}{name}")));
            assert!(compiler.current_dir(root).status().unwrap().success());
        }
    }
    fs::write(folder.join("plain"), plain()).unwrap();
}
