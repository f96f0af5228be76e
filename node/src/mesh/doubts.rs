//! When this node may type nothing, since another run of it may be doing so.

use super::{Mesh, sync};

/// Reasons to think that another run has typed, or is typing, this node's messages.
#[derive(Default)]
pub(crate) struct Doubts {
    pub(super) twin: bool,
    pub(super) has_lost: bool,
    pub(super) lost: sync::Lost,
}

impl Doubts {
    /// Why nothing may be typed.
    pub(crate) fn pause(&self) -> Option<&'static str> {
        let twin =
            "another running node has this node's key, as after cloning a disk; run `zynk node leave` on the copy";
        let lost =
            "the store lacks entries that this node once wrote, as after restoring a backup; they are being fetched";
        self.twin.then_some(twin).or(self.has_lost.then_some(lost))
    }
}

impl Mesh {
    pub(super) fn doubt(&self, change: impl FnOnce(&mut Doubts)) {
        self.doubts.send_if_modified(|doubts| {
            let before = doubts.pause();
            change(doubts);
            match doubts.pause() {
                now if now == before => return false,
                Some(cause) => tracing::warn!("delivery is paused: {cause}"),
                None => tracing::info!("delivery goes on"),
            }
            true
        });
    }
}
