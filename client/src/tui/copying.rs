//! Selecting text, with the mouse or with vi's keys in copy mode, and searching history.

use zynk_protocol::attach::ToNode;
use zynk_protocol::calls::pane::{PaneCopy, PaneSearch};
use zynk_protocol::ids::TerminalId;
use zynk_protocol::input::{Code, Key, Mods};
use zynk_protocol::screen::{Point, Row, Status};

use super::app::App;
use super::links::Then;
use super::outer::tty;
use super::place::Spot;
use super::screen::Screen;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Text,
    Lines,
    Block,
}

pub(super) struct Copying {
    pub(super) spot: Spot,
    pub(super) terminal: TerminalId,
    pub(super) cursor: Point,
    pub(super) anchor: Option<(Point, Shape)>,
    /// Copy mode, as against a selection by the mouse.
    pub(super) by_keys: bool,
    pub(super) found: Option<(Point, Point)>,
    query: String,
    backward: bool,
    /// Digits typed before a motion.
    count: u16,
}

impl Copying {
    pub(super) fn new(spot: Spot, terminal: TerminalId, cursor: Point, by_keys: bool) -> Self {
        Self {
            spot,
            terminal,
            cursor,
            anchor: None,
            by_keys,
            found: None,
            query: String::new(),
            backward: false,
            count: 0,
        }
    }

    /// Keeps the cursor at its place in the view through a change of size. That ends a selection.
    pub(super) fn follow(&mut self, before: &Status, now: &Status) {
        if before.size == now.size {
            return;
        }
        let down = self.cursor.row.saturating_sub(before.extent.top).min(now.size.rows.saturating_sub(1).into());
        self.cursor = Point { row: now.extent.top + down, col: self.cursor.col.min(now.size.cols.saturating_sub(1)) };
        (self.anchor, self.found) = (None, None);
    }

    /// The first and last cell, and whether they span a block.
    pub(super) fn selection(&self) -> Option<(Point, Point, bool)> {
        let (anchor, shape) = self.anchor?;
        let (from, to) = (anchor.min(self.cursor), anchor.max(self.cursor));
        Some(match shape {
            Shape::Text => (from, to, false),
            Shape::Lines => (Point { col: 0, ..from }, Point { col: u16::MAX, ..to }, false),
            Shape::Block => {
                (Point { col: from.col.min(to.col), ..from }, Point { col: from.col.max(to.col), ..to }, true)
            }
        })
    }
}

/// The first and last column of each run of cells that `class` puts together. It gives `None` for a separator.
fn runs(row: &Row, class: impl Fn(char) -> Option<bool>) -> Vec<(u16, u16)> {
    let cells: Vec<_> = row.cells().map(|(col, text, _)| (col as u16, text.chars().next().and_then(&class))).collect();
    let words = cells.chunk_by(|a, b| a.1 == b.1).filter(|run| run[0].1.is_some());
    words.map(|run| (run[0].0, run[run.len() - 1].0)).collect()
}

pub(super) fn word_at(row: &Row, col: u16) -> Option<(u16, u16)> {
    let words = runs(row, |c| (!c.is_whitespace() && !"\"'`()[]{}<>,;│".contains(c)).then_some(true));
    words.into_iter().find(|(start, end)| (*start..=*end).contains(&col))
}

/// vi's `w`, `b` and `e`, and their capitals, over the rows in view.
fn word_motion(screen: &Screen, from: Point, key: char) -> Point {
    let class = |c: char| (!c.is_whitespace()).then(|| key.is_uppercase() || c.is_alphanumeric() || c == '_');
    let stops = (screen.extent().top..).zip(&screen.rows).flat_map(|(row, cells)| {
        runs(cells, class)
            .into_iter()
            .map(move |(start, end)| Point { row, col: if key.eq_ignore_ascii_case(&'e') { end } else { start } })
    });
    match key {
        'b' | 'B' => {
            stops.take_while(|stop| *stop < from).last().unwrap_or(Point { row: from.row.saturating_sub(1), col: 0 })
        }
        _ => stops.into_iter().find(|stop| *stop > from).unwrap_or(Point { row: from.row + 1, col: 0 }),
    }
}

fn motion(screen: &Screen, at: Point, key: &Key) -> Option<Point> {
    let (extent, height, top) = (screen.extent(), screen.rows.len() as i64, screen.top());
    let down = |rows: i64| Point { row: at.row.saturating_add_signed(rows), ..at };
    let words = screen.row(at.row).map(|row| runs(row, |c| (!c.is_whitespace()).then_some(true))).unwrap_or_default();
    let columns =
        || screen.row(at.row).into_iter().flat_map(Row::cells).map(|(col, _, look)| (col as u16, look.width() as u16));
    let ctrl = key.mods.contains(Mods::CTRL);
    Some(match (key.code, key.typed()) {
        (Code::Left, _) | (_, Some('h')) => {
            let covering = columns().find(|(col, width)| col + width == at.col);
            Point { col: covering.map_or(at.col.saturating_sub(1), |(col, _)| col), ..at }
        }
        (Code::Right, _) | (_, Some('l')) => {
            Point { col: at.col + columns().find(|(col, _)| *col == at.col).map_or(1, |(_, width)| width), ..at }
        }
        (Code::Up, _) | (_, Some('k')) => down(-1),
        (Code::Down, _) | (_, Some('j')) => down(1),
        (Code::Char('u'), _) if ctrl => down(-height / 2),
        (Code::Char('d'), _) if ctrl => down(height / 2),
        (Code::Char('b'), _) if ctrl => down(-height),
        (Code::Char('f'), _) if ctrl => down(height),
        (Code::PageUp, _) => down(-height),
        (Code::PageDown, _) => down(height),
        (Code::Home, _) | (_, Some('0')) => Point { col: 0, ..at },
        (_, Some('^')) => Point { col: words.first().map_or(0, |word| word.0), ..at },
        (Code::End, _) | (_, Some('$')) => Point { col: words.last().map_or(0, |word| word.1), ..at },
        (_, Some(key @ ('w' | 'W' | 'b' | 'B' | 'e' | 'E'))) => word_motion(screen, at, key),
        (_, Some('g')) => Point { row: extent.first, col: 0 },
        (_, Some('G')) => Point { col: 0, ..screen.cursor_point() },
        (_, Some('H')) => Point { row: top, col: 0 },
        (_, Some('M')) => Point { row: top + height as u64 / 2, col: 0 },
        (_, Some('L')) => Point { row: (top + height as u64).saturating_sub(1), col: 0 },
        _ => return None,
    })
}

impl App {
    pub(super) fn is_in_copy_mode(&self) -> bool {
        self.copying
            .as_ref()
            .is_some_and(|copying| copying.by_keys && self.place.here().is_some_and(|at| at.spot() == copying.spot))
    }

    pub(super) fn enter_copy_mode(&mut self) {
        let Some((at, screen)) = self.place.here().and_then(|at| Some((at, self.screens.get(&at.pane.terminal)?)))
        else {
            return;
        };
        let lowest = Point { row: (screen.top() + screen.rows.len() as u64).saturating_sub(1), col: 0 };
        let start = screen.cursor_point().min(lowest);
        // A selection that the mouse began goes on with keys.
        let begun = self.copying.take().filter(|copying| copying.spot == at.spot());
        let copying = begun.unwrap_or_else(|| Copying::new(at.spot(), at.pane.terminal, start, true));
        let cursor = self.copying.insert(Copying { by_keys: true, ..copying }).cursor;
        self.move_cursor(cursor);
    }

    pub(super) fn stop_copying(&mut self) {
        let Some(copying) = self.copying.take() else { return };
        if copying.by_keys {
            self.scroll(copying.spot, i64::MAX);
        }
        self.view.refresh(false);
    }

    pub(super) fn scroll(&mut self, spot: Spot, rows: i64) {
        let (Some(at), route) = (self.place.locate(spot).filter(|at| at.node.online), self.route(spot.node)) else {
            return;
        };
        if let Some(screen) = self.screens.get_mut(&at.pane.terminal) {
            self.links.send(route, &ToNode::Scroll(at.pane.terminal, screen.scroll_by(rows)));
        }
    }

    /// Moves the cursor of copy mode, and scrolls to keep it in view. The view stays still while output goes on.
    fn move_cursor(&mut self, to: Point) {
        let Some(copying) = &mut self.copying else { return };
        let Some((screen, status)) =
            self.screens.get_mut(&copying.terminal).and_then(|screen| screen.status.map(|status| (screen, status)))
        else {
            return;
        };
        let last = u64::from(status.size.rows.saturating_sub(1));
        let row = to.row.min(status.extent.screen + last).max(status.extent.first);
        copying.cursor = Point { row, col: to.col.min(status.size.cols.saturating_sub(1)) };
        screen.pinned = Some(screen.top().clamp(row.saturating_sub(last), row));
        let (message, node) = (ToNode::Scroll(copying.terminal, screen.pinned), copying.spot.node);
        self.links.send(self.route(node), &message);
    }

    pub(super) fn copy_mode_key(&mut self, key: &Key) {
        let Some((copying, screen)) = self
            .copying
            .as_mut()
            .and_then(|copying| self.screens.get(&copying.terminal).map(|screen| (copying, screen)))
        else {
            return self.stop_copying();
        };
        let (key, count, ctrl) =
            (key.without_keypad(), std::mem::take(&mut copying.count), key.mods.contains(Mods::CTRL));
        let mut select = |shape| {
            let kept = copying.anchor.map_or(copying.cursor, |(anchor, _)| anchor);
            copying.anchor = Some((kept, shape)).filter(|wanted| copying.anchor != Some(*wanted));
        };
        match (key.code, key.typed()) {
            (Code::Char('v'), _) if ctrl => select(Shape::Block),
            (_, Some('v' | ' ')) => select(Shape::Text),
            (_, Some('V')) => select(Shape::Lines),
            (_, Some(digit @ '0'..='9')) if digit != '0' || count > 0 => {
                copying.count = (count * 10 + (digit as u16 - u16::from(b'0'))).min(5000)
            }
            (Code::Enter, _) | (_, Some('y')) => {
                copying.anchor.get_or_insert((copying.cursor, Shape::Lines));
                self.copy_selection();
                self.stop_copying();
            }
            (Code::Escape, _) if copying.anchor.is_some() => copying.anchor = None,
            (Code::Char('c'), _) if ctrl => self.stop_copying(),
            (Code::Escape, _) | (_, Some('q')) => self.stop_copying(),
            (_, Some(mark @ ('/' | '?'))) => {
                copying.backward = mark == '?';
                self.prompt(if mark == '?' { "search up" } else { "search down" }, String::new(), None);
            }
            (_, Some(again @ ('n' | 'N'))) => self.search(again == 'N'),
            _ => {
                if let Some(to) = (0..count.max(1)).try_fold(copying.cursor, |at, _| motion(screen, at, &key)) {
                    self.move_cursor(to);
                }
            }
        }
    }

    pub(super) fn search_for(&mut self, text: String) {
        self.copying.iter_mut().filter(|_| !text.is_empty()).for_each(|copying| copying.query.clone_from(&text));
        self.search(false);
    }

    fn search(&mut self, reversed: bool) {
        let Some(copying) = self.copying.as_ref().filter(|copying| !copying.query.is_empty()) else { return };
        let (pane_id, text, backward) =
            (copying.spot.pane.to_string(), copying.query.clone(), copying.backward != reversed);
        self.call(copying.spot.node, &PaneSearch { pane_id, text, from: copying.cursor, backward }, Then::Found);
    }

    pub(super) fn found(&mut self, found: Option<(Point, Point)>) {
        self.copying.iter_mut().for_each(|copying| copying.found = found);
        match found {
            Some((start, _)) => self.move_cursor(start),
            None => self.toast("No match", ""),
        }
    }

    pub(super) fn copy_selection(&mut self) {
        if let Some((spot, (from, to, block))) =
            self.copying.as_ref().and_then(|copying| Some((copying.spot, copying.selection()?)))
        {
            self.call(spot.node, &PaneCopy { pane_id: spot.pane.to_string(), from, to, block }, Then::Copy);
        }
    }

    /// By OSC 52, which reaches the user's machine through SSH too.
    pub(super) fn copy_to_clipboard(&mut self, text: &str) {
        tty::write(&format!("\x1b]52;c;{}\x07", data_encoding::BASE64.encode(text.as_bytes())));
        self.tell_copied(text.chars().count());
    }
}
