//! Calls on plugins. Paths are those of the node that is called.

use std::collections::BTreeMap;

use super::calls;
use crate::info::plugin::{Extent, Placement};
use crate::layout::Axis;

calls! {
    /// Registers the folder that holds a `zynk-plugin.toml`.
    "plugin.link" Control PluginLink {
        path: String,
        enabled: Option<bool>,
    }
    "plugin.unlink" Control PluginUnlink {
        plugin_id: String,
    }
    "plugin.enable" Control PluginEnable {
        plugin_id: String,
    }
    "plugin.disable" Control PluginDisable {
        plugin_id: String,
    }
    "plugin.list" Control PluginList {
        plugin_id: Option<String>,
    }
    "plugin.action.list" Control ActionList {
        plugin_id: Option<String>,
    }
    /// Answers once the command has started.
    "plugin.action.invoke" Control ActionInvoke {
        /// `PLUGIN.ACTION`, or an action that only one plugin has.
        action_id: String,
        plugin_id: Option<String>,
        /// It goes over what the node knows of the focused pane, or of the one with `focused_pane_id`.
        context: serde_json::Map<String, serde_json::Value> = default,
    }
    /// Runs the first link handler that matches, or else answers with the link as `text`.
    "plugin.link.open" Control LinkOpen {
        url: String,
        pane_id: String,
    }
    "plugin.log.list" Control LogList {
        plugin_id: Option<String>,
        limit: Option<usize>,
    }
    "plugin.pane.open" Control PluginPaneOpen {
        plugin_id: String,
        entrypoint: String,
        placement: Option<Placement>,
        width: Option<Extent>,
        height: Option<Extent>,
        workspace_id: Option<String>,
        target_pane_id: Option<String>,
        direction: Option<Axis>,
        cwd: Option<String>,
        focus: Option<bool>,
        env: BTreeMap<String, String> = default,
    }
    "plugin.pane.focus" Control PluginPaneFocus {
        pane_id: String,
    }
    "plugin.pane.close" Control PluginPaneClose {
        pane_id: String,
    }
}
