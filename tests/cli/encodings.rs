//! Text in UTF-16, as PowerShell's `>` and Notepad save it.

use dpu_protocol::session::Credentials;

use super::*;

pub fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

impl Folder {
    /// Has `iconv` save these files again, in the two byte orders by turns.
    fn save_as_utf16(&self, names: &[&str]) {
        for (name, encoding) in names.iter().zip(["UTF-16LE", "UTF-16BE"].iter().cycle()) {
            self.write(name, format!("\u{feff}{}", self.text(name).replace('\n', "\r\n")));
            let words = format!("-f UTF-8 -t {encoding} {name}");
            self.write(name, self.command("iconv", &words).succeeds().stdout);
        }
    }
}

#[test]
fn a_configuration_and_a_core_s_files_give_the_same_node() {
    let folder = Folder::new();
    folder.write_core();
    folder.dpu("generate --config node.toml --out plain").succeeds();
    folder.save_as_utf16(&["node.toml", "rtl/lut.sv", "rtl/width.vh", "rtl/table.hex"]);
    folder.dpu("generate --config node.toml --out wide").succeeds();
    folder.command("diff", "-r plain wide").succeeds();
}

#[test]
fn programs_tenants_keys_and_manifests_read_the_same() {
    let folder = Folder::with_input(10);
    folder.write("rmt", include_str!("../../examples/rmt/firewall.toml"));
    folder.dpu("tenant create alice --state state").succeeds();
    folder.dpu("manifest keygen key").succeeds();
    let results = || {
        [
            "rmt check rmt",
            "tenant list --state state",
            "manifest sign --key key in",
            "manifest verify --signer key.pub in",
        ]
        .map(|words| folder.dpu(words).json())
    };
    let expected = results();
    folder.save_as_utf16(&["rmt", "state/tenants.json", "state/agent.pem", "key", "key.pub"]);
    assert_eq!(results(), expected);
    folder.save_as_utf16(&["in.manifest", "alice.credentials"]);
    Credentials::load(folder.path("alice.credentials")).unwrap();
    folder.dpu("manifest verify --signer key.pub in").succeeds();
    folder.dpu("tenant create bob --state state").succeeds();
}

#[test]
fn words_are_counted_as_in_utf8() {
    let folder = Folder::new();
    folder.write("in", "Größe 𝄞\nGröße\n");
    folder.write("setup", "[network]\ndscp = 1\n");
    folder.save_as_utf16(&["setup", "in"]);
    assert_eq!(folder.dpu("wordcount in --setup setup").text(), "      2 Größe\n      1 𝄞\n");
}
