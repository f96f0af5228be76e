//! The client's copy of a pane's screen.

use std::collections::HashMap;
use std::sync::Arc;

use zynk_protocol::graphics::{Graphics, Image, Picture};
use zynk_protocol::layout::Rect;
use zynk_protocol::screen::{Attrs, Cursor, Extent, Frame, Modes, Point, Row, Size, Status, Style};

use super::outer::canvas::Canvas;
use super::outer::painter::Painter;

#[derive(Default)]
pub(crate) struct Screen {
    pub(super) status: Option<Status>,
    pub(super) rows: Vec<Row>,
    pub(super) pictures: Vec<Picture>,
    pub(super) images: HashMap<u64, Arc<Image>>,
    /// The top row that was last asked for, which a frame may not show yet.
    pub(super) pinned: Option<u64>,
    pub(super) predictor: super::prediction::Predictor,
}

impl Screen {
    /// Returns the rows that changed.
    pub(super) fn apply(&mut self, frame: Frame) -> Vec<u16> {
        self.rows.resize(frame.status.size.clamped().rows.into(), Row::default());
        // Rows that are wrapped anew have other numbers, and the node has kept the view on its line.
        if self.status.replace(frame.status).is_some_and(|before| before.size.cols != frame.status.size.cols) {
            self.pinned = self.pinned.and(Some(frame.status.extent.top));
        }
        if let Some(Graphics { pictures, image }) = frame.graphics {
            self.images.extend(image.map(|image| (image.id, image)));
            self.images.retain(|id, _| pictures.iter().any(|picture| picture.image == *id));
            self.pictures = pictures;
        }
        let place = |(at, row)| self.rows.get_mut(usize::from(at)).map(|old| *old = row).map(|()| at);
        frame.rows.into_iter().filter_map(place).collect()
    }

    pub(super) fn extent(&self) -> Extent {
        self.status.map(|status| status.extent).unwrap_or_default()
    }

    pub(super) fn modes(&self) -> Modes {
        self.status.map(|status| status.modes).unwrap_or_default()
    }

    pub(super) fn top(&self) -> u64 {
        let extent = self.extent();
        self.pinned.map_or(extent.screen, |top| top.min(extent.screen).max(extent.first))
    }

    /// Returns the top row to ask for. Reaching the bottom follows the live screen again.
    pub(crate) fn scroll_by(&mut self, rows: i64) -> Option<u64> {
        let extent = self.extent();
        self.pinned = Some(self.top().saturating_add_signed(rows).max(extent.first)).filter(|top| *top < extent.screen);
        self.pinned
    }

    pub(super) fn row(&self, number: u64) -> Option<&Row> {
        self.rows.get(usize::try_from(number.checked_sub(self.extent().top)?).ok()?)
    }

    /// How many rows are cut off above a window that is too low, so that the cursor stays in view.
    pub(super) fn skipped(&self, height: u16) -> u16 {
        self.status.map_or(0, |status| status.cursor.row.saturating_add(1).saturating_sub(height))
    }

    pub(super) fn draw(&self, canvas: &mut Canvas, area: Rect) {
        let (mut rows, empty) = (self.rows.iter().skip(self.skipped(area.height).into()), Row::default());
        (0..area.height).for_each(|y| canvas.row(area.inset(0, y, 0, 0), rows.next().unwrap_or(&empty)));
        for (at, shows, then) in self.predictor.shown() {
            let style = Style { attrs: if at == then { Attrs::empty() } else { Attrs::UNDERLINE }, ..Style::default() };
            self.place(at, area)
                .map(|(x, y)| canvas.text(Rect { x, y, width: 1, height: 1 }, shows.encode_utf8(&mut [0; 4]), style));
        }
    }

    /// The row number at the top of `area`.
    pub(super) fn top_in(&self, area: Rect) -> u64 {
        self.extent().top + u64::from(self.skipped(area.height))
    }

    /// Where a cell is on the user's terminal, if it shows.
    pub(super) fn place(&self, point: Point, area: Rect) -> Option<(u16, u16)> {
        let y = u16::try_from(point.row.checked_sub(self.top_in(area))?).ok()?;
        (y < area.height && point.col < area.width).then(|| (area.x + point.col, area.y + y))
    }

    pub(super) fn cursor_point(&self) -> Point {
        let cursor = self.status.map(|status| status.cursor).unwrap_or_default();
        Point { row: self.extent().screen + u64::from(cursor.row), col: cursor.col }
    }

    /// Changes the predictor with the screen in view. Returns whether any guess showed before, or does now.
    pub(super) fn predict(&mut self, change: impl FnOnce(&mut super::prediction::Predictor, &Self)) -> bool {
        let mut predictor = std::mem::take(&mut self.predictor);
        let showed = predictor.shown().next().is_some();
        change(&mut predictor, self);
        self.predictor = predictor;
        showed || self.predictor.shown().next().is_some()
    }

    pub(super) fn cursor(&self, area: Rect) -> Option<Cursor> {
        let (col, row) =
            self.place(self.predictor.shown().next_back().map_or(self.cursor_point(), |(.., then)| then), area)?;
        Some(Cursor { col, row, ..self.status?.cursor })
    }
}

/// A pane's screen, as escape sequences for a terminal that is someone else's.
#[derive(Default)]
pub(crate) struct Mirror {
    pub(crate) screen: Screen,
    canvas: Canvas,
    painter: Painter,
}

impl Mirror {
    /// Whether the sequences draw the whole screen, and the sequences.
    pub(crate) fn show(&mut self, frame: Frame, size: Size) -> (bool, String) {
        let mut ansi = String::new();
        self.screen.apply(frame);
        self.canvas.reset(size);
        self.screen.draw(&mut self.canvas, Rect::of(size));
        (self.painter.paint(&mut self.canvas, self.screen.cursor(Rect::of(size)).unwrap_or_default(), &mut ansi), ansi)
    }
}
