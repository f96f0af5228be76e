//! Draws the panes of a tab: their terminals, borders, scrollbars and selections.

use std::collections::BTreeMap;

use zynk_protocol::layout::{Axis, Rect};
use zynk_protocol::screen::{Attrs, Color, Cursor, Point, Style};
use zynk_protocol::topology::Placement;

use super::{Sheet, Shown, boxes};
use crate::tui::app::App;
use crate::tui::config::theme::{Theme, bold, highlight, on};
use crate::tui::mouse::Hit;
use crate::tui::outer::canvas::{Canvas, shortened, width};
use crate::tui::screen::Screen;

/// By the sides that a line leaves to: left 1, right 2, up 4, down 8.
const LINES: [&str; 16] = [" ", "─", "─", "─", "│", "╯", "╰", "┴", "│", "╮", "╭", "┬", "│", "┤", "├", "┼"];

fn cell(x: u16, y: u16) -> Rect {
    Rect { x, y, width: 1, height: 1 }
}

/// The cells just outside a rectangle, each with the sides that the line through it leaves to.
fn ring(inner: Rect) -> impl Iterator<Item = ((i32, i32), usize)> {
    let (left, top, right, bottom) =
        (i32::from(inner.x) - 1, i32::from(inner.y) - 1, i32::from(inner.right()), i32::from(inner.bottom()));
    let across = (left..=right)
        .flat_map(move |x| [top, bottom].map(|y| ((x, y), usize::from(x > left) | usize::from(x < right) << 1)));
    across.chain(
        (top..=bottom).flat_map(move |y| {
            [left, right].map(|x| ((x, y), usize::from(y > top) << 2 | usize::from(y < bottom) << 3))
        }),
    )
}

pub(super) fn draw_scrollbar(canvas: &mut Canvas, placed: &Placement, screen: &Screen, theme: &Theme) {
    let (bar, extent) = (placed.inner.inset(placed.terminal.width, 0, 0, 0), screen.extent());
    let (height, history) = (u64::from(bar.height), extent.screen.saturating_sub(extent.first));
    canvas.fill(bar, Style::default());
    if history == 0 || height == 0 {
        return;
    }
    let length = (height * height / (height + history)).max(1);
    let start = (height - length) * extent.top.saturating_sub(extent.first).min(history) / history;
    let color = if extent.top < extent.screen { theme.accent } else { theme.surface1 };
    for y in start..start + length {
        canvas.text(bar.inset(0, y as u16, 0, 0), "▐", on(color, Color::Default));
    }
}

impl App {
    fn is_focused(&self, shown: &Shown) -> bool {
        self.place.here().is_some_and(|at| at.spot() == shown.spot)
    }

    fn border_style(&self, focused: bool) -> Style {
        match (focused, self.theme.has_color()) {
            (true, true) => on(self.theme.accent, Color::Default),
            (true, false) => bold(Style::default()),
            (false, true) => on(self.theme.overlay0, Color::Default),
            (false, false) => Style { attrs: Attrs::DIM, ..Style::default() },
        }
    }

    pub(super) fn draw_panes(&self, sheet: &mut Sheet) {
        let (floating, tiled): (Vec<&Shown>, Vec<_>) = self.view.shown.iter().partition(|shown| shown.placed.floating);
        if tiled.len() > 1 {
            self.draw_borders(sheet, &tiled);
        }
        tiled.iter().for_each(|shown| self.draw_pane(sheet, shown));
        for shown in floating {
            let (outer, spot) = (shown.placed.outer, shown.spot);
            boxes::frame(&mut sheet.canvas, outer, self.border_style(self.is_focused(shown)));
            sheet.hits.extend(
                [(outer, false), (Rect { height: 1, ..outer }, true)]
                    .map(|(area, moves)| (area, Hit::Float { spot, outer, moves })),
            );
            self.draw_pane(sheet, shown);
        }
        let (area, Some(at)) = (self.view.regions.panes, self.place.here()) else { return };

        if !at.node.online || self.view.trouble.is_some() {
            sheet.canvas.restyle(area, |style| {
                *style = Style { fg: self.theme.overlay0, attrs: Attrs::DIM, ..Style::default() }
            });
            let words = format!(" {} cannot be reached. Its panes return when it does. ", at.node.name);
            sheet.canvas.text(area.centered(width(&words), 1), &words, bold(on(self.theme.peach, self.theme.surface0)));
            let cause = self
                .view
                .trouble
                .as_ref()
                .map(|cause| shortened(&format!(" {cause} "), area.width))
                .unwrap_or_default();
            sheet.canvas.text(
                area.inset(0, 2, 0, 0).centered(width(&cause), 1),
                &cause,
                on(self.theme.subtext0, self.theme.surface0),
            );
        }
        if let Some(cursor) = self.pane_cursor().filter(|cursor| cursor.visible && self.config.ui.draws_cursor()) {
            sheet.canvas.restyle(cell(cursor.col, cursor.row), |style| style.attrs ^= Attrs::INVERSE);
        }
    }

    fn draw_borders(&self, sheet: &mut Sheet, tiled: &[&Shown]) {
        let area = self.view.regions.panes;
        let mut lines = BTreeMap::<_, (usize, bool)>::new();
        for shown in tiled {
            sheet.hits.push((shown.placed.outer, Hit::Border(shown.spot)));
            let focused = self.is_focused(shown);
            for (place, sides) in ring(shown.placed.inner).filter(|_| self.config.ui.pane_borders) {
                let line = lines.entry(place).or_default();
                *line = (line.0 | sides, line.1 || focused);
            }
        }
        for ((x, y), (sides, focused)) in lines {
            if let (Ok(x), Ok(y)) = (x.try_into(), y.try_into())
                && area.contains(x, y)
            {
                sheet.canvas.text(cell(x, y), LINES[sides], self.border_style(focused));
            }
        }
        for divider in
            self.place.here().and_then(|at| at.tab()).map(|tab| tab.layout.tile(area).dividers).unwrap_or_default()
        {
            let line = match divider.axis {
                Axis::Right => Rect { x: divider.at.saturating_sub(1), width: 2, ..divider.area },
                Axis::Down => Rect { y: divider.at.saturating_sub(1), height: 2, ..divider.area },
            };
            sheet.hits.push((line, Hit::Divider(divider)));
        }
    }

    fn draw_pane(&self, sheet: &mut Sheet, shown: &Shown) {
        let (Shown { spot, terminal, placed }, theme) = (*shown, &self.theme);
        let (Some(screen), Some(at), area) = (self.screens.get(&terminal), self.place.locate(spot), placed.terminal)
        else {
            return;
        };
        screen.draw(&mut sheet.canvas, area);
        draw_scrollbar(&mut sheet.canvas, &placed, screen, theme);
        sheet.hits.extend([(placed.inner, Hit::Scrollbar(spot, placed.inner)), (area, Hit::Terminal(spot, area))]);

        let of_agent =
            Some(at.title()).filter(|_| at.pane.is_participant() && self.config.ui.show_agent_labels_on_pane_borders);
        let has_top_line =
            placed.inner.y > self.view.regions.panes.y && (placed.floating || self.config.ui.pane_borders);
        if let Some(label) = at.pane.label.as_deref().or(at.pane.name.as_deref()).or(of_agent).filter(|_| has_top_line)
        {
            let line = Rect { y: placed.inner.y - 1, ..placed.inner }.inset(1, 0, 1, 0);
            let style =
                if self.is_focused(shown) { bold(self.border_style(true)) } else { on(theme.overlay1, Color::Default) };
            sheet.canvas.text(line, &format!(" {} ", shortened(label, line.width.saturating_sub(2))), style);
        }

        let copying = self.copying.as_ref().filter(|copying| copying.terminal == terminal);
        if let Some((from, to)) = copying.and_then(|copying| copying.found) {
            mark(&mut sheet.canvas, screen, area, (from, to, false), |style| {
                *style = Style { fg: theme.yellow, attrs: Attrs::INVERSE, ..Style::default() }
            });
        }
        if let Some(selection) = copying.and_then(|copying| copying.selection()) {
            mark(&mut sheet.canvas, screen, area, selection, |style| {
                style.fg = theme.text;
                highlight(style, theme.selection_bg);
            });
        }
        if let Some(code) = at.pane.facts.exit.filter(|_| at.pane.stays) {
            let words = format!(" exited{} · enter closes ", code.map(|code| format!(" {code}")).unwrap_or_default());
            let corner = area.inset(area.width.saturating_sub(width(&words)), area.height.saturating_sub(1), 0, 0);
            sheet.canvas.text(
                corner,
                &words,
                on(if code == Some(0) { theme.green } else { theme.red }, theme.surface0),
            );
        }
        let extent = screen.extent();
        if extent.top < extent.screen {
            let position = format!(" ↑ {}/{} ", extent.screen - extent.top, extent.screen.saturating_sub(extent.first));
            sheet.canvas.text(
                area.inset(area.width.saturating_sub(width(&position)), 0, 0, 0),
                &position,
                theme.chosen(),
            );
        }
    }

    pub(super) fn pane_cursor(&self) -> Option<Cursor> {
        let at = self.place.here().filter(|at| at.node.online)?;
        let (screen, area) = (self.screens.get(&at.pane.terminal)?, self.view.terminal_area(at.spot())?);
        if let Some(copying) = self.copying.as_ref().filter(|_| self.is_in_copy_mode()) {
            return screen.place(copying.cursor, area).map(|(col, row)| Cursor { col, row, visible: true, shape: 2 });
        }
        let (cursor, ime) = (screen.cursor(area)?, &self.config.node.experimental);
        let above = self.view.shown.iter().skip_while(|shown| shown.spot != at.spot()).skip(1);
        let is_listed = ime.cjk_ime_agents.is_empty()
            || at.pane.facts.agent.as_ref().is_some_and(|kind| ime.cjk_ime_agents.contains(kind));
        Some(match () {
            () if above.into_iter().any(|shown| shown.placed.outer.contains(cursor.col, cursor.row)) => {
                Cursor { visible: false, ..cursor }
            }
            // An input method places its candidates by the cursor, which some agents hide.
            () if !cursor.visible && ime.reveal_hidden_cursor_for_cjk_ime && is_listed => {
                Cursor { visible: true, shape: ime.cjk_ime_cursor_shape as u8 + 1, ..cursor }
            }
            () => cursor,
        })
    }
}

fn mark(
    canvas: &mut Canvas,
    screen: &Screen,
    area: Rect,
    (from, to, block): (Point, Point, bool),
    change: impl Fn(&mut Style),
) {
    for (y, row) in (0..area.height).zip(screen.top_in(area)..).filter(|(_, row)| (from.row..=to.row).contains(row)) {
        let left = if block || row == from.row { from.col } else { 0 };
        let right = if block || row == to.row { area.width.saturating_sub(to.col.saturating_add(1)) } else { 0 };
        canvas.restyle(Rect { height: 1, ..area.inset(left, y, right, 0) }, &change);
    }
}
