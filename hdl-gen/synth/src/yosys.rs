//! Finds and runs Yosys.

use std::{
    env,
    fmt::Display,
    path::{self, Path, PathBuf},
    process::{Command, Stdio},
};

use crate::{Error, Result};

const OLDEST: (u32, u32) = (0, 23);

/// What Yosys says, as a mere warning, of a net with no driver or several.
const DRIVER_WARNINGS: [&str; 4] =
    ["has no driver", "conflicting drivers", "Driver-driver conflict", "Drivers conflicting"];

pub struct Yosys {
    program: PathBuf,
    /// What `-V` prints.
    pub version: String,
}

impl Yosys {
    /// Takes `chosen`, or `$YOSYS`, or the one on the path, or the one `scripts/dpu` installed.
    pub fn find(chosen: Option<&Path>) -> Result<Self> {
        let variable = env::var_os("YOSYS").filter(|it| !it.is_empty()).map(PathBuf::from);
        if let Some(program) = chosen.or(variable.as_deref()) {
            return Self::examine(program);
        }
        Self::examine(Path::new("yosys")).or_else(|error| {
            let installed = dirs::cache_dir().map(|it| it.join("dpu-direct/yosys/bin/yosys"));
            installed.filter(|it| it.exists()).map_or(Err(error), |it| Self::examine(&it))
        })
    }

    fn examine(program: &Path) -> Result<Self> {
        // It will run in another folder, where a relative path would mean something else.
        let program = match program.components().count() {
            1 => program.to_owned(),
            _ => path::absolute(program).map_err(|cause| missing(program, cause))?,
        };
        let output = Command::new(&program).arg("-V").stdin(Stdio::null()).output();
        let output = output.map_err(|cause| missing(&program, cause))?;
        let version = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        if version_number(&version).is_none_or(|number| number < OLDEST) {
            let (major, minor) = OLDEST;
            let cause =
                format!("it says `{version}`, and Yosys {major}.{minor} is the oldest that works");
            return Err(missing(&program, cause));
        }
        Ok(Self { program, version })
    }

    /// Runs Yosys in `folder`. Errors are blamed on `module`.
    pub fn run(&self, folder: &Path, module: &str, arguments: &[&str]) -> Result<()> {
        let mut command = Command::new(&self.program);
        command.current_dir(folder).arg("-q").args(arguments).stdin(Stdio::null());
        // ABC's working files then go when the folder does, however Yosys ends.
        command.env("TMPDIR", folder);
        let result = command.output().map_err(|cause| missing(&self.program, cause))?;
        let output = String::from_utf8_lossy(&[result.stdout, result.stderr].concat()).into_owned();
        let is_about_drivers = |line: &&str| DRIVER_WARNINGS.iter().any(|it| line.contains(it));
        // A wide net gets a warning for each bit.
        let warnings: Vec<_> = output.lines().filter(is_about_drivers).take(8).collect();
        if !warnings.is_empty() {
            let warnings = warnings.join("\n");
            Err(Error(format!(
                "module `{module}` has undriven or multiply driven nets:\n{warnings}"
            )))
        } else if !result.status.success() {
            Err(Error(format!("Yosys failed on `{module}`:\n{output}({})", result.status)))
        } else {
            Ok(())
        }
    }
}

fn missing(program: &Path, cause: impl Display) -> Error {
    Error(format!(
        "cannot use `{}`: {cause}; install Yosys 0.69 (conda-forge package `yosys`; Debian's \
         `yosys` is older and far slower), or set YOSYS to its path",
        program.display()
    ))
}

fn version_number(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.strip_prefix("Yosys ")?.split(|it: char| !it.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        assert_eq!(version_number("Yosys 0.69+ (git sha1 9f09efcdb)"), Some((0, 69)));
        assert!(version_number("Yosys 0.9 (git sha1 1979e0b)").unwrap() < OLDEST);
        assert_eq!(version_number("true (GNU coreutils) 9.1"), None);
    }
}
