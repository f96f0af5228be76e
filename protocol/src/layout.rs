//! How a tab's panes divide its area. Nodes and clients share this, so both arrive at the same cells.

use serde::{Deserialize, Serialize};

use crate::ids::PaneId;
use crate::screen::Size;
use crate::words;

words! {
    /// Where the second half of a split lies.
    Axis {
        Right = "right",
        Down = "down",
    }
}

words! {
    Direction {
        Left = "left",
        Right = "right",
        Up = "up",
        Down = "down",
    }
}

impl Direction {
    fn axis(self) -> Axis {
        if matches!(self, Self::Left | Self::Right) { Axis::Right } else { Axis::Down }
    }

    fn is_forward(self) -> bool {
        matches!(self, Self::Right | Self::Down)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Rect {
    pub x: u16,
    pub y: u16,
    pub width: u16,
    pub height: u16,
}

impl Rect {
    pub fn of(size: Size) -> Self {
        Self { x: 0, y: 0, width: size.cols, height: size.rows }
    }

    pub fn size(self) -> Size {
        Size { cols: self.width, rows: self.height }
    }

    pub fn right(self) -> u16 {
        self.x.saturating_add(self.width)
    }

    pub fn bottom(self) -> u16 {
        self.y.saturating_add(self.height)
    }

    pub fn contains(self, x: u16, y: u16) -> bool {
        (self.x..self.right()).contains(&x) && (self.y..self.bottom()).contains(&y)
    }

    #[must_use]
    pub fn inset(self, left: u16, top: u16, right: u16, bottom: u16) -> Self {
        Self {
            x: self.x.saturating_add(left.min(self.width)),
            y: self.y.saturating_add(top.min(self.height)),
            width: self.width.saturating_sub(left + right),
            height: self.height.saturating_sub(top + bottom),
        }
    }

    /// A rectangle of at most this size in the middle.
    #[must_use]
    pub fn centered(self, width: u16, height: u16) -> Self {
        let (width, height) = (width.min(self.width), height.min(self.height));
        Self { x: self.x + (self.width - width) / 2, y: self.y + (self.height - height) / 2, width, height }
    }

    /// The start and end along an axis.
    pub fn span(self, axis: Axis) -> (u16, u16) {
        match axis {
            Axis::Right => (self.x, self.right()),
            Axis::Down => (self.y, self.bottom()),
        }
    }

    fn divide(self, axis: Axis, ratio: f32) -> (Self, Self) {
        let (start, end) = self.span(axis);
        let first = ((f32::from(end - start) * ratio).round() as u16).min(end - start);
        let second = end - start - first;
        match axis {
            Axis::Right => (self.inset(0, 0, second, 0), self.inset(first, 0, 0, 0)),
            Axis::Down => (self.inset(0, 0, 0, second), self.inset(0, first, 0, 0)),
        }
    }
}

/// The share of a split that its first half may have.
pub const RATIOS: std::ops::RangeInclusive<f32> = 0.05..=0.95;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "Vec<Part>", try_from = "Vec<Part>")]
pub enum Layout {
    Pane(PaneId),
    Split { axis: Axis, ratio: f32, halves: Box<[Layout; 2]> },
}

/// The most splits between a tab and one of its panes.
pub const MAX_DEPTH: usize = 256;

/// A layout travels as its parts in prefix order, so that reading one cannot exhaust the stack.
#[derive(Serialize, Deserialize)]
enum Part {
    Pane(PaneId),
    Split(Axis, f32),
}

impl From<Layout> for Vec<Part> {
    fn from(layout: Layout) -> Self {
        let (mut parts, mut open) = (Vec::new(), vec![layout]);
        while let Some(next) = open.pop() {
            match next {
                Layout::Pane(pane) => parts.push(Part::Pane(pane)),
                Layout::Split { axis, ratio, halves } => {
                    parts.push(Part::Split(axis, ratio));
                    open.extend((*halves).into_iter().rev());
                }
            }
        }
        parts
    }
}

impl TryFrom<Vec<Part>> for Layout {
    type Error = &'static str;

    fn try_from(parts: Vec<Part>) -> Result<Self, Self::Error> {
        fn build(parts: &mut impl Iterator<Item = Part>, depth: usize) -> Option<Layout> {
            Some(match parts.next()? {
                Part::Pane(pane) => Layout::Pane(pane),
                Part::Split(axis, ratio) => {
                    let depth = depth.checked_sub(1)?;
                    Layout::Split { axis, ratio, halves: Box::new([build(parts, depth)?, build(parts, depth)?]) }
                }
            })
        }
        build(&mut parts.into_iter(), MAX_DEPTH).ok_or("the layout is incomplete or too deep")
    }
}

/// A split, placed.
#[derive(Debug, Clone, PartialEq)]
pub struct Divider {
    /// The way down from the root: `true` takes the second half.
    pub path: Vec<bool>,
    pub axis: Axis,
    pub ratio: f32,
    pub area: Rect,
    /// The first column or row of the second half.
    pub at: u16,
}

#[derive(Debug, Default)]
pub struct Tiling {
    pub panes: Vec<(PaneId, Rect)>,
    pub dividers: Vec<Divider>,
}

impl Layout {
    pub fn panes(&self) -> Vec<PaneId> {
        self.tile(Rect::default()).panes.into_iter().map(|(pane, _)| pane).collect()
    }

    pub fn tile(&self, area: Rect) -> Tiling {
        let mut tiling = Tiling::default();
        self.tile_into(area, &mut Vec::new(), &mut tiling);
        tiling
    }

    fn tile_into(&self, area: Rect, path: &mut Vec<bool>, tiling: &mut Tiling) {
        match *self {
            Self::Pane(pane) => tiling.panes.push((pane, area)),
            Self::Split { axis, ratio, ref halves } => {
                let (first, second) = area.divide(axis, ratio);
                tiling.dividers.push(Divider { path: path.clone(), axis, ratio, area, at: second.span(axis).0 });
                for (side, area) in [(false, first), (true, second)] {
                    path.push(side);
                    halves[usize::from(side)].tile_into(area, path, tiling);
                    path.pop();
                }
            }
        }
    }

    fn path_to(&self, pane: PaneId) -> Option<Vec<bool>> {
        match self {
            Self::Pane(own) => (*own == pane).then(Vec::new),
            Self::Split { halves, .. } => [false, true]
                .into_iter()
                .find_map(|side| Some([vec![side], halves[usize::from(side)].path_to(pane)?].concat())),
        }
    }

    fn at(&mut self, path: &[bool]) -> Option<&mut Self> {
        path.iter().try_fold(self, |layout, &side| match layout {
            Self::Split { halves, .. } => Some(&mut halves[usize::from(side)]),
            Self::Pane(_) => None,
        })
    }

    /// Puts `new` beside `target`. Returns `None` if the target is not here.
    pub fn split(&mut self, target: PaneId, new: PaneId, axis: Axis, ratio: f32) -> Option<()> {
        let halves = Box::new([Self::Pane(target), Self::Pane(new)]);
        *self.at(&self.path_to(target)?)? = Self::Split { axis, ratio, halves };
        Some(())
    }

    /// Gives the pane's room to its sibling, and returns the pane nearest to it. The only pane stays.
    pub fn remove(&mut self, pane: PaneId) -> Option<PaneId> {
        let mut path = self.path_to(pane)?;
        let side = path.pop()?;
        let parent = self.at(&path)?;
        *parent = parent.at(&[!side])?.clone();
        let heirs = parent.panes();
        if side { heirs.last().copied() } else { heirs.first().copied() }
    }

    pub fn swap(&mut self, a: PaneId, b: PaneId) -> Option<()> {
        let (to_a, to_b) = (self.path_to(a)?, self.path_to(b)?);
        *self.at(&to_a)? = Self::Pane(b);
        *self.at(&to_b)? = Self::Pane(a);
        Some(())
    }

    /// Returns whether the ratio changed, or `None` if the path leads to no split.
    pub fn set_ratio(&mut self, path: &[bool], wanted: f32) -> Option<bool> {
        let Self::Split { ratio, .. } = self.at(path)? else { return None };
        let wanted = wanted.clamp(*RATIOS.start(), *RATIOS.end());
        Some(std::mem::replace(ratio, wanted) != wanted)
    }

    /// Moves the pane's border on that side, or else its other border on that axis, by a share of the split.
    pub fn resize(&mut self, pane: PaneId, direction: Direction, amount: f32) -> bool {
        let Some(path) = self.path_to(pane) else { return false };
        let mut around = self.tile(Rect::default()).dividers;
        around.retain(|divider| divider.axis == direction.axis() && path.starts_with(&divider.path));
        let ahead = around.iter().rfind(|divider| path[divider.path.len()] != direction.is_forward());
        let step = if direction.is_forward() { amount } else { -amount };
        ahead.or(around.last()).and_then(|divider| self.set_ratio(&divider.path, divider.ratio + step)) == Some(true)
    }

    /// The pane across that border which shares the most of it.
    pub fn neighbor(&self, pane: PaneId, direction: Direction) -> Option<PaneId> {
        let panes = self.tile(Rect::of(Size { cols: 30_000, rows: 30_000 })).panes;
        let own = panes.iter().find(|(id, _)| *id == pane)?.1;
        let along = direction.axis();
        let across = if along == Axis::Right { Axis::Down } else { Axis::Right };
        let touches = |other: Rect| match direction.is_forward() {
            true => other.span(along).0 == own.span(along).1,
            false => other.span(along).1 == own.span(along).0,
        };
        let shared = |other: Rect| {
            let ((start, end), (own_start, own_end)) = (other.span(across), own.span(across));
            end.min(own_end).saturating_sub(start.max(own_start))
        };
        let beside = panes.iter().filter(|(id, rect)| *id != pane && touches(*rect) && shared(*rect) > 0);
        beside.rev().max_by_key(|(_, rect)| shared(*rect)).map(|(id, _)| *id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::WorkspaceId;

    fn pane(number: u32) -> PaneId {
        PaneId { workspace: WorkspaceId(1), number }
    }

    /// One pane on the left, two above each other on the right.
    fn three() -> Layout {
        let mut layout = Layout::Pane(pane(1));
        layout.split(pane(1), pane(2), Axis::Right, 0.5);
        layout.split(pane(2), pane(3), Axis::Down, 0.25);
        layout
    }

    #[test]
    fn the_neighbor_is_the_pane_that_shares_most_of_the_border() {
        assert_eq!(three().neighbor(pane(1), Direction::Right), Some(pane(3)));
        assert_eq!(three().neighbor(pane(3), Direction::Up), Some(pane(2)));
        assert_eq!(three().neighbor(pane(1), Direction::Left), None);
    }

    #[test]
    fn a_closed_pane_leaves_its_room_to_its_sibling() {
        let mut layout = three();
        assert_eq!(layout.remove(pane(1)), Some(pane(2)));
        assert_eq!(layout.remove(pane(2)), Some(pane(3)));
        assert_eq!(layout.remove(pane(3)), None);
        assert_eq!(layout, Layout::Pane(pane(3)));
    }

    #[test]
    fn a_pane_at_the_edge_resizes_by_its_other_border() {
        let mut layout = three();
        assert!(layout.resize(pane(3), Direction::Right, 0.25));
        assert_eq!(layout.tile(Rect::of(Size { cols: 100, rows: 40 })).dividers[0].at, 75);
        assert!(!layout.resize(pane(1), Direction::Up, 0.1));
    }

    proptest::proptest! {
        #[test]
        fn panes_cover_any_area_exactly(cols in 0..300_u16, rows in 0..100_u16) {
            let tiling = three().tile(Rect::of(Size { cols, rows }));
            let cells: u16 = tiling.panes.iter().map(|(_, rect)| rect.width * rect.height).sum();
            assert_eq!(cells, cols * rows);
        }
    }
}
