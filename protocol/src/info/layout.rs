//! A tab's geometry, and the outcomes of changing it.

use super::workspace::{PaneInfo, TabInfo, WorkspaceInfo};
use crate::layout::{Axis, Direction, Rect};
use crate::shapes::objects;

objects! {
    pub struct PlacedPane {
        pub pane_id: String,
        pub focused: bool,
        pub rect: Rect,
        pub floating: bool,
    }

    pub struct PlacedSplit {
        pub id: String,
        pub direction: Axis,
        pub ratio: f32,
        pub rect: Rect,
    }

    pub struct LayoutInfo {
        pub workspace_id: String,
        pub tab_id: String,
        pub zoomed: bool,
        pub area: Rect,
        pub focused_pane_id: String,
        pub panes: Vec<PlacedPane>,
        pub splits: Vec<PlacedSplit>,
    }

    #[serde(tag = "type", rename_all = "snake_case")]
    pub enum Branch {
        Pane {
            pane_id: Option<String>,
            label: Option<String>,
            cwd: Option<String>,
            command: Option<Vec<String>>,
            env: Option<std::collections::BTreeMap<String, String>>,
        },
        Split { direction: Axis, ratio: f32, first: Box<Branch>, second: Box<Branch> },
    }

    pub struct Tree {
        pub workspace_id: String,
        pub tab_id: String,
        pub zoomed: bool,
        pub focused_pane_id: String,
        pub root: Branch,
    }

    /// Whether anything changed, and why not.
    pub struct Change {
        pub changed: bool,
        pub reason: Option<String>,
        pub focused_pane_id: String,
        pub layout: LayoutInfo,
    }

    pub struct SwapResult {
        #[serde(flatten)]
        pub change: Change,
        pub source_pane_id: String,
        pub target_pane_id: Option<String>,
    }

    pub struct ZoomResult {
        #[serde(flatten)]
        pub change: Change,
        pub zoom_changed: bool,
        pub focus_changed: bool,
        pub pane_id: String,
        pub zoomed: bool,
    }

    pub struct FocusResult {
        #[serde(flatten)]
        pub change: Change,
        pub source_pane_id: String,
    }

    pub struct ResizeResult {
        #[serde(flatten)]
        pub change: Change,
        pub pane_id: String,
    }

    /// Which edges of the tab a pane touches.
    pub struct Edges {
        pub pane_id: String,
        pub left: bool,
        pub right: bool,
        pub up: bool,
        pub down: bool,
        pub layout: LayoutInfo,
    }

    pub struct Neighbor {
        pub pane_id: String,
        pub direction: Direction,
        pub neighbor_pane_id: Option<String>,
        pub layout: LayoutInfo,
    }

    pub struct MoveResult {
        pub changed: bool,
        pub reason: Option<String>,
        pub previous_pane_id: String,
        pub previous_workspace_id: String,
        pub previous_tab_id: String,
        pub pane: PaneInfo,
        pub created_workspace: Option<WorkspaceInfo>,
        pub created_tab: Option<TabInfo>,
        pub closed_workspace_id: Option<String>,
        pub closed_tab_id: Option<String>,
        pub source_layout: Option<LayoutInfo>,
        pub target_layout: LayoutInfo,
        pub focused_pane_id: String,
    }
}
