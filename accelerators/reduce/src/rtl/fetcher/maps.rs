//! The maps of a sparse job, which say where its members have blocks.
//!
//! One slot holds a *stretch* of every member's map: as many words each as their number allows, so
//! 8 MiB of the vector with eight members, and 1 MiB with 64. A member's words start at its rank
//! with the bits reversed, which spaces them evenly without a shifter.

use dpu_reduce_host::abi::{BLOCK_BYTES, Operation};
use hdl_gen::packet::{BEAT_BYTES, OFFSET_BITS, whole_beats};
use hdl_gen::prelude::*;

use super::steps::{Stage, TaskSig};
use crate::rtl::messages::{Length, Rank, Word};
use crate::rtl::runs::BLOCKS;
use crate::rtl::slots;

/// The bits of a map that are looked at together.
const PIECE_BITS: usize = 64;
/// The widths of a chunk's place in its piece, and in its word.
const IN_PIECE: usize = index_width(PIECE_BITS / BLOCKS);
const IN_WORD: usize = index_width(8 * BEAT_BYTES / BLOCKS);

fn first_word(rank: UInt) -> UInt {
    concat(rank.widen(Word::WIDTH).chunks(1).into_iter().rev())
}

/// The number of words that each member has, less one.
fn last_word(task: TaskSig) -> UInt {
    let ranks = task.job.last_rank;
    !first_word(concat((0..Rank::WIDTH).map(|bit| ranks.bits(bit..).any().pack())))
}

/// Which of a member's words has the task's chunk.
fn word(task: TaskSig) -> UInt {
    task.chunk.bits(IN_WORD..).resize(Word::WIDTH) & last_word(task)
}

fn is_sparse(task: TaskSig) -> Bool {
    task.job.operation.eq(Operation::SparseAllReduce)
}

/// Gives each task with the piece of the map that it needs: its member's to read a chunk, and all
/// members' together to seek one. Also gives the reads of the slots, which `found` answers.
/// Latency 2 for a task that needs none, and otherwise 5 and a cycle for each member.
#[named]
pub fn scout(
    tasks: Stream<TaskSig>,
    found: UInt,
    groups: usize,
) -> (Stream<UInt>, Stream<(TaskSig, UInt)>) {
    let task = tasks.payload;
    let seeks = task.stage.eq(Stage::Seek);
    let needs_piece = task.has_maps & (seeks | task.stage.eq(Stage::Read));
    let (asking, waiting) = tasks.fork();

    let is_last = |later: UInt| !seeks | (task.rank | later).eq(task.job.last_rank);
    let (reads, later, is_last) = asking.filter(needs_piece).repeat(1 << Rank::WIDTH, is_last);
    let address = slots::address(task.maps, first_word(task.rank | later) | word(task));
    let reads = reads.with((address, task.chunk.bits(IN_PIECE..IN_WORD), is_last)).cut();

    let answers = slots::in_step(reads.tap());
    let ((_, which, is_last), earlier) = (answers.payload, reg(uint(PIECE_BITS, 0)));
    let piece = earlier | which.choose(&found.chunks(PIECE_BITS));
    earlier.set_when(answers.valid, is_last.select(0, piece));
    let pieces = Flow::new(answers.valid & is_last, piece).queue(groups);

    let waiting = waiting.with((task, needs_piece)).queue(groups);
    let (task, has_asked) = waiting.payload;
    let scouted = waiting.join_if(has_asked, pieces).map(|(_, piece)| (task, piece));
    (reads.map(|(address, ..)| address), scouted)
}

/// What a piece of the map says about a task's chunk.
#[derive(Clone, Copy, Signal)]
pub struct Sighting {
    /// Its blocks: all, unless the job is sparse. For a sum of floats, only those of the task's half.
    pub blocks: UInt,
    /// Whether it or a later one in the piece has any, and the first such; or else the next piece's first.
    pub has_found: Bool,
    pub chunk: UInt,
    /// Whether each half of that first one has any.
    pub halves: [Bool; 2],
    /// Whether a stretch starts with it.
    pub starts_stretch: Bool,
}

#[named]
pub fn sighting(task: TaskSig, piece: UInt) -> Sighting {
    let (chunks, here) = (piece.chunks(BLOCKS), task.chunk.bits(..IN_PIECE));
    let ahead: Vec<_> = (0_usize..).zip(&chunks).map(|(at, it)| here.le(at) & it.any()).collect();
    let halves = |blocks: UInt| [blocks.bits(..BLOCKS / 2).any(), blocks.bits(BLOCKS / 2..).any()];
    let places = (0..).zip(&chunks).map(|(at, &it)| (uint(IN_PIECE, at), halves(it)));
    let first = ahead.iter().zip(places).collect::<Vec<_>>().into_iter().rev();
    let (first, halves) = first
        .fold((uint(IN_PIECE, 0), [bool::zeros(); 2]), |later, (has_blocks, at)| {
            has_blocks.select(at, later)
        });
    let (has_found, this_piece) = (any(ahead), task.chunk.bits(IN_PIECE..));
    let is_left_out = [task.is_upper, task.job.sums_floats & !task.is_upper];
    let left_out = concat(is_left_out.map(|it| it.pack().repeat(BLOCKS / 2)));
    Sighting {
        blocks: !left_out & is_sparse(task).select(here.choose(&chunks), !uint(BLOCKS, 0)),
        halves,
        has_found,
        chunk: concat([first, has_found.select(this_piece, this_piece + 1)]),
        starts_stretch: !task.chunk.bits(..IN_WORD).any() & !word(task).any(),
    }
}

/// Where in the input the map of the task's chunk starts, and how many bytes follow from there. The
/// vector before it has `length`.
#[named]
pub fn rest_of_map(task: TaskSig, length: UInt) -> (UInt, UInt) {
    let (all, done) = (length.div_ceil(8 * BLOCK_BYTES), task.chunk >> index_width(8 / BLOCKS));
    (length + done.widen(32), all - done.resize(all.width()))
}

/// The READ of a member's stretch.
#[derive(Clone, Copy, Signal)]
pub struct Stretch {
    pub offset: UInt,
    pub length: UInt,
    /// That of its label.
    pub shift: UInt,
}

#[named]
pub fn stretch(task: TaskSig, (offset, left): (UInt, UInt)) -> Stretch {
    let last_byte = concat([!uint(OFFSET_BITS, 0), last_word(task)]).widen(left.width());
    let length = (left & !last_byte).any().select(last_byte + 1, left).resize(Length::WIDTH);
    let shift = first_word(task.rank) - whole_beats(offset).resize(Word::WIDTH);
    Stretch { offset, length, shift }
}
