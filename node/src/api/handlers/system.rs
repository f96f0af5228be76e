//! The node itself, its sessions and its clients.

use std::collections::BTreeMap;
use std::sync::Arc;

use zynk_protocol::address::DEFAULT_SESSION;
use zynk_protocol::attach::{Notice, ToClient};
use zynk_protocol::calls::Reply;
use zynk_protocol::calls::agent::{ViewClear, ViewSet};
use zynk_protocol::calls::node::*;
use zynk_protocol::config::ConfigFile;
use zynk_protocol::info::node::{self as info, Capabilities, SessionInfo};
use zynk_protocol::info::workspace::Snapshot;
use zynk_protocol::{API_LEVEL, Error, Result, VERSION, text};

use crate::agent::Catalog;
use crate::api::Ending;
use crate::api::context::Context;

const MAX_VIEW: usize = 16 << 10;

pub(crate) async fn ping(_: &Context, _: Ping) -> Result<Reply> {
    let detached_server_daemon = rustix::process::getsid(None).ok() == rustix::process::getppid();
    let capabilities = Capabilities { live_handoff: true, detached_server_daemon };
    Ok(Reply::Pong { version: VERSION.to_owned(), protocol: API_LEVEL, capabilities })
}

pub(crate) async fn status(cx: &Context, _: NodeStatus) -> Result<Reply> {
    let (node, views) = (&cx.node, cx.node.views());
    Ok(Reply::NodeStatus(info::NodeStatus {
        name: node.name(),
        id: node.mesh.id(),
        pid: std::process::id(),
        keeper_pid: *node.workspaces.keeper.pid.borrow(),
        tasks: tokio::runtime::Handle::current().metrics().num_alive_tasks(),
        troubles: node
            .workspaces
            .troubles
            .borrow()
            .iter()
            .map(|(topic, text)| ((*topic).to_owned(), text.clone()))
            .collect(),
        version: VERSION.to_owned(),
        socket: node.socket(),
        listen: node.mesh.listening().map(|address| address.to_string()),
        home: node.home.dir.display().to_string(),
        started_at: node.started_at,
        panes: cx.topology().panes().count(),
        peers: views.len() - 1,
        peers_online: views.iter().filter(|view| view.online).count() - 1,
        store_error: node.store.news.error.borrow().clone(),
        delivery_paused: node.mesh.doubts.borrow().pause().map(str::to_owned),
    }))
}

pub(crate) async fn stop(cx: &Context, _: Stop) -> Result<Reply> {
    cx.node.ending.send_replace(Some(Ending::Stop));
    Ok(Reply::Ok)
}

pub(crate) async fn upgrade(cx: &Context, call: Upgrade) -> Result<Reply> {
    let program = call.import_exe.map_or_else(crate::os::own_path, Into::into);
    let refuse = |cause: String| {
        Error::new("handoff_failed", format!("{} {cause}; the node goes on as it is", program.display()))
            .next("name a working zynk with `--import-exe`")
    };
    let mut asking = tokio::process::Command::new(&program);
    let asking =
        tokio::time::timeout(std::time::Duration::from_secs(10), asking.arg("--version").kill_on_drop(true).output());
    let said = asking
        .await
        .map_err(|_| refuse("does not answer".into()))?
        .map_err(|cause| refuse(format!("cannot be run: {cause}")))?
        .stdout;
    match String::from_utf8_lossy(&said).trim().strip_prefix("zynk ") {
        None => return Err(refuse("is not zynk".into())),
        Some(version) if call.expected_version.is_some_and(|expected| expected != version) => {
            return Err(refuse(format!("is version {version}")));
        }
        _ if call.expected_protocol.is_some_and(|expected| expected != API_LEVEL) => {
            return Err(refuse(format!("has API level {API_LEVEL}")));
        }
        Some(version) => tracing::info!("upgrading from {VERSION} to {}", text::line(version, 32)),
    }
    cx.node.ending.send_replace(Some(Ending::Restart { program: Some(program) }));
    Ok(Reply::Ok)
}

pub(crate) async fn reload_config(cx: &Context, _: ReloadConfig) -> Result<Reply> {
    let around = &cx.node.workspaces.around;
    let (mut config, catalog) = ((**around.config.borrow()).clone(), Catalog::for_user());
    let mut diagnostics = ConfigFile::read(|file| config.update(file));
    diagnostics.extend(catalog.problems.clone());
    around.config.send_replace(Arc::new(config));
    around.catalog.send_replace(Arc::new(catalog));
    cx.node.clients.tell_all(None, || ToClient::Notice(Notice::ReloadConfig));
    Ok(Reply::ConfigReload {
        status: if diagnostics.is_empty() { "applied" } else { "partial" }.to_owned(),
        diagnostics,
    })
}

/// Whether a client was told, and the word for that.
fn tell(cx: &Context, notice: Notice, done: &str) -> (bool, String) {
    let told = cx.node.clients.tell(None, cx.session(), notice);
    (told, if told { done } else { "no_foreground_client" }.to_owned())
}

pub(crate) async fn set_window_title(cx: &Context, call: WindowTitleSet) -> Result<Reply> {
    let (changed, reason) = tell(cx, Notice::WindowTitle(Some(text::line(&call.title, 256))), "set");
    Ok(Reply::ClientWindowTitle { changed, reason })
}

pub(crate) async fn clear_window_title(cx: &Context, _: WindowTitleClear) -> Result<Reply> {
    let (changed, reason) = tell(cx, Notice::WindowTitle(None), "cleared");
    Ok(Reply::ClientWindowTitle { changed, reason })
}

pub(crate) async fn set_clipboard(cx: &Context, call: ClipboardSet) -> Result<Reply> {
    let (shown, reason) = tell(cx, Notice::Clipboard(call.text), "shown");
    Ok(Reply::NotificationShow { shown, reason })
}

pub(crate) async fn show_notification(cx: &Context, call: NotificationShow) -> Result<Reply> {
    let title = super::label(Some(call.title)).ok_or_else(|| Error::invalid_params("a notification needs a title"))?;
    let body = text::line(&call.body.unwrap_or_default().replace('\n', " "), 240);
    let notice = Notice::Notification { title, body, position: call.position, sound: call.sound.unwrap_or_default() };
    let (shown, reason) = tell(cx, notice, "shown");
    Ok(Reply::NotificationShow { shown, reason })
}

pub(crate) async fn set_view(cx: &Context, mut view: ViewSet) -> Result<Reply> {
    view.label = super::label(view.label);
    let whole = Some(serde_json::json!(view).to_string())
        .filter(|whole| whole.len() <= MAX_VIEW && !view.source.trim().is_empty());
    let whole = whole.ok_or_else(|| {
        Error::new("invalid_agent_view", format!("a view needs a source, and has at most {MAX_VIEW} bytes"))
    })?;
    cx.node.clients.set_view(Some((view.source.clone(), whole)));
    Ok(Reply::AgentView { active: true, source: Some(view.source), label: view.label })
}

pub(crate) async fn clear_view(cx: &Context, call: ViewClear) -> Result<Reply> {
    let source = cx.node.clients.view_source().filter(|own| call.source.is_some_and(|named| named != *own));
    if source.is_none() {
        cx.node.clients.set_view(None);
    }
    Ok(Reply::AgentView { active: source.is_some(), source, label: None })
}

pub(crate) async fn snapshot(cx: &Context, _: SessionSnapshot) -> Result<Reply> {
    Ok(Reply::SessionSnapshot { snapshot: snapshot_of(cx)? })
}

pub(in crate::api) fn snapshot_of(cx: &Context) -> Result<Snapshot> {
    let describe = cx.describe();
    let (workspaces, focused) = (describe.listed(None)?, describe.topology.focused_workspace(cx.session()));
    let tabs = || workspaces.iter().flat_map(|workspace| &workspace.tabs);
    let panes = || workspaces.iter().flat_map(|workspace| &workspace.panes);
    let snapshot = Snapshot {
        version: VERSION.to_owned(),
        protocol: API_LEVEL,
        focused_workspace_id: focused.map(|workspace| workspace.id.to_string()),
        focused_tab_id: focused.map(|workspace| workspace.active_tab.to_string()),
        focused_pane_id: focused.and_then(|workspace| Some(workspace.focused_pane()?.to_string())),
        workspaces: workspaces.iter().flat_map(|workspace| describe.workspace(workspace.id)).collect(),
        tabs: tabs().flat_map(|tab| describe.tab(tab.id)).collect(),
        layouts: tabs().flat_map(|tab| describe.layout(tab.id)).collect(),
        panes: panes().flat_map(|pane| describe.pane(pane.id)).collect(),
        agents: panes().filter(|pane| pane.is_participant()).flat_map(|pane| describe.agent(pane.id)).collect(),
    };
    Ok(snapshot)
}

pub(crate) async fn list_sessions(cx: &Context, _: SessionList) -> Result<Reply> {
    let (topology, mut counts) = (cx.topology(), BTreeMap::from([(DEFAULT_SESSION, 0)]));
    topology.workspaces.iter().for_each(|workspace| *counts.entry(&workspace.session).or_default() += 1);
    let sessions = counts.into_iter().map(|(name, workspace_count)| SessionInfo {
        name: name.to_owned(),
        default: name == DEFAULT_SESSION,
        running: true,
        socket_path: cx.node.socket(),
        session_dir: cx.node.home.dir.display().to_string(),
        workspace_count,
    });
    Ok(Reply::SessionList { sessions: sessions.collect() })
}

pub(crate) async fn stop_session(cx: &Context, SessionStop { name }: SessionStop) -> Result<Reply> {
    let workspaces: Vec<_> = cx.topology().in_session(&name).map(|workspace| workspace.id).collect();
    if workspaces.is_empty() && name != DEFAULT_SESSION {
        return Err(Error::not_found("session", name));
    }
    cx.node.clients.tell_all(Some(&name), || ToClient::Goodbye);
    for workspace in workspaces {
        cx.node.workspaces.close_workspace(workspace).await?;
    }
    Ok(Reply::Ok)
}
