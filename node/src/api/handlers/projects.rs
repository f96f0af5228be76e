//! What every agent that starts in a workspace is told.

use std::sync::Arc;

use zynk_protocol::calls::Reply;
use zynk_protocol::calls::team::{ProjectGet, ProjectSet};
use zynk_protocol::ids::WorkspaceId;
use zynk_protocol::info::team::Project;
use zynk_protocol::{Error, Result};

use crate::api::context::Context;

/// Claude Code shows the model only the start of a hook's output past 10,000 characters.
const MAX_BYTES: usize = 9000;

pub(super) fn brief(cx: &Context, workspace: WorkspaceId) -> Option<String> {
    let project = cx.node.workspaces.project(workspace)?;
    let parts =
        [&format!("Project: {}", project.title), project.description.trim(), project.context.trim()].map(str::to_owned);
    Some(parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n"))
}

/// The one named, or the caller's, or the focused one.
fn workspace(cx: &Context, id: Option<String>) -> Result<WorkspaceId> {
    Ok(cx.workspace(id.or_else(|| Some(cx.origin().pane?.id.workspace.to_string())).as_deref())?.id)
}

pub(super) async fn attach(cx: &Context, id: WorkspaceId, project: Option<Arc<Project>>) -> Result<()> {
    cx.node
        .workspaces
        .edit(id, |desk| {
            (desk.workspace.project, desk.project) =
                (project.as_ref().and_then(|project| super::label(Some(project.title.clone()))), project);
            Ok(())
        })
        .await
}

pub(crate) async fn set(cx: &Context, ProjectSet { workspace_id, project }: ProjectSet) -> Result<Reply> {
    if project.as_ref().is_some_and(|own| {
        own.title.trim().is_empty() || own.title.len() + own.description.len() + own.context.len() > MAX_BYTES
    }) {
        return Err(Error::invalid_params(format!(
            "a project needs a title, and has at most {MAX_BYTES} bytes in all"
        ))
        .next("name files in it for the agent to read"));
    }
    let id = workspace(cx, workspace_id)?;
    attach(cx, id, project.map(Arc::new)).await?;
    get(cx, ProjectGet { workspace_id: Some(id.to_string()) }).await
}

pub(crate) async fn get(cx: &Context, call: ProjectGet) -> Result<Reply> {
    let id = workspace(cx, call.workspace_id)?;
    Ok(Reply::Project {
        workspace_id: id.to_string(),
        project: cx.node.workspaces.project(id).map(Arc::unwrap_or_clone),
    })
}
