use super::*;

const EXIT: [u8; 8] = [0x95, 0, 0, 0, 0, 0, 0, 0];
const LIST: &[u8] = include_bytes!("../../../bpf/list.o");

fn slot(opcode: u8, registers: u8, offset: i16, immediate: i32) -> Vec<u8> {
    [&[opcode, registers][..], &offset.to_le_bytes(), &immediate.to_le_bytes()].concat()
}

#[test]
fn each_refusal_names_the_instruction_and_what_it_is() {
    let load = [slot(0x18, 0, 0, 1), slot(0, 0, 0, 1)].concat();
    for (code, cause) in [
        (slot(0xdb, 0x1a, -8, 0x00), "`lock add` is left out"),
        (slot(0xc3, 0x1a, -8, 0xf1), "`lock cmpxchg` is left out"),
        (slot(0x85, 0x10, 0, 1), "`call` of a local function is left out"),
        (slot(0x85, 0x20, 0, 1), "`call` of a kernel function is left out"),
        (slot(0x8d, 0x02, 0, 0), "`callx` is left out"),
        (slot(0x30, 0, 0, 14), "`ldabs` is left out"),
        (slot(0x50, 0x10, 0, 14), "`ldind` is left out"),
        (slot(0x18, 0x11, 0, 3), "`lddw` of a map or an address is left out"),
        (slot(0x18, 0x01, 0, 3), "`lddw` lacks its second half"),
        (slot(0x85, 0, 0, 10), "there is no helper 10"),
        (slot(0x85, 0, 0, 0), "there is no helper 0"),
        (slot(0xb7, 0x0a, 0, 0), "r10 cannot be written"),
        (slot(0xbf, 0xb0, 0, 0), "there is no register r11"),
        (slot(0x05, 0, 1, 0), "it jumps out of the program"),
        (slot(0x06, 0, 0, i32::MIN), "it jumps out of the program"),
        ([slot(0x05, 0, 1, 0), load].concat(), "it jumps into the middle"),
        (slot(0xe7, 0, 0, 0), "opcode 0xe7"),
    ] {
        let code = [slot(0xb7, 0, 0, 0), code, EXIT.into()].concat();
        let message = translate(&code).unwrap_err().to_string();
        assert!(message.starts_with(&format!("instruction 1: {cause}")), "{message}");
    }
    assert!(translate(&slot(0xb7, 0, 0, 0)).unwrap_err().to_string().contains("past its end"));
    assert!(translate(&[]).is_err() && translate(&EXIT[..7]).is_err());
}

#[test]
fn no_opcode_and_no_damage_to_an_object_makes_it_panic() {
    for opcode in 0..=u8::MAX {
        for (registers, offset, immediate) in [(0, 0, 0), (0xa9, 8, 16), (0x10, -1, -1), (1, 1, 64)]
        {
            let _ = translate(&[slot(opcode, registers, offset, immediate), EXIT.into()].concat());
        }
    }
    translate(&code_of(LIST, None).unwrap()).unwrap();
    for place in 0..LIST.len() {
        assert!(code_of(&LIST[..place], None).is_err());
        for byte in [0, 0x7f, 0xff] {
            let damaged = [&LIST[..place], &[byte], &LIST[place + 1..]].concat();
            let _ = code_of(&damaged, None).and_then(|code| translate(&code));
        }
    }
}
