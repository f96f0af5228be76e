//! Lists, adds and removes a repository's worktrees, by running git. As at a shell, the repository's hooks and filters run.

use std::path::Path;
use std::time::Duration;

use zynk_protocol::info::team::WorktreeInfo;
use zynk_protocol::{Error, Result};

/// Checking out a large repository takes its time.
const PATIENCE: Duration = Duration::from_secs(300);

async fn git(folder: &str, code: &str, arguments: &[&str]) -> Result<String> {
    match tokio::time::timeout(PATIENCE, super::git::command(folder, arguments).output())
        .await
        .unwrap_or_else(|late| Err(late.into()))
    {
        Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        Ok(output) => Err(Error::new(code, format!("git says: {}", String::from_utf8_lossy(&output.stderr).trim()))),
        Err(cause) => Err(Error::new(code, format!("git cannot be run in {folder}: {cause}"))),
    }
}

/// The main one comes first.
pub(crate) async fn list(folder: &str) -> Result<Vec<WorktreeInfo>> {
    let listed = git(folder, "worktree_list_failed", &["worktree", "list", "--porcelain", "-z"]).await?;
    let info = |(index, record): (usize, &str)| {
        let field = |name: &str| record.split('\0').find_map(|line| line.strip_prefix(name)).map(str::to_owned);
        let (path, branch) = (field("worktree ")?, field("branch refs/heads/"));
        Some(WorktreeInfo {
            label: branch
                .clone()
                .filter(|_| index > 0)
                .or(Some(Path::new(&path).file_name()?.to_string_lossy().into_owned()))?,
            is_bare: field("bare").is_some(),
            is_detached: field("detached").is_some(),
            is_prunable: field("prunable").is_some(),
            is_linked_worktree: index > 0,
            open_workspace_id: None,
            path,
            branch,
        })
    };
    Ok(listed.split("\0\0").enumerate().filter_map(info).collect())
}

/// A branch that exists is checked out as it is. Any other starts at `base`, or at the folder's commit.
pub(crate) async fn add(folder: &str, path: &str, branch: &str, base: Option<&str>) -> Result<()> {
    const FAILED: &str = "worktree_create_failed";
    if let Some(word) = [Some(branch), base].into_iter().flatten().find(|word| word.starts_with('-')) {
        return Err(Error::new(FAILED, format!("{word:?} is no branch or commit")));
    }
    let reference = format!("refs/heads/{branch}");
    git(folder, FAILED, &["check-ref-format", &reference])
        .await
        .map_err(|_| Error::new(FAILED, format!("{branch:?} is not a valid branch name")))?;
    match (git(folder, FAILED, &["show-ref", "--verify", &reference]).await.is_ok(), base) {
        (true, None) => git(folder, FAILED, &["worktree", "add", "--", path, branch]).await,
        (_, base) => git(folder, FAILED, &["worktree", "add", "-b", branch, "--", path, base.unwrap_or("HEAD")]).await,
    }
    .map(drop)
}

pub(crate) async fn remove(repository: &str, path: &str, force: bool) -> Result<()> {
    const FAILED: &str = "worktree_remove_failed";
    if !force && Path::new(path).exists() {
        // The user's settings may hide untracked files from git's own check, which also passes over commits on no branch.
        let changes =
            git(path, FAILED, &["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none"])
                .await?;
        let adrift =
            git(path, FAILED, &["rev-list", "-1", "HEAD", "--not", "--branches", "--tags", "--remotes"]).await?;
        if !changes.is_empty() || !adrift.is_empty() {
            let what = if changes.is_empty() { "commits that are on no branch" } else { "uncommitted work" };
            return Err(Error::new("confirmation_required", format!("{path} has {what}"))
                .next("commit it to a branch, or discard it with `--force`"));
        }
    }
    git(repository, FAILED, &[&["worktree", "remove"], &["--force"][..force.into()], &["--", path]].concat())
        .await
        .map(drop)
}
