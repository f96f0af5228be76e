//! The node that a command is for, and the ways of calling it and printing its answer.

use zynk_protocol::Result;
use zynk_protocol::calls::{Call, Reply, Scope};
use zynk_protocol::home;

use super::output::{self, Failure, Outcome};
use crate::connect::{Connection, Door, launch, request_id};

pub(super) struct Target {
    pub(super) scope: Scope,
    pub(super) door: Result<Door>,
}

impl Target {
    pub(super) fn connect(&self) -> Result<Connection> {
        self.door.clone()?.as_caller(self.scope.clone())
    }

    pub(super) fn status(&self) -> Result<zynk_protocol::info::node::NodeStatus> {
        launch::status(self.connect()?)
    }

    pub(super) fn route(&self) -> Option<zynk_protocol::link::Route> {
        if let Ok(Door::Remote(remote)) = &self.door { Some(remote.route()) } else { None }
    }

    pub(super) fn attach(
        &self,
        scope: Scope,
        only: Option<(zynk_protocol::ids::TerminalId, zynk_protocol::attach::Claim)>,
    ) -> Outcome {
        Ok(crate::tui::run(self.door.clone()?, scope, only)?)
    }

    pub(super) fn call<C: Call>(&self, call: &C) -> Result<Reply> {
        self.connect()?.call(call)
    }

    /// Prints the whole response, or the error's on standard error.
    pub(super) fn envelope<C: Call>(&self, call: &C) -> Outcome {
        output::envelope(request_id::<C>(), self.connect().and_then(|mut node| node.call(call)))
    }

    /// The same, for a call that waits.
    pub(super) fn patiently<C: Call>(&self, call: &C) -> Outcome {
        output::envelope(request_id::<C>(), self.connect().and_then(|mut node| node.patient().call(call)))
    }

    /// Prints nothing but an error.
    pub(super) fn silently<C: Call>(&self, call: &C) -> Outcome {
        self.call(call).map(drop).map_err(Failure::envelope::<C>)
    }

    /// The current folder, if this is the machine of the node that is called first.
    pub(super) fn current_folder(&self) -> Option<String> {
        home::current_folder().filter(|_| self.route().is_none())
    }

    /// A folder as the node should read it. A relative path means nothing on another machine, so it stays as it is.
    pub(super) fn folder(&self, path: Option<String>, id: Option<&str>) -> Option<String> {
        let is_remote = self.scope.node.is_some() || self.route().is_some() || id.is_some_and(|id| id.contains('@'));
        let absolute = |path: &String| std::path::absolute(home::expand(path)).ok()?.to_str().map(str::to_owned);
        path.map(|path| absolute(&path).filter(|_| !is_remote).unwrap_or(path))
    }
}
