//! Lays the screen out, draws it, and paints what changed.

mod boxes;
mod graphics;
mod mail;
mod panes;
mod sidebar;
mod status_line;
mod tab_bar;
mod tokens;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use zynk_protocol::attach::{Claim, Watch};
use zynk_protocol::ids::TerminalId;
use zynk_protocol::layout::Rect;
use zynk_protocol::screen::{Cursor, Frame, MouseEncoding, MouseTracking};
use zynk_protocol::text;
use zynk_protocol::topology::{Placement, Tab, Viewport};

pub(super) use status_line::StatusLine;

use super::app::App;
use super::config::ui::{Collapsed, Edge, HostCursor, Ui};
use super::links::{Route, Showing};
use super::mouse::Hit;
use super::outer::canvas::Canvas;
use super::outer::painter::Painter;
use super::outer::tty::{self, Wanted};
use super::place::Spot;

const SPIN: Duration = Duration::from_millis(120);
const COMPACT_SIDEBAR: u16 = 4;

/// A pane that is on the screen.
#[derive(Clone, Copy)]
struct Shown {
    spot: Spot,
    terminal: TerminalId,
    placed: Placement,
}

#[derive(Default)]
struct Regions {
    sidebar: Rect,
    tab_bar: Rect,
    panes: Rect,
    /// Too narrow for a sidebar or for splits.
    narrow: bool,
}

/// What drawing produces.
#[derive(Default)]
struct Sheet {
    canvas: Canvas,
    /// The last one at a cell is on top.
    hits: Vec<(Rect, Hit)>,
    /// Where an overlay takes text.
    cursor: Option<Cursor>,
    /// Counts the spinner's turns, and notes that one was drawn.
    turns: u32,
    spinning: bool,
}

#[derive(Default)]
pub(super) struct View {
    pub(super) sidebar: sidebar::State,
    regions: Regions,
    shown: Vec<Shown>,
    sheet: Sheet,
    painter: Painter,
    hung: graphics::Hung,
    /// The layout must be worked out again, and everything drawn again.
    stale_layout: bool,
    pub(super) stale: bool,
    spin_at: Option<Instant>,
    /// Why the node that is shown cannot be heard.
    trouble: Option<String>,
    title_override: Option<String>,
    title: String,
}

impl View {
    pub(super) fn new(ui: &Ui) -> Self {
        Self { sidebar: sidebar::State::new(ui), ..Self::default() }
    }

    /// `repaint` also forgets what the terminal shows.
    pub(super) fn refresh(&mut self, repaint: bool) {
        (self.stale_layout, self.stale) = (true, true);
        if repaint {
            self.painter.forget();
        }
    }

    pub(super) fn follow_focus(&mut self) {
        self.sidebar.following = true;
        self.refresh(false);
    }

    pub(super) fn set_title(&mut self, title: Option<String>) {
        self.title_override = title;
        self.refresh(false);
    }

    pub(super) fn hit(&self, x: u16, y: u16) -> Option<Hit> {
        self.sheet.hits.iter().rfind(|(area, _)| area.contains(x, y)).map(|(_, hit)| hit.clone())
    }

    pub(super) fn terminal_area(&self, spot: Spot) -> Option<Rect> {
        self.shown.iter().find(|shown| shown.spot == spot).map(|shown| shown.placed.terminal)
    }

    pub(super) fn pane_area(&self) -> Rect {
        self.regions.panes
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.spin_at
    }
}

impl App {
    fn regions(&self) -> Regions {
        let (all, ui, state) = (Rect::of(self.size), &self.config.ui, &self.view.sidebar);
        if self.only.is_some() {
            return Regions { panes: all, narrow: true, ..Regions::default() };
        }
        let narrow = all.width <= ui.mobile_width_threshold;
        let width = match (narrow, state.collapsed, ui.sidebar_collapsed_mode) {
            (true, ..) | (_, true, Collapsed::Hidden) => 0,
            (_, true, Collapsed::Compact) => COMPACT_SIDEBAR,
            _ => state.width.max(ui.sidebar_min_width).min(ui.sidebar_max_width).min(all.width / 2),
        };
        let is_alone = self.place.here().is_none_or(|at| at.workspace.tabs.len() == 1);
        let (rest, bar) =
            (all.inset(width, 0, 0, 0), u16::from(narrow || !(is_alone && ui.hide_tab_bar_when_single_tab)));
        let (tab_bar, panes) = match ui.tab_bar_position {
            Edge::Bottom if !narrow => (rest.inset(0, rest.height - bar, 0, 0), rest.inset(0, 0, 0, bar)),
            _ => (Rect { height: bar, ..rest }, rest.inset(0, bar, 0, 0)),
        };
        Regions { sidebar: Rect { width, ..all }, tab_bar, panes, narrow }
    }

    fn viewport(&self, regions: &Regions) -> Viewport {
        let ui = &self.config.ui;
        let scrollbars = ui.pane_scrollbars && !regions.narrow;
        Viewport {
            area: regions.panes,
            borders: ui.pane_borders,
            outer_borders: ui.pane_outer_borders,
            gaps: ui.pane_gaps,
            scrollbars,
        }
    }

    /// Works out what is where, and tells the nodes. Input needs this to be current, and does not need a paint.
    pub(super) fn lay_out(&mut self) {
        if !std::mem::take(&mut self.view.stale_layout) {
            return;
        }
        let (regions, here) = (self.regions(), self.place.here());
        let shown = here.and_then(|at| Some((at, at.tab()?))).map(|(at, tab)| {
            let is_tiled = tab.layout.panes().contains(&at.pane.id);
            let tab = match regions.narrow {
                true => Tab { zoomed: Some(at.pane.id), floats: Vec::new(), ..tab.clone() },
                // Another client's zoom must not hide the pane that has the focus here.
                false if is_tiled => Tab { zoomed: tab.zoomed.filter(|pane| *pane == at.pane.id), ..tab.clone() },
                false => tab.clone(),
            };
            let show = |placed: Placement| {
                Some(Shown {
                    spot: Spot { node: at.node.id, pane: placed.pane },
                    terminal: at.workspace.pane(placed.pane)?.terminal,
                    placed,
                })
            };
            tab.place(&self.viewport(&regions)).into_iter().filter_map(show).collect()
        });

        let node = here.filter(|at| at.node.online).map(|at| at.node.id);
        (self.view.regions, self.view.shown) = (regions, shown.unwrap_or_default());
        let kept: HashMap<_, _> = self
            .view
            .shown
            .iter()
            .map(|shown| (shown.terminal, self.screens.remove(&shown.terminal).unwrap_or_default()))
            .collect();
        self.screens = kept;
        self.copying.take_if(|copying| !self.screens.contains_key(&copying.terminal));
        match node {
            Some(node) => self.tell_nodes(self.route(node)),
            None => self.links.show(None, &self.showing(Vec::new())),
        }
    }

    fn showing(&self, watches: Vec<Watch>) -> Showing {
        let viewport = Some(self.viewport(&self.regions())).filter(|_| self.only.is_none());
        Showing { watches, viewport, appearance: self.appearance, present: self.present }
    }

    pub(super) fn tell_nodes(&mut self, route: Route) {
        let claim = self.only.map_or(Claim::Share, |(_, claim)| claim);
        let watches = self.view.shown.iter().map(|shown| Watch {
            terminal: shown.terminal,
            size: shown.placed.terminal.size(),
            claim,
        });
        self.links.show(route, &self.showing(watches.collect()));
    }

    /// Where nothing lies above a pane, only its changed rows are drawn, so that an echo costs one row.
    pub(super) fn show_frame(&mut self, frame: Frame) {
        let (is_modal, view) = (self.is_modal(), &mut self.view);
        let (Some(screen), Some(&shown)) =
            (self.screens.get_mut(&frame.terminal), view.shown.iter().find(|shown| shown.terminal == frame.terminal))
        else {
            return;
        };
        let (area, before) = (shown.placed.terminal, screen.status);
        if let Some(copying) = self.copying.as_mut().filter(|copying| copying.terminal == frame.terminal) {
            before.iter().for_each(|before| copying.follow(before, &frame.status));
        }
        let changed = screen.apply(frame);
        view.stale |= screen.predict(|predictor, screen| predictor.frame(screen));
        let is_plain = |status: Option<zynk_protocol::screen::Status>| {
            status.is_some_and(|status| status.size == area.size() && status.extent.top == status.extent.screen)
        };
        let is_covered = is_modal
            || view.trouble.is_some()
            || self.copying.is_some()
            || !self.alerts.toasts.is_empty()
            || view.shown.iter().any(|shown| shown.placed.floating);
        if view.stale || is_covered || !is_plain(before) || !is_plain(screen.status) || self.config.ui.draws_cursor() {
            view.stale = true;
            return;
        }
        changed.into_iter().for_each(|y| view.sheet.canvas.row(area.inset(0, y, 0, 0), &screen.rows[usize::from(y)]));
        if before.map(|status| status.extent) != Some(screen.extent()) {
            panes::draw_scrollbar(&mut view.sheet.canvas, &shown.placed, screen, &self.theme);
        }
    }

    pub(super) fn paint(&mut self, now: Instant) {
        if self.view.spin_at.take_if(|due| *due <= now).is_some() {
            (self.view.sheet.turns, self.view.stale) = (self.view.sheet.turns.wrapping_add(1), true);
        }
        let route = self.place.here().and_then(|at| self.route(at.node.id));
        let trouble = self.links.trouble(route, now).filter(|_| self.links.is_distant(route));
        if self.view.trouble.as_deref() != trouble {
            (self.view.trouble, self.view.stale) = (trouble.map(str::to_owned), true);
        }
        self.lay_out();
        let mut out = String::new();
        if std::mem::take(&mut self.view.stale) {
            self.draw();
            self.view.spin_at = self.view.sheet.spinning.then(|| self.view.spin_at.unwrap_or(now + SPIN));
            self.set_window_title(&mut out);
        }
        let cursor =
            self.view.sheet.cursor.or_else(|| self.pane_cursor().filter(|_| !self.is_modal())).unwrap_or_default();
        let cursor =
            Cursor { visible: cursor.visible && (self.is_modal() || !self.config.ui.draws_cursor()), ..cursor };
        let cleared = self.view.painter.paint(&mut self.view.sheet.canvas, cursor, &mut out);
        self.paint_pictures(cleared, &mut out);
        self.tty.set(self.wanted_modes(), &mut out);
        tty::write(&out);
    }

    fn draw(&mut self) {
        let (mut sheet, mut sidebar) = (std::mem::take(&mut self.view.sheet), std::mem::take(&mut self.view.sidebar));
        sheet.canvas.reset(self.size);
        (sheet.hits, sheet.cursor, sheet.spinning) = Default::default();
        self.draw_panes(&mut sheet);
        self.draw_tab_bar(&mut sheet);
        self.draw_sidebar(&mut sheet, &mut sidebar);
        self.draw_mail(&mut sheet);
        self.draw_toasts(&mut sheet);
        self.draw_overlay(&mut sheet);
        (self.view.sheet, self.view.sidebar) = (sheet, sidebar);
    }

    fn wanted_modes(&self) -> Wanted {
        let modes = self
            .place
            .here()
            .and_then(|at| self.screens.get(&at.pane.terminal))
            .map(|screen| screen.modes())
            .unwrap_or_default();
        Wanted {
            mouse: self.config.ui.mouse_capture || modes.mouse != MouseTracking::Off,
            motion: self.overlay.is_some() || modes.mouse == MouseTracking::Motion,
            pixels: self.reports_pixels
                && modes.mouse != MouseTracking::Off
                && modes.mouse_encoding == MouseEncoding::SgrPixels,
            kitty_flags: modes.kitty_flags,
        }
    }

    fn set_window_title(&mut self, out: &mut String) {
        let Some(at) = self.place.here() else { return };
        let value = |name: &str| match name {
            "hostname" => Some(at.node.name.clone()),
            "workspace" => Some(at.workspace.label.clone()),
            "tab" => at.tab().map(|tab| at.workspace.tab_label(tab)),
            "pane" => Some(at.title().to_owned()),
            "terminal_title" => Some(at.pane.facts.title.clone().unwrap_or_default()),
            _ => None,
        };
        let title = text::line(
            &self.view.title_override.clone().unwrap_or_else(|| fill_in(&self.config.ui.window_title, value)),
            256,
        );
        if !title.is_empty() && title != self.view.title {
            out.extend(["\x1b]2;", &title, "\x07"]);
            self.view.title = title;
        }
    }
}

impl Ui {
    fn draws_cursor(&self) -> bool {
        static UNDER_WSL: std::sync::LazyLock<bool> =
            std::sync::LazyLock::new(|| std::env::var_os("WSL_DISTRO_NAME").is_some());
        self.host_cursor == HostCursor::Drawn || self.host_cursor == HostCursor::Auto && *UNDER_WSL
    }
}

/// Replaces each `{name}` that has a value. Doubled braces are plain ones.
fn fill_in(template: &str, value: impl Fn(&str) -> Option<String>) -> String {
    let (mut out, mut rest) = (String::new(), template);
    while let Some(first) = rest.chars().next() {
        let field = rest
            .strip_prefix('{')
            .and_then(|inner| inner.split_once('}'))
            .and_then(|(name, after)| Some((value(name)?, after)));
        let doubled = rest.starts_with("{{") || rest.starts_with("}}");
        let (text, after) = field.unwrap_or_else(|| (first.into(), &rest[first.len_utf8() + usize::from(doubled)..]));
        out.push_str(&text);
        rest = after;
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_takes_known_fields_once_and_leaves_the_rest() {
        assert_eq!(fill_in("{{a}} {a}: {b} {", |name| (name == "a").then(|| "{a}".to_owned())), "{a} {a}: {b} {");
    }
}
