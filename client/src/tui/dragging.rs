//! What a held button does: it selects text, scrolls, moves borders and floating panes, and reorders tabs.

use std::time::{Duration, Instant};

use zynk_protocol::calls::pane::PanePlace;
use zynk_protocol::calls::workspace::{SetSplitRatio, TabMove, WorkspaceMove};
use zynk_protocol::input::{Mods, Mouse};
use zynk_protocol::layout::{Axis, Rect};
use zynk_protocol::screen::Point;
use zynk_protocol::topology::Length;

use super::app::App;
use super::copying::{Copying, Shape, word_at};
use super::links::Then;
use super::mouse::Hit;
use super::place::Spot;

const DOUBLE_CLICK: Duration = Duration::from_millis(400);
/// How often a selection that is held beyond a pane's edge scrolls it.
const AUTO_SCROLL: Duration = Duration::from_millis(40);

pub(super) struct Drag {
    pub(super) hit: Hit,
    pub(super) start: Mouse,
    pub(super) latest: Mouse,
    /// The pane's program has the mouse.
    pub(super) passing: bool,
    pub(super) scroll_at: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Pointer {
    pub(super) drag: Option<Drag>,
    /// When and where the last click was, and how many there were in a row.
    clicks: Option<(Instant, (u16, u16), u8)>,
}

impl Pointer {
    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.drag.as_ref()?.scroll_at
    }
}

impl App {
    pub(super) fn point_at(&self, spot: Spot, area: Rect, mouse: Mouse) -> Option<Point> {
        let row = mouse.row.saturating_sub(area.y).min(area.height.saturating_sub(1));
        Some(Point {
            row: self.screen_of(spot)?.top_in(area) + u64::from(row),
            col: mouse.col.saturating_sub(area.x).min(area.width.saturating_sub(1)),
        })
    }

    pub(super) fn begin_selection(&mut self, spot: Spot, area: Rect, mouse: Mouse) -> Option<()> {
        let (point, cell) = (self.point_at(spot, area, mouse)?, (mouse.col, mouse.row));
        let earlier = self.pointer.clicks.filter(|(at, place, _)| at.elapsed() < DOUBLE_CLICK && *place == cell);
        let clicks = earlier.map_or(1, |(.., clicks)| clicks % 3 + 1);
        self.pointer.clicks = Some((Instant::now(), cell, clicks));
        let mut copying = Copying::new(spot, self.place.locate(spot)?.pane.terminal, point, self.is_in_copy_mode());
        match self.screen_of(spot)?.row(point.row).and_then(|row| word_at(row, point.col)) {
            Some((start, end)) if clicks == 2 => {
                (copying.anchor, copying.cursor.col) = (Some((Point { col: start, ..point }, Shape::Text)), end)
            }
            _ if clicks == 3 => copying.anchor = Some((point, Shape::Lines)),
            _ => {}
        }
        self.copying = Some(copying);
        Some(())
    }

    pub(super) fn continue_drag(&mut self, now: Instant) {
        if let Some(drag) = self.pointer.drag.take_if(|drag| drag.scroll_at.is_some_and(|due| due <= now)) {
            self.drag(drag);
        }
    }

    pub(super) fn drag(&mut self, mut drag: Drag) {
        let (mouse, here) = (drag.latest, self.place.here().map(|at| (at.node.id, at.pane.tab)));
        match (&drag.hit, here) {
            (&Hit::Terminal(spot, area), _) if drag.passing => self.pass_mouse(spot, area, mouse),
            (&Hit::Terminal(spot, area), _) => {
                let beyond = i64::from(mouse.row >= area.bottom()) - i64::from(mouse.row < area.y);
                if beyond == 0 || drag.scroll_at.is_none_or(|due| due <= Instant::now()) {
                    drag.scroll_at = (beyond != 0).then(|| Instant::now() + AUTO_SCROLL);
                    drag.scroll_at.inspect(|_| self.scroll(spot, beyond));
                }
                if let (Some(point), Some(copying)) = (self.point_at(spot, area, mouse), &mut self.copying) {
                    let shape = if drag.start.mods.contains(Mods::ALT) { Shape::Block } else { Shape::Text };
                    copying.anchor = copying.anchor.or((point != copying.cursor).then_some((copying.cursor, shape)));
                    copying.cursor = point;
                }
            }
            (&Hit::Scrollbar(spot, area), _) => {
                let (extent, top) =
                    self.screen_of(spot).map(|screen| (screen.extent(), screen.top())).unwrap_or_default();
                let last = u64::from(area.height.max(2) - 1);
                let wanted = extent.first
                    + (extent.screen - extent.first) * u64::from(mouse.row.saturating_sub(area.y)).min(last) / last;
                self.scroll(spot, wanted as i64 - top as i64);
            }
            (Hit::Divider(divider), Some((node, tab))) => {
                let along = |mouse: Mouse| f32::from(if divider.axis == Axis::Right { mouse.col } else { mouse.row });
                let (start, end) = divider.area.span(divider.axis);
                let ratio = (f32::from(divider.at - start) + along(mouse) - along(drag.start))
                    / f32::from((end - start).max(1));
                self.call(
                    node,
                    &SetSplitRatio { tab_id: Some(tab.to_string()), pane_id: None, path: divider.path.clone(), ratio },
                    Then::Nothing,
                );
            }
            (&Hit::Float { spot, outer, moves }, _) => {
                let shift = |value: u16, from: u16, to: u16| (value + to).saturating_sub(from);
                let (across, down) =
                    (|value| shift(value, drag.start.col, mouse.col), |value| shift(value, drag.start.row, mouse.row));
                let wanted = match moves {
                    true => Rect { x: across(outer.x), y: down(outer.y), ..outer },
                    false => Rect { width: across(outer.width), height: down(outer.height), ..outer },
                };
                let middle = self.view.pane_area().centered(wanted.width, wanted.height);
                let offset = (wanted.x.wrapping_sub(middle.x) as i16, wanted.y.wrapping_sub(middle.y) as i16);
                let place = PanePlace {
                    pane_id: spot.pane.to_string(),
                    width: Length::Cells(wanted.width),
                    height: Length::Cells(wanted.height),
                    offset,
                };
                self.call(spot.node, &place, Then::Nothing);
            }
            (Hit::SidebarEdge, _) => self.view.sidebar.width = mouse.col + 1,
            _ => {}
        }
        self.view.refresh(false);
        self.pointer.drag = Some(drag);
    }

    pub(super) fn release(&mut self, drag: &Drag, over: Option<Hit>, mouse: Mouse) {
        // What is dropped on a later item goes behind it.
        let insert_index = |from: usize, to: usize| to + usize::from(to > from);
        match (&drag.hit, over) {
            (&Hit::Terminal(spot, area), _) if drag.passing => {
                self.pass_mouse(spot, area, Mouse { button: drag.start.button, ..mouse })
            }
            (Hit::Terminal(..), _) if self.config.ui.copy_on_select => self.copy_selection(),
            (&Hit::Tab(node, tab), Some(Hit::Tab(_, other))) if tab != other => {
                let Some(workspace) = self.place.node(node).and_then(|node| node.topology.workspace(tab.workspace))
                else {
                    return;
                };
                let insert_index = insert_index(workspace.tab_number(tab) - 1, workspace.tab_number(other) - 1);
                self.call(node, &TabMove { tab_id: tab.to_string(), insert_index }, Then::Continue);
            }
            (&Hit::Workspace(node, workspace), Some(Hit::Workspace(other_node, other)))
                if node == other_node && workspace != other =>
            {
                let index = |id| {
                    self.place
                        .node(node)
                        .and_then(|node| self.place.workspaces_of(node).position(|own| own.id == id))
                        .unwrap_or(0)
                };
                let insert_index = insert_index(index(workspace), index(other));
                self.call(node, &WorkspaceMove { workspace_id: workspace.to_string(), insert_index }, Then::Continue);
            }
            _ => {}
        }
    }
}
