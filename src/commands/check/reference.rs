//! `--reference`: a command that gives the right result.

use std::io::Write;
use std::process::{Command, Stdio};
use std::thread;

use anyhow::{Context, Result, ensure};

/// What the shell's `command` prints, up to `most` bytes, if it is given `input`.
pub fn run(command: &str, input: &[u8], most: u64) -> Result<Vec<u8>> {
    let mut shell = Command::new("sh");
    shell.args(["-c", command]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = shell.spawn().context("cannot start a shell for --reference")?;
    let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
    let printed = thread::scope(|scope| {
        // It need not read all of its input.
        scope.spawn(move || stdin.write_all(input));
        hdl_files::read_all(stdout, None, most)
    });
    let status = child.wait()?;
    let printed = printed.context("cannot read what --reference prints")?;
    ensure!(status.success(), "--reference failed ({status})");
    Ok(printed)
}
