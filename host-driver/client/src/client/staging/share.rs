//! Memory that stays lent to the node, beyond any request.
//!
//! The agent gives an accelerator a standing handle for it, which takes the slot of one of the
//! connection's credits. So that credit carries no request meanwhile.

use std::time::Duration;

use crate::{Client, Rights, Share, ShareError, SharedMemory, Transport};

impl<T: Transport + ?Sized> Client<T> {
    /// Registers `memory`, and sets a credit aside for it. `None` means that every credit is in use:
    /// the next that comes free is then kept, for the call to be made again.
    pub fn share(
        &mut self,
        memory: &SharedMemory,
        rights: Rights,
    ) -> Result<Option<Share>, ShareError> {
        self.error().map_or(Ok(()), |error| Err(ShareError::Ended(error.clone())))?;
        if self.window.usable_credits() == 1 {
            return Err(ShareError::LastCredit);
        }
        let Some(credit) = self.window.set_aside() else { return Ok(None) };
        let shared = self.staging.share(credit, memory, rights);
        let buffer = shared.inspect_err(|_| self.window.take_back(credit));
        Ok(Some(Share { credit, buffer: buffer.map_err(ShareError::Transport)? }))
    }

    /// Whether [`share`](Self::share) would give an answer now.
    pub fn can_share(&self) -> bool {
        self.window.has_free_credit() || self.error().is_some()
    }

    /// Ends the share that has `credit`, which the node must have no more use for.
    pub fn unshare(&mut self, credit: u16, now: Duration) {
        if self.staging.unshare(credit, now) {
            self.window.take_back(credit);
        }
    }
}
