//! The kinds of event that a node tells of.

use crate::words;

words! {
    EventKind {
        WorkspaceCreated = "workspace.created",
        WorkspaceUpdated = "workspace.updated",
        WorkspaceMetadataUpdated = "workspace.metadata_updated",
        WorkspaceClosed = "workspace.closed",
        WorkspaceFocused = "workspace.focused",
        WorkspaceRenamed = "workspace.renamed",
        WorkspaceMoved = "workspace.moved",
        WorkspaceReordered = "workspace.reordered",
        TabCreated = "tab.created",
        TabClosed = "tab.closed",
        TabFocused = "tab.focused",
        TabRenamed = "tab.renamed",
        TabMoved = "tab.moved",
        PaneCreated = "pane.created",
        PaneUpdated = "pane.updated",
        PaneClosed = "pane.closed",
        PaneFocused = "pane.focused",
        PaneExited = "pane.exited",
        PaneAgentDetected = "pane.agent_detected",
        PaneMoved = "pane.moved",
        PaneAgentStatusChanged = "pane.agent_status_changed",
        PaneOutputMatched = "pane.output_matched",
        PaneScrollChanged = "pane.scroll_changed",
        LayoutUpdated = "layout.updated",
        MessageSent = "message.sent",
        MessageDelivery = "message.delivery",
        MessageEdited = "message.edited",
        MessageForgotten = "message.forgotten",
        NodeOnline = "node.online",
        NodeOffline = "node.offline",
    }
}
