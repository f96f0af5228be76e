//! The zynk daemon: a keeper process, and the node that it keeps running.
//!
//! Imports run one way: `api` > `bus`, `search`, `plugin` > `workspace` > `mesh`, `pane` > `store`, `agent`, `keeper`, `terminal`.

mod actor;
mod agent;
mod api;
mod bus;
mod daemon;
mod files;
#[doc(hidden)]
pub mod fuzzing;
mod keeper;
mod logging;
mod mesh;
mod os;
mod pane;
mod plugin;
mod search;
mod ssh;
mod store;
mod terminal;
mod workspace;

use std::io::Write;
use std::process::ExitCode;

use zynk_protocol::calls::store::CHORE_ROLE;
use zynk_protocol::calls::{Reply, Response};
use zynk_protocol::config::{ConfigFile, NodeConfig};
use zynk_protocol::home::{Home, KEEPER_ROLE};
use zynk_protocol::{Error, Result};

/// The first argument with which the keeper starts the node.
const NODE_ROLE: &str = "--as-node";

/// What follows the role, as `KEY=VALUE`. A key that is not known is passed over.
#[derive(Clone, Default)]
struct Options {
    name: Option<String>,
    listen: Option<String>,
    foreground: bool,
    /// The user's limit on descriptors, before the keeper raised it.
    files: Option<u64>,
    /// The keeper finds a node running, on its standard input.
    adopt: bool,
}

impl Options {
    fn from_arguments() -> Self {
        let option = |key: &str| {
            std::env::args().skip(2).find_map(|option| Some(option.strip_prefix(key)?.strip_prefix('=')?.to_owned()))
        };
        let (files, [foreground, adopt]) = (option("files"), ["foreground", "adopt"].map(|key| option(key).is_some()));
        Self {
            name: option("name"),
            listen: option("listen"),
            foreground,
            files: files.and_then(|files| files.parse().ok()),
            adopt,
        }
    }

    fn to_arguments(&self) -> impl Iterator<Item = String> {
        let [foreground, adopt] = [self.foreground, self.adopt].map(|on| on.then(|| "1".to_owned()));
        let files = self.files.map(|files| files.to_string());
        let all = [
            ("name", self.name.clone()),
            ("listen", self.listen.clone()),
            ("foreground", foreground),
            ("files", files),
            ("adopt", adopt),
        ];
        all.into_iter().filter_map(|(key, value)| Some(format!("{key}={}", value?)))
    }
}

/// Runs the keeper, the node, the model or a chore, if the arguments ask for one.
pub fn run_if_asked() -> Option<ExitCode> {
    let role = std::env::args_os().nth(1)?.into_string().ok().filter(|role| role.starts_with("--as-"))?;
    let (_, detail) = (rustix::thread::set_name(c"zynk"), std::env::args_os().nth(2).unwrap_or_default());
    let outcome = match role.as_str() {
        KEEPER_ROLE | NODE_ROLE => run(role == KEEPER_ROLE, Options::from_arguments()),
        search::model::ROLE => {
            search::model::serve(detail.as_ref());
            Ok(())
        }
        CHORE_ROLE => {
            let _ = write!(
                std::io::stdout(),
                "{}",
                Response::new(String::new(), do_chore(&detail.to_string_lossy())).to_line()
            );
            Ok(())
        }
        _ => return None,
    };
    let Err(error) = outcome else { return Some(ExitCode::SUCCESS) };
    // Whoever started the keeper reads this in place of the line that says that the node serves.
    let _ = writeln!(std::io::stdout(), "{}", serde_json::json!(error));
    Some(ExitCode::FAILURE)
}

fn do_chore(chore: &str) -> Result<Reply> {
    let mut config = NodeConfig::default();
    ConfigFile::read(|file| config.update(file));
    store::chores::run(
        serde_json::from_str(chore).map_err(Error::invalid_params)?,
        &store::location(&Home::from_env()?, &config),
    )
}

fn run(is_keeper: bool, options: Options) -> Result<()> {
    let home = Home::from_env()?;
    logging::start(home.log(), options.foreground);
    if is_keeper {
        if !options.foreground {
            os::detach();
        }
        return keeper::run(&home, options);
    }
    // Past the user's limit on file sizes, a write is to fail as on a full disk rather than end the process.
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Default::default());
    // One thread runs every actor, so a key reaches its pane and its echo the client with no hand-over.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::internal)?;
    let outcome = runtime.block_on(daemon::run(home, options));
    runtime.shutdown_background();
    outcome
}
