//! Joins the emulator's recent rows and the cold history into one numbered sequence.
//!
//! A flood scrolls through the emulator's own ring, at no extra cost. Rows move out when it is over.

use std::ops::Range;

use rio_vt::crosswords::Mode;
use rio_vt::crosswords::grid::storage::Storage;
use rio_vt::crosswords::pos::Line;
use zynk_protocol::screen::Row;

use super::cells;
use super::emulator::Screen;
use super::history::{History, Limits};

/// Rows that stay in the grid, for a pane that grows taller to pull back.
const WARM_ROWS: usize = 32;
/// Room for the next rows, so that a few lines of output do not make the grid allocate a thousand.
const SPARE_ROWS: usize = 16;

pub(super) struct Scrollback {
    pub(super) cold: History,
    limits: Limits,
    /// The emulator's count of evicted rows, as last accounted for.
    evicted: u64,
    /// Whether the grid has its spare rows. A pane that has never scrolled needs none.
    has_spare: bool,
}

fn is_alternate(screen: &Screen) -> bool {
    screen.mode().contains(Mode::ALT_SCREEN)
}

impl Scrollback {
    pub(super) fn new(limits: Limits) -> Self {
        Self { cold: History::default(), limits, evicted: 0, has_spare: false }
    }

    pub(super) fn hot_limit(&self) -> usize {
        self.limits.rows
    }

    /// Rows that left the grid by themselves were past the limit, and so is all that is older.
    pub(super) fn notice_evictions(&mut self, screen: &Screen) {
        if !is_alternate(screen) && screen.lines_evicted() > self.evicted {
            self.erase(screen);
        }
    }

    pub(super) fn erase(&mut self, screen: &Screen) {
        self.cold.skip(screen.lines_evicted().saturating_sub(self.evicted));
        self.evicted = screen.lines_evicted();
    }

    pub(super) fn rewrap(&mut self, old_cols: u16, cols: u16) {
        self.cold.rewrap(old_cols.into(), cols.into());
    }

    pub(super) fn compact(&mut self, screen: &mut Screen) -> bool {
        self.notice_evictions(screen);
        let hot = screen.history_size();
        if hot <= WARM_ROWS + SPARE_ROWS {
            return (hot > 0 && !self.has_spare).then(|| self.repack(screen)).is_some();
        }
        // The cut falls between lines, so that each side can wrap its own.
        let ends_a_line = |kept: &usize| !cells::row(&screen.grid, Line(-(*kept as i32) - 1)).wrapped;
        let kept = (0..=WARM_ROWS).rev().find(ends_a_line).unwrap_or(WARM_ROWS);
        let leaving = (-(hot as i32)..-(kept as i32)).map(|line| cells::row(&screen.grid, Line(line)));
        self.cold.append(leaving, self.limits);
        screen.grid.update_history(kept);
        screen.grid.update_history(self.hot_limit());
        self.evicted = screen.lines_evicted();
        self.repack(screen);
        true
    }

    /// Moves the grid's rows to fresh storage, since the old one keeps up to two thousand dead rows.
    fn repack(&mut self, screen: &mut Screen) {
        self.has_spare = true;
        let (lines, columns, hot) = (screen.screen_lines(), screen.columns(), screen.history_size());
        let mut fresh = Storage::with_capacity(lines + WARM_ROWS + SPARE_ROWS, columns);
        fresh.shrink_visible_lines(lines);
        fresh.initialize(hot, columns);
        for line in (-(hot as i32)..lines as i32).map(Line) {
            fresh[line].copy_from(&screen.grid.raw[line]);
        }
        screen.grid.raw = fresh;
    }

    /// The numbers of the oldest row and of the screen's top row. The alternate screen has no history.
    pub(super) fn bounds(&self, screen: &Screen) -> (u64, u64) {
        let top = self.cold.range.end + screen.history_size() as u64;
        (if is_alternate(screen) { top } else { self.cold.range.start }, top)
    }

    pub(super) fn rows<'a>(&'a self, screen: &'a Screen, wanted: Range<u64>) -> impl Iterator<Item = Row> + 'a {
        let (first, top) = self.bounds(screen);
        let (start, end) = (wanted.start.max(first), wanted.end.min(top + screen.screen_lines() as u64));
        let line = move |number: u64| Line((number as i64 - top as i64) as i32);
        let hot = (start.max(self.cold.range.end)..end).map(move |number| cells::row(&screen.grid, line(number)));
        self.cold.rows(start..end).chain(hot)
    }
}
