//! The clients that show a pane: what each has seen, and whose size the pane takes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use zynk_protocol::attach::{Claim, Watch};
use zynk_protocol::ids::TerminalId;
use zynk_protocol::screen::{Frame, Size};

use crate::terminal::{Terminal, Viewer};

/// The first change of size is made at once. Those that follow, as when a window is dragged, come this far apart.
const RESIZE_PACE: Duration = Duration::from_millis(80);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ClientId(pub(crate) u64);

struct Watcher {
    watch: Watch,
    present: bool,
    viewer: Viewer,
    request: Option<oneshot::Sender<Frame>>,
}

#[derive(Default)]
pub(super) struct Watchers {
    all: BTreeMap<ClientId, Watcher>,
    /// The client whose size the pane has.
    owner: Option<ClientId>,
    wanted: Option<Size>,
    resized: Option<Instant>,
}

impl Watchers {
    pub(super) fn watch(&mut self, client: ClientId, watch: Watch) {
        let new = || Watcher { watch, present: true, viewer: Viewer::default(), request: None };
        self.all.entry(client).or_insert_with(new).watch = watch;
        if watch.claim == Claim::Take || self.owner.is_none_or(|owner| owner == client) {
            self.claim(client);
        }
    }

    pub(super) fn unwatch(&mut self, client: ClientId) {
        self.all.remove(&client);
        if self.owner.take_if(|owner| *owner == client).is_some()
            && let Some((&heir, _)) = self.all.iter().rfind(|(_, watcher)| watcher.watch.claim != Claim::Observe)
        {
            self.claim(heir);
        }
    }

    fn claim(&mut self, client: ClientId) {
        if let Some(watcher) = self.all.get(&client).filter(|watcher| watcher.watch.claim != Claim::Observe) {
            (self.owner, self.wanted) = (Some(client), Some(watcher.watch.size));
        }
    }

    /// Typing takes the size, and returns that client to the live screen.
    pub(super) fn typed(&mut self, client: ClientId) {
        self.resized = None;
        self.claim(client);
        self.scroll(client, None);
    }

    pub(super) fn fit(&mut self, size: Size) {
        if self.owner.is_none() {
            self.wanted = Some(size);
        }
    }

    /// The size to take now, or else the time at which to ask again.
    pub(super) fn next_size(&mut self, current: Size, now: Instant) -> Result<Size, Option<Instant>> {
        self.wanted = self.wanted.map(Size::clamped).filter(|wanted| *wanted != current);
        let wanted = self.wanted.ok_or(None)?;
        if let Some(due) = self.resized.map(|last| last + RESIZE_PACE).filter(|due| *due > now) {
            return Err(Some(due));
        }
        self.resized = Some(now);
        Ok(wanted)
    }

    pub(super) fn scroll(&mut self, client: ClientId, top: Option<u64>) {
        self.all.entry(client).and_modify(|watcher| watcher.viewer.top = top);
    }

    /// Where the client that sets the size has scrolled to.
    pub(super) fn top(&self) -> Option<u64> {
        self.all.get(&self.owner?)?.viewer.top
    }

    /// The top row of each client that has scrolled back.
    pub(super) fn tops(&mut self) -> impl Iterator<Item = &mut u64> {
        self.all.values_mut().filter_map(|watcher| watcher.viewer.top.as_mut())
    }

    pub(super) fn set_present(&mut self, client: ClientId, present: bool) {
        self.all.entry(client).and_modify(|watcher| watcher.present = present);
    }

    pub(super) fn is_seen(&self) -> bool {
        self.all.values().any(|watcher| watcher.present && watcher.watch.claim != Claim::Observe)
    }

    pub(super) fn request(&mut self, client: ClientId, reply: oneshot::Sender<Frame>) {
        self.all.entry(client).and_modify(|watcher| watcher.request = Some(reply));
    }

    pub(super) fn are_waiting(&self) -> bool {
        self.all.values().any(|watcher| watcher.request.is_some())
    }

    pub(super) fn serve(&mut self, id: TerminalId, terminal: &mut Terminal, echoes: bool) {
        for watcher in self.all.values_mut().filter(|watcher| watcher.request.is_some()) {
            if let Some(frame) = terminal.frame_for(id, &mut watcher.viewer, echoes)
                && let Some(reply) = watcher.request.take()
            {
                let _ = reply.send(frame);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn size(cols: u16) -> Size {
        Size { cols, rows: 24 }
    }

    fn watch(cols: u16, claim: Claim) -> Watch {
        Watch { terminal: TerminalId(1), size: size(cols), claim }
    }

    #[test]
    fn attaching_resizes_nothing_and_typing_does() {
        let (mut watchers, now) = (Watchers::default(), Instant::now());
        watchers.watch(ClientId(1), watch(128, Claim::Share));
        watchers.watch(ClientId(2), watch(36, Claim::Share));
        watchers.watch(ClientId(3), watch(50, Claim::Observe));
        watchers.fit(size(70));
        watchers.typed(ClientId(3));
        assert_eq!(watchers.next_size(size(128), now), Err(None));
        watchers.typed(ClientId(2));
        assert_eq!(watchers.next_size(size(128), now), Ok(size(36)));
        watchers.unwatch(ClientId(2));
        assert_eq!(watchers.next_size(size(36), now + RESIZE_PACE), Ok(size(128)));
    }

    #[test]
    fn a_drag_through_many_sizes_makes_few_and_ends_at_the_last() {
        let (mut watchers, start) = (Watchers::default(), Instant::now());
        let mut sizes = vec![size(80)];
        for step in 0..40 {
            watchers.watch(ClientId(1), watch(100 + step.min(29), Claim::Share));
            let now = start + Duration::from_millis(10) * step.into();
            sizes.extend(watchers.next_size(sizes[sizes.len() - 1], now));
        }
        assert_eq!(sizes, [80, 100, 108, 116, 124, 129].map(size));
    }
}
