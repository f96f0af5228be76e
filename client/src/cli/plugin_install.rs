//! Fetches a plugin with git, and runs nothing of it before a person has seen what that is.

use std::path::{Component, Path, PathBuf};
use std::process::Command;

use zynk_protocol::info::plugin::{Plugin, PluginSource};
use zynk_protocol::{Error, Result, plugins, text};

use super::output::{self, Outcome};

const BUILD_SECONDS: &str = "1800";

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new("plugin_install_failed", cause).next("nothing was installed; mend that, and run this again")
}

/// The repository, and the plugin's folder in it.
fn locate(source: &str) -> Result<(String, &str)> {
    match source.splitn(3, '/').collect::<Vec<_>>()[..] {
        _ if source.contains(':') || source.starts_with('/') => Ok((source.to_owned(), "")),
        [owner, repository, ref below @ ..]
            if below
                .iter()
                .flat_map(|below| Path::new(below).components())
                .all(|part| matches!(part, Component::Normal(_))) =>
        {
            Ok((format!("https://github.com/{owner}/{repository}.git"), below.first().copied().unwrap_or_default()))
        }
        _ => Err(Error::new("usage", format!("{source:?} is neither OWNER/REPO[/DIR] nor a git URL"))
            .next("for a folder, use `zynk plugin link`")),
    }
}

fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    let ran = Command::new("git")
        .current_dir(folder)
        .args(arguments)
        .output()
        .map_err(|cause| failed(format!("cannot run git: {cause}")))?;
    let [said, complaint] = [ran.stdout, ran.stderr].map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned());
    if ran.status.success() { Ok(said) } else { Err(failed(complaint)) }
}

fn prepare(checkout: &Path, source: &str, revision: Option<&str>, yes: bool) -> Result<Plugin> {
    let (url, below) = locate(source)?;
    std::fs::create_dir_all(checkout).map_err(failed)?;
    git(checkout, &["init", "-q"])?;
    git(checkout, &["fetch", "-q", "--depth=1", "--", &url, revision.unwrap_or("HEAD")])?;
    git(checkout, &["checkout", "-q", "FETCH_HEAD"])?;
    let source = PluginSource {
        kind: "github".to_owned(),
        commit: Some(git(checkout, &["rev-parse", "HEAD"])?),
        url: Some(url),
    };
    let plugin = Plugin::at(&checkout.join(below).components().collect::<PathBuf>(), true, source)?;
    let own = &plugin.manifest;
    output::note(&text::line(&format!("{} {} will run, with your rights:", own.plugin_id, own.version), 400));
    own.commands().for_each(|(when, item)| output::note(&format!("  {when:8}{}", serde_json::json!(item.command))));
    if !yes && !output::confirm("Install it?") {
        return Err(Error::new("confirmation_required", "nothing was installed")
            .next("answer yes in a terminal, or add `--yes`"));
    }
    for step in &own.build {
        let status = Command::new("timeout")
            .args(["--foreground", "--", BUILD_SECONDS])
            .args(plugin.argv(step))
            .current_dir(&plugin.plugin_root)
            .status();
        let status = status.map_err(failed)?;
        status
            .success()
            .then_some(())
            .ok_or_else(|| failed(format!("the build step {:?} ended with {status}", step.command)))?;
    }
    Ok(plugin)
}

/// The checkout that `install` made for a plugin, if it made one.
fn checkout_of(plugin: &Plugin) -> Option<PathBuf> {
    let fetched = plugins::path("plugins/git").ok()?;
    Some(fetched.join(Path::new(&plugin.plugin_root).strip_prefix(&fetched).ok()?.iter().next()?))
        .filter(|_| plugin.source.url.is_some())
}

/// Each install has a new folder, so one that fails leaves the earlier one as it was.
pub(super) fn install(source: &str, revision: Option<&str>, yes: bool) -> Outcome {
    let checkout = plugins::path(&format!("plugins/git/{:016x}", zynk_protocol::ids::RunId::random().0))?;
    let plugin = prepare(&checkout, source, revision, yes).inspect_err(|_| drop(std::fs::remove_dir_all(&checkout)))?;
    let (id, earlier) =
        (plugin.manifest.plugin_id.clone(), plugins::list(Some(&plugin.manifest.plugin_id)).unwrap_or_default());
    plugins::register(plugin)?;
    earlier.iter().filter_map(checkout_of).for_each(|old| drop(std::fs::remove_dir_all(old)));
    output::print(&format!("installed {id}\n"))
}

pub(super) fn uninstall(id: String) -> Outcome {
    let found = plugins::list(Some(&id))?;
    plugins::unlink(id.clone())?;
    found.iter().filter_map(checkout_of).for_each(|checkout| drop(std::fs::remove_dir_all(checkout)));
    output::print(&format!("uninstalled {id}\n"))
}
