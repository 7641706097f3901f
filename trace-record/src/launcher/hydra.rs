//! Hydra, the launcher of MPICH, passes on the whole environment unless it is told not to.

use std::path::{Path, PathBuf};
use std::{env, fs, process};

use super::{set_variable, variables};
use crate::notices::host_name;

/// Adds `-genv` options through a file of defaults, which hold whatever else is kept back.
pub fn pass_on(arguments: &[String], job: &Path) {
    let usual = usual_defaults();
    // The file's options win over the user's, and it has no way to quote.
    let is_named = |name: &str| arguments.iter().chain([&usual]).any(|it| it.contains(name));
    let mut options = String::new();
    for (name, value) in variables().into_iter().filter(|(name, _)| !is_named(name)) {
        if value.contains(|it: char| it.is_whitespace() || it == '#') {
            return;
        }
        if !value.is_empty() {
            options += &format!("-genv {name} {value} ");
        }
    }
    let path = job.join(format!("hydra-{}-{}.conf", host_name(), process::id()));
    if !options.is_empty() && fs::write(&path, format!("{options}{usual}\n")).is_ok() {
        set_variable("HYDRA_CONFIG_FILE", path);
    }
}

/// The defaults that Hydra would have read: the first of the user's and the installation's files.
fn usual_defaults() -> String {
    let own = env::var_os("HOME").map(|home| Path::new(&home).join(".mpiexec.hydra.conf"));
    let prefix = env::current_exe().ok().and_then(|it| Some(it.parent()?.parent()?.to_owned()));
    let installed = prefix.map(|prefix| match prefix == Path::new("/usr") {
        true => "/etc/mpiexec.hydra.conf".into(),
        false => prefix.join("etc/mpiexec.hydra.conf"),
    });
    let paths = [env::var_os("HYDRA_CONFIG_FILE").map(PathBuf::from), own, installed];
    paths.into_iter().flatten().find_map(|path| fs::read_to_string(path).ok()).unwrap_or_default()
}
