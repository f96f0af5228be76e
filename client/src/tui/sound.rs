//! Plays a sound through whichever player the machine has.

use std::f32::consts::TAU;
use std::path::Path;

use zynk_protocol::attach::Sound;

use super::config::{self, ui};
use super::outer::{desktop, tty};

const RATE: u32 = 22_050;
const NOTE_SAMPLES: u32 = RATE / 7;

/// The file is `$1`. With no player that works, the terminal's bell rings.
const PLAY: &str = r#"pw-play "$1" || paplay "$1" || afplay "$1" || mpv --no-video "$1" || ffplay -nodisp -autoexit "$1" ||
    case "$1" in *.wav) aplay -q "$1" ;; *) mpg123 -q "$1" ;; esac || printf '\a' >/dev/tty"#;

/// Two short notes, as a WAV file.
fn chime(pitches: [f32; 2]) -> Vec<u8> {
    let sample = |pitch: f32, at: u32| {
        let fade = (1.0 - at as f32 / NOTE_SAMPLES as f32).powi(2) * (at as f32 / 100.0).min(1.0);
        (((TAU * pitch * at as f32 / RATE as f32).sin() * fade * 7000.0) as i16).to_le_bytes()
    };
    let data: Vec<u8> =
        pitches.into_iter().flat_map(|pitch| (0..NOTE_SAMPLES).flat_map(move |at| sample(pitch, at))).collect();
    let [all, format, rate, bytes_a_second, length] =
        [36 + data.len() as u32, 16, RATE, 2 * RATE, data.len() as u32].map(u32::to_le_bytes);
    // PCM in one channel, then two bytes of 16 bits for each sample.
    [
        b"RIFF",
        &all,
        b"WAVE",
        b"fmt ",
        &format,
        b"\x01\0\x01\0",
        &rate,
        &bytes_a_second,
        b"\x02\0\x10\0",
        b"data",
        &length,
        &data[..],
    ]
    .concat()
}

/// `folder` is where the built-in sounds are kept.
pub(super) fn play(sound: Sound, settings: &ui::Sound, folder: &Path) {
    let (own, pitches) = match sound {
        Sound::Done => (&settings.done_path, [659.3, 880.0]),
        Sound::Request => (&settings.request_path, [880.0, 880.0]),
        Sound::None => return,
    };
    if !settings.enabled || std::env::var_os("ZYNK_DISABLE_SOUND").is_some() {
        return;
    }
    let file = own.as_ref().or(settings.path.as_ref()).map(|path| config::sound_file(path)).unwrap_or_else(|| {
        let file = folder.join(format!("{sound}.wav"));
        let _ = file.exists() || std::fs::write(&file, chime(pitches)).is_ok();
        file
    });
    // Over SSH, a player would sound on the wrong machine.
    if std::env::var_os("SSH_CONNECTION").is_some()
        || !desktop::in_background("/bin/sh", &["-c", PLAY, "sh", &file.to_string_lossy()])
    {
        tty::write("\x07");
    }
}
