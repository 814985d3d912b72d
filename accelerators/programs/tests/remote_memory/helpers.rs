//! What a program's helpers do, and what ends a program.

use dpu_abi::regions::RegionFault;
use dpu_client_core::{CallError, Request, Status};
use dpu_programs_host::abi::{MEMORY_ADDRESS, ProgramFault};
use dpu_programs_host::client::{self, run};
use dpu_regions_host::calls::Storage;
use dpu_sim::rnic::Style;

use crate::assembly::*;
use crate::scene::{KIB, STORAGES, Scene, code_of, program_fault, region_fault};

fn asking(program: u32, arguments: [u64; 4]) -> Request {
    run(program, &words(arguments)).output(vec![0; 8])
}

#[test]
fn bytes_move_between_a_region_and_any_place_of_the_stack() {
    for storage in STORAGES {
        let mut scene = Scene::new();
        let mut model = scene.bytes(4 * KIB);
        let (owned, caller) = (scene.region("owner", storage, &model), scene.connect("caller"));
        // Reads to a place on the stack, writes that 2 KiB further on, and answers with the whole stack.
        let verb = |helper, shift| {
            [
                copy(1, 6),
                take_arguments(),
                slot(0x07, 2, 0, 0, shift),
                slot(0x0f, 3, 10, 0, 0),
                call(helper),
            ]
            .concat()
        };
        let code = [copy(6, 1), verb(READ, 0), verb(WRITE, 2048), answer(512)].concat();
        let program = scene.load(caller, "move", &code);
        for (offset, depth, length) in
            [(0, 512, 512), (1, 1, 1), (63, 301, 258), (250, 77, 13), (7, 9, 0), (999, 130, 129)]
        {
            let arguments =
                [owned.region.number as usize, offset, usize::wrapping_neg(depth), length];
            let request = run(program, &words(arguments.map(|it| it as u64))).output(vec![0; 512]);
            let mut stack = vec![0; 512];
            stack[512 - depth..][..length].copy_from_slice(&model[offset..][..length]);
            model.copy_within(offset..offset + length, offset + 2048);
            assert_eq!(scene.call(caller, request).unwrap(), stack);
        }
        assert!(scene.contents(&owned) == model);
        scene.finish([owned]);
    }
}

#[test]
fn each_atomic_happens_once_whatever_the_link_does() {
    let hosts = Style::ALL.map(|style| (Storage::Host, style));
    let own = [Storage::Sram, Storage::Memory].map(|storage| (storage, Style::Rxe));
    for (seed, (storage, style)) in hosts.into_iter().chain(own).enumerate() {
        let mut scene = Scene::with_faults(seed as u64, 0.03);
        scene.options.rnic = scene.options.rnic.styled(style);
        let (owned, caller) = (scene.region("owner", storage, &[0; 80]), scene.connect("caller"));
        let region = owned.region.number.into();
        let add = scene.load(caller, "add", &calling(FETCH_ADD));
        let swap = scene.load(caller, "swap", &calling(COMPARE_SWAP));
        (0..100).for_each(|_| scene.post(caller, asking(add, [region, 72, 3 << 31, 0])));
        let mut before = Vec::from_iter((0..100).map(|_| word(&scene.result(caller).unwrap())));
        before.sort_unstable();
        assert_eq!(before, Vec::from_iter((0..100).map(|it| it * (3 << 31))));

        (1..=16).for_each(|it| scene.post(caller, asking(swap, [region, 0, it, 0])));
        let mut found = Vec::from_iter((0..16).map(|_| word(&scene.result(caller).unwrap())));
        found.sort_unstable();
        let contents = scene.contents(&owned);
        assert_eq!(found, [vec![0], vec![word(&contents); 15]].concat(), "one of them wins");
        assert_eq!(word(&contents[72..]), 300 << 31);
        scene.finish([owned]);
    }
}

#[test]
fn a_result_is_put_together_from_regions_and_the_stack() {
    let mut scene = Scene::new();
    let bytes = scene.bytes(16 * KIB);
    let (owned, caller) = (scene.region("owner", Storage::Host, &bytes), scene.connect("caller"));
    let output = |offset, length| {
        [set_wide(1, owned.region.number.into()), set(2, offset), set(4, length), call(OUTPUT)]
            .concat()
    };
    let code =
        [output(5, 8192), output(9000, 3), output(1, 700), slot(0x72, 10, 0, -1, 42), answer(1)];
    let program = scene.load(caller, "gather", &code.concat());
    let expected = [&bytes[5..8197], &bytes[9000..9003], &bytes[1..701], &[42]].concat();
    assert!(scene.call(caller, run(program, &[]).output(vec![0; 9000])).unwrap() == expected);
    let result = scene.call(caller, run(program, &[]).output(vec![0; 8200]));
    assert!(matches!(result, Err(CallError::Overflow { .. })), "{result:?}");
    scene.finish([owned]);
}

#[test]
fn a_program_that_breaks_a_rule_ends_with_that_error() {
    let mut scene = Scene::new();
    let (owned, caller) =
        (scene.region("owner", Storage::Sram, &[0; 16 * KIB]), scene.connect("caller"));
    let (region, own) = (u64::from(owned.region.number), MEMORY_ADDRESS + 512);
    let mut outcome = |code: &[Code], arguments| {
        let program = scene.load(caller, "wrong", &[code.concat(), done()].concat());
        scene.call(caller, run(program, &words(arguments)).output(vec![0; 2048 * KIB]))
    };
    let again = |helper| [copy(6, 1), copy(1, 6), take_arguments(), call(helper), jump(-7)];
    for (code, arguments, fault) in [
        (&[jump(-1)][..], [0; 4], ProgramFault::OutOfSteps),
        (&[slot(0x3f, 1, 2, 0, 0), jump(-2)], [0; 4], ProgramFault::OutOfSteps),
        (&[load(0, 0, 0)], [0; 4], ProgramFault::BadAddress),
        (&[load(0, 10, -7)], [0; 4], ProgramFault::BadAddress),
        (&[store(10, -1025, 0)], [0; 4], ProgramFault::BadAddress),
        (&[load(1, 1, 0), store(1, 0, 0)], [own + (1 << 32), 0, 0, 0], ProgramFault::BadAddress),
        (&[calling(READ)], [region, 0, own, 513], ProgramFault::BadAddress),
        (&[calling(WRITE)], [region, 0, 0, 8], ProgramFault::BadAddress),
        (&again(START_READ), [region, 0, own, 8], ProgramFault::OutOfVerbs),
        (&again(OUTPUT), [region, 0, 0, 8192], ProgramFault::OutOfBytes),
    ] {
        assert_eq!(program_fault(outcome(code, arguments)), fault);
    }
    for (helper, arguments, fault) in [
        (READ, [region + 1, 0, own, 8], RegionFault::NoRegion),
        (READ, [region, 16_380, own, 8], RegionFault::OutOfBounds),
        (WRITE, [region, 1 << 32, own, 8], RegionFault::OutOfBounds),
        (FETCH_ADD, [region, 4, 1, 0], RegionFault::Misaligned),
        (OUTPUT, [region, 0, 0, 8193], RegionFault::TooLong),
    ] {
        assert_eq!(region_fault(outcome(&[calling(helper)], arguments)), fault);
    }
    let returning = [load(0, 1, 0), exit()];
    assert!(matches!(outcome(&returning, [1; 4]), Err(CallError::Status(Status::NotFound))));
    assert_eq!([7, 300].map(|it| code_of(outcome(&returning, [it; 4]))), [7, 255]);
    scene.finish([owned]);
}

#[test]
fn a_program_is_its_tenants_alone_and_sees_nothing_of_earlier_runs() {
    let mut scene = Scene::new();
    let [first, second] = ["first", "second"].map(|tenant| scene.connect(tenant));
    let smear = Vec::from_iter((1..=128).map(|it| slot(0x7a, 10, 0, -8 * it, -1)));
    let smear = [smear.concat(), (0..10).flat_map(|it| set(it, -1)).collect(), done()];
    let smear = scene.load(first, "smear", &smear.concat());
    assert_eq!(program_fault(scene.call(second, run(smear, &[]))), ProgramFault::NoProgram);
    assert_eq!(program_fault(scene.call(first, run(smear + 1, &[]))), ProgramFault::NoProgram);

    let registers = [0, 2, 3, 4, 5, 6, 7, 8, 9].map(|it| store(10, -8 - 8 * i16::from(it), it));
    let peek = scene.load(second, "peek", &[registers.concat(), answer(1016)].concat());
    // There are fewer threads than this.
    (0..260).for_each(|_| scene.post(first, run(smear, &[0xff; 192])));
    (0..260).for_each(|_| _ = scene.result(first).unwrap());
    assert!(scene.call(second, run(peek, &[]).output(vec![1; 1016])).unwrap() == [0; 1016]);

    assert!(client::unload(scene.line(first), "smear").unwrap());
    scene.load(first, "other", &done());
    assert_eq!(program_fault(scene.call(first, run(smear, &[]))), ProgramFault::NoProgram);
    scene.finish([]);
}
