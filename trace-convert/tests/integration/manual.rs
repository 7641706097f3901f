//! The manual's links lead somewhere, and its reference has all that the source has.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::common::{Sandbox, fixture};

fn root() -> PathBuf {
    fixture("..")
}

/// The files with an extension in a folder and below it.
fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let below = |path: PathBuf| match path.is_dir() {
        true => files(&path, extension),
        false => Vec::from_iter(path.extension().is_some_and(|it| it == extension).then_some(path)),
    };
    folder.read_dir().unwrap().flat_map(|entry| below(entry.unwrap().path())).collect()
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

fn anchor_of(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let top = ["README.md", "ARCHITECTURE.md", "CHANGELOG.md", "SPEC.md"].map(|it| root().join(it));
    for page in files(&root().join("docs"), "md").into_iter().chain(top) {
        let text = read(&page);
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor =
                || read(&target).lines().any(|it| it.starts_with('#') && anchor_of(it) == anchor);
            assert!(target.exists() && (anchor.is_empty() || has_anchor()), "{page:?}: {link}");
        }
    }
}

#[test]
fn the_table_of_warnings_has_the_codes_of_the_source() {
    let sources = ["trace-format/src", "trace-convert/src"].map(|it| files(&root().join(it), "rs"));
    let source: String = sources.iter().flatten().map(read).collect();
    let page = read("docs/reference/warnings.md");
    let rows = page.lines().filter_map(|line| Some(line.strip_prefix("| `")?.split_once('`')?.0));
    let listed = BTreeSet::from_iter(rows);
    for code in &listed {
        assert!(source.contains(&format!("\"{code}\"")), "{code} is no warning");
    }
    // A warning is given as its code and then its words.
    let is_code = |it: &str| {
        it.contains('_') && it.chars().all(|it| matches!(it, 'a'..='z' | '0'..='9' | '_'))
    };
    for pieces in Vec::from_iter(source.split('"')).windows(3) {
        let is_warning = is_code(pieces[0]) && pieces[1].trim() == "," && pieces[2].contains(' ');
        assert!(!is_warning || listed.contains(pieces[0]), "{} is not listed", pieces[0]);
    }
}

#[test]
fn the_reference_has_every_option() {
    let (sandbox, page) = (Sandbox::new(), read("docs/reference/commands.md"));
    for command in "merge convert info dump report check compare record clocks".split(' ') {
        let help = sandbox.ok(command, &["--help"]);
        let help = help.text();
        let words = help.split(|it: char| !it.is_ascii_lowercase() && it != '-');
        for option in words.filter(|word| word.len() > 2 && word.starts_with("--")) {
            assert!(page.contains(&format!("`{option}")), "{command} {option}");
        }
    }
}
