//! Every command is a process of its own, so the time to load it counts. Two shared libraries would add a third to it.

use std::path::PathBuf;
use std::process::Command;

fn answer(program: &str, argument: &str) -> String {
    let said = Command::new(program).arg(argument).output().map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&said).trim().to_owned()
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("HOST") != std::env::var("TARGET") {
        return;
    }
    // Packed, the table of relocations is read in a few pages rather than hundreds. It needs glibc 2.36.
    let libc = answer("getconf", "GNU_LIBC_VERSION");
    if libc.strip_prefix("glibc 2.").and_then(|minor| minor.parse::<u32>().ok()) >= Some(36) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    let names = ["stdc++", "gcc_eh"];
    let archives = names.map(|name| PathBuf::from(answer("c++", &format!("-print-file-name=lib{name}.a"))));
    // Some distributions ship the archives in a package of their own. Without them, the shared libraries serve.
    if archives.iter().all(|archive| archive.is_file()) {
        for (name, folder) in names.iter().zip(archives.iter().filter_map(|archive| archive.parent())) {
            println!("cargo::rustc-link-search=native={}", folder.display());
            println!("cargo::rustc-link-lib=static={name}");
        }
        // Otherwise the whole of each is kept and exported, since the shared libraries name the same symbols.
        println!("cargo::rustc-link-arg-bins=-Wl,--exclude-libs,ALL");
    }
}
