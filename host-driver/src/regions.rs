//! Regions, and the requests that copy between them.

use dpu_regions_host::client;

use crate::{
    Buffer, Connection, ControlError, ExportError, Place, Region, RegionFault, Request,
    RequestError, SharedMemory, Sharing, Storage,
};

impl Connection {
    /// Makes `memory` the tenant's region of this `name`, which the node then reaches without this
    /// process. It takes one of the connection's credits, and ends with the connection.
    ///
    /// ```no_run
    /// # use dpu_host_driver::{Connection, Rights, SharedMemory, Sharing};
    /// # let connection = Connection::from_env()?;
    /// let table = SharedMemory::new(1 << 20)?;
    /// table.write(0, b"hello");
    /// connection.export("table", &table, &Sharing::default().with("bob", Rights::READ))?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn export(
        &self,
        name: &str,
        memory: &SharedMemory,
        sharing: &Sharing,
    ) -> Result<Region, ExportError> {
        client::export(&self.0, name, memory, sharing)
    }

    /// Lets this connection serve reads of a region too, which another has exported with the same
    /// `memory`. A region has up to four paths, each for 16 reads at a time, and ends with any of them.
    pub fn add_path(&self, name: &str, memory: &SharedMemory) -> Result<Region, ExportError> {
        client::add_path(&self.0, name, memory)
    }

    /// Makes a region of zeros in the node's own memory. It outlasts the connection.
    pub fn create_region(
        &self,
        name: &str,
        length: u32,
        storage: Storage,
        sharing: &Sharing,
    ) -> Result<Region, ControlError> {
        client::create(&self.0, name, length, storage, sharing)
    }

    /// Finds the tenant's own region `NAME`, or the region `TENANT/NAME` if it has a right in that.
    pub fn open_region(&self, name: &str) -> Result<Region, ControlError> {
        client::open(&self.0, name)
    }

    /// All regions in which the tenant has a right.
    pub fn regions(&self) -> Result<Vec<Region>, ControlError> {
        client::list(&self.0)
    }

    /// Ends the tenant's region of this name, if there is one, and waits until nothing touches it.
    pub fn withdraw(&self, name: &str) -> Result<(), ControlError> {
        client::withdraw(&self.0, name)
    }
}

impl Request {
    /// Copies between two places that do not overlap. The bytes do not pass this machine, and arrive
    /// in any order. After an error any of them may have been copied.
    pub fn copy(from: Place, to: Place, length: u32) -> Self {
        Self(client::copy(from, to, length))
    }

    /// Copies from a region into the request's output.
    pub fn read(from: Place, length: u32) -> Self {
        Self(client::read(from, length))
    }

    /// Copies `bytes` into a region. They are there when the ack comes.
    pub fn write(to: Place, bytes: impl Into<Buffer>) -> Self {
        Self(client::write(to)).input(bytes)
    }

    /// Makes a copy or a write notify its destination, once all its bytes are there.
    pub fn notifying(self) -> Self {
        Self(client::notifying(self.0))
    }

    /// Ends once the region of this number has been notified since the last wait, however often. It
    /// has no time-out. Only the connection that has exported a region can wait, one request at a time.
    pub fn wait(region: u32) -> Self {
        Self(client::wait(region))
    }
}

impl RequestError {
    /// Why an access to a region failed, if that is what ended the request.
    pub fn region_fault(&self) -> Option<RegionFault> {
        match self {
            Self::Core { code, .. } => RegionFault::of_error(*code),
            _ => None,
        }
    }
}
