//! What lies above the panes: toasts, and the overlay.

use std::collections::HashMap;

use unicode_segmentation::UnicodeSegmentation;
use zynk_protocol::attach::Position;
use zynk_protocol::layout::Rect;
use zynk_protocol::screen::{Cursor, Style};

use super::Sheet;
use super::tokens::{Line, Piece};
use crate::tui::alerts::Tone;
use crate::tui::app::App;
use crate::tui::config::keys::Action;
use crate::tui::config::theme::{bold, highlight, on};
use crate::tui::field::Field;
use crate::tui::mouse::Hit;
use crate::tui::outer::canvas::{Canvas, shortened, width};
use crate::tui::overlay::Purpose;

const TOAST_WIDTH: u16 = 52;

/// An empty box with a line around it.
pub(super) fn frame(canvas: &mut Canvas, area: Rect, style: Style) {
    let inside = usize::from(area.width.saturating_sub(2));
    for y in 0..area.height {
        let (left, middle, right) = match y {
            0 => ('╭', "─", '╮'),
            y if y + 1 == area.height => ('╰', "─", '╯'),
            _ => ('│', " ", '│'),
        };
        canvas.text(area.inset(0, y, 0, 0), &format!("{left}{}{right}", middle.repeat(inside)), style);
    }
}

/// Breaks text at line feeds and spaces, and within a word that no line could hold.
pub(super) fn wrap(text: &str, most: u16) -> impl Iterator<Item = &str> {
    text.lines().flat_map(move |paragraph| {
        let mut rest = Some(paragraph);
        std::iter::from_fn(move || {
            let (text, mut used) = (rest?, 0);
            let over = text.grapheme_indices(true).find(|(at, cluster)| {
                used += width(cluster);
                used > most && *at > 0
            });
            let cut = over.map(|(at, cluster)| {
                text[..at + cluster.len()].rfind(' ').filter(|space| *space > 0).map_or(at, |space| space + 1)
            });
            rest = cut.map(|cut| &text[cut..]).filter(|rest| !rest.is_empty());
            Some(&text[..cut.unwrap_or(text.len())])
        })
    })
}

impl App {
    pub(super) fn draw_toasts(&self, sheet: &mut Sheet) {
        let (theme, room, mut used) =
            (&self.theme, self.view.regions.panes.inset(1, 0, 1, 0), HashMap::<Position, u16>::new());
        for toast in self.alerts.toasts.iter().rev() {
            let most = TOAST_WIDTH.min(room.width.saturating_sub(4));
            let styled = |text, style| wrap(text, most).take(6).map(move |line| (line.trim_end(), style));
            let lines: Vec<_> = styled(&toast.title, bold(on(theme.text, theme.panel_bg)))
                .chain(styled(&toast.body, on(theme.subtext0, theme.panel_bg)))
                .collect();
            let mut area =
                room.centered(lines.iter().map(|(line, _)| width(line)).max().unwrap_or(0) + 4, lines.len() as u16 + 2);
            let stacked = used.entry(toast.position).or_default();
            area.x = match toast.position {
                Position::TopLeft | Position::BottomLeft => room.x,
                Position::TopCenter | Position::BottomCenter => area.x,
                Position::TopRight | Position::BottomRight => room.right() - area.width,
            };
            area.y = if toast.position < Position::BottomLeft {
                room.y + *stacked
            } else {
                room.bottom().saturating_sub(*stacked + area.height)
            };
            *stacked += area.height;
            let color = if matches!(toast.tone, Tone::Warning | Tone::Config) { theme.peach } else { theme.accent };
            frame(&mut sheet.canvas, area, on(color, theme.panel_bg));
            for (y, (line, style)) in (1..).zip(lines) {
                sheet.canvas.text(area.inset(2, y, 2, 1), line, style);
            }
            sheet.hits.push((area, toast.mail.map_or(Hit::Toast(toast.target), |_| Hit::Act(Action::Messages))));
        }
    }

    /// One row, on which the cursor stays in view.
    pub(super) fn draw_field(&self, sheet: &mut Sheet, area: Rect, label: &str, field: &Field) {
        let (theme, (before, after)) = (&self.theme, field.text.split_at(field.cursor));
        let line = sheet.canvas.text(
            area,
            &format!("{} ", shortened(label, area.width / 2)),
            on(theme.accent, theme.panel_bg),
        );
        let (mut used, style) = (0, on(theme.text, theme.panel_bg));
        let fitting = before.grapheme_indices(true).rev().take_while(|(_, cluster)| {
            used += width(cluster).max(1);
            used < line.width
        });
        let shown = |text: &str| text[..text.floor_char_boundary(4096)].replace('\n', "↵");
        let end = sheet.canvas.text(line, &shown(&before[fitting.last().map_or(before.len(), |(at, _)| at)..]), style);
        sheet.canvas.text(end, &shown(after), style);
        sheet.cursor = Some(Cursor { col: end.x, row: end.y, visible: true, shape: 6 });
    }

    pub(super) fn draw_overlay(&self, sheet: &mut Sheet) {
        let (Some(overlay), theme, all) = (&self.overlay, &self.theme, Rect::of(self.size)) else { return };
        let (items, bg, field) = (overlay.shown(), theme.panel_bg, u16::from(overlay.takes_text()));
        // The box keeps the size of the whole list, so that it does not jump while typing narrows it.
        let widest = overlay
            .items
            .iter()
            .map(|item| width(&item.label).saturating_add(width(&item.detail)).saturating_add(5))
            .max()
            .unwrap_or(0);
        let inside =
            widest.max(width(&overlay.title).saturating_add(2)).clamp(if overlay.takes_text() { 44 } else { 20 }, 76);
        let (size, rows) = (inside + 4, overlay.items.len().min(22) as u16 + field + 2);
        let mut area = all.centered(size, rows.min(all.height.saturating_sub(2).max(3)));
        if let Purpose::Menu(x, y) = overlay.purpose {
            (area.x, area.y) = (x.min(all.width - area.width), y.min(all.height - area.height));
        }
        frame(&mut sheet.canvas, area, on(theme.accent, bg));
        sheet.hits.push((area, Hit::Overlay(None)));
        if !overlay.title.is_empty() {
            sheet.canvas.text(
                area.inset(2, 0, 2, 0),
                &format!(" {} ", shortened(&overlay.title, area.width.saturating_sub(6))),
                bold(on(theme.accent, bg)),
            );
        }
        if overlay.takes_text() {
            self.draw_field(sheet, area.inset(2, 1, 2, 1), "›", &overlay.field);
        }
        let list = area.inset(1, 1 + field, 1, 1);
        let first = (overlay.selected + 1).saturating_sub(list.height.into());
        for (y, (index, item)) in (0..list.height).zip(items.iter().enumerate().skip(first)) {
            let mut left: Vec<_> = item
                .status
                .iter()
                .flat_map(|status| [self.icon(sheet, *status, bg), Piece::fixed(" ", on(bg, bg))])
                .collect();
            left.push(Piece::flexible(&item.label, on(theme.text, bg)));
            let row = Rect { height: 1, ..list.inset(0, y, 0, 0) };
            Line { left, right: vec![Piece::flexible(&item.detail, on(theme.overlay1, bg))] }
                .draw(&mut sheet.canvas, row.inset(1, 0, 1, 0));
            if index == overlay.selected {
                sheet.canvas.restyle(row, |style| highlight(style, theme.active_row_bg));
            }
            sheet.hits.push((row, Hit::Overlay(Some(index))));
        }
        let footer = match overlay.purpose {
            Purpose::Settings => " ← → change and save ".to_owned(),
            _ if items.len() > list.height.into() => format!(" {}/{} ", overlay.selected + 1, items.len()),
            _ => return,
        };
        sheet.canvas.text(
            area.inset(area.width.saturating_sub(width(&footer) + 2), area.height.saturating_sub(1), 1, 0),
            &footer,
            on(theme.overlay1, bg),
        );
    }
}
