//! A tab, and where its tiled and floating panes lie in a client's room.

use serde::{Deserialize, Serialize};

use crate::ids::{PaneId, TabId};
use crate::layout::{Layout, Rect};
use crate::screen::Size;

/// A length in cells, or a percentage of the tab.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub enum Length {
    Cells(u16),
    Percent(u16),
}

impl std::str::FromStr for Length {
    type Err = crate::Error;

    fn from_str(text: &str) -> crate::Result<Self> {
        let length = match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|percent| (1..=100).contains(percent)).map(Self::Percent),
            None => text.parse().ok().filter(|cells| *cells > 0).map(Self::Cells),
        };
        length.ok_or_else(|| crate::Error::invalid_params("a length is a number of cells, or 1% to 100%"))
    }
}

impl Length {
    fn of(self, whole: u16) -> u16 {
        match self {
            Self::Cells(cells) => cells,
            Self::Percent(percent) => (u32::from(whole) * u32::from(percent.min(100)) / 100) as u16,
        }
    }
}

/// A pane above the tiled ones.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Float {
    pub pane: PaneId,
    pub width: Length,
    pub height: Length,
    /// Cells right of and below the middle.
    pub offset: (i16, i16),
    /// A popup keeps the keyboard until it closes.
    pub popup: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tab {
    pub id: TabId,
    pub label: Option<String>,
    pub layout: Layout,
    /// From bottom to top.
    pub floats: Vec<Float>,
    /// The pane that was focused last. Each client also has a focus of its own.
    pub focused: PaneId,
    pub zoomed: Option<PaneId>,
}

/// The room that a client gives to a tab, and what it draws around panes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Viewport {
    pub area: Rect,
    pub borders: bool,
    pub outer_borders: bool,
    pub gaps: bool,
    pub scrollbars: bool,
}

impl Viewport {
    pub fn bare(size: Size) -> Self {
        Self { area: Rect::of(size), borders: false, outer_borders: false, gaps: false, scrollbars: false }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Placement {
    pub pane: PaneId,
    /// The pane's share of the tab, with its borders.
    pub outer: Rect,
    /// Inside the borders: the terminal and its scrollbar.
    pub inner: Rect,
    pub terminal: Rect,
    pub floating: bool,
}

impl Tab {
    pub fn panes(&self) -> Vec<PaneId> {
        self.layout.panes().into_iter().chain(self.floats.iter().map(|float| float.pane)).collect()
    }

    /// The visible panes, from bottom to top.
    pub fn place(&self, view: &Viewport) -> Vec<Placement> {
        let area = view.area;
        let placed = |pane, outer, inner: Rect, floating| Placement {
            pane,
            outer,
            inner,
            terminal: inner.inset(0, 0, view.scrollbars.into(), 0),
            floating,
        };
        let tiles = self.zoomed.map_or_else(|| self.layout.tile(area).panes, |pane| vec![(pane, area)]);
        let frame = u16::from(view.borders && view.outer_borders && tiles.len() > 1);
        // Neighbours share one line, unless each has a box of its own.
        let (before, after) =
            (u16::from(view.borders && view.gaps && view.outer_borders), u16::from(view.borders || view.gaps));
        let tiled = tiles.into_iter().map(|(pane, outer)| {
            let edge = |at_edge: bool, between: u16| if at_edge { frame } else { between };
            let inner = outer.inset(
                edge(outer.x == area.x, before),
                edge(outer.y == area.y, before),
                edge(outer.right() == area.right(), after),
                edge(outer.bottom() == area.bottom(), after),
            );
            placed(pane, outer, inner, false)
        });
        let floating = self.floats.iter().map(|float| {
            let middle = area.centered(float.width.of(area.width).max(8), float.height.of(area.height).max(3));
            let outer = Rect {
                x: middle.x.saturating_add_signed(float.offset.0).clamp(area.x, area.right() - middle.width),
                y: middle.y.saturating_add_signed(float.offset.1).clamp(area.y, area.bottom() - middle.height),
                ..middle
            };
            placed(float.pane, outer, outer.inset(1, 1, 1, 1), true)
        });
        tiled.chain(floating).collect()
    }
}
