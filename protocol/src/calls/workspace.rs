//! Calls on workspaces and their tabs.

use super::calls;

calls! {
    "workspace.create" Control WorkspaceCreate {
        cwd: Option<String>,
        label: Option<String>,
        focus: bool = default,
    }

    "workspace.list" Control WorkspaceList {}

    "workspace.get" Control WorkspaceGet {
        workspace_id: String,
    }

    "workspace.focus" Control WorkspaceFocus {
        workspace_id: String,
    }

    "workspace.rename" Control WorkspaceRename {
        workspace_id: String,
        label: String,
    }

    "workspace.close" Control WorkspaceClose {
        workspace_id: String,
    }

    /// Moves a workspace in front of the one that now has this index.
    "workspace.move" Control WorkspaceMove {
        workspace_id: String,
        insert_index: usize,
    }

    /// Moves workspaces in front of another, or to the end.
    "workspace.move_block" Control WorkspaceMoveBlock {
        workspace_ids: Vec<String>,
        before_workspace_id: Option<String>,
    }
    /// The worktrees of the repository of a workspace or a folder.
    "worktree.list" Control WorktreeList {
        workspace_id: Option<String>,
        cwd: Option<String>,
    }
    /// Checks a branch out beside the repository, making it from `base` if it is new, and opens a workspace there.
    "worktree.create" Control WorktreeCreate {
        workspace_id: Option<String>,
        cwd: Option<String>,
        branch: Option<String>,
        base: Option<String>,
        path: Option<String>,
        label: Option<String>,
        focus: bool = default,
    }
    "worktree.open" Control WorktreeOpen {
        workspace_id: Option<String>,
        cwd: Option<String>,
        branch: Option<String>,
        path: Option<String>,
        label: Option<String>,
        focus: bool = default,
    }
    /// Deletes a linked worktree and closes its workspace. Its branch stays.
    "worktree.remove" Control WorktreeRemove {
        workspace_id: String,
        /// Discards uncommitted work.
        force: bool = default,
    }
    "tab.create" Control TabCreate {
        workspace_id: Option<String>,
        cwd: Option<String>,
        label: Option<String>,
        focus: bool = default,
    }

    "tab.list" Control TabList {
        workspace_id: Option<String>,
    }

    "tab.get" Control TabGet {
        tab_id: String,
    }

    "tab.focus" Control TabFocus {
        tab_id: String,
    }

    "tab.rename" Control TabRename {
        tab_id: String,
        label: String,
    }

    "tab.close" Control TabClose {
        tab_id: String,
    }

    "tab.move" Control TabMove {
        tab_id: String,
        insert_index: usize,
    }

    "layout.export" Control LayoutExport {
        tab_id: Option<String>,
        pane_id: Option<String>,
    }
    /// Opens a tab with these panes, in place of the one with `tab_id` if that is given.
    "layout.apply" Control LayoutApply {
        root: crate::info::layout::Branch,
        workspace_id: Option<String>,
        tab_id: Option<String>,
        tab_label: Option<String>,
        focus: bool = default,
    }
    "layout.set_split_ratio" Control SetSplitRatio {
        tab_id: Option<String>,
        pane_id: Option<String>,
        path: Vec<bool>,
        ratio: f32,
    }
}
