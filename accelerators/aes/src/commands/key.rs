//! The flags that give an AES key.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use dpu_cli::files::Named;
use dpu_cli::usage;

use super::values::{self, KEY_BYTES};

/// No key file is longer, so a wrong path such as `/dev/zero` is refused at once.
const MAX_FILE_BYTES: u64 = 1024;

// Clap quotes a value that it refuses, so it is given no reason to refuse a key.
#[derive(clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("secret").required(true))]
pub struct Key {
    /// The key: 32 or 64 hexadecimal digits
    #[arg(long, value_name = "HEX", allow_hyphen_values = true, group = "secret")]
    key: Option<String>,
    /// A file that holds the key, in hexadecimal or as 16 or 32 raw bytes
    #[arg(long, value_name = "FILE", group = "secret")]
    key_file: Option<PathBuf>,
    /// What the key file holds [default: hex if it reads as text, and otherwise raw]
    #[arg(long, value_name = "FORMAT", ignore_case = true, conflicts_with = "key")]
    key_format: Option<Format>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Hex,
    Raw,
}

impl Key {
    pub fn file(&self) -> Named<'_> {
        ("--key-file", self.key_file.as_deref())
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        let Some(path) = &self.key_file else {
            return values::key(self.key.as_deref().unwrap_or_default().as_bytes()).map_err(usage);
        };
        let bytes = hdl_files::open(path)
            .and_then(|file| hdl_files::read_all(file, None, MAX_FILE_BYTES))
            .with_context(|| format!("cannot read the key file {}", path.display()))?;
        parse(bytes, self.key_format)
            .with_context(|| format!("cannot use the key file {}", path.display()))
    }
}

fn parse(bytes: Vec<u8>, format: Option<Format>) -> Result<Vec<u8>> {
    let length = bytes.len();
    match format.unwrap_or_else(|| format_of(&bytes)) {
        Format::Hex => values::key(&bytes),
        Format::Raw => {
            ensure!(KEY_BYTES.contains(&length), "a raw key must be 16 or 32 bytes, not {length}");
            Ok(bytes)
        }
    }
}

/// Text is never taken for a raw key: 31 digits and a newline are a mistake, not 256 bits.
fn format_of(bytes: &[u8]) -> Format {
    let is_text = |bytes: &[u8]| {
        let is_plain = |letter: char| !letter.is_control() || "\t\r\n".contains(letter);
        str::from_utf8(bytes).is_ok_and(|text| text.chars().all(is_plain))
    };
    let is_raw = KEY_BYTES.contains(&bytes.len()) && !is_text(bytes);
    if !is_raw && is_text(&hdl_files::to_utf8(bytes)) { Format::Hex } else { Format::Raw }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_file_of_text_is_hexadecimal_unless_it_is_called_raw() {
        let raw: Vec<u8> = (0..32).collect();
        let digits = hex::encode(&raw);
        let read = |bytes: &[u8]| parse(bytes.to_vec(), None).ok();
        assert_eq!(read(&raw).unwrap(), raw);
        assert_eq!(read(&raw[..16]).unwrap(), raw[..16]);
        assert_eq!(read(digits.as_bytes()).unwrap(), raw);
        assert_eq!(read(format!("{}\n", &digits[..32]).as_bytes()).unwrap(), raw[..16]);
        let folded = format!("{}\n{}\n", &digits[..60], &digits[60..]);
        assert_eq!(read(folded.as_bytes()).unwrap(), raw);
        let like_utf16 = [b"\xff\xfe", &[b'a'; 14][..]].concat();
        assert_eq!(read(&like_utf16).unwrap(), like_utf16);

        let both = &digits.as_bytes()[..32];
        assert_eq!(read(both).unwrap(), raw[..16]);
        for unclear in [&both[..16], &[&both[..31], b"\n"].concat(), &raw[..24]] {
            assert_eq!(read(unclear), None);
        }
        assert_eq!(parse(both.into(), Some(Format::Hex)).unwrap(), raw[..16]);
        assert_eq!(parse(both.into(), Some(Format::Raw)).unwrap(), both);
    }
}
