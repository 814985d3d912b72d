//! What the name of a port says of it.

use hdl_gen::black_box::{Direction, Port};

/// A stream's signals by their usual names, and the other words for them.
const SIGNALS: [(&str, &[&str]); 9] = [
    ("tvalid", &["valid", "vld"]),
    ("tready", &["ready", "rdy"]),
    ("tdata", &["data", "dat"]),
    ("tkeep", &["keep", "be"]),
    ("tstrb", &["strb", "strobe"]),
    ("tlast", &["last", "eop"]),
    ("tuser", &["user"]),
    ("tid", &["id"]),
    ("tdest", &["dest"]),
];
const AXI_ADDRESS: &str = "addr len size burst lock cache prot qos region";
/// Each channel, and what it has beside the signals that all have.
const AXI_CHANNELS: [(&str, &str); 5] = [
    ("aw", AXI_ADDRESS),
    ("ar", AXI_ADDRESS),
    ("w", "data strb last"),
    ("r", "data resp last"),
    ("b", "resp"),
];
/// Words in which the signals of one stream may differ.
const FILLERS: [&str; 8] = ["i", "o", "in", "out", "req", "rsp", "resp", "t"];

/// The words of `name` in lower case: `inValid_i` has `in`, `valid` and `i`.
pub fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (index, letter) in name.char_indices() {
        if letter.is_ascii_uppercase() && name[..index].ends_with(char::is_lowercase) {
            spaced.push('_');
        }
        spaced.push(letter.to_ascii_lowercase());
    }
    spaced.split(['_', '.']).filter(|word| !word.is_empty()).map(String::from).collect()
}

/// The port's name with `_` for `.`, as the configuration may spell it.
pub fn flat(port: &Port) -> String {
    port.name.replace('.', "_")
}

/// One signal of a stream.
pub struct Signal {
    /// Such as `tdata`.
    pub usual: &'static str,
    /// What the signals of its stream have in common.
    pub stem: Vec<String>,
    /// Whether its stream goes into the core.
    pub goes_in: bool,
}

impl Signal {
    pub fn of(port: &Port) -> Option<Self> {
        let mut stem = words(&port.name);
        let sounds_inward = ["s", "in", "input", "slave", "rx", "sink"].contains(&&**stem.first()?);
        let (at, usual) = stem.iter().enumerate().rev().find_map(|(at, word)| {
            let signal = SIGNALS.iter().find(|it| it.0 == word || it.1.contains(&&**word))?;
            Some((at, signal.0))
        })?;
        stem.remove(at);
        stem.retain(|word| !FILLERS.contains(&&**word));
        let goes_in = match port.direction {
            Direction::Either => sounds_inward,
            direction => (direction == Direction::Input) != (usual == "tready"),
        };
        Some(Self { usual, stem, goes_in })
    }
}

/// The prefix and the signal, such as `araddr`, if the port belongs to an AXI bus.
pub fn axi_signal(port: &Port) -> Option<(String, String)> {
    let name = flat(port);
    let name = name.strip_suffix("_i").or(name.strip_suffix("_o")).unwrap_or(&name);
    let signals = AXI_CHANNELS.iter().flat_map(|(channel, parts)| {
        parts
            .split(' ')
            .chain(["valid", "ready", "id", "user"])
            .map(move |it| format!("{channel}{it}"))
    });
    // `arvalid` ends as `rvalid` does, so the address channels come first.
    signals.into_iter().find_map(|signal| {
        let (prefix, ending) = name.split_at_checked(name.len().checked_sub(signal.len())?)?;
        ending.eq_ignore_ascii_case(&signal).then(|| (prefix.to_owned(), signal))
    })
}

pub fn is_enable(port: &Port) -> bool {
    let is_one =
        |word: &String| ["ce", "en", "ena", "enable", "aclken", "clken"].contains(&&**word);
    port.width == 1 && words(&port.name).iter().any(is_one)
}

pub fn is_clock(port: &Port) -> bool {
    let is_one = |word: &String| word.ends_with("clk") || ["clock", "ck"].contains(&&**word);
    let words = words(&port.name);
    port.width == 1 && words.iter().any(is_one) && !is_enable(port) && !is_reset(port)
}

pub fn is_reset(port: &Port) -> bool {
    port.width == 1 && words(&port.name).iter().any(|word| reset_word(word).is_some())
}

/// Whether the name of a reset says that it is active low, as `rst_ni`, `aresetn` and `nrst` do.
pub fn says_low(port: &Port) -> bool {
    let is_mark = |word: &String| ["n", "ni", "b", "l"].contains(&&**word);
    words(&port.name).iter().any(|word| is_mark(word) || reset_word(word) == Some(true))
}

/// Whether `word` has an `n` for "not", if it is a word for reset.
fn reset_word(word: &str) -> Option<bool> {
    let (before, after) = word.split_once("reset").or_else(|| word.split_once("rst"))?;
    let is_one = ["", "a", "s", "n", "h", "p", "sys"].contains(&before)
        && ["", "n", "b", "ni"].contains(&after);
    is_one.then_some(before == "n" || !after.is_empty())
}
