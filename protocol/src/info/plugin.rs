//! Plugins as their manifests describe them, and what they have run.

use super::workspace::PaneInfo;
use crate::shapes::objects;
use crate::topology::Length;
use crate::words;

words! {
    #[derive(Default)]
    Placement {
        #[default]
        Overlay = "overlay",
        Popup = "popup",
        Split = "split",
        Tab = "tab",
        Zoomed = "zoomed",
    }
}

objects! {
    #[serde(untagged, expecting = "a number of cells, or a text such as \"80%\"")]
    pub enum Extent {
        Cells(u16),
        Written(String),
    }

    pub struct Manifest {
        #[serde(alias = "id")]
        pub plugin_id: String,
        pub name: String,
        pub version: String,
        pub min_zynk_version: String,
        pub description: Option<String>,
        pub platforms: Option<Vec<String>>,
        #[serde(default)]
        pub build: Vec<Item>,
        #[serde(default)]
        pub startup: Vec<Item>,
        #[serde(default)]
        pub actions: Vec<Item>,
        #[serde(default)]
        pub events: Vec<Item>,
        #[serde(default)]
        pub panes: Vec<Item>,
        #[serde(default)]
        pub link_handlers: Vec<Item>,
    }

    /// A table of the manifest. Each kind of table has its own few of these.
    pub struct Item {
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub id: String,
        pub title: Option<String>,
        pub description: Option<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub command: Vec<String>,
        pub platforms: Option<Vec<String>>,
        pub contexts: Option<Vec<String>>,
        pub on: Option<crate::info::event::EventKind>,
        pub placement: Option<Placement>,
        pub width: Option<Extent>,
        pub height: Option<Extent>,
        pub pattern: Option<String>,
        pub action: Option<String>,
    }

    pub struct PluginSource {
        /// `local`, or `github` for any that was installed from git.
        pub kind: String,
        pub url: Option<String>,
        pub commit: Option<String>,
    }

    pub struct Plugin {
        #[serde(flatten)]
        pub manifest: Manifest,
        pub manifest_path: String,
        pub plugin_root: String,
        pub enabled: bool,
        pub source: PluginSource,
        /// Why its manifest cannot be read now. Nothing of it runs until it can.
        pub warnings: Option<Vec<String>>,
    }

    pub struct ActionInfo {
        pub plugin_id: String,
        pub action_id: String,
        #[serde(flatten)]
        pub item: Item,
    }

    #[derive(Default)]
    pub struct PluginLog {
        pub log_id: String,
        pub plugin_id: String,
        pub action_id: Option<String>,
        pub event: Option<String>,
        pub command: Vec<String>,
        /// `running`, `succeeded` or `failed`.
        pub status: String,
        pub started_unix_ms: i64,
        pub finished_unix_ms: Option<i64>,
        pub exit_code: Option<i32>,
        pub stdout: Option<String>,
        pub stderr: Option<String>,
        pub error: Option<String>,
    }

    pub struct PluginPane {
        pub plugin_id: String,
        pub entrypoint: String,
        pub pane: PaneInfo,
    }
}

impl Extent {
    pub fn length(&self) -> crate::Result<Length> {
        match self {
            Self::Cells(cells) => cells.to_string().parse(),
            Self::Written(text) => text.parse(),
        }
    }
}
