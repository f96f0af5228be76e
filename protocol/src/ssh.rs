//! Reaches another machine's node through the system's `ssh`, so that the user's config, keys and jump hosts apply.

use std::io::Write;
use std::net::SocketAddr;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout};

use crate::calls::{Reply, Response};
use crate::link::Route;
use crate::tunnel::Switch;
use crate::{Error, Result, text};

pub const SCHEME: &str = "ssh://";
/// The line after which the other end is the node's socket. A login script may print anything before it.
pub const READY: &str = "zynk bridge ready\n";
/// Printed instead, with the machine's platform after it, if zynk is not there.
const MISSING: &str = "zynk is missing on ";
/// Where installers put programs that a shell without a terminal may not have on its PATH.
const FOLDERS: &str =
    "$HOME/.local/bin:$HOME/.cargo/bin:$HOME/bin:/usr/local/bin:$HOME/.local/share/mise/shims:$HOME/.nix-profile/bin";

/// The most that a login may print before the bridge is ready.
const MAX_PREAMBLE: u64 = 64 << 10;
const ANSWER: Duration = Duration::from_secs(10);

/// `[user@]host` or `ssh://[user@]host[:port]`.
#[derive(Debug, Clone, PartialEq)]
pub struct Target(String);

impl std::str::FromStr for Target {
    type Err = Error;

    /// ssh puts the name into shell commands such as a ProxyCommand, so it may hold nothing that a shell acts on.
    fn from_str(text: &str) -> Result<Self> {
        let name = text.strip_prefix(SCHEME).unwrap_or(text);
        let is_plain = name.len() <= 300 && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-@:[]".contains(c));
        if is_plain && name.split('@').all(|part| !part.is_empty() && !part.starts_with('-')) {
            return Ok(Self(name.to_owned()));
        }
        Err(Error::new("invalid_target", format!("{:?} is not a host", text::line(text, 80)))
            .next("write HOST, USER@HOST or ssh://USER@HOST:PORT"))
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl Target {
    /// Runs a script of `sh` there, whatever the login shell. It may hold no single quote, backslash or `!`.
    pub fn run(&self, options: &[&str], script: &str) -> Command {
        let has_port = self.0.matches(':').count() == 1 || self.0.contains(']');
        let mut command = Command::new("ssh");
        command.args(["-T", "-o", "RemoteCommand=none", "-o", "ClearAllForwardings=yes"]).args(options).arg("--");
        command.arg(format!("{}{self}", if has_port { SCHEME } else { "" })).arg(format!("sh -c '{script}'"));
        command
    }

    /// Runs `zynk node bridge` there with these flags.
    pub fn bridge(&self, options: &[&str], flags: &str) -> Command {
        let find = format!(r#"zynk=$(PATH=$PATH:{FOLDERS} command -v zynk) && exec "$zynk" node bridge {flags}"#);
        self.run(options, &format!("{find}; echo {MISSING}$(uname -sm); exit 127"))
    }

    /// What the user's config makes of the name, as lines of a key and its value.
    pub fn settings(&self) -> String {
        let output = self.run(&["-G"], "").stdin(Stdio::null()).output();
        output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
    }
}

/// Who is there while ssh logs in.
#[derive(Clone, Copy, PartialEq)]
pub enum Login {
    /// A person, who sees ssh's own words and answers its prompts.
    Attended,
    /// A client that is on the screen.
    Background,
    /// A node. It neither forwards the user's agent nor starts the other node.
    Route,
}

/// Another machine's node socket, at the far end of a running ssh.
pub struct Bridge {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    ssh: Child,
}

impl Bridge {
    /// `requests` are lines that go ahead, which saves a round trip. [`Self::answer`] gives their answers in turn.
    pub async fn open(target: &Target, login: Login, requests: &str) -> Result<Self> {
        let failed = |cause: &str| {
            let cause = text::line(cause.trim().lines().last().unwrap_or("it ended without a word"), 400);
            let how = if login == Login::Attended { "" } else { " with no prompt" };
            Error::new("ssh_failed", format!("ssh {target}: {cause}"))
                .next(format!("make `ssh {target} zynk status` work{how}"))
        };
        let mut command = tokio::process::Command::from(match login {
            Login::Attended => target.bridge(&[], "--start"),
            Login::Background => target.bridge(&["-o", "BatchMode=yes"], "--start"),
            Login::Route => target.bridge(&["-o", "BatchMode=yes", "-o", "ForwardAgent=no"], ""),
        });
        let spawned =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn();
        let mut ssh = spawned.map_err(|cause| failed(&cause.to_string()))?;
        let ((mut input, output), errors) =
            ssh.stdin.take().zip(ssh.stdout.take()).zip(ssh.stderr.take()).ok_or_else(|| failed(""))?;
        let _ = input.write_all(requests.as_bytes()).await;
        let (mut output, mut errors) = (BufReader::new(output), BufReader::new(errors));
        let (mut said, mut complaints) = (Vec::new(), Vec::new());
        let ready = async {
            while !said.ends_with(READY.as_bytes()) {
                let room = MAX_PREAMBLE - said.len() as u64;
                (&mut output).take(room).read_until(b'\n', &mut said).await.ok().filter(|length| *length > 0)?;
            }
            Some(())
        };
        let mut complain = Box::pin(async {
            let mut errors = (&mut errors).take(MAX_PREAMBLE);
            while let Ok(length @ 1..) = errors.read_until(b'\n', &mut complaints).await {
                if login == Login::Attended {
                    let line = text::inert(&String::from_utf8_lossy(&complaints[complaints.len() - length..]));
                    let _ = std::io::stderr().write_all(line.as_bytes());
                }
            }
        });
        let mut ready = Box::pin(ready);
        let is_ready = tokio::select! {
            ready = &mut ready => {
                // The reason for a failure may still be on its way.
                if ready.is_none() {
                    let _ = tokio::time::timeout(Duration::from_secs(1), &mut complain).await;
                }
                ready.is_some()
            }
            () = &mut complain => ready.as_mut().await.is_some(),
        };
        drop((ready, complain));
        if is_ready {
            tokio::spawn(async move { tokio::io::copy(&mut errors, &mut tokio::io::sink()).await });
            return Ok(Self { input, output, ssh });
        }
        let (said, complaints) = (String::from_utf8_lossy(&said), String::from_utf8_lossy(&complaints));
        Err(match said.lines().find_map(|line| line.split_once(MISSING)) {
            Some((_, platform)) => {
                Error::new("zynk_missing", format!("{MISSING}{target}, which runs {}", text::line(platform, 80)))
                    .next("install it there")
            }
            None => failed(complaints.lines().find(|line| line.starts_with("error: ")).unwrap_or(&complaints)),
        })
    }

    pub async fn answer(&mut self) -> Result<Reply> {
        let (mut line, mut output) = (String::new(), (&mut self.output).take(MAX_PREAMBLE));
        match tokio::time::timeout(ANSWER, output.read_line(&mut line)).await {
            Ok(Ok(1..)) => Response::parse(&line)?.outcome(),
            _ => Err(Error::new("timeout", "the node there does not answer").next("see `zynk node logs` on it")),
        }
    }

    /// Takes the answer to `mesh.tunnel`, and returns the address at which the node can be dialled.
    pub async fn into_tunnel(mut self, switch: &Arc<Switch>) -> Result<SocketAddr> {
        self.answer().await.map(|_| switch.plug(Route::Ssh, self.output, self.input, self.ssh))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_never_an_option_or_shell_text() {
        for text in ["", "-oProxyCommand=x", "ssh://-F", "me@-x", "a b", "$(x)", "a;b", "%h", "a\n"] {
            assert!(text.parse::<Target>().is_err(), "{text}");
        }
        let host = |text: &str| {
            text.parse::<Target>().map(|target| target.run(&[], "").get_args().nth(6).map(ToOwned::to_owned))
        };
        assert_eq!(
            [host("me@gpu"), host("ssh://gpu:22"), host("::1")],
            ["me@gpu", "ssh://gpu:22", "::1"].map(|name| Ok(Some(name.into())))
        );
    }
}
