//! Calls on the node itself, its mesh and its clients.

use super::calls;
use crate::attach::{Position, Sound};

calls! {
    "ping" Member Ping {}
    "node.status" Member NodeStatus {}
    "server.stop" Control Stop {}
    /// Moves to another binary, around the same panes. It answers before the node restarts.
    "server.live_handoff" Control Upgrade { import_exe: Option<String>, expected_protocol: Option<u32>, expected_version: Option<String>, }
    "server.reload_config" Control ReloadConfig {}

    /// Renames the node, or moves its port. Both last across restarts.
    #[derive(Default)]
    "node.configure" Local Configure {
        name: Option<String>,
        listen: Option<String>,
    }

    "node.list" Member NodeList {}

    "node.invite" Local Invite {
        ttl_ms: Option<u64>,
        uses: Option<u32>,
        messages_only: bool = default,
        guest: bool = default,
        /// The agents that a guest may write to, beside the user.
        to: Vec<String> = default,
        /// Replaces the addresses that the node would advertise.
        addresses: Vec<String> = default,
    }

    /// Answers once the link to the ticket's issuer is up.
    "node.join" Local Join {
        ticket: String,
        messages_only: bool = default,
        /// Reaches the issuer through `ssh` where UDP does not.
        ssh: Option<String>,
    }
    "node.tickets" Control Tickets {}
    /// Ends a ticket, and with it its guests.
    "node.revoke" Control Revoke {
        id: String,
    }
    "node.remove" Control Remove {
        name: String,
    }
    /// Removes this node, and gives it a new key. Its panes and its store stay.
    "node.leave" Local Leave {}
    /// Tries each route to each member.
    "node.doctor" Control Doctor {}
    /// Turns the connection over to the QUIC packets of a node that has come through `ssh`.
    "mesh.tunnel" Local Tunnel {}

    /// Turns the connection over to the frames of [`crate::attach`].
    "client.attach" Control Attach {
        wire: crate::link::Versions,
        /// Whether to be sent the mesh's topology.
        mesh: bool = default,
        /// The client is far away, and answers each frame with `Seen`.
        distant: bool = default,
        /// Stays the same when the client connects again, so that no input is taken twice.
        token: u64 = default,
        /// The number of the last input that it has sent on earlier connections.
        sent: u64 = default, }
    /// Lets the holder of a key call this node over QUIC for a day, as its own account can.
    "client.grant" Local Grant { key: crate::ids::NodeId, }
    /// Ends every such pass, and cuts off the clients that hold one.
    "client.revoke" Control RevokePasses {}

    /// Starts the SSH server, and again with each start of the node.
    "ssh.enable" Control SshEnable { listen: Option<String>, }
    "ssh.disable" Control SshDisable {}
    /// Takes public keys, one a line.
    "ssh.allow" Control SshAllow { keys: String, read_only: bool = default, }
    /// Takes a fingerprint or a comment.
    "ssh.revoke" Control SshRevoke { key: String, }
    "ssh.list" Control SshList {}

    "client.window_title.set" Control WindowTitleSet {
        title: String,
    }

    "client.window_title.clear" Control WindowTitleClear {}

    /// Puts text on the clipboard of the client in use.
    "client.clipboard.set" Control ClipboardSet {
        text: String,
    }
    "notification.show" Control NotificationShow {
        title: String,
        body: Option<String>,
        position: Option<Position>,
        sound: Option<Sound>,
    }

    "session.snapshot" Control SessionSnapshot {}
    "session.list" Control SessionList {}

    /// Closes every workspace of a session.
    "session.stop" Control SessionStop {
        name: String,
    }
}
