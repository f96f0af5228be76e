//! Runs on disk: this node's record of each, and the folder that its agents and people read.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::watch;
use zynk_protocol::calls::team::Assignment;
use zynk_protocol::ids::{NodeId, RunId, TerminalId};
use zynk_protocol::info::team::RunInfo;
use zynk_protocol::{Error, Result};

use crate::files;

const MAX_RUNS: usize = 1000;
const MAX_FILES: usize = 1000;
const MAX_BYTES: u64 = 64 << 20;
const ARTIFACTS: &str = "artifacts";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Whereabouts {
    Here(TerminalId),
    On(NodeId),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Run {
    pub(crate) info: RunInfo,
    pub(crate) child: Whereabouts,
    /// What the child last said at the end of a turn.
    #[serde(skip)]
    pub(crate) said: Option<String>,
}

pub(crate) struct Runs {
    folder: PathBuf,
    pub(crate) all: watch::Sender<BTreeMap<RunId, Run>>,
}

impl Runs {
    pub(crate) fn load(home: &Path) -> Self {
        let folder = home.join("runs");
        let saved = folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|file| serde_json::from_slice::<Run>(&std::fs::read(file.path()).ok()?).ok());
        Self { all: watch::Sender::new(saved.map(|run| (run.info.run_id, run)).collect()), folder }
    }

    /// Also writes its status.json. The record of the oldest ended run makes room; its folder stays.
    pub(crate) fn save(&self, run: Run) -> Result<()> {
        let (id, info) = (run.info.run_id, &run.info);
        let status = json!({ "runId": id, "status": info.status, "startedAt": info.started_at, "endedAt": info.ended_at, "artifacts": info.artifacts });
        let _ = put(info, "status.json", format!("{status:#}\n").as_bytes());
        let (path, content) = (self.folder.join(id.to_string()), json!(run).to_string());
        self.all.send_modify(|all| {
            all.insert(id, run);
            let oldest = all.values().filter_map(|run| Some((run.info.ended_at?, run.info.run_id))).min();
            if let Some((_, id)) = oldest.filter(|_| all.len() > MAX_RUNS) {
                all.remove(&id);
                let _ = std::fs::remove_file(self.folder.join(id.to_string()));
            }
        });
        files::create_folder(&self.folder)
            .and_then(|()| files::replace(&path, content.as_bytes()))
            .map_err(files::failed(&path))
    }

    pub(crate) async fn ended(&self, id: RunId) -> Result<RunInfo> {
        let mut all = self.all.subscribe();
        let all = all
            .wait_for(|all| all.get(&id).is_none_or(|run| run.info.ended_at.is_some()))
            .await
            .map_err(Error::internal)?;
        all.get(&id)
            .map(|run| run.info.clone())
            .ok_or_else(|| Error::new("run_not_found", format!("there is no run {id}")).next("see `zynk agent runs`"))
    }

    pub(crate) fn of_terminal(&self, terminal: TerminalId) -> Option<RunInfo> {
        self.all
            .borrow()
            .values()
            .find(|run| run.child == Whereabouts::Here(terminal) && run.info.ended_at.is_none())
            .map(|run| run.info.clone())
    }

    pub(crate) fn hear(&self, terminal: TerminalId, said: Option<String>) {
        if let Some(info) = self.of_terminal(terminal) {
            self.all.send_modify(|all| all.get_mut(&info.run_id).map_or((), |run| run.said = said));
        }
    }
}

/// Where pi-zellij-tools has it.
pub(crate) fn folder_in(cwd: &str, id: RunId) -> String {
    format!("{}/.pi/agent-runs/{id}", cwd.trim_end_matches('/'))
}

/// A child that is in a sandbox can put links into its folder, and the node must not follow them out of it.
fn inside(run: &RunInfo, name: &str) -> io::Result<PathBuf> {
    let path = Path::new(&run.folder).join(name);
    let is_plain = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
    let mut steps = path.ancestors().take(Path::new(name).components().count() + 3);
    if is_plain && !steps.any(Path::is_symlink) {
        Ok(path)
    } else {
        Err(io::Error::other("it leads out of the run's folder"))
    }
}

pub(crate) fn put(run: &RunInfo, name: &str, content: &[u8]) -> Result<()> {
    let write = |path: PathBuf| {
        path.parent().map_or(Ok(()), files::create_folder)?;
        let _ = std::fs::remove_file(&path);
        io::Write::write_all(&mut files::private().create_new(true).open(path)?, content)
    };
    inside(run, name).and_then(write).map_err(|cause| {
        Error::new("io_error", format!("cannot write {name} in {}: {cause}", run.folder))
            .next("name a folder that can be written with `--cwd`")
    })
}

pub(crate) fn put_artifact(run: &RunInfo, name: &str, content: &[u8]) -> Result<()> {
    put(run, &format!("{ARTIFACTS}/{name}"), content)
}

pub(crate) fn read(run: &RunInfo, name: &str) -> Option<Vec<u8>> {
    inside(run, name)
        .ok()
        .filter(|path| path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_BYTES))
        .and_then(|path| std::fs::read(path).ok())
}

pub(crate) fn instructions(run: &RunInfo) -> String {
    format!(
        "This is run {}. When you are done, reply once to this message with the whole result; if you do not, your last words are taken as it. \
         Files for the parent go in {}/{ARTIFACTS}/, or in `artifacts` of zynk's reply tool if you may not write.",
        run.run_id, run.folder
    )
}

pub(crate) fn prepare(run: &RunInfo, Assignment { task, context, .. }: &Assignment) -> Result<()> {
    let manifest = format!(
        "{:#}\n",
        json!({ "runId": run.run_id, "agent": run.agent, "parent": run.parent, "createdAt": run.started_at })
    );
    let all = [
        (".gitignore", "*\n"),
        ("manifest.json", &manifest),
        ("task.md", task),
        ("context.md", context),
        ("instructions.md", &instructions(run)),
        ("result.md", ""),
        ("inbox.md", ""),
        ("notes.md", ""),
    ];
    all.iter().try_for_each(|(name, content)| put(run, name, content.as_bytes()))?;
    files::create_folder(&Path::new(&run.folder).join(ARTIFACTS)).map_err(files::failed(run.folder.as_ref()))
}

/// The files of the folder that can travel, and the artifacts that cannot.
pub(crate) fn contents(run: &RunInfo) -> [Vec<String>; 2] {
    let (mut open, mut room, [mut taken, mut left]) = (vec![PathBuf::new()], MAX_BYTES, [Vec::new(), Vec::new()]);
    while let Some(below) = open.pop().filter(|_| left.len() < MAX_FILES) {
        for file in inside(run, &below.to_string_lossy())
            .and_then(|folder| folder.read_dir())
            .into_iter()
            .flatten()
            .flatten()
            .take(2 * MAX_FILES)
        {
            let name = below.join(file.file_name());
            match (file.metadata(), name.to_str()) {
                (Ok(about), _) if about.is_dir() => open.push(name),
                (Ok(about), Some(name)) if about.is_file() && about.len() <= room && taken.len() < MAX_FILES => {
                    room -= about.len();
                    taken.push(name.to_owned());
                }
                _ => left.push(name.to_string_lossy().into_owned()),
            }
        }
    }
    taken.sort();
    [taken, artifacts_among(&left)]
}

pub(crate) fn artifacts_among(names: &[String]) -> Vec<String> {
    names.iter().filter_map(|name| Some(name.strip_prefix(ARTIFACTS)?.strip_prefix('/')?.to_owned())).collect()
}
