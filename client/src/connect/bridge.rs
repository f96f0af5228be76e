//! The far end of an SSH route: standard input and output, joined to the node's socket.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use data_encoding::HEXLOWER;

use zynk_protocol::calls::node::Configure;
use zynk_protocol::home::Home;
use zynk_protocol::{Error, Result, ssh};

/// The chain keeps `io::copy` from using `splice`, which locks a pipe against its other end while it waits.
fn pump(from: impl Read, to: &mut impl Write) -> io::Result<u64> {
    io::copy(&mut from.chain(io::empty()), to)
}

pub(crate) fn serve(home: &Home, start: bool) -> Result<()> {
    if start {
        super::launch::ensure(home, &Configure::default())?;
    }
    let mut socket = super::connect(home)?;
    let mut copy = || {
        // Rust's own standard output holds text back until a line ends.
        let (mut output, mut sending) = (File::from(io::stdout().as_fd().try_clone_to_owned()?), socket.try_clone()?);
        output.write_all(ssh::READY.as_bytes())?;
        std::thread::spawn(move || pump(io::stdin(), &mut sending).and(sending.shutdown(Shutdown::Both)));
        pump(&mut socket, &mut output)
    };
    copy().map(drop).map_err(|cause| Error::new("transport_failed", cause))
}

/// Arguments as one word that no shell acts on.
fn pack(arguments: &[OsString]) -> String {
    HEXLOWER.encode(&arguments.iter().flat_map(|argument| [argument.as_bytes(), b"\0"].concat()).collect::<Vec<_>>())
}

/// Becomes `ssh`, running zynk there with these arguments. It returns only if that fails.
pub(crate) fn run_there(target: &ssh::Target, arguments: &[OsString]) -> Error {
    Error::new(
        "ssh_failed",
        format!("cannot run ssh: {}", target.bridge(&[], &format!("--run {}", pack(arguments))).exec()),
    )
}

/// The far end of [`run_there`].
pub(crate) fn run_here(packed: &str) -> Error {
    let Ok(bytes) = HEXLOWER.decode(packed.as_bytes()) else {
        return Error::invalid_params("the arguments are damaged");
    };
    let arguments = bytes.split_inclusive(|byte| *byte == 0).map(|word| OsStr::from_bytes(&word[..word.len() - 1]));
    Error::internal(
        std::env::current_exe().map_or_else(|cause| cause, |zynk| Command::new(zynk).args(arguments).exec()),
    )
}
