//! The cells that the user's terminal should show.

use std::sync::Arc;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;
use zynk_protocol::layout::Rect;
use zynk_protocol::screen::{Row, Size, Style};

/// A flood redraws every cell for each frame, so a cell is small, and what few have stands apart.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Cell {
    pub(super) first: char,
    pub(super) style: Style,
    /// 2 for a wide cell, and 0 for the column that it covers.
    pub(super) width: u8,
    rare: Option<Arc<Rare>>,
}

#[derive(Debug, PartialEq)]
struct Rare {
    rest: String,
    link: Option<Arc<str>>,
}

impl Rare {
    fn of(rest: &str, link: &Option<Arc<str>>) -> Option<Arc<Self>> {
        (!rest.is_empty() || link.is_some()).then(|| Arc::new(Self { rest: rest.to_owned(), link: link.clone() }))
    }
}

impl Cell {
    pub(super) const fn blank(style: Style) -> Self {
        Self { first: ' ', style, width: 1, rare: None }
    }

    /// What follows the first character of a cluster.
    pub(super) fn rest(&self) -> &str {
        self.rare.as_ref().map_or("", |rare| &rare.rest)
    }

    pub(super) fn link(&self) -> Option<&Arc<str>> {
        self.rare.as_ref()?.link.as_ref()
    }

    /// Takes the first of these cells if it fits, and returns those after it.
    #[inline(always)]
    fn put(self, cells: &mut [Self]) -> &mut [Self] {
        match (self.width, cells) {
            (1, [own, after @ ..]) => {
                *own = self;
                after
            }
            (2, [own, covered, after @ ..]) => {
                (*covered, *own) = (Self { width: 0, ..Self::blank(self.style) }, self);
                after
            }
            _ => &mut [],
        }
    }
}

#[derive(Default)]
pub(crate) struct Canvas {
    pub(super) rows: Vec<Vec<Cell>>,
    /// The rows that were drawn on since they were last painted.
    pub(super) touched: Vec<bool>,
}

pub(crate) fn width(text: &str) -> u16 {
    text.graphemes(true).map(|cluster| cluster.width().min(2)).sum::<usize>().min(u16::MAX.into()) as u16
}

/// The text, or as much as fits and an ellipsis.
pub(crate) fn shortened(text: &str, most: u16) -> String {
    if width(text) <= most {
        return text.to_owned();
    }
    let mut used = 1;
    let fitting = text.graphemes(true).take_while(|cluster| {
        used += width(cluster);
        used <= most
    });
    fitting.chain((most > 0).then_some("…")).collect()
}

impl Canvas {
    pub(crate) fn reset(&mut self, size: Size) {
        self.rows.resize(size.rows.into(), Vec::new());
        for row in &mut self.rows {
            row.clear();
            row.resize(size.cols.into(), Cell::blank(Style::default()));
        }
        self.touched = vec![true; self.rows.len()];
    }

    /// Blanks the part of a row that an area spans, and returns it.
    fn clear(&mut self, area: Rect, y: u16, style: Style) -> &mut [Cell] {
        let (start, y) = (usize::from(area.x), usize::from(y));
        let Some(row) = self.rows.get_mut(y).filter(|row| start < row.len() && area.width > 0) else { return &mut [] };
        let end = usize::from(area.right()).min(row.len());
        // Half of a wide character cannot stay.
        if row[start].width == 0 {
            row[start - 1] = Cell::blank(row[start - 1].style);
        }
        if let Some(after) = row.get_mut(end).filter(|after| after.width == 0) {
            *after = Cell::blank(after.style);
        }
        self.touched[y] = true;
        for cell in &mut row[start..end] {
            *cell = Cell::blank(style);
        }
        &mut row[start..end]
    }

    pub(crate) fn fill(&mut self, area: Rect, style: Style) {
        (area.y..area.bottom()).for_each(|y| _ = self.clear(area, y, style));
    }

    /// Writes on the first row of `area`, and returns the rest of that row. Control characters are left out.
    pub(crate) fn text(&mut self, area: Rect, text: &str, style: Style) -> Rect {
        let mut rest = area;
        for cluster in zynk_protocol::text::line(text, usize::MAX).graphemes(true) {
            match width(cluster) {
                0 => {}
                width if width > rest.width || area.height == 0 => break,
                width => {
                    let mut characters = cluster.chars();
                    let (first, rare) = (characters.next().unwrap_or(' '), Rare::of(characters.as_str(), &None));
                    Cell { first, style, width: width as u8, rare }.put(self.clear(
                        Rect { width, ..rest },
                        rest.y,
                        style,
                    ));
                    rest = rest.inset(width, 0, 0, 0);
                }
            }
        }
        rest
    }

    /// Draws a pane's row across the first row of `area`. The node is not trusted to have left control characters out.
    pub(crate) fn row(&mut self, area: Rect, row: &Row) {
        let mut cells = self.clear(area, area.y, Style::default());
        for (text, look) in row.spans() {
            let (text, rest) = text.split_at(if look.cluster { text.ceil_char_boundary(1) } else { text.len() });
            let rare = Rare::of(if rest.contains(char::is_control) { "" } else { rest }, &look.link);
            for c in text.chars() {
                let first = if c.is_control() { ' ' } else { c };
                cells = Cell { first, style: look.style, width: look.width() as u8, rare: rare.clone() }.put(cells);
            }
        }
    }

    pub(crate) fn restyle(&mut self, area: Rect, change: impl Fn(&mut Style)) {
        for (row, touched) in self.rows.iter_mut().zip(&mut self.touched).skip(area.y.into()).take(area.height.into()) {
            row.iter_mut().skip(area.x.into()).take(area.width.into()).for_each(|cell| change(&mut cell.style));
            *touched = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn covering_half_of_a_wide_character_clears_the_other_half() {
        let (mut canvas, size) = (Canvas::default(), Size { cols: 5, rows: 1 });
        canvas.reset(size);
        canvas.text(Rect::of(size), "世界\x1b界", Style::default());
        canvas.text(Rect::of(size).inset(1, 0, 0, 0), "ab", Style::default());
        assert_eq!(canvas.rows[0].iter().map(|cell| cell.first).collect::<String>(), " ab  ");
    }

    #[test]
    fn shortening_counts_columns() {
        assert_eq!([shortened("世界世界", 6), shortened("abc", 3), shortened("abc", 0)], ["世界…", "abc", ""]);
    }
}
