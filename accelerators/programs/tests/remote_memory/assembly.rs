//! eBPF instructions as bytes.

pub const READ: i32 = 1;
pub const START_READ: i32 = 2;
pub const WRITE: i32 = 3;
pub const COMPARE_SWAP: i32 = 6;
pub const FETCH_ADD: i32 = 7;
pub const OUTPUT: i32 = 8;
pub const REPLY: i32 = 9;

pub type Code = Vec<u8>;

pub fn slot(opcode: u8, target: u8, source: u8, offset: i16, immediate: i32) -> Code {
    [&[opcode, source << 4 | target][..], &offset.to_le_bytes(), &immediate.to_le_bytes()].concat()
}

pub fn set(target: u8, value: i32) -> Code {
    slot(0xb7, target, 0, 0, value)
}

pub fn set_wide(target: u8, value: u64) -> Code {
    [slot(0x18, target, 0, 0, value as i32), slot(0, 0, 0, 0, (value >> 32) as i32)].concat()
}

pub fn copy(target: u8, source: u8) -> Code {
    slot(0xbf, target, source, 0, 0)
}

pub fn load(target: u8, base: u8, offset: i16) -> Code {
    slot(0x79, target, base, offset, 0)
}

pub fn store(base: u8, offset: i16, source: u8) -> Code {
    slot(0x7b, base, source, offset, 0)
}

/// Points `target` so many bytes below the stack's top.
pub fn point(target: u8, depth: i32) -> Code {
    [copy(target, 10), slot(0x07, target, 0, 0, -depth)].concat()
}

pub fn jump(offset: i16) -> Code {
    slot(0x05, 0, 0, offset, 0)
}

pub fn call(helper: i32) -> Code {
    slot(0x85, 0, 0, 0, helper)
}

pub fn exit() -> Code {
    slot(0x95, 0, 0, 0, 0)
}

pub fn done() -> Code {
    [set(0, 0), exit()].concat()
}

/// Answers with the top `length` bytes of the stack.
pub fn answer(length: i32) -> Code {
    [point(3, length), set(4, length), call(REPLY), done()].concat()
}

/// Loads the request's four words into the arguments of a helper.
pub fn take_arguments() -> Code {
    [load(4, 1, 24), load(3, 1, 16), load(2, 1, 8), load(1, 1, 0)].concat()
}

/// Calls `helper` with the request's four words, and answers with what it gives.
pub fn calling(helper: i32) -> Code {
    [take_arguments(), call(helper), store(10, -8, 0), answer(8)].concat()
}

pub fn words<const N: usize>(words: [u64; N]) -> Vec<u8> {
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

pub fn word(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(bytes[..8].try_into().unwrap())
}
