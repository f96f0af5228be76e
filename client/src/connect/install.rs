//! Puts this program on another machine, through ssh.

use zynk_protocol::home::path_from_env;
use zynk_protocol::ssh::Target;
use zynk_protocol::{Error, Result};

/// It takes the place of the old one only when all of it has come and it runs there.
fn install(target: &Target) -> Result<()> {
    let path = path_from_env("ZYNK_REMOTE_BINARY").unwrap_or_else(|| "/proc/self/exe".into());
    let failed = |cause: &dyn std::fmt::Display| {
        Error::new("install_failed", format!("cannot install zynk on {target}: {cause}"))
            .next("build it there with `cargo install`, or name a binary that runs there in ZYNK_REMOTE_BINARY")
    };
    let program = std::fs::File::open(&path).map_err(|cause| failed(&format!("{}: {cause}", path.display())))?;
    let length = program.metadata().map_err(|cause| failed(&cause))?.len();
    let script = format!(
        r#"mkdir -p "$HOME/.local/bin" && cd "$HOME/.local/bin" && new=./.zynk-$$ && trap "rm -f $new" EXIT && cat >$new && [ $(wc -c <$new) -eq {length} ] && chmod 755 $new && $new --version >&2 && mv -f $new zynk"#
    );
    match target.run(&[], &script).stdin(program).stdout(std::io::stderr()).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(failed(&status)),
        Err(cause) => Err(failed(&cause)),
    }
}

/// Runs `reach`, with zynk installed first if that was asked for, or is missing and the user agrees.
pub(crate) fn as_needed<T>(
    target: &Target,
    asked: bool,
    is_agreed: fn(&str) -> bool,
    reach: impl Fn() -> Result<T>,
) -> Result<T> {
    let missing = match (!asked).then(&reach) {
        None => return install(target).and_then(|()| reach()),
        Some(Err(error)) if error.code == "zynk_missing" => error,
        Some(outcome) => return outcome,
    };
    let own = rustix::system::uname();
    let platform = format!("{} {}", own.sysname().to_string_lossy(), own.machine().to_string_lossy());
    if !missing.message.ends_with(&platform) && path_from_env("ZYNK_REMOTE_BINARY").is_none() {
        return Err(missing.next(format!(
            "this binary is for {platform}; build zynk there, or name one for it in ZYNK_REMOTE_BINARY"
        )));
    } else if !is_agreed(&format!("zynk is not on {target}. Copy this one to ~/.local/bin there?")) {
        return Err(missing.next("add `--install` to copy this one there"));
    }
    install(target).and_then(|()| reach())
}
