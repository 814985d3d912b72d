//! The Tcl files, under `tclsh` with stand-ins for Vivado's commands.

use dpu_hw::opennic::BOARDS;

use super::*;

pub const BUILD: &str = "build_box_250mhz.tcl";
pub const TIMING: &str = "check_timing.tcl";

impl Folder {
    /// Runs `script`, by a relative path, with `settings` as pairs of a variable and its value.
    pub fn tcl(&self, script: &str, settings: &str) -> Result<String, String> {
        let vivado = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/opennic/vivado.tcl");
        let mut tclsh = Command::new("tclsh");
        run(tclsh
            .current_dir(&self.parent)
            .args([vivado, Self::NAME, script])
            .args(settings.split_whitespace()))
    }

    fn constraints(&self, board: &str) -> [String; 2] {
        ["dpu_plugin", &format!("floorplan/{board}")]
            .map(|it| format!("{}/{it}.xdc", self.path().display()))
    }

    fn all_rtl(&self) -> Vec<String> {
        let files = self.node.plugin().files().iter();
        files.map(|file| format!("{}/rtl/{}", self.path().display(), file.name)).collect()
    }
}

/// The rest of each line that starts with `word`.
pub fn after<'a>(said: &'a str, word: &str) -> Vec<&'a str> {
    said.lines().filter_map(|line| line.strip_prefix(word)?.strip_prefix(' ')).collect()
}

#[test]
fn the_build_script_adds_every_file_and_changes_only_the_include_path() {
    let folder = Folder::new("");
    let path = folder.path().display().to_string();
    let boards = BOARDS.iter().flat_map(|board| (1..=board.ports).map(|ports| (board.name, ports)));
    let settings = boards
        .map(|(board, ports)| format!("board {board} num_cmac_port {ports} num_phys_func {ports}"));
    for settings in settings.chain(["use_phys_func 0 num_cmac_port 2 max_pkt_len 9600".to_owned()])
    {
        let said = folder.tcl(BUILD, &settings).unwrap();
        assert_eq!(after(&said, "read_verilog")[1..], folder.all_rtl());
        let board =
            settings.strip_prefix("board ").map_or("au250", |it| it.split(' ').next().unwrap());
        assert_eq!(after(&said, "read_xdc"), folder.constraints(board));
        assert_eq!(after(&said, "changed"), [format!("include_dirs {path}/box_250mhz")]);
        assert!(!said.contains("WARNING"), "{said}");
    }
    assert!(folder.tcl(BUILD, "board au45n").unwrap().contains("au280, not for au45n"));
}

#[test]
fn the_build_script_refuses_what_cannot_work_and_says_why() {
    let (default, two_nodes) = (Folder::new(""), Folder::new(TWO_NODES));
    let two_ports = "num_cmac_port 2 num_phys_func 2";
    two_nodes.tcl(BUILD, &format!("{two_ports} max_pkt_len 1518")).unwrap();
    for (folder, settings, reason) in [
        (
            &default,
            "max_pkt_len 4181",
            "is 4181, but a plugin for an MTU of 4096 needs at least 4182",
        ),
        (&default, "min_pkt_len 128", "-min_pkt_len is 128, but must be 64"),
        (&default, "num_phys_func 2", "-num_phys_func is 2, but each port has one function"),
        (&default, "num_cmac_port 2", "-num_phys_func is 1, but each port has one function"),
        (&default, "num_qdma 2 max_pkt_len 1518", "4182\n  -num_qdma is 2"),
        (&default, &format!("board au50 {two_ports}"), "au50 has one port"),
        (&two_nodes, "", "a second node, so it needs -num_cmac_port 2"),
        (&two_nodes, "num_cmac_port 2 use_phys_func 0", "-num_phys_func is 1"),
        (&two_nodes, "board au50", "au50 has one port"),
        (&two_nodes, &format!("{two_ports} max_pkt_len 1517"), "MTU of 1024 needs at least 1518"),
    ] {
        let said = folder.tcl(BUILD, settings).unwrap_err();
        assert!(said.contains(reason) && !said.contains("dpu_node.sv"), "{settings}: {said}");
    }
}

#[test]
fn the_timing_script_reads_every_file_and_fails_on_negative_slack() {
    let folder = Folder::new("");
    for board in BOARDS {
        let said = folder.tcl(TIMING, &format!("argv {}", board.name)).unwrap();
        assert_eq!(after(&said, "read_verilog"), folder.all_rtl());
        assert!(after(&said, "synth_design")[0].contains(board.part));
        assert!(after(&said, "changed").is_empty(), "{said}");
        assert_eq!(after(&said, "read_xdc"), folder.constraints(board.name));
        let placed = board.place(folder.node.plugin()).into_iter();
        let pblocks = placed.map(|(die, paths)| format!("dpu_slr{die} {}", paths.join(" ")));
        assert_eq!(after(&said, "add_cells_to_pblock"), Vec::from_iter(pblocks));
        // Every port but the clocks has a delay.
        let patterns = Vec::from_iter(
            after(&said, "set_input_delay").into_iter().flat_map(str::split_whitespace),
        );
        for port in folder.node.plugin().ports().iter().filter(|it| !it.name.ends_with("aclk")) {
            assert!(
                patterns.iter().any(|it| port.name.starts_with(it.trim_end_matches('*'))),
                "{}",
                port.name
            );
        }
        assert_eq!(after(&said, "set_output_delay"), after(&said, "set_input_delay"));
    }
    for (settings, reason) in [
        ("argv au50 slack-setup -0.002", "the worst setup slack is -0.002 ns"),
        ("argv au50 slack-hold -0.5", "the worst hold slack is -0.5 ns"),
        ("argv au51", "name one board after -tclargs: au50, au55c"),
    ] {
        let said = folder.tcl(TIMING, settings).unwrap_err();
        assert!(said.contains(reason), "{said}");
    }
}
