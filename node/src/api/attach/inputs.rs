//! The last input that each client has had written. It outlives the node, so that a restart neither loses nor doubles a key.

use std::fs::File;
use std::os::unix::fs::FileExt;

const SLOTS: u64 = 1024;

/// A slot holds a client's token and a number. Clients that share one only lose this protection.
pub(crate) struct Inputs(File);

impl Inputs {
    pub(crate) fn new(memory: File) -> Self {
        Self(memory)
    }

    fn last(&self, token: u64) -> Option<u64> {
        let mut slot = [0; 16];
        self.0.read_exact_at(&mut slot, token % SLOTS * 16).ok()?;
        Some(u128::from_le_bytes(slot)).filter(|slot| (slot >> 64) as u64 == token).map(|slot| slot as u64)
    }

    /// Whether the input with this number is new. If so, it counts as written.
    pub(super) fn take(&self, token: u64, number: u64) -> bool {
        let is_new = self.last(token).is_none_or(|last| number > last);
        if is_new {
            let _ =
                self.0.write_all_at(&(u128::from(token) << 64 | u128::from(number)).to_le_bytes(), token % SLOTS * 16);
        }
        is_new
    }

    /// What an unknown client has sent before may have been written, and so is not written again.
    pub(super) fn resume(&self, token: u64, sent: u64) {
        if self.last(token).is_none() {
            self.take(token, sent);
        }
    }
}
