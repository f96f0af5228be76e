//! Runs plugins' commands, each bounded in time and output, and keeps their logs.

use std::collections::{HashMap, VecDeque};
use std::process::Stdio;
use std::time::Duration;

use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::watch;
use zynk_protocol::ids::TerminalId;
use zynk_protocol::info::plugin::PluginLog;

/// For each plugin, so that one that hangs takes no other's turn.
const MAX_RUNNING: usize = 32;
const MAX_OUTPUT: u64 = 64 << 10;
const MAX_LOGS: usize = 200;

#[derive(Clone, Default)]
pub(crate) struct Runner {
    pub(crate) logs: watch::Sender<VecDeque<PluginLog>>,
    /// The plugin and the entrypoint of each pane that one has opened.
    pub(crate) panes: watch::Sender<HashMap<TerminalId, (String, String)>>,
}

/// Keeps the start, and reads on so that the program is not held up.
async fn drain(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    let Some(mut pipe) = pipe else { return };
    let _ = (&mut pipe).take(MAX_OUTPUT).read_to_end(kept).await;
    let _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
}

async fn execute(mut command: tokio::process::Command, limit: Duration, log: &mut PluginLog) -> Result<(), String> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).kill_on_drop(true);
    let mut child = command.spawn().map_err(|cause| format!("it cannot be run: {cause}"))?;
    let (group, mut out, mut err) = (child.id().and_then(|pid| Pid::from_raw(pid as i32)), Vec::new(), Vec::new());
    let (stdout, stderr) = (drain(child.stdout.take(), &mut out), drain(child.stderr.take(), &mut err));
    let ended = tokio::time::timeout(limit, async { (tokio::join!(stdout, stderr), child.wait().await).1 }).await;
    [log.stdout, log.stderr] =
        [out, err].map(|bytes| Some(String::from_utf8_lossy(&bytes).into_owned()).filter(|text| !text.is_empty()));
    let Ok(status) = ended else {
        group.map(|group| kill_process_group(group, Signal::KILL));
        return Err(format!("it was ended after {} s", limit.as_secs()));
    };
    let status = status.map_err(|cause| cause.to_string())?;
    log.exit_code = status.code();
    status.success().then_some(()).ok_or(status.to_string())
}

impl Runner {
    /// Returns the log as it is at the start.
    pub(crate) fn start(&self, log: PluginLog, root: &str, env: Vec<(String, String)>, limit: Duration) -> PluginLog {
        let is_running = |own: &&PluginLog| own.plugin_id == log.plugin_id && own.finished_unix_ms.is_none();
        let is_full = self.logs.borrow().iter().filter(is_running).count() >= MAX_RUNNING;
        let (log_id, started_unix_ms) =
            (format!("log_{:016x}", TerminalId::random().0), Timestamp::now().as_millisecond());
        let (started, mut command) = (PluginLog { log_id, started_unix_ms, status: "running".to_owned(), ..log }, None);
        if let [program, arguments @ ..] = &started.command[..]
            && !is_full
        {
            command.insert(tokio::process::Command::new(program)).args(arguments).current_dir(root).envs(env);
        }
        let (runner, mut log) = (self.clone(), started.clone());
        self.keep(started.clone());
        tokio::spawn(async move {
            log.error = match command {
                Some(command) => execute(command, limit, &mut log).await.err(),
                None => Some(format!("{MAX_RUNNING} commands of this plugin are running")),
            };
            let status = if log.error.is_some() { "failed" } else { "succeeded" }.to_owned();
            runner.keep(PluginLog { status, finished_unix_ms: Some(Timestamp::now().as_millisecond()), ..log });
        });
        started
    }

    fn keep(&self, log: PluginLog) {
        self.logs.send_modify(|logs| {
            match logs.iter_mut().find(|own| own.log_id == log.log_id) {
                Some(own) => *own = log,
                None => logs.push_back(log),
            }
            while let Some(oldest) =
                logs.iter().position(|own| own.finished_unix_ms.is_some()).filter(|_| logs.len() > MAX_LOGS)
            {
                logs.remove(oldest);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_command_that_floods_and_hangs_is_cut_short() {
        let (runner, command) = (Runner::default(), ["sh", "-c", "yes & yes >&2"].map(String::from).into());
        runner.start(PluginLog { command, ..PluginLog::default() }, "/", Vec::new(), Duration::from_secs(1));
        let log = runner.logs.subscribe().wait_for(|logs| logs[0].status == "failed").await.expect("a log")[0].clone();
        assert_eq!(log.error.as_deref(), Some("it was ended after 1 s"));
        assert!(log.stdout.unwrap_or_default().len() as u64 <= MAX_OUTPUT);
    }
}
