//! Reads the values of flags: modes, keys and IVs.

use anyhow::{Result, anyhow, ensure};
use dpu_aes_host::abi::Mode;

const MAX_REQUEST_BYTES: u64 = 256 << 20;
pub const KEY_BYTES: [usize; 2] = [16, 32];

/// The size of a benchmark's requests.
pub fn size(text: &str) -> Result<u64, String> {
    match dpu_cli::values::size(text)? {
        size @ ..=MAX_REQUEST_BYTES => Ok(size),
        _ => Err(format!("a request's size is at most {} MiB", MAX_REQUEST_BYTES >> 20)),
    }
}

/// An AES key of 16 or 32 bytes, from hexadecimal.
pub fn key(text: &[u8]) -> Result<Vec<u8>> {
    hexadecimal(text, "the key", &KEY_BYTES)
}

/// An IV or a first counter block, from hexadecimal.
pub fn iv<const BYTES: usize>(text: &str) -> Result<[u8; BYTES]> {
    Ok(hexadecimal(text.as_bytes(), "the IV", &[BYTES])?.as_slice().try_into()?)
}

/// GCM's associated data, of any length, from hexadecimal.
pub fn associated_data(text: &str) -> Result<Vec<u8>> {
    let digits = hexadecimal_digits(text.as_bytes(), "the associated data")?;
    let count = digits.len();
    ensure!(
        count.is_multiple_of(2),
        "the associated data must be an even number of digits, not {count}"
    );
    Ok(hex::decode(digits)?)
}

/// A mode of AES.
pub fn aes_mode(text: &str) -> Result<Mode, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "ctr" => Ok(Mode::Ctr),
        "gcm" => Ok(Mode::Gcm),
        _ => Err("expected ctr or gcm"),
    }
}

/// Its errors never quote `text`, which may be nearly a secret.
fn hexadecimal_digits(text: &[u8], name: &str) -> Result<String> {
    let text = String::from_utf8_lossy(&hdl_files::to_utf8(text)).into_owned();
    let text = text.trim();
    let digits = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")).unwrap_or(text);
    // `xxd -p` breaks a 256-bit key over two lines.
    let digits: String = digits.split_whitespace().collect();
    if let Some(index) = digits.chars().position(|it| !it.is_ascii_hexdigit()) {
        return Err(anyhow!("{name} must be hexadecimal, and its digit {} is not", index + 1));
    }
    Ok(digits)
}

fn hexadecimal(text: &[u8], name: &str, lengths: &[usize]) -> Result<Vec<u8>> {
    let digits = hexadecimal_digits(text, name)?;
    let allowed: Vec<_> = lengths.iter().map(|bytes| (2 * bytes).to_string()).collect();
    ensure!(
        lengths.iter().any(|bytes| 2 * bytes == digits.len()),
        "{name} must be {} hexadecimal digits, not {}",
        allowed.join(" or "),
        digits.len()
    );
    Ok(hex::decode(digits)?)
}
