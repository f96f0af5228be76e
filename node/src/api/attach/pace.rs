//! Paces one pane's frames to one client. It does no IO.

use std::time::{Duration, Instant};

/// The time between frames under a steady stream of output.
const INTERVAL: Duration = Duration::from_millis(16);
/// How many frames may go out with no wait, after a quiet spell or a key.
const BURST: u32 = 4;
/// Output that has come without pause for this long is a flood, which nobody reads as it passes.
const FLOOD: Duration = Duration::from_millis(100);

pub(super) struct Pace {
    /// When the frames so far would have ended, had each taken its interval.
    spent_until: Instant,
    limited_since: Option<Instant>,
}

impl Pace {
    pub(super) fn new(now: Instant) -> Self {
        Self { spent_until: now, limited_since: None }
    }

    /// Notes a frame, and returns when the next may go. `rows` is how many it carried, of `height`.
    pub(super) fn sent(&mut self, rows: usize, height: u16, now: Instant) -> Instant {
        let flooding = rows * 2 > usize::from(height) && self.limited_since.is_some_and(|since| now - since > FLOOD);
        self.spent_until = self.spent_until.max(now) + if flooding { INTERVAL * 2 } else { INTERVAL };
        let next = self.spent_until.checked_sub(INTERVAL * (BURST - 1)).map_or(now, |next| next.max(now));
        self.limited_since = (next > now).then(|| self.limited_since.unwrap_or(now));
        next
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_frames_go_at_once_and_a_flood_is_capped() {
        let start = Instant::now();
        let mut pace = Pace::new(start);
        let times: Vec<_> = std::iter::successors(Some(start), |now| Some(pace.sent(50, 50, *now)))
            .take_while(|now| *now - start < Duration::from_secs(1))
            .collect();
        assert_eq!(times[..4], [start; 4]);
        assert!((30..45).contains(&times.len()), "{}", times.len());
        let later = start + Duration::from_secs(2);
        assert_eq!(pace.sent(1, 50, later), later);
    }
}
