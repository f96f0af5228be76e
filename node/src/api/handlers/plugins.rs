//! What plugins offer, and when it runs.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};
use zynk_protocol::calls::Reply;
use zynk_protocol::calls::pane::{PaneZoom, Zoom};
use zynk_protocol::calls::plugin::*;
use zynk_protocol::info::plugin::{ActionInfo, Extent, Item, Placement, Plugin, PluginLog, PluginPane};
use zynk_protocol::layout::Axis;
use zynk_protocol::topology::{Length, Pane};
use zynk_protocol::{Error, Result, plugins};

use super::{arranging, panes};
use crate::api::Node;
use crate::api::context::Context;
use crate::api::events::subscriber::Cursor;
use crate::files;
use crate::workspace::{Opening, Place};

const STARTUP: Duration = Duration::from_secs(10);
const HOOK: Duration = Duration::from_secs(60);
const ACTION: Duration = Duration::from_secs(600);

pub(crate) async fn link(_: &Context, call: PluginLink) -> Result<Reply> {
    plugins::link(&call.path, call.enabled.unwrap_or(true))
}

pub(crate) async fn unlink(_: &Context, call: PluginUnlink) -> Result<Reply> {
    plugins::unlink(call.plugin_id)
}

pub(crate) async fn enable(_: &Context, call: PluginEnable) -> Result<Reply> {
    plugins::set_enabled(&call.plugin_id, true)
}

pub(crate) async fn disable(_: &Context, call: PluginDisable) -> Result<Reply> {
    plugins::set_enabled(&call.plugin_id, false)
}

pub(crate) async fn list(_: &Context, call: PluginList) -> Result<Reply> {
    Ok(Reply::PluginList { plugins: plugins::list(call.plugin_id.as_deref())? })
}

/// Those that may run. One that is named must be among them.
fn usable(id: Option<&str>) -> Result<Vec<Plugin>> {
    let (usable, others): (Vec<_>, _) =
        plugins::list(id)?.into_iter().partition(|plugin| plugin.enabled && plugin.warnings.is_none());
    match (id, others.first().map(|plugin| &plugin.warnings)) {
        (Some(_), Some(Some(warnings))) => Err(Error::new("invalid_plugin_manifest", warnings.concat())),
        (Some(id), Some(None)) => {
            Err(Error::new("plugin_disabled", format!("{id} is disabled"))
                .next(format!("run `zynk plugin enable {id}`")))
        }
        _ => Ok(usable),
    }
}

fn action_of(plugin: &Plugin, item: &Item) -> ActionInfo {
    ActionInfo { plugin_id: plugin.manifest.plugin_id.clone(), action_id: item.id.clone(), item: item.clone() }
}

pub(crate) async fn actions(_: &Context, call: ActionList) -> Result<Reply> {
    let all = usable(call.plugin_id.as_deref())?;
    Ok(Reply::PluginActionList {
        actions: all
            .iter()
            .flat_map(|plugin| plugin.manifest.actions.iter().map(|item| action_of(plugin, item)))
            .collect(),
    })
}

/// What a command is told of where the user is.
fn surroundings(cx: &Context, pane: Option<&Pane>, source: &str) -> Map<String, Value> {
    let topology = cx.topology();
    let workspace = pane.and_then(|pane| topology.workspace(pane.id.workspace));
    let all = json!({
        "workspace_id": workspace.map(|own| own.id), "workspace_label": workspace.map(|own| &own.label),
        "workspace_cwd": workspace.map(|own| &own.cwd), "worktree": workspace.map(|own| &own.checkout),
        "tab_id": pane.map(|pane| pane.tab), "tab_label": workspace.zip(pane).and_then(|(own, pane)| Some(own.tab_label(own.tab(pane.tab)?))),
        "focused_pane_id": pane.map(|pane| pane.id), "focused_pane_cwd": pane.map(|pane| &pane.facts.cwd),
        "focused_pane_agent": pane.map(|pane| &pane.facts.agent), "focused_pane_status": pane.map(|pane| pane.facts.status),
        "invocation_source": source,
    });
    all.as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null())
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

fn variables(
    cx: &Context,
    plugin: &Plugin,
    context: &Map<String, Value>,
    more: &[(&str, &str)],
) -> Result<Vec<(String, String)>> {
    let id = &plugin.manifest.plugin_id;
    let folders = [plugins::config_folder(id)?, cx.node.home.dir.join("plugins").join(id)];
    folders.iter().try_for_each(|folder| files::create_folder(folder).map_err(files::failed(folder)))?;
    let ([config, state], whole) = (folders.map(|folder| folder.display().to_string()), json!(context).to_string());
    let own = [
        ("ID", id),
        ("ROOT", &plugin.plugin_root),
        ("CONFIG_DIR", &config),
        ("STATE_DIR", &state),
        ("CONTEXT_JSON", &whole),
    ];
    let clicked =
        ["clicked_url", "link_handler_id"].into_iter().filter_map(|key| Some((key, context.get(key)?.as_str()?)));
    let all = own.map(|(name, value)| (name, value.as_str())).into_iter().chain(clicked).chain(more.iter().copied());
    Ok(all
        .map(|(name, value)| (format!("ZYNK_PLUGIN_{}", name.to_uppercase()), value.to_owned()))
        .chain(cx.node.workspaces.node_env())
        .collect())
}

fn run(
    cx: &Context,
    plugin: &Plugin,
    item: &Item,
    context: &Map<String, Value>,
    more: &[(&str, &str)],
    limit: Duration,
) -> Result<PluginLog> {
    let told = |name| more.iter().find(|(own, _)| *own == name).map(|(_, value)| (*value).to_owned());
    let log = PluginLog {
        plugin_id: plugin.manifest.plugin_id.clone(),
        action_id: told("ACTION_ID"),
        event: told("EVENT"),
        command: plugin.argv(item),
        ..PluginLog::default()
    };
    Ok(cx.node.plugins.start(log, &plugin.plugin_root, variables(cx, plugin, context, more)?, limit))
}

pub(crate) async fn invoke(
    cx: &Context,
    ActionInvoke { action_id, plugin_id, context: given }: ActionInvoke,
) -> Result<Reply> {
    let (owner, id) =
        action_id.rsplit_once('.').map_or((plugin_id.as_deref(), &*action_id), |(owner, id)| (Some(owner), id));
    let all = usable(owner)?;
    let found: Vec<_> = all
        .iter()
        .filter_map(|plugin| Some((plugin, plugin.manifest.actions.iter().find(|item| item.id == id)?)))
        .collect();
    let [(plugin, item)] = found[..] else {
        return Err(Error::new("plugin_action_not_found", format!("{} plugins have an action {id:?}", found.len()))
            .next("write PLUGIN.ACTION; see `zynk plugin action list`"));
    };
    let mut context =
        surroundings(cx, cx.pane_or_focused(given.get("focused_pane_id").and_then(Value::as_str)).ok().as_ref(), "api");
    context.extend(given);
    let log = run(cx, plugin, item, &context, &[("ACTION_ID", id)], ACTION)?;
    Ok(Reply::PluginActionInvoked { action: action_of(plugin, item), context, log })
}

pub(crate) async fn open_link(cx: &Context, LinkOpen { url, pane_id }: LinkOpen) -> Result<Reply> {
    let fits = |item: &&Item| {
        item.pattern
            .as_ref()
            .and_then(|pattern| regex::Regex::new(pattern).ok())
            .is_some_and(|pattern| pattern.is_match(&url))
    };
    let all = usable(None).unwrap_or_default();
    let Some((plugin, handler)) =
        all.iter().find_map(|plugin| Some((plugin, plugin.manifest.link_handlers.iter().find(fits)?)))
    else {
        return Ok(Reply::Text { text: url });
    };
    let context = [
        ("clicked_url", url),
        ("link_handler_id", handler.id.clone()),
        ("focused_pane_id", pane_id),
        ("invocation_source", "link_click".to_owned()),
    ];
    let (action_id, plugin_id) = (handler.action.clone().unwrap_or_default(), Some(plugin.manifest.plugin_id.clone()));
    invoke(
        cx,
        ActionInvoke {
            action_id,
            plugin_id,
            context: context.into_iter().map(|(key, value)| (key.to_owned(), value.into())).collect(),
        },
    )
    .await
}

pub(crate) async fn logs(cx: &Context, call: LogList) -> Result<Reply> {
    let mut logs: Vec<_> = cx
        .node
        .plugins
        .logs
        .borrow()
        .iter()
        .filter(|log| call.plugin_id.as_ref().is_none_or(|id| *id == log.plugin_id))
        .cloned()
        .collect();
    logs.drain(..logs.len().saturating_sub(call.limit.unwrap_or(50)));
    Ok(Reply::PluginLogList { logs })
}

fn plugin_pane(cx: &Context, id: &str) -> Result<(Pane, PluginPane)> {
    let pane = cx.pane(id)?;
    let owner = cx.node.plugins.panes.borrow().get(&pane.terminal).cloned();
    let (plugin_id, entrypoint) = owner.ok_or_else(|| {
        Error::new("plugin_pane_not_found", format!("no plugin has opened {id}")).next("use `zynk pane`")
    })?;
    Ok((pane.clone(), PluginPane { plugin_id, entrypoint, pane: cx.describe().pane(pane.id)? }))
}

pub(crate) async fn open_pane(cx: &Context, call: PluginPaneOpen) -> Result<Reply> {
    let plugin = usable(Some(&call.plugin_id))?.remove(0);
    let item = plugin.manifest.panes.iter().find(|item| item.id == call.entrypoint);
    let item = item.ok_or_else(|| {
        Error::new("plugin_pane_not_found", format!("{} has no pane {:?}", call.plugin_id, call.entrypoint))
            .next("see `zynk plugin list --json`")
    })?;
    let target = match &call.target_pane_id {
        Some(id) => cx.pane(id)?,
        None => cx.focused_in(&cx.workspace(call.workspace_id.as_deref())?)?,
    };
    let length = |asked: &Option<Extent>, own: &Option<Extent>| {
        asked.as_ref().or(own.as_ref()).map_or(Ok(panes::FLOAT_SIZE), Extent::length)
    };
    let (placement, over) = (call.placement.or(item.placement).unwrap_or_default(), target.id);
    let place = match placement {
        Placement::Overlay => {
            Place::Float { over, width: Length::Percent(100), height: Length::Percent(100), popup: false }
        }
        Placement::Popup => Place::Float {
            over,
            width: length(&call.width, &item.width)?,
            height: length(&call.height, &item.height)?,
            popup: true,
        },
        Placement::Split | Placement::Zoomed => Place::split(over, call.direction.unwrap_or(Axis::Right), None)?,
        Placement::Tab => Place::Tab { label: super::label(item.title.clone()) },
    };
    let env = super::environment(call.env)?
        .into_iter()
        .chain(variables(cx, &plugin, &surroundings(cx, Some(&target), "api"), &[("ENTRYPOINT_ID", &item.id)])?)
        .collect();
    let cwd = cx.node.workspaces.folder(call.cwd.as_deref().or(Some(&plugin.plugin_root)), None)?;
    let opening =
        Opening { cwd, command: plugin.argv(item), env, label: super::label(item.title.clone()), ..Opening::default() };
    let Reply::PaneInfo { pane } = panes::open(cx, &target, place, opening, call.focus.unwrap_or(true)).await? else {
        return Err(Error::internal("no pane was opened"));
    };
    if placement == Placement::Zoomed {
        let _ = arranging::zoom(cx, PaneZoom { pane_id: Some(pane.pane_id.clone()), mode: Zoom::On }).await;
    }
    cx.node.plugins.panes.send_modify(|all| {
        all.retain(|terminal, _| cx.node.workspaces.terminal(*terminal).is_ok());
        all.insert(pane.terminal_id, (call.plugin_id.clone(), call.entrypoint.clone()));
    });
    Ok(Reply::PluginPaneOpened {
        plugin_pane: PluginPane { plugin_id: call.plugin_id, entrypoint: call.entrypoint, pane },
    })
}

pub(crate) async fn focus_pane(cx: &Context, call: PluginPaneFocus) -> Result<Reply> {
    cx.focus(plugin_pane(cx, &call.pane_id)?.0.id).await?;
    Ok(Reply::PluginPaneFocused { plugin_pane: plugin_pane(cx, &call.pane_id)?.1 })
}

pub(crate) async fn close_pane(cx: &Context, PluginPaneClose { pane_id }: PluginPaneClose) -> Result<Reply> {
    cx.node.workspaces.close_pane(plugin_pane(cx, &pane_id)?.0.id).await.map(|()| Reply::PluginPaneClosed { pane_id })
}

/// Runs the startup hooks, unless this node has taken over panes from another, and then the hooks of each event.
pub(crate) async fn keep_hooking(node: &Arc<Node>, is_first: bool) {
    let (cx, mut known) = (Context::of(node), (None, Vec::new()));
    let mut cursor = Cursor::new(&cx, node.events.last());
    for plugin in usable(None).unwrap_or_default().iter().filter(|_| is_first) {
        plugin.manifest.startup.iter().for_each(|item| {
            drop(run(&cx, plugin, item, &surroundings(&cx, None, "startup"), &[("EVENT", "startup")], STARTUP))
        });
    }
    let registry = plugins::path("plugins.json").unwrap_or_default();
    loop {
        let events = cursor.next().await.unwrap_or_default();
        // The command line changes the registry without telling the node, and each change makes a new file.
        let stamp =
            registry.metadata().ok().map(|file| (std::os::unix::fs::MetadataExt::ino(&file), file.modified().ok()));
        if known.0 != stamp {
            known = (stamp, usable(None).unwrap_or_default());
        }
        for (event, plugin) in events.iter().flat_map(|event| known.1.iter().map(move |plugin| (event, plugin))) {
            for (item, kind) in plugin
                .manifest
                .events
                .iter()
                .filter_map(|item| Some((item, item.on.filter(|on| event.kind == Some(*on))?)))
            {
                let context = surroundings(&cx, cx.pane_or_focused(None).ok().as_ref(), "event");
                let _ = run(
                    &cx,
                    plugin,
                    item,
                    &context,
                    &[("EVENT", kind.as_str()), ("EVENT_JSON", event.line.trim_end())],
                    HOOK,
                );
            }
        }
    }
}
