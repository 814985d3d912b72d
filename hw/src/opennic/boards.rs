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
    /// How many dies its FPGA has, in a row, and what each of them has.
    pub dies: usize,
    pub die: Resources,
    /// The size of one of its stacks of HBM, if it has any.
    pub hbm_stack_gib: Option<u64>,
    pub floorplan: Floorplan,
}

/// The die of each part of the shell and of the plugin. Those that talk are at most one die apart.
#[derive(Clone, Copy, Debug)]
pub struct Floorplan {
    /// Where the shell has its packet adapters, and QDMA.
    pub adapter: usize,
    pub qdma: usize,
    /// For the node of each port, its home and where its accelerators go if that is too small.
    pub nodes: [[usize; 2]; 2],
}

const fn resources(luts: u64, bram36: u64, uram: u64) -> Resources {
    Resources { luts, ffs: 2 * luts, bram36, uram }
}

pub const BOARDS: [Board; 5] = [
    Board {
        name: "au50",
        part: "xcu50-fsvh2104-2-e",
        ports: 1,
        dies: 2,
        die: resources(435_360, 672, 320),
        hbm_stack_gib: Some(4),
        floorplan: Floorplan { adapter: 0, qdma: 0, nodes: [[1, 0]; 2] },
    },
    Board {
        name: "au55c",
        part: "xcu55c-fsvh2892-2L-e",
        ports: 2,
        dies: 3,
        die: resources(434_560, 672, 320),
        hbm_stack_gib: Some(8),
        floorplan: Floorplan { adapter: 1, qdma: 0, nodes: [[1, 2], [0, 0]] },
    },
    Board {
        name: "au200",
        part: "xcu200-fsgd2104-2-e",
        ports: 2,
        dies: 3,
        die: resources(394_080, 720, 320),
        hbm_stack_gib: None,
        floorplan: Floorplan { adapter: 2, qdma: 1, nodes: [[2, 1], [1, 0]] },
    },
    Board {
        name: "au250",
        part: "xcu250-figd2104-2l-e",
        ports: 2,
        dies: 4,
        die: resources(432_000, 672, 320),
        hbm_stack_gib: None,
        floorplan: Floorplan { adapter: 2, qdma: 1, nodes: [[2, 3], [1, 0]] },
    },
    Board {
        name: "au280",
        part: "xcu280-fsvh2892-2L-e",
        ports: 2,
        dies: 3,
        die: resources(434_560, 672, 320),
        hbm_stack_gib: Some(4),
        floorplan: Floorplan { adapter: 2, qdma: 0, nodes: [[1, 2], [1, 0]] },
    },
];

impl Board {
    /// The board called `name`, such as `U50` or `au50`, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        BOARDS.into_iter().find(|board| name == board.name || name == board.short_name())
    }

    /// What all its dies have together.
    pub fn whole(&self) -> Resources {
        let dies = self.dies as u64;
        resources(dies * self.die.luts, dies * self.die.bram36, dies * self.die.uram)
    }

    /// Its name without the shell's `a`.
    pub fn short_name(&self) -> &'static str {
        &self.name[1..]
    }
}
