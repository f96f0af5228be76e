//! What a client and a node exchange once `client.attach` has turned a connection to binary frames.

use serde::{Deserialize, Serialize};

use crate::ids::{PaneId, TerminalId};
use crate::input::Input;
use crate::screen::{Appearance, Frame, Size};
use crate::topology::{NodeView, Viewport};
use crate::words;

/// How a watcher's size bears on the pane's.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Claim {
    /// It never resizes the pane.
    Observe,
    /// It sets the size when it types, or when no other client has.
    Share,
    /// It sets the size now.
    Take,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub terminal: TerminalId,
    pub size: Size,
    pub claim: Claim,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Entry {
    Input(Input),
    /// It is saved on the pane's node, and its path is pasted.
    Image(Vec<u8>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToNode {
    /// Every terminal that the client now shows.
    Watch(Vec<Watch>),
    /// Inputs are numbered from one, and sent again until they are [`ToClient::Taken`].
    Input(u64, TerminalId, Entry),
    /// A distant client has one more frame of this terminal.
    Seen(TerminalId),
    /// The row to show at the top. `None` follows the live screen.
    Scroll(TerminalId, Option<u64>),
    /// Where the user is. This makes the client the one in use.
    Focus(PaneId),
    /// Whether the user's terminal window has the focus.
    Present(bool),
    Viewport(Viewport),
    Appearance(Appearance),
    /// A request line of the JSON API.
    Call(String),
}

words! {
    #[derive(Default)]
    Sound {
        #[default]
        None = "none",
        Done = "done",
        Request = "request",
    }
}

words! {
    #[derive(Default)]
    Position {
        TopLeft = "top-left",
        TopCenter = "top-center",
        TopRight = "top-right",
        BottomLeft = "bottom-left",
        BottomCenter = "bottom-center",
        #[default]
        BottomRight = "bottom-right",
    }
}

/// Something for the person at the client in use.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Notice {
    Bell,
    Clipboard(String),
    Notification {
        title: String,
        body: String,
        position: Option<Position>,
        sound: Sound,
    },
    /// A script asked for the focus to move.
    Focus(PaneId),
    /// Replaces the window title that the client would compose.
    WindowTitle(Option<String>),
    ReloadConfig,
    /// The parameters of `agent.view.set`, as JSON.
    AgentView(Option<String>),
    /// A message has come for the user.
    Mail(crate::ids::MessageId),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToClient {
    /// Every node, the one that sends this first.
    Mesh(Vec<NodeView>),
    Frame(Frame),
    /// Every input up to this number has been written.
    Taken(u64),
    /// A watched terminal has ended.
    Closed(TerminalId),
    Notice(Notice),
    /// The response line to a [`ToNode::Call`].
    Response(String),
    /// The node or the session is stopping, and the client should not come back.
    Goodbye,
}
