//! Follows `docs/tutorial.md` as a reader would, in one terminal.
//!
//! A `console` block has commands, each followed by lines that it must print, in that order and with
//! `…` for any text. A command fails if and only if one of those starts with `error:`. Any other
//! block is a file, whose name ends the line before it.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{env, fs};

use tempfile::TempDir;

use crate::guest::Guest;
use crate::terminal::{Machine, Terminal};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// The one block that is not run. `checkout` puts this build's files in the place of its results.
const RELEASE_BUILD: [&str; 2] = ["scripts/dpu --version", "cargo build --release -p dpu-client"];
const PROMPTS: [(&str, Machine); 2] = [("$ ", Machine::Host), ("guest# ", Machine::Guest)];

enum Step<'a> {
    Save { name: &'a str, text: String },
    Run { machine: Machine, command: String, promised: Vec<&'a str> },
}

fn steps(page: &str) -> Vec<Step<'_>> {
    let (mut lines, mut steps, mut sentence) = (page.lines(), vec![], "");
    while let Some(line) = lines.next() {
        let Some(language) = line.strip_prefix("```") else {
            assert!(!line.starts_with("    "), "an indented block would not be run: {line}");
            sentence = if line.is_empty() { sentence } else { line };
            continue;
        };
        let block = Vec::from_iter(lines.by_ref().take_while(|&line| line != "```"));
        match language {
            "console" => steps.extend(commands(&block)),
            "sh" => assert_eq!(block, RELEASE_BUILD),
            _ => {
                let name = sentence.strip_suffix("`:").and_then(|it| it.rsplit('`').next());
                let name = name.unwrap_or_else(|| panic!("no file is named by: {sentence}"));
                steps.push(Step::Save { name, text: block.join("\n") + "\n" });
            }
        }
    }
    steps
}

fn commands<'a>(block: &[&'a str]) -> Vec<Step<'a>> {
    let mut steps = vec![];
    for &line in block {
        let typed = PROMPTS.iter().find_map(|it| Some((line.strip_prefix(it.0)?.into(), it.1)));
        match (typed, steps.last_mut()) {
            (Some((command, machine)), _) => {
                steps.push(Step::Run { machine, command, promised: vec![] });
            }
            (None, Some(Step::Run { command, .. })) if command.ends_with('\\') => {
                *command += &format!("\n{line}");
            }
            (None, Some(Step::Run { promised, .. })) => promised.push(line),
            (None, _) => panic!("no command comes before: {line}"),
        }
    }
    steps
}

/// The widths of columns are no part of a promise.
fn fulfils(line: &str, promise: &str) -> bool {
    fn fits(text: &str, pattern: &str) -> bool {
        let Some((start, rest)) = pattern.split_once('…') else { return text == pattern };
        let Some(text) = text.strip_prefix(start) else { return false };
        (0..=text.len()).filter_map(|at| text.get(at..)).any(|end| fits(end, rest))
    }
    let squeezed = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    fits(&squeezed(line), &squeezed(promise))
}

/// Makes `folder` look like the checkout after [`RELEASE_BUILD`].
fn checkout(folder: &Path) {
    let release = folder.join("target/release");
    fs::create_dir_all(&release).unwrap();
    for name in ["host-driver", "scripts"] {
        symlink(Path::new(ROOT).join(name), folder.join(name)).unwrap();
    }
    for name in ["libdpu_client.a", "libdpu_client.so"] {
        symlink(env::current_exe().unwrap().with_file_name(name), release.join(name)).unwrap();
    }
    symlink(env!("CARGO_BIN_EXE_dpu"), release.join("dpu")).unwrap();
}

#[test]
fn every_command_prints_what_the_page_promises() {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/tutorial.md")).unwrap();
    let (folder, has_guest) = (TempDir::with_prefix("dpu-tutorial-").unwrap(), Guest::is_wanted());
    let path = |name| folder.path().join(name);
    checkout(&path("a checkout"));
    let mut terminal = Terminal::open(&path("a checkout"));
    for step in steps(&page) {
        match step {
            Step::Save { name, text } => fs::write(path("tutorial").join(name), text).unwrap(),
            Step::Run { machine, command, promised } => {
                if has_guest || (machine == Machine::Host && !command.contains("/softroce")) {
                    assert_eq!(terminal.machine, machine, "{command}");
                    run(&mut terminal, &command, &promised);
                }
            }
        }
    }
    assert!(path("tutorial/build/files.f").exists(), "the page was not followed to its end");
}

fn run(terminal: &mut Terminal, command: &str, promised: &[&str]) {
    let screen = terminal.enter(command);
    let mut lines = screen.lines().filter(|line| !line.is_empty());
    lines.clone().for_each(|line| println!("{line}"));
    for promise in promised.iter().filter(|&&promise| promise != "…") {
        assert!(lines.any(|line| fulfils(line, promise)), "`{command}` did not print: {promise}");
    }
    let must_fail = promised.iter().any(|line| line.starts_with("error:"));
    assert_eq!(terminal.last_status() != 0, must_fail, "the exit status of `{command}`");
}
