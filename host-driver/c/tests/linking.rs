//! The example builds as C with the shared library, and as C++ with the static one. The Soft-RoCE
//! suite runs it against a node.

use std::env;
use std::path::Path;
use std::process::Command;

#[test]
fn the_example_links_and_reports_an_error() {
    let (package, program) = (Path::new(env!("CARGO_MANIFEST_DIR")), env::current_exe().unwrap());
    let libraries = program.parent().unwrap();
    for (compiler, language, library) in [
        ("cc", ["-xc", "-std=c99"], "-l:libdpu_client.so"),
        ("c++", ["-xc++", "-std=c++11"], "-l:libdpu_client.a"),
    ] {
        let example = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("encrypt-{compiler}"));
        let mut build = Command::new(compiler);
        build.args(language).args(["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-s", "-I"]);
        build.arg(package.join("include")).arg(package.join("../../examples/encrypt.c"));
        build.arg("-L").arg(libraries).args([library, "-lpthread", "-ldl", "-lm", "-o"]);
        assert!(build.arg(&example).status().unwrap().success());

        let (mut run, digits) = (Command::new(&example), "00".repeat(16));
        run.args(["127.0.0.1", "no such file", &digits, &digits]).env("LD_LIBRARY_PATH", libraries);
        let output = run.output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(message.contains("cannot use the credentials no such file"), "{message}");
        assert_eq!(output.status.code(), Some(1));
    }
}
