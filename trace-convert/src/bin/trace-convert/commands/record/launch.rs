//! Getting the recorder into every rank.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, bail};

const LIBRARY: &str = "libtrace_record.so";

/// The recorder: where the user says it is, or else beside this program or in `../lib`.
pub fn find_library() -> Result<PathBuf> {
    if let Some(named) = env::var_os("TRACE_RECORD_LIBRARY").filter(|name| !name.is_empty()) {
        if !Path::new(&named).is_file() {
            bail!("TRACE_RECORD_LIBRARY names {}, which is no file", named.display());
        }
        return Ok(std::path::absolute(named)?);
    }
    let program = env::current_exe()?;
    let places =
        ["", "../lib/", "../lib64/"].map(|it| program.with_file_name(format!("{it}{LIBRARY}")));
    match places.iter().find(|path| path.is_file()) {
        Some(path) => Ok(path.canonicalize()?),
        None => bail!(
            "the recorder, {LIBRARY}, is not beside {}; `cargo build --release` in this program's source \
             builds it in target/release, and then copy it there or set TRACE_RECORD_LIBRARY to it",
            program.display()
        ),
    }
}

/// The user's command, set up to preload `library` and to give it `settings`.
pub fn command(words: &[OsString], library: &Path, settings: &[(&str, &Path)]) -> Result<Command> {
    let mut variables = preloading(library)?;
    variables.extend(settings.iter().map(|&(name, path)| (name.to_owned(), path.into())));
    let inherited =
        env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    let is_setting =
        |name: &str| name.starts_with("TRACE_RECORD_") && settings.iter().all(|it| it.0 != name);
    variables.extend(inherited.filter(|(name, _)| is_setting(name)));

    let mut command = Command::new(&words[0]);
    let mut arguments = words.to_vec();
    let launcher =
        words.iter().enumerate().find_map(|(at, word)| Some((at, Launcher::named(word)?)));
    if let Some((position, launcher)) = launcher {
        let mut own = arguments.split_off(position + 1);
        let inherited = |name| env::var(name).ok();
        command.envs(launcher.pass_on(&variables, &mut own, inherited));
        arguments.extend(own);
    }
    command.args(&arguments[1..]).envs(variables);
    Ok(command)
}

/// The variables that make the dynamic loader load `library` before any other.
fn preloading(library: &Path) -> Result<Vec<(String, OsString)>> {
    let prepend = |name: &str, first: &OsStr| {
        let rest = env::var_os(name).filter(|rest| !rest.is_empty());
        let parts: Vec<_> = [Some(first), rest.as_deref()].into_iter().flatten().collect();
        (name.to_owned(), parts.join(OsStr::new(":")))
    };
    let text = library.to_string_lossy();
    match library.parent().zip(library.file_name()) {
        _ if text.contains([':', ';']) => {
            bail!("{text} cannot be preloaded, since its path has a colon or a semicolon; move it")
        }
        // A blank separates libraries in LD_PRELOAD.
        Some((folder, name)) if text.contains(' ') => {
            Ok(vec![prepend("LD_PRELOAD", name), prepend("LD_LIBRARY_PATH", folder.as_os_str())])
        }
        _ => Ok(vec![prepend("LD_PRELOAD", library.as_os_str())]),
    }
}

/// The launchers that may keep the environment from ranks.
#[derive(Clone, Copy)]
enum Launcher {
    /// It gives ranks on other hosts only the variables that it is told to.
    OpenMpi,
    /// That of MPICH, Intel MPI and others gives them all, unless it is told not to.
    Hydra,
    /// The same.
    Slurm,
}

impl Launcher {
    fn named(word: &OsStr) -> Option<Self> {
        let name = Path::new(word).file_name()?.to_str()?;
        match name.split('.').next()? {
            "srun" => Some(Self::Slurm),
            "mpiexec" | "mpirun" | "orterun" | "prterun" => {
                let answer =
                    Command::new(word).arg("--version").stdin(Stdio::null()).output().ok()?;
                let version = String::from_utf8_lossy(&answer.stdout);
                let is_open_mpi = ["Open MPI", "OpenRTE", "PRRTE", "Spectrum MPI"]
                    .iter()
                    .any(|it| version.contains(it));
                Some(if is_open_mpi { Self::OpenMpi } else { Self::Hydra })
            }
            _ => None,
        }
    }

    /// Changes the launcher's `arguments` so that it passes on `variables`, and returns any
    /// variable of its own that must change for that.
    fn pass_on(
        self,
        variables: &[(String, OsString)],
        arguments: &mut Vec<OsString>,
        inherited: impl Fn(&'static str) -> Option<String>,
    ) -> Option<(&'static str, String)> {
        let names: Vec<_> = variables.iter().map(|(name, _)| name.as_str()).collect();
        match self {
            Self::OpenMpi => {
                // Open MPI refuses -x beside this list.
                const LIST: &str = "OMPI_MCA_mca_base_env_list";
                if let Some(list) = inherited(LIST) {
                    return Some((LIST, format!("{list};{}", names.join(";"))));
                }
                if let Some(at) = arguments.iter().position(|it| it == "mca_base_env_list") {
                    arguments.get_mut(at + 1)?.push(format!(";{}", names.join(";")));
                    return None;
                }
                // Each program of the job, between colons, has options of its own.
                let options = names.iter().flat_map(|&name| ["-x".into(), name.into()]);
                let programs = arguments.split_inclusive(|argument| argument == ":");
                *arguments =
                    programs.flat_map(|it| options.clone().chain(it.iter().cloned())).collect();
                None
            }
            Self::Hydra => {
                let limits = ["-genvnone", "-envnone", "-genvlist", "-envlist"];
                if arguments.iter().any(|argument| limits.iter().any(|limit| argument == limit)) {
                    let option = |(name, value): &(String, OsString)| {
                        ["-genv".into(), name.into(), value.clone()]
                    };
                    arguments.splice(..0, variables.iter().flat_map(option));
                }
                None
            }
            Self::Slurm => {
                let widened = |list: &str| match list {
                    _ if list.split(',').any(|it| it.eq_ignore_ascii_case("ALL")) => {
                        list.to_owned()
                    }
                    _ if list.eq_ignore_ascii_case("NONE") => names.join(","),
                    _ => format!("{list},{}", names.join(",")),
                };
                let mut prefix = "--export=";
                for argument in arguments {
                    let next = if argument == "--export" { "" } else { "--export=" };
                    if let Some(list) = argument.to_str().and_then(|it| it.strip_prefix(prefix)) {
                        *argument = format!("{prefix}{}", widened(list)).into();
                        break;
                    }
                    prefix = next;
                }
                inherited("SLURM_EXPORT_ENV").map(|list| ("SLURM_EXPORT_ENV", widened(&list)))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Launcher::*;
    use super::*;

    #[test]
    fn each_launcher_is_told_to_pass_the_variables_on() {
        let variables = [("A".to_owned(), "1".into()), ("B".to_owned(), "2".into())];
        for (launcher, given, inherited, expected, variable) in [
            (OpenMpi, "-n 1 a : b", None, "-x A -x B -n 1 a : -x A -x B b", None),
            (OpenMpi, "a", Some("C"), "a", Some("C;A;B")),
            (OpenMpi, "--mca mca_base_env_list C a", None, "--mca mca_base_env_list C;A;B a", None),
            (Hydra, "-n 2 a", None, "-n 2 a", None),
            (Hydra, "-genvnone a", None, "-genv A 1 -genv B 2 -genvnone a", None),
            (Slurm, "--export=NONE a", None, "--export=A,B a", None),
            (Slurm, "--export C=3 a", None, "--export C=3,A,B a", None),
            (Slurm, "--export=ALL,C=3 a", Some("NONE"), "--export=ALL,C=3 a", Some("A,B")),
        ] {
            let mut arguments: Vec<_> = given.split(' ').map(OsString::from).collect();
            let changed =
                launcher.pass_on(&variables, &mut arguments, |_| inherited.map(str::to_owned));
            assert_eq!(arguments.join(OsStr::new(" ")), expected);
            assert_eq!(changed.map(|(_, value)| value).as_deref(), variable);
        }
    }
}
