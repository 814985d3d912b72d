//! The folder `rtl/` of a design, and the lists that tell tools what is in it.

use hdl_gen::Design;
use hdl_gen::black_box::{File, Role, file_list};

/// The shell's files have one, and simulators refuse a mix of files with and without.
const TIMESCALE: &str = "`timescale 1ns/1ps\n";

/// The path and the contents of each file. Those that users wrote are as they were read.
pub fn contents(design: &Design) -> Vec<(String, Vec<u8>)> {
    with_lists(&design.tree())
}

/// The same for a design that is compiled with the shell.
pub fn contents_in_shell(design: &Design) -> Vec<(String, Vec<u8>)> {
    let mut files = design.tree();
    for file in files.iter_mut().filter(|file| file.origin.is_none()) {
        file.bytes = [TIMESCALE.as_bytes(), &file.bytes].concat().into();
    }
    // A user's file inherits one from the file before it.
    if files.first().is_some_and(|file| file.origin.is_some()) {
        files.insert(0, File::generated("dpu_first_timescale.sv", TIMESCALE));
    }
    with_lists(&files)
}

fn with_lists(files: &[File]) -> Vec<(String, Vec<u8>)> {
    let path = |file: &File| format!("rtl/{}", file.name);
    // No tool reads UTF-16.
    let bytes = |file: &File| match *file.bytes {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => file.text().into(),
        _ => file.bytes.to_vec(),
    };
    let mut contents = Vec::from_iter(files.iter().map(|file| (path(file), bytes(file))));
    contents.push(("files.f".to_owned(), file_list(files).into()));
    let memories = files.iter().filter(|file| matches!(file.role, Role::Memory { .. }));
    let memories = String::from_iter(memories.map(|file| path(file) + "\n"));
    contents.extend((!memories.is_empty()).then(|| ("memories.txt".to_owned(), memories.into())));
    contents
}
