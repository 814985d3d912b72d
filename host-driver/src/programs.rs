//! eBPF programs that run on the node.

use dpu_programs_host::client;

use crate::{Connection, ControlError, LoadError, Program, ProgramFault, Request, RequestError};

impl Connection {
    /// Loads the tenant's program of this `name`, in place of any that has it. It outlasts the
    /// connection. `object` is what `clang -target bpfel -c` writes, and `function` chooses one of
    /// several in it.
    ///
    /// ```no_run
    /// # use dpu_host_driver::{Connection, Request};
    /// # let (connection, query) = (Connection::from_env()?, [0; 16]);
    /// let walk = connection.load_program("walk", &std::fs::read("list.o")?, None)?;
    /// let ack = connection.call(Request::run(walk.number, query).output(vec![0; 64]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn load_program(
        &self,
        name: &str,
        object: &[u8],
        function: Option<&str>,
    ) -> Result<Program, LoadError> {
        client::load(&self.0, name, object, function)
    }

    /// All the tenant's programs.
    pub fn programs(&self) -> Result<Vec<Program>, ControlError> {
        client::list(&self.0)
    }

    /// Removes one, and tells whether it was there.
    pub fn unload_program(&self, name: &str) -> Result<bool, ControlError> {
        client::unload(&self.0, name)
    }
}

impl Request {
    /// Runs the tenant's program of this number, with up to 192 bytes of `arguments`. What it answers
    /// goes to the request's output.
    ///
    /// If it returns 1 the error is [`RequestError::NotFound`], and from 2 on [`RequestError::Core`].
    pub fn run(program: u32, arguments: impl AsRef<[u8]>) -> Self {
        Self(client::run(program, arguments.as_ref()))
    }
}

impl RequestError {
    /// Why the node has stopped a program, if that is what ended the request.
    pub fn program_fault(&self) -> Option<ProgramFault> {
        match self {
            Self::Core { code, .. } => ProgramFault::of_error(*code),
            _ => None,
        }
    }
}
