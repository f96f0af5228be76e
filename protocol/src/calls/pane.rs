//! Calls on panes. Where a pane id is optional, the focused pane stands in.

use serde::{Deserialize, Serialize};

use super::calls;
use crate::layout::{Axis, Direction};
use crate::screen::{Format, Point, Source};
use crate::topology::{Length, RightClick};
use crate::words;

words! {
    #[derive(Default)]
    Zoom {
        #[default]
        Toggle = "toggle",
        On = "on",
        Off = "off",
    }
}

#[derive(Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Destination {
    Tab { tab_id: String, split: Axis, target_pane_id: Option<String>, ratio: Option<f32> },
    NewTab { workspace_id: Option<String>, label: Option<String> },
    NewWorkspace { label: Option<String>, tab_label: Option<String> },
}

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(tag = "type", content = "value", rename_all = "snake_case")]
pub enum Pattern {
    Substring(String),
    Regex(String),
}

calls! {
    "pane.list" Control PaneList {
        workspace_id: Option<String>,
    }

    "pane.get" Control PaneGet {
        pane_id: String,
    }

    /// The pane that holds the caller.
    "pane.current" Local PaneCurrent {}

    "pane.process_info" Control PaneProcessInfo {
        pane_id: Option<String>,
    }
    "pane.focus" Control PaneFocus {
        pane_id: String,
    }

    "pane.rename" Control PaneRename {
        pane_id: String,
        label: Option<String>,
    }

    "pane.split" Control PaneSplit {
        direction: Axis,
        workspace_id: Option<String>,
        target_pane_id: Option<String>,
        ratio: Option<f32>,
        cwd: Option<String>,
        /// Runs in place of the shell.
        command: Vec<String> = default,
        focus: bool = default,
        right_click: RightClick = default,
    }

    /// Opens a pane above the tab of the target pane.
    "pane.float" Control PaneFloat {
        target_pane_id: Option<String>,
        cwd: Option<String>,
        command: Vec<String> = default,
        width: Option<Length>,
        height: Option<Length>,
        popup: bool = default,
        focus: bool = default,
    }

    /// Moves or resizes a floating pane.
    "pane.place" Control PanePlace {
        pane_id: String,
        width: Length,
        height: Length,
        offset: (i16, i16),
    }

    /// Opens the pane's history in the node's `$EDITOR`, in a popup.
    "pane.edit_history" Control PaneEditHistory {
        pane_id: String,
    }

    /// Runs a line of `sh` with no pane, told of the target pane by its variables.
    "command.run" Control CommandRun {
        target_pane_id: Option<String>,
        command: String,
        /// Waits this long for the command's first line of output.
        timeout_ms: Option<u64>,
    }

    /// Enters the command that the pane ran before the node was stopped.
    "pane.rerun" Control PaneRerun { pane_id: String, }
    "popup.close" Control PopupClose {}

    "pane.close" Control PaneClose {
        pane_id: String,
    }

    "pane.input.set" Control PaneInputSet {
        pane_id: String,
        right_click: RightClick,
    }

    "pane.read" Control PaneRead {
        pane_id: String,
        source: Source = default,
        lines: Option<usize>,
        format: Format = default,
    }

    "pane.wait_for_output" Control WaitForOutput {
        pane_id: String,
        source: Source = default,
        r#match: Pattern,
        lines: Option<usize>,
        timeout_ms: Option<u64>,
    }

    /// The text between two cells, both included.
    "pane.copy" Control PaneCopy {
        pane_id: String,
        from: Point,
        to: Point,
        block: bool = default,
    }

    /// The next match in the screen and all history, wrapping around. Lower case matches any case.
    "pane.search" Control PaneSearch {
        pane_id: String,
        text: String,
        from: Point,
        backward: bool = default,
    }

    "pane.graphics.set" Control GraphicsSet {
        pane_id: String,
        layer_id: Option<String>,
        z_index: i32 = default,
        format: crate::graphics::Pixels,
        image_width: u32,
        image_height: u32,
        data_base64: String,
        placement: Option<crate::graphics::Placement>,
    }
    /// One layer, or all.
    "pane.graphics.clear" Control GraphicsClear {
        pane_id: String,
        layer_id: Option<String>,
    }
    "pane.graphics.info" Control GraphicsInfo {
        pane_id: String,
    }
    /// Turns the connection over to frames: a line with `format`, `image_width`, `image_height`, `data_length` and
    /// `placement`, and then the bytes. The layer goes when the connection ends.
    "pane.graphics.stream" Control GraphicsStream {
        pane_id: String,
        layer_id: Option<String>,
        z_index: i32 = default,
    }
    "pane.send_text" Control SendText {
        pane_id: String,
        text: String,
    }

    "pane.send_keys" Control SendKeys {
        pane_id: String,
        keys: Vec<String>,
    }

    /// Pastes the text, then presses the keys.
    "pane.send_input" Control SendInput {
        pane_id: String,
        text: Option<String>,
        keys: Vec<String> = default,
    }

    "pane.swap" Control PaneSwap {
        pane_id: Option<String>,
        direction: Option<Direction>,
        source_pane_id: Option<String>,
        target_pane_id: Option<String>,
    }

    "pane.move" Control PaneMove {
        pane_id: String,
        destination: Destination,
        focus: Option<bool>,
    }

    "pane.zoom" Control PaneZoom {
        pane_id: Option<String>,
        mode: Zoom = default,
    }

    "pane.layout" Control PaneLayout {
        pane_id: Option<String>,
    }

    "pane.edges" Control PaneEdges {
        pane_id: Option<String>,
    }

    "pane.neighbor" Control PaneNeighbor {
        pane_id: Option<String>,
        direction: Direction,
    }

    "pane.focus_direction" Control FocusDirection {
        pane_id: Option<String>,
        direction: Direction,
    }

    "pane.resize" Control PaneResize {
        pane_id: Option<String>,
        direction: Direction,
        amount: Option<f32>,
    }
}
