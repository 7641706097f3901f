//! Slurm's `srun` passes on the whole environment unless it is given a list.

use std::env;
use std::ffi::CString;

use super::{preloaded_as, set_variable, variables};

/// The options whose value may be the next word. Short ones are given by their letters.
const SHORT_WITH_VALUE: &str = "ABbCcDdeGiJLMmNnopqrSTtWwx";
const LONG_WITH_VALUE: &str = "account chdir constraint cpu-bind cpus-per-task distribution error \
    exclude gpu-bind gpus gpus-per-task gres hint job-name mem mem-per-cpu mpi nodelist nodes ntasks \
    ntasks-per-node output partition time";

/// Adds the recorder's variables to any list in the environment. A list on the command line wins
/// over that, so this returns the word that has one, if there is one, and what to put in its place.
pub fn pass_on(arguments: &[String]) -> Option<(usize, CString)> {
    let mut ours = variables();
    // Whatever else is preloaded here, the user has chosen not to pass on.
    for (_, value) in ours.iter_mut().filter(|(name, _)| name == "LD_PRELOAD") {
        *value = preloaded_as()?;
    }
    for name in ["SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"] {
        env::var(name).ok().inspect(|list| set_variable(name, widened(list, &ours)));
    }
    let (position, prefix) = find_list(arguments)?;
    let list = widened(&arguments[position][prefix.len()..], &ours);
    Some((position, CString::new(format!("{prefix}{list}")).ok()?))
}

/// The word that has the value of `--export`, and what comes before that in it.
///
/// The search stops at the first word that may be the program, so no word of the program's is ever
/// found. An option that is not known here can only make it stop too soon.
fn find_list(arguments: &[String]) -> Option<(usize, &'static str)> {
    let (mut words, mut found) = (arguments.iter().enumerate(), None);
    while let Some((position, word)) = words.next() {
        let takes_value = match word.strip_prefix("--") {
            Some("") => break,
            Some("export") => {
                found = words.next().map(|(position, _)| (position, ""));
                false
            }
            Some(option) if option.starts_with("export=") => {
                found = Some((position, "--export="));
                false
            }
            Some(option) => LONG_WITH_VALUE.split(' ').any(|it| it == option),
            None if word.starts_with('-') => {
                word.len() == 2 && SHORT_WITH_VALUE.contains(&word[1..])
            }
            None => break,
        };
        if takes_value {
            words.next();
        }
    }
    found
}

fn widened(list: &str, ours: &[(String, String)]) -> String {
    let mut entries: Vec<_> = list.split(',').map(str::to_owned).collect();
    if entries.iter().any(|entry| entry.eq_ignore_ascii_case("ALL")) {
        return list.to_owned();
    }
    entries.retain(|entry| !["NONE", "NIL"].iter().any(|none| entry.eq_ignore_ascii_case(none)));
    for (name, value) in ours {
        if !entries.iter().any(|entry| entry.split('=').next() == Some(name)) {
            // A name alone has the value that it has here, even one with a comma.
            let is_plain = name == "LD_PRELOAD" && !value.contains([',', '\'', '"']);
            entries.push(if is_plain { format!("{name}={value}") } else { name.clone() });
        }
    }
    entries.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_list_of_sruns_own_is_found() {
        for (words, expected) in [
            ("--export=NONE ./app", Some((0, "--export="))),
            ("-n 4 -l --mpi pmix --export A ./app --export=B", Some((6, ""))),
            ("./app --export=out.vtk", None),
            ("-l ./app --export=out.vtk", None),
            ("-n4 -- --export=out.vtk", None),
            ("--unknown value --export=NONE ./app", None),
        ] {
            let arguments = Vec::from_iter(words.split(' ').map(str::to_owned));
            assert_eq!(find_list(&arguments), expected, "{words}");
        }
    }

    #[test]
    fn a_list_gains_what_it_does_not_name() {
        let ours = [("LD_PRELOAD".to_owned(), "r.so".to_owned()), ("T".to_owned(), "1".to_owned())];
        for (list, expected) in [
            ("NONE", "LD_PRELOAD=r.so,T"),
            ("C=3,T=2", "C=3,T=2,LD_PRELOAD=r.so"),
            ("ALL,C=3", "ALL,C=3"),
        ] {
            assert_eq!(widened(list, &ours), expected);
        }
    }
}
