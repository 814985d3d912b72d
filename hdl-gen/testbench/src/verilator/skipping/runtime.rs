//! What the functions of Verilator's runtime do, as far as skipping needs to know.

#[derive(Clone, Copy, PartialEq)]
pub enum Function {
    /// Its result follows from its arguments, and it does nothing else.
    Pure,
    /// The same, but the result goes into its first wide argument.
    Fills,
    /// It changes a part of one argument.
    Patches,
    /// It changes no variable, but has to run whenever the design says so.
    Effect,
}

/// Operators whose result is narrow, however wide their operands are.
const TESTS: &str = "LIKELY UNLIKELY REDAND REDOR REDXOR COUNTONES COUNTBITS ONEHOT ONEHOT0 CLOG2 \
    MOSTSETBITP1 EQ NEQ LT LTE GT GTE LTS LTES GTS GTES";
const OPERATORS: &str = "ADD SUB MUL MULS DIV DIVS MODDIV MODDIVS POW POWSS NEGATE AND OR XOR NOT \
    SHIFTL SHIFTR SHIFTRS EXTEND EXTENDS SEL BITSEL CONCAT REPLICATE COND ZERO ASSIGN STREAML";
const PATCHES: &str = "ASSIGNSEL ASSIGNBIT SELASSIGN";
/// By their whole names, since their relatives differ: `RANDOM_SEEDED_II` writes its argument.
const EFFECTS: &str = "WRITEF WRITEF_NX FWRITEF FWRITEF_NX STOP_MT FINISH_MT TIME_I TIME_Q TIME_D \
    TIME_UNITED_Q TIME_UNITED_D RANDOM_I RANDOM_Q";
/// What may follow a stem. Anything else makes another function of it, as in `ZERO_RESET_W`.
const TYPE_LETTERS: &str = "IQWEO0123456789";

/// What a name such as `VL_SHIFTL_WWI` is. Its last letters are the result's and operands' types.
pub fn function(name: &str) -> Option<Function> {
    let name = name.strip_prefix("VL_")?;
    if EFFECTS.split(' ').any(|it| it == name) {
        return Some(Function::Effect);
    }
    let (stem, types) = name.split_once('_').unwrap_or((name, ""));
    let types = types.strip_prefix("FAST_").unwrap_or(types);
    if !types.chars().all(|letter| TYPE_LETTERS.contains(letter)) {
        return None;
    }
    let is_in = |list: &str| list.split(' ').any(|it| it == stem);
    match types.starts_with('W') {
        _ if is_in(TESTS) => Some(Function::Pure),
        _ if is_in(PATCHES) => Some(Function::Patches),
        true if is_in(OPERATORS) => Some(Function::Fills),
        false if is_in(OPERATORS) => Some(Function::Pure),
        _ => None,
    }
}
