//! Fetches the embedding model from the Hugging Face hub.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use ureq::tls::{RootCerts, TlsConfig};
use zynk_protocol::ids::sha256;
use zynk_protocol::model::{FILES, REPOSITORY, REVISION};
use zynk_protocol::{Error, Result, quic};

use super::output;

/// After a failure, queries answer at once for this long instead of trying again.
const REST: Duration = Duration::from_secs(3600);
const CONNECT: Duration = Duration::from_secs(10);
const TRANSFER: Duration = Duration::from_secs(900);

fn download(hub: &str, folder: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(quic::provider())
        .build();
    let config =
        ureq::Agent::config_builder().tls_config(tls).timeout_resolve(Some(CONNECT)).timeout_connect(Some(CONNECT));
    let agent = config.timeout_recv_response(Some(3 * CONNECT)).timeout_global(Some(TRANSFER)).build().new_agent();
    let bar = ProgressBar::new(FILES.iter().map(|(_, size, _)| size).sum());
    bar.set_style(ProgressStyle::with_template("{wide_bar} {decimal_bytes}/{decimal_total_bytes} {eta}")?);
    for (file, size, checksum) in FILES {
        let (response, mut bytes) =
            (agent.get(format!("{hub}/{REPOSITORY}/resolve/{REVISION}/{file}")).call()?, Vec::new());
        bar.wrap_read(response.into_body().into_reader().take(size + 1)).read_to_end(&mut bytes)?;
        if data_encoding::HEXLOWER.encode(&sha256(&[&bytes])) != checksum {
            return Err(format!("{file} does not have the expected checksum").into());
        }
        crate::files::save(&folder.join(file), bytes)?;
    }
    Ok(())
}

pub(super) fn fetch(folder: &Path) -> Result<()> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let (hub, mark) =
        (variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".to_owned()), folder.with_added_extension("failed"));
    let failed = |cause: &dyn std::fmt::Display, next: String| {
        Error::new("model_missing", format!("The model is not fetched: {cause}")).next(next)
    };
    let again = format!("it is tried again an hour later, or once {} is deleted", mark.display());
    if variable("HF_HUB_OFFLINE")
        .is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
    {
        return Err(failed(&"HF_HUB_OFFLINE is set", "unset it to allow that".to_owned()));
    } else if mark
        .metadata()
        .and_then(|mark| mark.modified())
        .is_ok_and(|at| at.elapsed().is_ok_and(|since| since < REST))
    {
        return Err(failed(&crate::files::read(&mark).unwrap_or_default(), again));
    }
    output::note(&format!(
        "Fetching {REPOSITORY} (24 MB) from {hub}, for search by meaning. No message leaves this machine."
    ));
    download(hub.trim_end_matches('/'), folder).map_err(|cause| {
        let _ = crate::files::save(&mark, cause.to_string());
        failed(&cause, again)
    })
}
