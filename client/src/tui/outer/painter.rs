//! Writes the least that turns what a terminal shows into a canvas.

use std::fmt::Write;
use std::sync::Arc;

use zynk_protocol::screen::{Cursor, Style};

use super::canvas::{Canvas, Cell};

/// Up to this many unchanged cells are written again, which is shorter than moving past them.
const GAP: usize = 4;

#[derive(Default)]
pub(crate) struct Painter {
    shown: Vec<Vec<Cell>>,
    style: Style,
    link: Option<Arc<str>>,
    /// Where the terminal's cursor is, if that is certain.
    at: Option<(usize, usize)>,
    cursor: Option<Cursor>,
}

impl Painter {
    /// The next paint starts from a cleared screen.
    pub(crate) fn forget(&mut self) {
        *self = Self::default();
    }

    /// Returns whether it painted everything.
    pub(crate) fn paint(&mut self, canvas: &mut Canvas, cursor: Cursor, out: &mut String) -> bool {
        let shape = |rows: &[Vec<Cell>]| (rows.len(), rows.first().map_or(0, Vec::len));
        let ((height, width), start) = (shape(&canvas.rows), out.len());
        let full = shape(&self.shown) != (height, width);
        if full {
            self.forget();
            self.shown = vec![vec![Cell::blank(Style::default()); width]; height];
            canvas.touched.fill(true);
            out.push_str("\x1b[0m\x1b[2J");
        }
        let mut changed_rows = 0;
        for (y, (row, touched)) in canvas.rows.iter().zip(&mut canvas.touched).enumerate() {
            if std::mem::take(touched) && *row != self.shown[y] {
                self.paint_row(y, row, out);
                changed_rows += 1;
            }
        }
        self.set_link(None, out);
        // One row's change cannot be seen half done. More is hidden until it is whole.
        let batched = full || changed_rows > 1;
        if batched {
            out.insert_str(start, "\x1b[?2026h\x1b[?25l");
        }
        self.move_to(cursor.col.into(), cursor.row.into(), out);
        let before = self.cursor.replace(cursor);
        if before.map_or(0, |before| before.shape) != cursor.shape || before.is_none() {
            let _ = write!(out, "\x1b[{} q", cursor.shape);
        }
        if before.map(|before| before.visible && !batched) != Some(cursor.visible) {
            out.push_str(if cursor.visible { "\x1b[?25h" } else { "\x1b[?25l" });
        }
        out.push_str(if batched { "\x1b[?2026l" } else { "" });
        full
    }

    fn paint_row(&mut self, y: usize, row: &[Cell], out: &mut String) {
        let mut shown = std::mem::take(&mut self.shown[y]);
        let blank = Cell::blank(Style::default());
        let mut x = 0;
        while x < row.len() {
            let cell = &row[x];
            let is_bridge =
                || self.at == Some((x, y)) && row[x..].iter().zip(&shown[x..]).take(GAP).any(|(new, old)| new != old);
            if *cell == shown[x] && !is_bridge() {
                x += 1;
                continue;
            }
            if cell.width == 0 {
                shown[x].clone_from(cell);
                x += 1;
                continue;
            }
            self.move_to(x, y, out);
            self.set_link(cell.link(), out);
            if self.style != cell.style {
                self.style = cell.style;
                cell.style.write_sgr(out);
            }
            let blanks = if cell.first == ' ' { row[x..].iter().take_while(|cell| **cell == blank).count() } else { 0 };
            if blanks > 2 * GAP {
                let _ = write!(out, "\x1b[{blanks}X");
                shown[x..x + blanks].fill(blank.clone());
                x += blanks;
                continue;
            }
            out.push(cell.first);
            if !cell.rest().is_empty() {
                out.push_str(cell.rest());
            }
            shown[x].clone_from(cell);
            x += 1;
            // Terminals disagree on the width of emoji and clusters, so what follows one is placed anew.
            let (next, is_sure) =
                (x + usize::from(cell.width) - 1, cell.first.len_utf8() <= 3 && cell.rest().is_empty());
            self.at = (is_sure && next < row.len()).then_some((next, y));
        }
        self.shown[y] = shown;
    }

    fn move_to(&mut self, x: usize, y: usize, out: &mut String) {
        if self.at.replace((x, y)) != Some((x, y)) {
            let _ = write!(out, "\x1b[{};{}H", y + 1, x + 1);
        }
    }

    fn set_link(&mut self, link: Option<&Arc<str>>, out: &mut String) {
        if self.link.as_ref() != link {
            self.link = link.cloned();
            let _ = write!(out, "\x1b]8;;{}\x1b\\", zynk_protocol::text::line(link.map_or("", |link| link), 2048));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroU16;

    use zynk_protocol::layout::Rect;
    use zynk_protocol::screen::{Color, Size};

    use super::*;

    const SIZE: Size = Size { cols: 24, rows: 3 };

    proptest::proptest! {
        #[test]
        fn a_terminal_ends_up_showing_the_canvas(
            strokes in proptest::collection::vec((0..24_u16, 0..3_u16, "[ab 世é]{0,6}| {12}", 0..3_u8), 1..40),
        ) {
            let (mut canvas, mut painter) = (Canvas::default(), Painter::default());
            let [rows, cols] = [SIZE.rows, SIZE.cols].map(|count| NonZeroU16::new(count).expect("a size"));
            let mut terminal = vt100::Parser::new(rows, cols, 0);
            canvas.reset(SIZE);
            for (x, y, text, color) in strokes {
                let style = Style { bg: if color == 0 { Color::Default } else { Color::Indexed(color) }, ..Style::default() };
                canvas.text(Rect::of(SIZE).inset(x, y, 0, 0), &text, style);
                let mut out = String::new();
                painter.paint(&mut canvas, Cursor::default(), &mut out);
                terminal.process(out.as_bytes());
                for (y, row) in (0..).zip(&canvas.rows) {
                    for (x, cell) in (0..).zip(row).filter(|(_, cell)| cell.width > 0) {
                        let seen = terminal.screen().cell(y, x).expect("a cell");
                        assert_eq!(seen.contents().trim(), format!("{}{}", cell.first, cell.rest()).trim());
                        assert_eq!(seen.bgcolor() == vt100::Color::Default, cell.style.bg == Color::Default);
                    }
                }
            }
        }
    }
}
