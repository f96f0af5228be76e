//! The tab bar. On a narrow screen it also stands in for the sidebar.

use zynk_protocol::layout::Rect;
use zynk_protocol::screen::Style;
use zynk_protocol::topology::AgentStatus;

use super::Sheet;
use crate::tui::app::{App, Mode};
use crate::tui::config::keys::Action;
use crate::tui::config::theme::{bold, on};
use crate::tui::config::ui::AgentSort;
use crate::tui::mouse::Hit;
use crate::tui::outer::canvas::{shortened, width};
use crate::tui::place::Located;

struct Button {
    parts: Vec<(String, Style)>,
    hit: Option<Hit>,
}

impl Button {
    fn new(text: String, style: Style, hit: Option<Hit>) -> Self {
        Self { parts: vec![(text, style)], hit }
    }

    fn width(&self) -> u16 {
        self.parts.iter().map(|(text, _)| width(text)).fold(0, u16::saturating_add)
    }
}

fn total(buttons: &[Button]) -> u16 {
    buttons.iter().map(Button::width).fold(0, u16::saturating_add)
}

fn draw(sheet: &mut Sheet, area: Rect, buttons: Vec<Button>) -> Rect {
    buttons.into_iter().fold(area, |area, button| {
        let rest = button.parts.iter().fold(area, |rest, (text, style)| sheet.canvas.text(rest, text, *style));
        sheet.hits.extend(button.hit.map(|hit| (area.inset(0, 0, rest.width, 0), hit)));
        rest
    })
}

impl App {
    pub(super) fn draw_tab_bar(&self, sheet: &mut Sheet) {
        let (mut area, theme) = (self.view.regions.tab_bar, &self.theme);
        sheet.canvas.fill(area, on(theme.text, theme.surface_dim));
        let Some(at) = self.place.here() else { return };
        let mut right = Vec::new();
        if self.view.regions.narrow {
            let label = format!(
                " ≡ {} ",
                shortened(&format!("{}{}", at.workspace.label, self.suffix(at.node)), area.width / 3)
            );
            area = draw(
                sheet,
                area,
                vec![Button::new(label, bold(on(theme.text, theme.surface0)), Some(Hit::Act(Action::Goto)))],
            );
            right = self.narrow_entries(sheet, at);
        } else if let Some(entries) =
            Some(self.status_line.text(&self.config.ui, at)).filter(|entries| !entries.is_empty())
        {
            right.push(Button::new(
                format!(" {} ", shortened(&entries, area.width / 2)),
                on(theme.subtext0, theme.surface_dim),
                None,
            ));
        }
        if let Some((name, keys)) = self.mode_label() {
            // With no tab bar, the mode shows over the panes.
            area = if area.height == 0 && self.only.is_none() {
                Rect { height: 1, ..self.view.regions.panes }
            } else {
                area
            };
            let keys = Button::new(format!(" {keys} "), on(theme.overlay1, theme.surface_dim), None);
            right.splice(..0, [keys].into_iter().filter(|keys| keys.width() < area.width / 2));
            right.push(Button::new(
                format!(" {name} "),
                Style {
                    bg: if theme.panel_bg == Default::default() { theme.panel_bg } else { theme.mauve },
                    ..theme.chosen()
                },
                None,
            ));
        }
        let taken = total(&right).min(area.width);
        draw(sheet, area.inset(area.width - taken, 0, 0, 0), right);
        if self.view.regions.tab_bar.height > 0 {
            self.draw_tabs(sheet, area.inset(0, 0, taken, 0), at);
        }
    }

    fn mode_label(&self) -> Option<(&'static str, &'static str)> {
        match self.mode {
            Mode::Prefix => Some(("PREFIX", "")),
            Mode::Resize => Some(("RESIZE", "h j k l move · esc done")),
            Mode::Typing => self.is_in_copy_mode().then_some(("COPY", "v select · y copy · / search · q quit")),
        }
    }

    /// How many agents wait for the user, and which of the tab's panes shows.
    fn narrow_entries(&self, sheet: &mut Sheet, at: Located) -> Vec<Button> {
        let (agents, bg) = (self.place.agents(AgentSort::Spaces), self.theme.surface_dim);
        let mut entries = Vec::new();
        for status in [AgentStatus::Blocked, AgentStatus::Done] {
            let count = agents.iter().filter(|agent| agent.status() == status).count();
            let icon = self.icon(sheet, status, bg);
            entries.extend(
                (count > 0).then(|| {
                    Button::new(format!("{}{count} ", icon.text), icon.style, Some(Hit::Act(Action::Attention)))
                }),
            );
        }
        let panes = at.tab().map(|tab| tab.panes()).unwrap_or_default();
        let place = panes.iter().position(|pane| *pane == at.pane.id).filter(|_| panes.len() > 1);
        let counter = |place: usize| {
            Button::new(
                format!(" {}/{} ", place + 1, panes.len()),
                on(self.theme.subtext0, self.theme.surface0),
                Some(Hit::Act(Action::CycleNext)),
            )
        };
        entries.extend(place.map(counter));
        entries
    }

    fn draw_tabs(&self, sheet: &mut Sheet, area: Rect, at: Located) {
        let (theme, quiet) = (&self.theme, on(self.theme.subtext0, self.theme.surface_dim));
        let mut tabs = Vec::new();
        for (tab, number) in at.workspace.tabs.iter().zip(1..) {
            let (active, status) = (tab.id == at.pane.tab, at.workspace.status(Some(tab.id)));
            let label = tab.label.as_ref().map(|label| format!(" {}", shortened(label, 20))).unwrap_or_default();
            let text = format!(" {number}{label}{} ", if tab.zoomed.is_some() { " [z]" } else { "" });
            let mut button =
                Button::new(text, if active { theme.chosen() } else { quiet }, Some(Hit::Tab(at.node.id, tab.id)));
            if !active && status > AgentStatus::Idle {
                let icon = self.icon(sheet, status, quiet.bg);
                button.parts.push((format!("{} ", icon.text), icon.style));
            }
            tabs.push(button);
        }
        // The active tab stays in view, with room for the marks on both sides.
        let (active, room) = (at.workspace.tab_number(at.pane.tab) - 1, area.width.saturating_sub(6));
        let first = (0..active).find(|&first| total(&tabs[first..=active]) <= room).unwrap_or(active);
        let end = (active + 1..=tabs.len()).rfind(|&end| total(&tabs[first..end]) <= room).unwrap_or(active + 1);
        let mark =
            |text: &str, action| Button::new(text.to_owned(), on(theme.overlay1, quiet.bg), Some(Hit::Act(action)));
        let last = if end < tabs.len() { mark(" › ", Action::NextTab) } else { mark(" + ", Action::NewTab) };
        let buttons = (first > 0)
            .then(|| mark(" ‹ ", Action::PreviousTab))
            .into_iter()
            .chain(tabs.drain(first..end))
            .chain([last]);
        draw(sheet, area, buttons.collect());
    }
}
