//! Divides, a bit in each cycle.

use hdl_gen::prelude::*;

use super::messages::Label;

#[derive(Bundle, Clone, Copy)]
pub struct Division {
    pub label: Label,
    pub dividend: u64,
    pub divisor: u64,
    pub is_signed: bool,
    pub wants_remainder: bool,
}

#[derive(Bundle, Clone, Copy)]
enum Phase {
    Idle,
    Divide,
    Sign,
    Answer,
}

/// Gives each division's label and result, 67 cycles after it. As eBPF has it, a division by zero gives
/// zero and leaves the dividend, and a remainder has the dividend's sign.
#[module]
pub fn divider(divisions: Stream<DivisionSig>) -> Stream<(UInt, UInt)> {
    let phase = reg(Phase::Idle);
    let (begins, division) = divisions.accept_when(phase.eq(Phase::Idle));
    let DivisionSig { label, dividend, divisor, is_signed, wants_remainder } = division;
    let [is_negative, is_by_negative] = [dividend, divisor].map(|it| is_signed & it.top_bit());
    let negates = is_negative ^ (is_by_negative & !wants_remainder);
    let (label, divisor, negates, wants_remainder, is_by_zero) =
        (label, negated_if(is_by_negative, divisor), negates, wants_remainder, divisor.eq(0))
            .sample(begins);

    // The dividend's bits leave `quotient` at its top, as the quotient's enter at its bottom.
    let (quotient, remainder, step) = (reg_like(dividend), reg_like(dividend), counter(64));
    let raised = concat([quotient.top_bit().pack(), remainder]);
    let less = raised.widen(66) - divisor.widen(66);
    let fits = !less.top_bit();
    let magnitude = wants_remainder.select(remainder, is_by_zero.select(0, quotient));
    let result = negated_if(negates, magnitude).sample(phase.eq(Phase::Sign));

    let answers = Stream::new(phase.eq(Phase::Answer), (label, result));
    switch(phase, |current| match current {
        Phase::Idle => {
            (quotient, remainder)
                .set_when(begins, (negated_if(is_negative, dividend), u64::zeros()));
            phase.set_when(begins, Phase::Divide);
        }
        Phase::Divide => {
            quotient.set(concat([fits.pack(), quotient.bits(..63)]));
            remainder.set(fits.select(less.bits(..64), raised.bits(..64)));
            step.set(step + 1);
            phase.set_when(step.all(), Phase::Sign);
        }
        Phase::Sign => phase.set(Phase::Answer),
        Phase::Answer => phase.set_when(answers.ready, Phase::Idle),
    });
    answers
}

fn negated_if(condition: Bool, value: UInt) -> UInt {
    condition.select(!value, value).increment_if(condition)
}
