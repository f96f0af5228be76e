//! Binary framing: a 32-bit length, then bincode.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// The largest frame, and the most that decoding one may allocate.
pub const MAX_FRAME: usize = 32 << 20;

const HEADER: usize = 4;

fn config() -> impl bincode::config::Config {
    bincode::config::standard().with_limit::<MAX_FRAME>()
}

fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

fn encode_into(value: &impl Serialize, out: &mut Vec<u8>) {
    bincode::serde::encode_into_std_write(value, out, config()).expect("wire types have a bincode form");
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut out = Vec::new();
    encode_into(value, &mut out);
    out
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    bincode::serde::decode_from_slice(bytes, config()).map(|(value, _)| value).map_err(invalid)
}

/// Appends `value` to `out` as one frame.
pub fn append(value: &impl Serialize, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; HEADER]);
    encode_into(value, out);
    let length = (out.len() - start - HEADER) as u32;
    out[start..start + HEADER].copy_from_slice(&length.to_le_bytes());
}

fn length(header: [u8; HEADER], limit: usize) -> io::Result<usize> {
    let length = u32::from_le_bytes(header) as usize;
    if length > limit {
        return Err(invalid(format!("a frame of {length} bytes is over the limit of {limit}")));
    }
    Ok(length)
}

/// Takes the first frame off `bytes`, if all of it is there.
pub fn take<T: DeserializeOwned>(bytes: &mut &[u8]) -> io::Result<Option<T>> {
    let Some((&header, rest)) = bytes.split_first_chunk() else { return Ok(None) };
    let Some((body, rest)) = rest.split_at_checked(length(header, MAX_FRAME)?) else { return Ok(None) };
    *bytes = rest;
    decode(body).map(Some)
}

pub async fn read<T: DeserializeOwned>(from: &mut (impl AsyncRead + Unpin), limit: usize) -> io::Result<T> {
    let mut header = [0; HEADER];
    from.read_exact(&mut header).await?;
    let length = length(header, limit)?;
    // The buffer grows with what arrives, not with what the header claims.
    let mut body = Vec::with_capacity(length.min(64 << 10));
    if from.take(length as u64).read_to_end(&mut body).await? < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    decode(&body)
}

pub async fn write(to: &mut (impl AsyncWrite + Unpin), value: &impl Serialize) -> io::Result<()> {
    let mut bytes = Vec::new();
    append(value, &mut bytes);
    to.write_all(&bytes).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_taken_only_when_whole() {
        let mut bytes = Vec::new();
        append(&"hello", &mut bytes);
        for cut in 0..bytes.len() {
            assert_eq!(take::<String>(&mut &bytes[..cut]).ok(), Some(None));
        }
        assert_eq!(take(&mut &bytes[..]).ok(), Some(Some("hello".to_owned())));
    }

    #[test]
    fn a_huge_claimed_length_is_an_error_and_allocates_nothing() {
        assert!(take::<String>(&mut &[0xff; 4][..]).is_err());
        assert!(decode::<String>(&[253, 255, 255, 255, 255, 255, 255, 255, 127]).is_err());
    }
}
