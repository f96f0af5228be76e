//! Tells each viewer what has changed on the screen since it last looked.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use rio_vt::crosswords::TermDamage;
use rio_vt::crosswords::pos::Line;
use zynk_protocol::ids::TerminalId;
use zynk_protocol::screen::{Extent, Frame, Row, Size, Status};

use super::Terminal;

/// What one client has been sent, and where it has scrolled to.
#[derive(Default)]
pub(crate) struct Viewer {
    /// `None` follows the live screen.
    pub(crate) top: Option<u64>,
    revision: u64,
    status: Option<Status>,
    row_hashes: Vec<Option<u64>>,
    pictures: super::gallery::Sent,
}

impl Terminal {
    pub(crate) fn extent(&self, top: Option<u64>) -> Extent {
        let (first, screen) = self.scrollback.bounds(&self.screen);
        Extent { first, screen, top: top.map_or(screen, |top| top.clamp(first, screen)) }
    }

    pub(crate) fn rows(&self, numbers: Range<u64>) -> impl Iterator<Item = Row> {
        self.scrollback.rows(&self.screen, numbers)
    }

    pub(crate) fn visible_rows(&self) -> impl Iterator<Item = Row> {
        self.rows(self.extent(None).screen..u64::MAX)
    }

    /// Wrapping anew gives rows other numbers, so each of `tops` follows the line that it was in.
    pub(crate) fn resize_under<'a>(&mut self, size: Size, tops: impl Iterator<Item = &'a mut u64>) {
        self.compact();
        let lines_above = |top: u64| self.rows(0..top).filter(|row| !row.wrapped).count();
        let marks: Vec<_> =
            tops.filter(|_| size.cols != self.size().cols).map(|top| (lines_above(*top), top)).collect();
        self.resize(size);
        let Extent { first, screen, .. } = self.extent(None);
        for (lines, top) in marks {
            let ends = (first + 1..).zip(self.rows(first..screen)).filter(|(_, row)| !row.wrapped);
            *top = [first].into_iter().chain(ends.map(|(next, _)| next)).nth(lines).unwrap_or(screen);
        }
    }

    fn collect_damage(&mut self) {
        self.revision += 1;
        self.row_revisions.resize(self.screen.screen_lines(), self.revision);
        match self.screen.damage() {
            TermDamage::Full => self.row_revisions.fill(self.revision),
            TermDamage::Partial(lines) => lines.for_each(|line| self.row_revisions[line.line] = self.revision),
        }
        self.screen.reset_damage();
        // Some edits show only in a row's own flag.
        for (line, revision) in (0..).map(Line).zip(&mut self.row_revisions) {
            if std::mem::take(&mut self.screen.grid.raw[line].dirty) {
                *revision = self.revision;
            }
        }
    }

    /// `None` if the viewer is up to date.
    pub(crate) fn frame_for(&mut self, terminal: TerminalId, viewer: &mut Viewer, echoes: bool) -> Option<Frame> {
        let graphics = self.gallery.changes_for(&mut viewer.pictures, self.modes().alternate_screen);
        let (status, rows) = self
            .changes_for(viewer, echoes)
            .or(viewer.status.filter(|_| graphics.is_some()).map(|status| (status, Vec::new())))?;
        Some(Frame { terminal, status, rows, graphics })
    }

    /// The status and the changed rows, or `None` if the viewer is up to date.
    pub(crate) fn changes_for(&mut self, viewer: &mut Viewer, echoes: bool) -> Option<(Status, Vec<(u16, Row)>)> {
        self.collect_damage();
        let (size, extent) = (self.size(), self.extent(viewer.top));
        let status = Status { size, extent, cursor: self.cursor(), modes: self.modes(), echoes };
        let before = viewer.status.replace(status);
        if before.is_none_or(|before| before.size != size) {
            viewer.row_hashes = vec![None; size.rows.into()];
        }
        let is_live = |extent: Extent| extent.top == extent.screen;
        let candidates: Vec<(u16, Row)> = match before {
            Some(before) if before.size == size && is_live(before.extent) && is_live(extent) => (0..)
                .zip(&self.row_revisions)
                .filter(|(_, revision)| **revision > viewer.revision)
                .map(|(at, _)| (at, super::cells::row(&self.screen.grid, Line(at.into()))))
                .collect(),
            _ => (0..).zip(self.rows(extent.top..extent.top + u64::from(size.rows))).collect(),
        };
        viewer.revision = self.revision;
        let is_news = |(at, row): &(u16, Row)| {
            let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(row);
            viewer.row_hashes[usize::from(*at)].replace(hash) != Some(hash)
        };
        let rows: Vec<_> = candidates.into_iter().filter(is_news).collect();
        (!rows.is_empty() || before != Some(status)).then_some((status, rows))
    }
}
