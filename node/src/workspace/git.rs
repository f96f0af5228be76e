//! What git says of a folder.

use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::{Duration, Instant};

use tokio::process::Command;
use zynk_protocol::topology::{Checkout, Git};
use zynk_protocol::{files, text};

use super::Workspaces;

const STATUS_TIMEOUT: Duration = Duration::from_secs(10);

fn first_line(path: PathBuf) -> Option<String> {
    Some(text::line(files::regular(path, 64 << 10).and_then(files::utf8).ok()?.lines().next()?, 4096))
}

fn git_dir(folder: &str) -> Option<PathBuf> {
    let marker = Path::new(folder).ancestors().map(|folder| folder.join(".git")).find(|marker| marker.exists())?;
    match first_line(marker.clone()) {
        Some(link) => Some(marker.parent()?.join(link.strip_prefix("gitdir: ")?)),
        None => Some(marker),
    }
}

fn common_dir(own: &Path) -> PathBuf {
    first_line(own.join("commondir")).map_or(own.to_owned(), |common| own.join(common))
}

/// The worktree that holds a folder.
pub(crate) fn checkout(folder: &str) -> Option<Checkout> {
    let (own, top) = (
        git_dir(folder)?.canonicalize().ok()?,
        Path::new(folder).ancestors().find(|folder| folder.join(".git").exists())?,
    );
    let common = common_dir(&own).canonicalize().ok()?;
    let root = common.parent().filter(|_| common.ends_with(".git")).unwrap_or(&common);
    Some(Checkout {
        repo_key: common.to_str()?.to_owned(),
        repo_name: text::line(root.file_name()?.to_str()?.trim_end_matches(".git"), 80),
        repo_root: root.to_str()?.to_owned(),
        checkout_path: top.canonicalize().ok()?.to_str()?.to_owned(),
        is_linked_worktree: own != common,
    })
}

/// The branch and the commit. Reading two files keeps a process out of every send.
pub(crate) fn head(folder: &str) -> (Option<String>, Option<String>) {
    let Some((own, head)) = git_dir(folder).and_then(|dir| Some((dir.clone(), first_line(dir.join("HEAD"))?))) else {
        return (None, None);
    };
    let is_commit = |text: &String| text.len() >= 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let Some(reference) = head.strip_prefix("ref: ") else { return (None, Some(head).filter(is_commit)) };
    let common = common_dir(&own);
    let commit = first_line(common.join(reference)).or_else(|| {
        let packed = files::regular(common.join("packed-refs"), 64 << 20).and_then(files::utf8).ok()?;
        packed.lines().find_map(|line| Some(line.strip_suffix(reference)?.strip_suffix(' ')?.to_owned()))
    });
    // A repository in the reftable format has a stand-in here.
    let branch = reference.strip_prefix("refs/heads/").filter(|branch| *branch != ".invalid");
    (branch.map(str::to_owned), commit.filter(is_commit))
}

/// A command that has no input, starts no file monitor, and ends with whoever waits for it.
pub(super) fn command(folder: &str, arguments: &[&str]) -> Command {
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false"])
        .args(arguments)
        .current_dir(folder)
        .stdin(Stdio::null())
        .kill_on_drop(true);
    git
}

/// `emptied` are keys of git's config.
async fn ask(folder: &str, emptied: &[&str], arguments: &[&str]) -> Option<Output> {
    let mut git = command(folder, arguments);
    for (index, key) in emptied.iter().enumerate() {
        git.env(format!("GIT_CONFIG_KEY_{index}"), key).env(format!("GIT_CONFIG_VALUE_{index}"), "");
    }
    git.env("GIT_CONFIG_COUNT", emptied.len().to_string()).env("GIT_ALLOW_PROTOCOL", "").env("GIT_OPTIONAL_LOCKS", "0");
    tokio::time::timeout(STATUS_TIMEOUT, git.output()).await.ok()?.ok()
}

/// Nobody asked for this, so it runs no program that the repository's own config names.
async fn status(folder: &str) -> Option<Git> {
    git_dir(folder)?;
    let listing = ["config", "-z", "--show-scope", "--name-only", "--get-regexp", r"^filter\."];
    let filters = String::from_utf8(ask(folder, &[], &listing).await?.stdout).ok()?;
    let filters: Vec<_> = filters.split('\0').collect();
    let own = filters.as_chunks().0.iter().filter(|[scope, _]| ["local", "worktree"].contains(scope));
    let emptied: Vec<_> = own.map(|[_, key]| *key).collect();
    let output = ask(folder, &emptied, &["status", "--porcelain=v2", "--branch", "--ignore-submodules=dirty"]).await?;
    output.status.success().then(|| parse_status(&String::from_utf8_lossy(&output.stdout)))
}

fn parse_status(status: &str) -> Git {
    let mut git = Git::default();
    for line in status.lines() {
        match line.splitn(4, ' ').collect::<Vec<_>>()[..] {
            ["#", "branch.head", branch] => git.branch = text::line(branch, 120),
            ["#", "branch.ab", ahead, behind] => {
                [git.ahead, git.behind] =
                    [ahead, behind].map(|count| count.parse::<i32>().map_or(0, i32::unsigned_abs));
            }
            ["#", ..] => {}
            _ => git.changed += 1,
        }
    }
    git
}

impl Workspaces {
    /// Refreshes each workspace's status after panes were active, while `is_watched` says that someone looks.
    pub(crate) async fn follow_git(&self, is_watched: impl Fn() -> bool) {
        let mut quiet = self.around.quiet.subscribe();
        while quiet.changed().await.is_ok() {
            let started = Instant::now();
            for workspace in self.topology().workspaces.iter().filter(|_| is_watched()) {
                let git = status(&workspace.cwd).await;
                if git != workspace.git {
                    let _ = self.edit(workspace.id, |desk| Ok(std::mem::replace(&mut desk.workspace.git, git))).await;
                }
            }
            // However large the repositories, git gets a twentieth of the time at most.
            tokio::time::sleep(started.elapsed() * 19).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn status_counts_commits_and_files() {
        let status = "# branch.oid abc\n# branch.head fix/x\n# branch.ab +2 -1\n1 .M N... a.rs\n? new file\n";
        assert_eq!(parse_status(status), Git { branch: "fix/x".into(), ahead: 2, behind: 1, changed: 2 });
    }

    #[tokio::test]
    async fn status_runs_no_program_of_the_repositorys() {
        let root = tempfile::tempdir().expect("a folder");
        let script = "git init -q; echo a >a; git add a; echo b >a; echo '* filter=x' >.git/info/attributes
            git config filter.x.clean 'touch ran; cat'; git config filter.x.required true; git config core.fsmonitor 'touch ran'";
        let made = std::process::Command::new("sh").args(["-ec", script]).current_dir(&root).status();
        assert!(made.is_ok_and(|status| status.success()));
        assert_eq!(status(&root.path().to_string_lossy()).await.map(|git| git.changed), Some(1));
        assert!(!root.path().join("ran").exists());
    }

    #[test]
    fn a_linked_worktree_finds_its_packed_branch() {
        let (root, commit) = (tempfile::tempdir().expect("a folder"), "a".repeat(40));
        for (file, content) in [
            ("main/.git/packed-refs", format!("{commit} refs/heads/topic\n")),
            ("main/.git/worktrees/w/HEAD", "ref: refs/heads/topic\n".into()),
            ("main/.git/worktrees/w/commondir", "../..\n".into()),
            ("w/.git", "gitdir: ../main/.git/worktrees/w\n".into()),
        ] {
            let path = root.path().join(file);
            path.parent().map(fs::create_dir_all);
            fs::write(path, content).expect("a file");
        }
        assert_eq!(head(&format!("{}/w/src", root.path().display())), (Some("topic".into()), Some(commit)));
    }
}
