//! libFuzzer on the target that `ZYNK_FUZZ` names. `tests/fuzz/run` builds and runs it.
#![no_main]

mod targets;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let wanted = std::env::var("ZYNK_FUZZ").unwrap_or_default();
    targets::TARGETS.iter().find(|(name, _)| *name == wanted).expect("ZYNK_FUZZ names a target").1(bytes);
});
