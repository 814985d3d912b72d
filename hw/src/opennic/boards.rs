//! The Alveo cards that the plugin is made for.

/// What an FPGA, or a part of it, has.
#[derive(Clone, Copy, Debug)]
pub struct Resources {
    pub luts: u64,
    pub ffs: u64,
    pub bram36: u64,
    pub uram: u64,
}

/// A card. Its figures come from third-party tables, not from data sheets.
#[derive(Clone, Copy, Debug)]
pub struct Board {
    /// What the shell's build script calls it.
    pub name: &'static str,
    pub part: &'static str,
    pub ports: usize,
    pub whole: Resources,
    /// One full-sized die, less what a Vitis platform would take: a lower bound.
    pub die: Resources,
}

const fn resources(luts: u64, bram36: u64, uram: u64) -> Resources {
    Resources { luts, ffs: 2 * luts, bram36, uram }
}

const U280: Board = Board {
    name: "au280",
    part: "xcu280-fsvh2892-2L-e",
    ports: 2,
    whole: resources(1_303_680, 2016, 960),
    die: resources(381_000, 576, 320),
};

pub const BOARDS: [Board; 5] = [
    Board {
        name: "au50",
        part: "xcu50-fsvh2104-2-e",
        ports: 1,
        whole: resources(870_720, 1344, 640),
        die: resources(368_000, 564, 304),
    },
    Board { name: "au55c", part: "xcu55c-fsvh2892-2L-e", ..U280 },
    Board {
        name: "au200",
        part: "xcu200-fsgd2104-2-e",
        ports: 2,
        whole: resources(1_182_240, 2160, 960),
        die: resources(386_000, 714, 320),
    },
    Board {
        name: "au250",
        part: "xcu250-figd2104-2l-e",
        ports: 2,
        whole: resources(1_728_000, 2688, 1280),
        die: resources(375_000, 576, 320),
    },
    U280,
];

impl Board {
    /// The board called `name`, such as `U50` or `au50`, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        BOARDS.into_iter().find(|board| name == board.name || name == board.short_name())
    }

    /// Its name without the shell's `a`.
    pub fn short_name(&self) -> &'static str {
        &self.name[1..]
    }
}
