//! Git worktrees, each in a workspace of its own.

use zynk_protocol::calls::Reply;
use zynk_protocol::calls::workspace::*;
use zynk_protocol::ids::WorkspaceId;
use zynk_protocol::info::team::{WorktreeInfo, WorktreeSource};
use zynk_protocol::info::workspace::OpenedWorktree;
use zynk_protocol::topology::Checkout;
use zynk_protocol::{Error, Result, home};

use super::workspaces;
use crate::api::context::Context;
use crate::workspace::{git, worktree};

fn source(cx: &Context, workspace: Option<&str>, cwd: Option<&str>) -> Result<Checkout> {
    let folder = match cwd {
        Some(_) => cx.node.workspaces.folder(cwd, None)?,
        None => cx.workspace(workspace)?.cwd,
    };
    git::checkout(&folder).ok_or_else(|| {
        Error::new("not_git_worktree", format!("{folder} is not in a git repository"))
            .next("name one with `--cwd` or `--workspace`")
    })
}

fn open_at(cx: &Context, path: &str) -> Option<WorkspaceId> {
    let topology = cx.topology();
    let is_there = |checkout: &Checkout| checkout.checkout_path == path;
    topology
        .in_session(cx.session())
        .find(|workspace| workspace.checkout.as_ref().is_some_and(is_there))
        .map(|workspace| workspace.id)
}

pub(crate) async fn list(cx: &Context, call: WorktreeList) -> Result<Reply> {
    let Checkout { repo_key, repo_name, repo_root, checkout_path, .. } =
        source(cx, call.workspace_id.as_deref(), call.cwd.as_deref())?;
    let (mut worktrees, open) =
        (worktree::list(&checkout_path).await?, |path: &str| open_at(cx, path).map(|id| id.to_string()));
    worktrees.iter_mut().for_each(|worktree| worktree.open_workspace_id = open(&worktree.path));
    let source = WorktreeSource {
        repo_key,
        repo_name,
        repo_root,
        source_workspace_id: open(&checkout_path),
        source_checkout_path: checkout_path,
    };
    Ok(Reply::WorktreeList { source, worktrees })
}

async fn enter(
    cx: &Context,
    from: &Checkout,
    is_wanted: impl Fn(&WorktreeInfo) -> bool,
    label: Option<String>,
    focus: bool,
) -> Result<Box<OpenedWorktree>> {
    let found = worktree::list(&from.checkout_path)
        .await?
        .into_iter()
        .find(|worktree| !worktree.is_bare && is_wanted(worktree));
    let mut worktree = found.ok_or_else(|| Error::not_found("worktree", "with that branch or path"))?;
    let open = open_at(cx, &worktree.path);
    let id = match open {
        Some(id) => id,
        None => {
            workspaces::open(
                cx,
                cx.node.workspaces.folder(Some(&worktree.path), None)?,
                label.or(Some(worktree.label.clone())),
            )
            .await?
            .workspace
        }
    };
    let pane = cx.focused_in(&cx.workspace(Some(&id.to_string()))?)?;
    if focus {
        cx.focus(pane.id).await?;
    }
    worktree.open_workspace_id = Some(id.to_string());
    let describe = cx.describe();
    Ok(OpenedWorktree {
        workspace: describe.workspace(id)?,
        tab: describe.tab(pane.tab)?,
        root_pane: describe.pane(pane.id)?,
        worktree,
        already_open: open.is_some(),
    }
    .into())
}

pub(super) async fn add(cx: &Context, call: WorktreeCreate) -> Result<Box<OpenedWorktree>> {
    let from = source(cx, call.workspace_id.as_deref(), call.cwd.as_deref())?;
    let branch = call.branch.unwrap_or_else(|| format!("worktree-{:04x}", fastrand::u16(..)));
    let path = call.path.map(|path| home::expand(&path)).unwrap_or_else(|| {
        let chosen = Some(cx.node.workspaces.around.config.borrow().worktrees.directory.clone())
            .filter(|chosen| !chosen.is_empty());
        chosen
            .map_or(cx.node.home.dir.join("worktrees"), |chosen| home::expand(&chosen))
            .join(&from.repo_name)
            .join(branch.replace('/', "-"))
    });
    worktree::add(&from.checkout_path, &path.to_string_lossy(), &branch, call.base.as_deref()).await?;
    enter(cx, &from, |worktree| worktree.branch.as_ref() == Some(&branch), call.label, call.focus).await
}

pub(crate) async fn create(cx: &Context, call: WorktreeCreate) -> Result<Reply> {
    add(cx, call).await.map(Reply::WorktreeCreated)
}

pub(crate) async fn open(cx: &Context, call: WorktreeOpen) -> Result<Reply> {
    if call.branch.is_some() == call.path.is_some() {
        return Err(Error::invalid_params("give either a branch or a path"));
    }
    let (from, path) = (
        source(cx, call.workspace_id.as_deref(), call.cwd.as_deref())?,
        call.path.and_then(|path| home::expand(&path).canonicalize().ok()),
    );
    let is_wanted = |worktree: &WorktreeInfo| {
        call.branch.is_some() && worktree.branch == call.branch || path.as_deref() == Some(worktree.path.as_ref())
    };
    enter(cx, &from, is_wanted, call.label, call.focus).await.map(Reply::WorktreeOpened)
}

pub(crate) async fn remove(cx: &Context, WorktreeRemove { workspace_id, force }: WorktreeRemove) -> Result<Reply> {
    let workspace = cx.workspace(Some(&workspace_id))?;
    let checkout = workspace.checkout.filter(|checkout| checkout.is_linked_worktree).ok_or_else(|| {
        Error::new("not_linked_worktree", format!("{workspace_id} is not in a linked worktree"))
            .next("see `zynk worktree list`")
    })?;
    worktree::remove(&checkout.repo_root, &checkout.checkout_path, force).await?;
    let was_focused = cx.workspace(None).is_ok_and(|focused| focused.id == workspace.id);
    cx.node.workspaces.close_workspace(workspace.id).await?;
    if let Some(parent) = open_at(cx, &checkout.repo_root).filter(|_| was_focused) {
        workspaces::focus(cx, WorkspaceFocus { workspace_id: parent.to_string() }).await?;
    }
    Ok(Reply::WorktreeRemoved { workspace_id, path: checkout.checkout_path, forced: force })
}
