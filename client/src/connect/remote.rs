//! A node on another machine, behind sockets like the local one's. A thread keeps one QUIC connection to it:
//! over UDP where that passes, and otherwise inside ssh.

use std::net::{Ipv4Addr, Ipv6Addr, UdpSocket};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quinn::{Connection, Endpoint};
use tokio::io::{AsyncWriteExt, copy};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use zynk_protocol::calls::node::{Grant, Tunnel};
use zynk_protocol::calls::{Reply, Request, Response};
use zynk_protocol::home::Home;
use zynk_protocol::link::Route;
use zynk_protocol::quic::{self, Identity};
use zynk_protocol::ssh::{Bridge, Login, Target};
use zynk_protocol::tunnel::Switch;
use zynk_protocol::udp::Urgency;
use zynk_protocol::{Error, Result};

use super::pass::{self, Pass};

/// How long UDP alone is tried, where it worked before.
const UDP_ALONE: Duration = Duration::from_millis(1500);
/// How long UDP may answer later than ssh and still be taken.
const HEAD_START: Duration = Duration::from_millis(25);
/// While on ssh, UDP is tried again this often.
const UDP_AGAIN: Duration = Duration::from_secs(20);
const LOGIN: Duration = Duration::from_secs(20);
/// A host that refuses a login is not asked again for this long, which keeps us off its ban list.
const LOGIN_AGAIN: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Remote {
    sockets: mpsc::UnboundedSender<UnixStream>,
    route: watch::Receiver<Route>,
}

/// A connection, and the one inside ssh if that has to keep running.
struct Line {
    connection: Connection,
    route: Route,
    through_ssh: Option<Connection>,
}

struct Dialler {
    target: Target,
    path: PathBuf,
    pass: Option<Pass>,
    urgency: Urgency,
    /// The last login that failed with nobody there, and when.
    refused: Option<(Error, Instant)>,
}

fn unreachable(cause: impl std::fmt::Display) -> Error {
    Error::new("node_unreachable", cause)
}

async fn dial(endpoint: &Endpoint, address: std::net::SocketAddr, pass: &Pass) -> Result<Connection> {
    let key = Identity::from_pkcs8(&pass.key).ok_or_else(|| unreachable("the saved pass is damaged"))?;
    let dialling = endpoint.connect_with(key.client_config(pass.node), address, &quic::pass_name(key.id()));
    dialling.map_err(unreachable)?.await.map_err(unreachable)
}

/// Tries every address at once.
async fn dial_udp(pass: Pass, urgency: Urgency) -> Result<Connection> {
    let socket = UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)).or_else(|_| UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)));
    let endpoint = socket.and_then(|socket| {
        Endpoint::new_with_abstract_socket(
            Default::default(),
            None,
            urgency.socket(socket)?,
            Arc::new(quinn::TokioRuntime),
        )
    });
    let (endpoint, mut tries) = (endpoint.map_err(unreachable)?, JoinSet::new());
    for address in pass.addresses.clone() {
        let (endpoint, pass) = (endpoint.clone(), pass.clone());
        tries.spawn(async move {
            let found = tokio::net::lookup_host(address).await.ok().and_then(|mut found| found.next());
            dial(&endpoint, found?, &pass).await.ok()
        });
    }
    while let Some(tried) = tries.join_next().await {
        if let Ok(Some(connection)) = tried {
            return Ok(connection);
        }
    }
    Err(unreachable("UDP does not reach the node"))
}

/// The node's own addresses, and its port at the name by which ssh found it, which a NAT may make different.
pub(crate) fn with_ssh_host(mut addresses: Vec<String>, settings: &str) -> Vec<String> {
    let host =
        settings.lines().find_map(|line| line.strip_prefix("hostname ")).filter(|_| !settings.contains("\nproxy"));
    let port = addresses.first().and_then(|address| Some(address.rsplit_once(':')?.1.to_owned()));
    let bracketed = |host: &str| if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
    addresses.extend(
        host.zip(port).map(|(host, port)| format!("{}:{port}", bracketed(host))).filter(|own| !addresses.contains(own)),
    );
    addresses
}

impl Dialler {
    async fn connect(&mut self, login: Login) -> Result<Line> {
        let usable = |pass: &Pass| pass.direct && (!pass.forwards_agent || self.refused.is_some());
        if let Some(pass) = self.pass.clone().filter(usable)
            && let Ok(Ok(connection)) = timeout(UDP_ALONE, dial_udp(pass, self.urgency.clone())).await
        {
            return Ok(Line { connection, route: Route::Direct, through_ssh: None });
        }
        match (login, &self.refused) {
            (Login::Attended, _) => self.log_in(login).await,
            (_, Some((error, at))) if at.elapsed() < LOGIN_AGAIN => Err(error.clone()),
            _ => {
                let line = timeout(LOGIN, self.log_in(login))
                    .await
                    .unwrap_or_else(|_| Err(unreachable("ssh does not answer")));
                self.refused = line.as_ref().err().map(|error| (error.clone(), Instant::now()));
                line
            }
        }
    }

    async fn log_in(&mut self, login: Login) -> Result<Line> {
        let (key, target) = (Identity::generate(), self.target.clone());
        let settings = tokio::task::spawn_blocking(move || target.settings());
        let id = Identity::from_pkcs8(&key).ok_or_else(|| Error::internal("a new key is not valid"))?.id();
        let requests = Request::line_of(&Grant { key: id }) + &Request::line_of(&Tunnel {});
        let mut bridge = Bridge::open(&self.target, login, &requests).await?;
        let Reply::ClientPass { node, addresses, expires_at: expires } = bridge.answer().await? else {
            return Err(super::unexpected());
        };
        let (settings, switch) = (settings.await.unwrap_or_default(), Switch::new());
        let forwards_agent =
            settings.lines().any(|line| line.starts_with("forwardagent ") && line != "forwardagent no");
        let mut pass =
            Pass { key, node, addresses: with_ssh_host(addresses, &settings), expires, forwards_agent, direct: false };
        let (direct, address) =
            (tokio::spawn(dial_udp(pass.clone(), self.urgency.clone())), bridge.into_tunnel(&switch).await?);
        let inside = dial(&switch.endpoint(None)?, address, &pass).await?;
        let (closing, ended) = (inside.clone(), switch.route(address).1);
        tokio::spawn(async move {
            tokio::select! { () = ended => closing.close(0_u8.into(), b""), _ = closing.closed() => {} }
        });
        let line = Line { connection: inside.clone(), route: Route::Ssh, through_ssh: Some(inside) };
        let direct = timeout(HEAD_START, direct).await.ok().and_then(|joined| joined.ok()?.ok());
        pass.direct = direct.is_some();
        self.pass.insert(pass).save(&self.path);
        Ok(match direct {
            Some(connection) => self.move_to_udp(line, connection),
            None => line,
        })
    }

    fn move_to_udp(&mut self, mut line: Line, connection: Connection) -> Line {
        let Some(pass) = &mut self.pass else { return line };
        if !std::mem::replace(&mut pass.direct, true) {
            pass.save(&self.path);
        }
        line.through_ssh.take_if(|_| !pass.forwards_agent).inspect(|inside| inside.close(0_u8.into(), b""));
        Line { connection, route: Route::Direct, ..line }
    }

    /// `roams` is for a client that connects again by itself, and so can be moved from ssh to UDP.
    async fn serve(
        mut self,
        mut line: Line,
        mut sockets: mpsc::UnboundedReceiver<UnixStream>,
        route: watch::Sender<Route>,
        roams: bool,
    ) {
        let (mut carried, mut looking) = (JoinSet::new(), JoinSet::new());
        loop {
            route.send_replace(line.route);
            if let Some(pass) = self.pass.clone().filter(|_| roams && line.route == Route::Ssh && looking.is_empty()) {
                let urgency = self.urgency.clone();
                looking.spawn(async move {
                    loop {
                        match dial_udp(pass.clone(), urgency.clone()).await {
                            Ok(connection) => return connection,
                            Err(_) => sleep(UDP_AGAIN).await,
                        }
                    }
                });
            }
            tokio::select! {
                Some(Ok(connection)) = looking.join_next() => {
                    carried.abort_all();
                    line = self.move_to_udp(line, connection);
                }
                Some(_) = carried.join_next() => {}
                socket = sockets.recv() => {
                    let Some(Ok(mut socket)) = socket.map(tokio::net::UnixStream::from_std) else { return };
                    if line.connection.close_reason().is_some() {
                        looking.abort_all();
                        match self.connect(Login::Background).await {
                            Ok(new) => line = Line { through_ssh: new.through_ssh.or(line.through_ssh), ..new },
                            Err(error) => {
                                let refusal = Response::<()>::new(String::new(), Err(Error { code: "node_unreachable".into(), ..error }));
                                let _ = socket.write_all(refusal.to_line().as_bytes()).await;
                                continue;
                            }
                        }
                    }
                    carried.spawn(carry(socket, line.connection.clone()));
                }
            }
        }
    }
}

async fn carry(mut socket: tokio::net::UnixStream, connection: Connection) {
    let (Ok((mut send, mut receive)), (mut from, mut to)) = (connection.open_bi().await, socket.split()) else {
        return;
    };
    let _ =
        tokio::select! { ended = copy(&mut from, &mut send) => ended, ended = copy(&mut receive, &mut to) => ended };
}

impl Remote {
    /// Returns once the node has answered. ssh may prompt meanwhile.
    pub(crate) fn log_in(home: &Home, target: Target, roams: bool) -> Result<Self> {
        let (runtime, path) = (runtime()?, pass::path(&home.dir, &target));
        let mut dialler = Dialler { target, pass: Pass::load(&path), path, urgency: Urgency::default(), refused: None };
        let line = runtime.block_on(dialler.connect(Login::Attended))?;
        let ((sockets, opened), (teller, route)) = (mpsc::unbounded_channel(), watch::channel(line.route));
        let serve = move || {
            let _typing = dialler.urgency.clone();
            runtime.block_on(dialler.serve(line, opened, teller, roams));
        };
        std::thread::Builder::new().spawn(serve).map_err(Error::internal)?;
        Ok(Self { sockets, route })
    }

    /// It never waits: what is written stays in the socket until the node is reached.
    pub(super) fn connect(&self) -> Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair().map_err(Error::internal)?;
        theirs.set_nonblocking(true).map_err(Error::internal)?;
        self.sockets.send(theirs).map(|()| ours).map_err(Error::internal)
    }

    pub(crate) fn route(&self) -> Route {
        *self.route.borrow()
    }
}

pub(crate) fn runtime() -> Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::internal)
}
