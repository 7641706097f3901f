//! Learns the MPI's constants and layouts, by running `probe.c`. The library links to no MPI.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=probe.c");
    println!("cargo::rerun-if-env-changed=MPICC");
    println!("cargo::rustc-check-cfg=cfg(large_counts)");
    let mpicc = env::var_os("MPICC").unwrap_or_else(|| {
        // Loading another MPI's module changes the path.
        println!("cargo::rerun-if-env-changed=PATH");
        "mpicc".into()
    });
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let probe = out.join("probe");
    output_of(Command::new(&mpicc).arg("probe.c").arg("-o").arg(&probe));
    fs::write(out.join("probed.rs"), output_of(&mut Command::new(&probe)))
        .expect("OUT_DIR is ours");
    print!("{}", output_of(Command::new(&probe).arg("--cargo")));
    println!("cargo::rustc-env=BUILT_WITH_MPICC={}", mpicc.display());
}

fn output_of(command: &mut Command) -> String {
    let problem = match command.output() {
        Ok(output) if output.status.success() => {
            return String::from_utf8_lossy(&output.stdout).into_owned();
        }
        Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
        Err(error) => error.to_string(),
    };
    eprintln!("{command:?} failed: {problem}");
    eprintln!("trace-record needs MPICH's or Open MPI's mpicc, on the path or named by $MPICC");
    std::process::exit(1)
}
