//! Where the SSH server listens, and whose keys it takes.

use std::net::SocketAddr;
use std::path::Path;

use russh::keys::{Algorithm, HashAlg, PublicKey};
use serde::{Deserialize, Serialize};
use zynk_protocol::info::node::SshKey;
use zynk_protocol::{Error, Result, text};

use crate::files;

const FILE: &str = "ssh.json";
const MAX_KEYS: usize = 1000;
const MIN_RSA_BITS: u32 = 2048;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Access {
    pub(super) listen: Option<SocketAddr>,
    pub(super) keys: Vec<SshKey>,
}

pub(super) fn fingerprint(key: &PublicKey) -> String {
    key.fingerprint(HashAlg::Sha256).to_string()
}

fn parse(line: &str, read_only: bool) -> Result<SshKey, String> {
    if line.contains("PRIVATE KEY") {
        return Err("this is a private key".into());
    }
    let key = PublicKey::from_openssh(&line.split_whitespace().collect::<Vec<_>>().join(" "))
        .map_err(|_| "it is not `TYPE KEY [COMMENT]`; options such as `from=` are not supported")?;
    match key.algorithm() {
        _ if key.key_data().rsa().is_some_and(|rsa| rsa.key_size() < MIN_RSA_BITS) => {
            Err(format!("an RSA key needs {MIN_RSA_BITS} bits"))
        }
        algorithm @ (Algorithm::Ed25519 | Algorithm::Ecdsa { .. } | Algorithm::Rsa { .. }) => {
            let comment = text::line(&String::from_utf8_lossy(key.comment().as_bytes()), 120);
            Ok(SshKey { fingerprint: fingerprint(&key), algorithm: algorithm.to_string(), comment, read_only })
        }
        other => Err(format!("{other} is not Ed25519, ECDSA or RSA")),
    }
}

impl Access {
    pub(super) fn load(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        match std::fs::read(&path) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(Self::default()),
            read => read.and_then(|content| Ok(serde_json::from_slice(&content)?)).map_err(files::failed(&path)),
        }
    }

    pub(super) fn save(&self, folder: &Path) -> Result<()> {
        let path = folder.join(FILE);
        files::replace(&path, &serde_json::to_vec_pretty(self).map_err(Error::internal)?).map_err(files::failed(&path))
    }

    /// Whether the key with this fingerprint is read-only, if it is listed.
    pub(super) fn is_read_only(&self, fingerprint: &str) -> Option<bool> {
        self.keys.iter().find(|key| key.fingerprint == fingerprint).map(|key| key.read_only)
    }

    pub(crate) fn allow(&mut self, lines: &str, read_only: bool) -> Result<()> {
        let refuse =
            |cause: String| Error::new("invalid_key", cause).next("give a public key, such as ~/.ssh/id_ed25519.pub");
        let lines = (1..).zip(lines.trim_start_matches('\u{feff}').lines().map(str::trim));
        let lines: Vec<_> = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).collect();
        if lines.is_empty() || lines.len() + self.keys.len() > MAX_KEYS {
            return Err(refuse(format!("give from 1 to {MAX_KEYS} keys in all")));
        }
        for (number, line) in lines {
            let key = parse(line, read_only).map_err(|cause| refuse(format!("line {number}: {cause}")))?;
            self.keys.retain(|known| known.fingerprint != key.fingerprint);
            self.keys.push(key);
        }
        Ok(())
    }

    pub(crate) fn revoke(&mut self, name: &str) -> Result<()> {
        match self.keys.extract_if(.., |key| key.fingerprint == name || key.comment == name).count() {
            0 => {
                Err(Error::new("key_not_found", "no key has that fingerprint or comment")
                    .next("see `zynk node ssh list`"))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAILM+rvN+ot98qgEN796jTiQfZfG1KaT0PtFDJ/XFSqti";

    #[test]
    fn a_list_as_other_systems_save_it_gives_the_same_key() {
        let mut access = Access::default();
        access.allow(&format!("{KEY} my phone"), false).expect("a key");
        access
            .allow(&format!("\u{feff}# keys\r\n\r\n  {}\tmy phone \r\n", KEY.replace(' ', "  ")), true)
            .expect("a key");
        assert!(matches!(&access.keys[..], [key] if key.comment == "my phone" && key.read_only));
    }

    #[test]
    fn a_restriction_that_would_not_be_kept_is_refused_by_its_line() {
        let error = Access::default().allow(&format!("{KEY}\nfrom=\"10.0.0.1\" {KEY}"), false).expect_err("a refusal");
        assert!(error.message.starts_with("line 2:"), "{error}");
    }
}
