//! What the configuration reader accepts, and what it says of the rest.

use std::fs;

use dpu_abi::rmt::{RmtSizes, Shape};
use dpu_abi::sizes::Sizes;
use dpu_builtin::Config;
use dpu_hw::NodeBuilder;

const SMALL: &str = "version = 1\n[sizes]\nqueue_pairs = 64\nslots = 0x100\n\
                     replay_bytes = \"2 MiB\"\ninbox_bytes = 65_536\nreceive_bytes = \"16KiB\"\n\
                     sram_bytes = \"128 KiB\"\nregions = 4\n\
                     [kv]\nbytes = \"48 MiB\"\nvalues = \"memory\"\nnamespaces = 8\n\
                     [reduce]\ngroups = 4\nslots = 256\npairs = 1024\n\
                     [rmt]\ningress_stages = 4\negress_depth = 12\nexact_entries = 2048\n\
                     [opennic]\nmtu = 1024\nsecond_port = \"node\"\n";

#[test]
fn sizes_are_converted_to_the_hardware_s_units() {
    let expected = Sizes {
        queue_pairs: 64,
        slots: 256,
        replay_pages: 8192,
        inbox_pages: 256,
        receive_beats: 256,
        sram_bytes: 131_072,
        regions: 4,
    };
    assert_eq!(Config::from_toml(SMALL).unwrap().sizes(), &expected);
    assert_eq!(Config::from_toml("").unwrap(), Config::default());
}

#[test]
fn sizes_have_the_units_that_flags_have() {
    for size in ["'64K'", "'64 kib'", "'65536 B'", "'+64KiB'", "0x1_0000"] {
        let config = Config::from_toml(&format!("sizes.sram_bytes = {size}")).unwrap();
        assert_eq!(config.sizes().sram_bytes, 65_536, "{size}");
    }
}

#[test]
fn the_pipeline_is_sized_or_left_out() {
    let (ingress, egress) = (Shape { depth: 7, stages: 4 }, Shape { depth: 12, stages: 2 });
    let expected = RmtSizes { ingress, egress, exact_entries: 2048, ternary_entries: 16 };
    assert_eq!(Config::from_toml(SMALL).unwrap().rmt_sizes(), Some(expected));
    assert_eq!(Config::from_toml("[rmt]\nenabled = false").unwrap().rmt_sizes(), None);
}

#[test]
fn a_bom_crlf_and_other_letter_case_change_nothing() {
    let text = format!("builtin = [\"aes\", \"echo\", \"kv\", \"reduce\"]\n{SMALL}");
    let shouted = text.to_uppercase().replace("0X", "0x");
    for variant in [format!("\u{feff}{text}"), text.replace('\n', "\r\n"), shouted] {
        assert_eq!(Config::from_toml(&variant), Config::from_toml(SMALL), "{variant}");
    }
}

#[test]
fn a_mistake_is_reported_with_its_line_its_key_and_what_is_allowed() {
    let slots = "line 2: `slots` must be a power of two from 16 to 65536, not";
    let inbox = "line 2: `inbox_bytes` must be a power of two from \"64 KiB\" to \"8 MiB\", not";
    let names = ["aes", "echo", "kv", "reduce", "regions", "programs"];
    let builtin = format!("`builtin` must be a list of names from {names:?}, not");
    let mut cases = Vec::new();
    for value in
        ["1000", "8", "131072", "-16", "16.0", "\"16\"", "true", "[16]", "18446744073709551616"]
    {
        cases.push((format!("[sizes]\nslots = {value}"), format!("{slots} {value}")));
    }
    for value in ["4096", "\"16 MiB\"", "\"64 KB\"", "\"\"", "\"é\"", "\"17592186044417 MiB\""] {
        cases.push((format!("[sizes]\ninbox_bytes = {value}"), format!("{inbox} {value}")));
    }
    for (text, message) in [
        ("future = 1\nversion = 2", "line 2: `version` must be 1, not 2"),
        ("\u{feff}\r\n\r\nsize = 1", "line 3: unknown key `size`: the keys here are `version`,"),
        (
            "[sizes]\nqps = 1",
            "line 2: unknown key `qps`: the keys here are `queue_pairs`, `slots`,",
        ),
        (
            "[sizes]\nregions = 128",
            "line 2: `regions` must be a power of two from 2 to 64, not 128",
        ),
        ("[sizes]\nsram_bytes = 1", "line 2: `sram_bytes` must be a power of two from \"64 KiB\""),
        ("slots = 16", "line 1: `slots` belongs under `[reduce]` or `[sizes]`"),
        ("regions = 16", "line 1: `regions` must be a table, not 16"),
        ("[sizes]\nbuiltin = []", "line 2: `builtin` belongs above the first table"),
        ("sizes = 4", "line 1: `sizes` must be a table"),
        ("[sizes]\nslots = 16\nSlots = 32", "line 3: `slots` is set twice"),
        ("builtin = \"aes\"", &format!("line 1: {builtin} \"aes\"")),
        ("builtin = [\n\"aes\",\n\"des\"]", &format!("line 3: {builtin} \"des\"")),
        ("builtin = [\"aes\", \"AES\"]", "line 1: `builtin` names \"aes\" twice"),
        (
            "\n[[accelerator]]\nname = 'upper'\ntop = 'upper'\nsources = []",
            "line 4: `upper` needs a source",
        ),
        ("\n[[accelerator]]\nname = 'upper'", "line 2: this table lacks `top`"),
        ("sizes = [16]", "line 1: `sizes` must be written as `[sizes]`"),
        ("[sizes]\nslots = 1979-05-27", "line 2: `slots` must be a power of two from 16"),
        ("values = \"memory\"", "line 1: `values` belongs under `[kv]`"),
        ("[kv]\nvalues = \"dram\"", "line 2: `values` must be \"on-chip\" or \"memory\", not"),
        ("[kv]\nbytes = \"32 MiB\"", "line 2: `bytes` must be a multiple of"),
        ("[kv]\nbytes = \"1 MiB\"\nkey_places = 256", "line 2: `bytes` must be the only size"),
        ("[kv]\nkey_places = 10000", "line 2: `key_places` must be a power of two from 256 to"),
        ("gcm = false", "line 1: `gcm` belongs under `[aes]`"),
        ("[aes]\nmax_key_bits = 192", "line 2: `max_key_bits` must be a power of two from 128 to"),
        ("groups = 4", "line 1: `groups` belongs under `[reduce]`"),
        ("[reduce]\nslots = 8", "line 2: `slots` must be a power of two from 16 to 512"),
        ("[reduce]\ngroups = 64", "line 1: 64 groups need 128 `slots`, not 64"),
        ("egress_stages = 2", "line 1: `egress_stages` belongs under `[rmt]`"),
        ("[rmt]\nenabled = 0", "line 2: `enabled` must be true or false, not 0"),
        ("[rmt]\ningress_stages = 0", "line 2: `ingress_stages` must be a number from 1 to 8"),
        ("[rmt]\nexact_entries = 1000", "line 2: `exact_entries` must be a power of two from 128"),
        ("mtu = 1024", "line 1: `mtu` belongs under `[opennic]`"),
        ("opennic = true", "line 1: `opennic` must be a table"),
        (
            "[opennic]\nmtu = 1500",
            "line 2: `mtu` must be a power of two from 256 to 4096, not 1500",
        ),
        (
            "[opennic]\nsecond_port = 1",
            "line 2: `second_port` must be \"pass-through\" or \"node\"",
        ),
        ("[opennic]\nports = 2", "line 2: unknown key `ports`: the keys here are `mtu`,"),
        ("version = 1\n[sizes", "line 2: not valid TOML: "),
    ] {
        cases.push((text.to_owned(), message.to_owned()));
    }
    for (text, message) in cases {
        let found = Config::from_toml(&text).unwrap_err().to_string();
        assert!(found.starts_with(&message), "{text:?} gave {found:?}");
    }
}

/// Each key of `[sizes]`, its least and its greatest value, and how a refusal gives them.
const RANGES: [(&str, u64, u64, &str); 7] = [
    ("queue_pairs", 16, 1 << 16, "16 to 65536"),
    ("slots", 16, 1 << 16, "16 to 65536"),
    ("replay_bytes", 64 << 10, 8 << 20, "\"64 KiB\" to \"8 MiB\""),
    ("inbox_bytes", 64 << 10, 8 << 20, "\"64 KiB\" to \"8 MiB\""),
    ("receive_bytes", 16 << 10, 1 << 20, "\"16 KiB\" to \"1 MiB\""),
    ("sram_bytes", 64 << 10, 16 << 20, "\"64 KiB\" to \"16 MiB\""),
    ("regions", 2, 64, "2 to 64"),
];

#[test]
fn every_impossible_size_is_refused_with_its_range() {
    for (key, least, most, range) in RANGES {
        for value in [0, least / 2, least + 1, most - 1, most * 2, 1 << 32, (1 << 32) + least] {
            let error = Config::from_toml(&format!("[sizes]\n{key} = {value}")).unwrap_err();
            let rule = format!("`{key}` must be a power of two from {range}, not {value}");
            assert_eq!(error.to_string(), format!("line 2: {rule}"));
        }
    }
}

/// The cache's, the reducer's and the pipeline's tables, at their least and at their greatest.
const TABLES: [&str; 2] = [
    "[kv]\nbytes = '512 KiB'\nnamespaces = 2\n\
     [reduce]\ngroups = 2\nslots = 16\npairs = 256\n\
     [rmt]\ningress_stages = 1\negress_stages = 1\ningress_depth = 4\negress_depth = 4\n\
     exact_entries = 128\nternary_entries = 1",
    "[kv]\nbytes = '16 MiB'\nnamespaces = 256\n\
     [reduce]\ngroups = 64\nslots = 512\npairs = 65536\n\
     [rmt]\ningress_stages = 8\negress_stages = 8\ningress_depth = 12\negress_depth = 12\n\
     exact_entries = 16384\nternary_entries = 64",
];

/// The parities of three bits choose the ends, so every two keys meet in all four ways.
#[test]
fn any_two_sizes_can_be_at_either_end_of_their_ranges() {
    for row in 0..8_u32 {
        let lines = RANGES.into_iter().zip(1_u32..).map(|((key, least, most, _), column)| {
            format!("{key} = {}", if (row & column).count_ones() % 2 == 0 { least } else { most })
        });
        let tables = TABLES[row.count_ones() as usize % 2];
        let text = format!("{tables}\n[sizes]\n{}", lines.collect::<Vec<_>>().join("\n"));
        if let Err(error) = NodeBuilder::with_builtin(Config::from_toml(&text).unwrap()).build() {
            panic!("{text}\n{error}");
        }
    }
}

#[test]
fn deep_nesting_is_an_error_and_not_a_stack_overflow() {
    for text in [format!("a = {}", "[".repeat(100_000)), format!("{}a = 1", "a.".repeat(100_000))] {
        assert!(Config::from_toml(&text).is_err());
    }
}

#[test]
fn a_file_s_faults_name_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my node.toml");
    let fault =
        || Config::load(&path).unwrap_err().to_string().replace(path.to_str().unwrap(), "FILE");
    assert!(fault().starts_with("FILE: cannot read the configuration: "));
    fs::write(&path, b"version = 1\n# \xff").unwrap();
    assert_eq!(fault(), "FILE:2: the file is not UTF-8 text");
    fs::write(&path, "version =\u{a0}1").unwrap();
    assert!(fault().contains("it has the special space U+00A0"), "{}", fault());
    fs::write(&path, vec![b'\n'; (1 << 20) + 1]).unwrap();
    assert_eq!(fault(), "FILE: a configuration is at most 1 MiB long");
    fs::write(&path, SMALL).unwrap();
    assert_eq!(Config::load(&path), Config::from_toml(SMALL));
}

#[test]
fn a_core_may_have_its_signals_in_capitals_and_files_as_windows_saves_them() {
    let folder = tempfile::tempdir().unwrap();
    let core = "\u{feff}module hls (input ap_clk, ap_rst_n, input [7:0] a_TDATA, input a_TLAST,\r
        a_TVALID, output a_TREADY, output [7:0] b_TDATA, output b_TLAST, b_TVALID, input b_TREADY);\r
        endmodule";
    let config = "\u{feff}[[Accelerator]]\r\nName = 'hls'\r\nTOP = 'hls'\r\nsources = 'hls.v'\r
        data_width = 8\r\nreset_active = 'Low'\r
        ports = { CLK = 'ap_clk', rst = 'ap_rst_n', s_axis = 'a', m_axis = 'b_' }\r\n";
    fs::write(folder.path().join("hls.v"), core).unwrap();
    fs::write(folder.path().join("node.toml"), config).unwrap();
    let config = Config::load(folder.path().join("node.toml")).unwrap();
    let node = NodeBuilder::new(config).build().unwrap();
    let wrapper = node.design().files().iter().find(|it| it.name == "dpu_hls_box.sv").unwrap();
    for connection in [".ap_rst_n(!rst)", ".a_TDATA(pin_a_TDATA)", ".b_TREADY(pin_b_TREADY)"] {
        assert!(wrapper.text.contains(connection), "{}", wrapper.text);
    }
}
