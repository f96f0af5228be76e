//! One attached client: its input goes to panes, and the panes that it watches go to it.
//!
//! A frame is made only when the last has been written, so a slow client skips frames and costs no memory.

mod inputs;
mod pace;
mod session;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::sync::{Mutex, watch};
use zynk_protocol::attach::ToClient;
use zynk_protocol::calls::node::Attach;
use zynk_protocol::calls::{Call, Reply, Request, Response};
use zynk_protocol::ids::NodeId;
use zynk_protocol::{Result, WIRE, frame};

use super::connection::{Reader, Writer};
use super::context::Context;
use super::{Ending, dispatch};
pub(crate) use inputs::Inputs;
use session::Session;

/// A key's echo goes ahead of the word that it was taken.
const ACKNOWLEDGE_AFTER: Duration = Duration::from_millis(10);

#[derive(Clone)]
struct Outlet(Arc<Mutex<Writer>>);

impl Outlet {
    /// The mesh is looked at only when its turn has come, so an older view never follows a newer one.
    async fn send_mesh(&self, node: &super::Node) -> io::Result<()> {
        let mut writer = self.0.lock().await;
        frame::write(&mut *writer, &ToClient::Mesh(node.views())).await
    }

    async fn send(&self, message: &ToClient) -> io::Result<()> {
        self.send_counted(message, drop).await
    }

    async fn send_counted(&self, message: &ToClient, count: impl FnOnce(usize)) -> io::Result<()> {
        let mut bytes = Vec::new();
        frame::append(message, &mut bytes);
        count(bytes.len());
        self.0.lock().await.write_all(&bytes).await
    }

    /// Sends the panes that a client is likely to show first, a round trip before it could ask for them.
    async fn send_previews(&self, cx: &Context) -> io::Result<()> {
        let Ok(workspace) = cx.workspace(None) else { return Ok(()) };
        for terminal in
            workspace.panes.iter().filter(|pane| pane.tab == workspace.active_tab).flat_map(|pane| cx.terminal(pane))
        {
            if let Ok(frame) = terminal.preview().await {
                self.send(&ToClient::Frame(frame)).await?;
            }
        }
        Ok(())
    }
}

pub(super) async fn serve(cx: Context, mut request: Request, reader: Reader, mut writer: Writer) -> io::Result<()> {
    let id = request.id.clone();
    let mut cx = Context { scope: request.scope.clone(), ..cx };
    let accepted = match cx.destination(&mut request) {
        Ok(Some(node)) => return relay(&cx, node, request, reader, writer).await,
        Ok(None) => accept(&cx, request),
        Err(error) => Err(error),
    };
    writer.write_all(Response::new(id, accepted.clone().map(|_| Reply::Ok)).to_line().as_bytes()).await?;
    let Ok(attach) = accepted else { return Ok(()) };
    let (node, outlet) = (cx.node.clone(), Outlet(Arc::new(Mutex::new(writer))));
    let (id, mut notices) = node.clients.add(cx.session().to_owned());
    cx.client = Some(id);
    node.mesh.watched.send_if_modified(|watched| attach.mesh && !std::mem::replace(watched, true));
    node.workspaces.around.quiet.send_replace(());
    node.inputs.resume(attach.token, attach.sent);
    let (_urgency, (taken, mut untold)) = (attach.distant.then(|| node.mesh.urgency.clone()), watch::channel(0));
    let (mut own, mut peers, mut roster) =
        (node.topology.clone(), node.mesh.peers.subscribe(), node.store.news.roster.subscribe());
    own.mark_unchanged();
    let session = Session::new(cx.clone(), id, outlet.clone(), attach.clone(), taken);
    if attach.mesh {
        cx.follow_environment();
        outlet.send_mesh(&node).await?;
        if attach.distant {
            outlet.send_previews(&cx).await?;
        }
    }
    let tell_taken = async {
        while untold.changed().await.is_ok() {
            tokio::time::sleep(ACKNOWLEDGE_AFTER).await;
            let number = *untold.borrow_and_update();
            outlet.send(&ToClient::Taken(number)).await?;
        }
        Ok(())
    };
    let tell_notices = async {
        while let Some(notice) = notices.recv().await {
            outlet.send(&notice).await?;
        }
        Ok(())
    };
    let tell_mesh = async {
        loop {
            let _ = tokio::select! { own = own.changed() => own, peers = peers.changed() => peers, roster = roster.changed() => roster };
            outlet.send_mesh(&node).await?;
        }
    };
    // After a restart the client comes back by itself.
    let is_stopping = async { node.ending.subscribe().wait_for(|ending| *ending == Some(Ending::Stop)).await.is_ok() };
    tokio::select! {
        ended = session.run(reader) => ended,
        ended = tell_notices => ended,
        ended = tell_taken => ended,
        ended = tell_mesh, if attach.mesh => ended,
        true = is_stopping => outlet.send(&ToClient::Goodbye).await,
    }
}

fn accept(cx: &Context, request: Request) -> Result<Attach> {
    dispatch::admit(cx, Attach::METHOD, Attach::RIGHT)?;
    let attach: Attach = dispatch::parse_params(request)?;
    WIRE.agree(attach.wire, [&format!("node {}", cx.node.name()), "the client"]).map(|_| attach)
}

/// A client of another node's panes talks to that node, through this one.
pub(super) async fn relay(
    cx: &Context,
    node: NodeId,
    request: Request,
    mut reader: Reader,
    mut writer: Writer,
) -> io::Result<()> {
    let id = request.id.clone();
    let (mut send, mut receive) = match cx.hand_over(node, request).await {
        Ok(stream) => stream,
        Err(error) => return writer.write_all(dispatch::refusal(id, error).as_bytes()).await,
    };

    let _urgency = cx.node.mesh.urgency.clone();

    tokio::select! {
        ended = tokio::io::copy(&mut reader, &mut send) => ended.map(drop),
        ended = tokio::io::copy(&mut receive, &mut writer) => ended.map(drop),
    }
}
