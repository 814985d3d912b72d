//! The resets that the shell gives a plugin, cycle by cycle of `axil_aclk`.

const POWER_UP_CYCLES: u32 = 16;
/// How long the shell's own blocks take over a reset.
const SHELL_CYCLES: u32 = 100;

/// The plugin's reset inputs, active high.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ResetLines {
    pub modules: u16,
    pub whole_box: bool,
}

const ALL: ResetLines = ResetLines { modules: u16::MAX, whole_box: true };

pub(super) struct Resets {
    power_up_cycles: u32,
    shell_cycles: u32,
    /// What software has asked for. It lasts one cycle.
    pulse: ResetLines,
    done: u16,
}

impl Resets {
    pub fn at_power_up() -> Self {
        Self {
            power_up_cycles: POWER_UP_CYCLES,
            shell_cycles: SHELL_CYCLES,
            pulse: ResetLines::default(),
            done: 0,
        }
    }

    /// A module whose last reset is not done gets no other.
    pub fn reset_modules(&mut self, modules: u16) {
        self.pulse.modules |= modules & self.done;
    }

    pub fn reset_all(&mut self) {
        (self.pulse, self.shell_cycles) = (ALL, SHELL_CYCLES);
    }

    /// Gives the lines for an edge, before which the plugin says that these modules are `done`.
    #[inline]
    pub fn clock(&mut self, done: u16) -> ResetLines {
        let lines = if self.power_up_cycles > 0 { ALL } else { std::mem::take(&mut self.pulse) };
        self.power_up_cycles = self.power_up_cycles.saturating_sub(1);
        self.shell_cycles = self.shell_cycles.saturating_sub(1);
        self.done = (self.done | done) & !lines.modules;
        lines
    }

    pub fn done(&self) -> u16 {
        self.done
    }

    pub fn is_all_done(&self) -> bool {
        self.done == u16::MAX && !self.holds_shell()
    }

    #[inline]
    pub fn holds_shell(&self) -> bool {
        self.shell_cycles > 0
    }

    #[inline]
    pub fn is_busy(&self) -> bool {
        self.holds_shell() || self.pulse.modules != 0
    }
}
