//! The node's end of the process that runs the model. It is started when a text first needs it.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::sync::{Mutex, watch};
use zynk_protocol::config::{Model, NodeConfig};
use zynk_protocol::home::{self, Home};
use zynk_protocol::{Error, Result, model};

use super::model::{Answer, ROLE};
use crate::os;
use crate::store::vectors::Vector;

/// Enough to load the model at a low priority on a busy machine.
const PATIENCE: Duration = Duration::from_secs(25);

struct Process {
    folder: PathBuf,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    _child: Child,
}

pub(super) struct Embedder {
    fetched: PathBuf,
    config: watch::Receiver<Arc<NodeConfig>>,
    /// The lock is fair, so a query waits for one text of the backlog at most.
    process: Mutex<Option<Process>>,
}

impl Process {
    fn start(folder: PathBuf) -> Option<Self> {
        let mut command = tokio::process::Command::from(os::own_program());
        command.arg(ROLE).arg(&folder).env("RTEN_NUM_THREADS", "1").env("TOKENIZERS_PARALLELISM", "false");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().ok()?;
        Some(Self { folder, input: child.stdin.take()?, output: BufReader::new(child.stdout.take()?), _child: child })
    }

    async fn ask(&mut self, text: &str) -> Option<Answer> {
        let mut line = String::new();
        // One that cannot load its model says why without reading.
        let _ = self.input.write_all(format!("{}\n", serde_json::json!(text)).as_bytes()).await;
        self.output.read_line(&mut line).await.ok()?;
        serde_json::from_str(&line).ok()
    }
}

impl Embedder {
    pub(super) fn new(home: &Home, config: watch::Receiver<Arc<NodeConfig>>) -> Self {
        Self { fetched: model::folder(&home.dir), config, process: Mutex::default() }
    }

    pub(super) fn folder(&self) -> Result<PathBuf> {
        match &self.config.borrow().search.model {
            Model::Off => {
                Err(Error::new("model_off", "search by meaning is turned off")
                    .next("see `[search] model` in config.toml"))
            }
            Model::Folder(folder) => Ok(home::expand(folder)),
            Model::Auto if model::FILES.iter().all(|(file, ..)| self.fetched.join(file).exists()) => {
                Ok(self.fetched.clone())
            }
            Model::Auto => {
                Err(Error::new("model_missing", "search by meaning needs a model, which has not been fetched").next(
                    "run `zynk query` on the node's machine while it is online, or name a folder in `[search] model`",
                ))
            }
        }
    }

    /// The model's id, and the text's vector.
    pub(super) async fn embed(&self, text: &str) -> Result<(String, Vector)> {
        let (folder, mut slot) = (self.folder()?, self.process.lock().await);
        let exchange = async {
            // It is out of its slot meanwhile, so an exchange that is cut short ends it.
            let mut process =
                slot.take().filter(|process| process.folder == folder).or_else(|| Process::start(folder.clone()))?;
            let answer = process.ask(text).await?;
            *slot = answer.is_ok().then_some(process);
            Some(answer)
        };
        let answer = tokio::time::timeout(PATIENCE, exchange).await.ok().flatten();
        answer.unwrap_or(Err("its process does not answer".to_owned())).map_err(|cause| {
            Error::new("model_failed", format!("the model in {} does not run: {cause}", folder.display()))
                .next("check `[search] model`, or delete the folder to have it fetched again")
        })
    }

    pub(super) async fn stop(&self) {
        *self.process.lock().await = None;
    }
}
