//! Putting an archive's three parts in place together, and never over anything else.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use trace_format::otf2::Anchor;

use super::CREATOR;
use crate::error::{Error, ErrorKind, Result};
use crate::selection::Selection;

/// The extensions of the folder, the definitions and the anchor, in the order in which they appear.
const PARTS: [&str; 3] = ["", "def", "otf2"];

/// A hidden folder in which an OTF2 archive is made, until it is moved to its place.
///
/// [`Selection::export_archive`] uses one by itself. A program that must clean up when a signal ends
/// it can make its own, export to [`Self::staged_anchor`], and drop it in its handler.
#[derive(Debug)]
pub struct PendingArchive {
    anchor: PathBuf,
    staging: PathBuf,
    /// The folder of the archive, if it had to be created.
    created: Option<PathBuf>,
}

impl PendingArchive {
    /// Prepares an archive of `selection` at `anchor`, whose folder is created if it is not there.
    ///
    /// # Errors
    ///
    /// If the name does not end in `.otf2`, or the folder cannot be written to. Also if the archive
    /// would replace the selection's own input, or anything but an earlier archive of this library.
    pub fn new(selection: &Selection, anchor: impl AsRef<Path>) -> Result<Self> {
        let anchor = anchor.as_ref().to_owned();
        let is_named = anchor.file_stem().is_some_and(|stem| stem != "." && stem != "..");
        if !is_named || anchor.extension().is_none_or(|extension| extension != "otf2") {
            let message = "the name of an OTF2 archive must end in .otf2, as in run/traces.otf2";
            return Err(Error::new(ErrorKind::InvalidOption, message));
        }
        let inputs = selection.trace().paths().iter().take(PARTS.len());
        let mut inputs = inputs.filter_map(|input| input.canonicalize().ok());
        if anchor.canonicalize().is_ok_and(|anchor| inputs.any(|input| input == anchor)) {
            return Err(in_the_way(&anchor, "is an input"));
        }
        check_replaceable(&anchor)?;

        let folder = anchor.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
        let created = (!folder.exists()).then(|| folder.to_owned());
        created.as_ref().map(fs::create_dir).transpose()?;
        let staging = tempfile::Builder::new().prefix(".trace-convert-").tempdir_in(folder)?.keep();
        Ok(Self { anchor, staging, created })
    }

    /// Where to write the archive.
    pub fn staged_anchor(&self) -> PathBuf {
        self.staging.join(self.anchor.file_name().unwrap_or_default())
    }

    /// Moves the archive to its place. An earlier one loses its anchor first, and the new one gets
    /// its anchor last, so that no reader sees parts of both.
    ///
    /// # Errors
    ///
    /// If something else has appeared there, or a part cannot be moved. All is then as before.
    pub fn commit(mut self) -> Result<()> {
        check_replaceable(&self.anchor)?;
        let earlier = tempfile::tempdir_in(&self.staging)?;
        let [staged, anchor, earlier] =
            [&self.staged_anchor(), &self.anchor, &earlier.path().join("earlier.otf2")]
                .map(|anchor| PARTS.map(|extension| part(anchor, extension)));
        for (new, old) in staged.iter().zip(&anchor) {
            // Some file systems have no modes.
            fs::metadata(old).and_then(|old| fs::set_permissions(new, old.permissions())).ok();
        }
        let outgoing = anchor.iter().zip(&earlier).rev().filter(|(from, _)| exists(from));
        let moves: Vec<_> = outgoing.chain(staged.iter().zip(&anchor)).collect();
        for (done, (from, to)) in moves.iter().enumerate() {
            if let Err(error) = fs::rename(from, to) {
                moves[..done].iter().rev().try_for_each(|(from, to)| fs::rename(to, from))?;
                return Err(error.into());
            }
        }
        self.created = None;
        Ok(())
    }
}

impl Drop for PendingArchive {
    fn drop(&mut self) {
        // Under its new name, a thread that is still writing can add no more files to it.
        let doomed = self.staging.with_added_extension("removed");
        let is_moved = fs::rename(&self.staging, &doomed).is_ok();
        let _ = fs::remove_dir_all(if is_moved { &doomed } else { &self.staging });
        let _ = self.created.as_ref().map(fs::remove_dir);
    }
}

fn part(anchor: &Path, extension: &str) -> PathBuf {
    anchor.with_extension(extension)
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// A file at `anchor` is replaced like any output, unless it is a tracer's anchor. The other two
/// parts were not named by the user, so they are replaced only with an anchor of ours beside them.
fn check_replaceable(anchor: &Path) -> Result<()> {
    let [folder, definitions, _] = PARTS.map(|extension| part(anchor, extension));
    if anchor.symlink_metadata().is_ok_and(|it| !it.is_file()) {
        return Err(in_the_way(anchor, "is not a plain file"));
    }
    let mut head = Vec::new();
    if let Ok(file) = fs::File::open(anchor) {
        io::Read::read_to_end(&mut io::Read::take(file, 1 << 20), &mut head)?;
    }
    let is_ours = Anchor::parse(&head).map(|it| it.creator.starts_with(CREATOR.as_bytes())).ok();
    if is_ours == Some(false) {
        return Err(in_the_way(anchor, "is an archive that another program wrote"));
    }
    let is_ours = is_ours.is_some();
    let foreign = "is not part of an archive that this program wrote";
    if definitions.symlink_metadata().is_ok_and(|it| !is_ours || !it.is_file()) {
        return Err(in_the_way(&definitions, foreign));
    }
    match folder.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => folder.read_dir()?.try_for_each(|entry| {
            let entry = entry?;
            let is_part =
                is_ours && entry.file_type()?.is_file() && is_location_file(&entry.path());
            if is_part { Ok(()) } else { Err(in_the_way(&entry.path(), foreign)) }
        }),
        Ok(_) => Err(in_the_way(&folder, foreign)),
        Err(_) => Ok(()),
    }
}

fn is_location_file(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()?.split_once('.'));
    name.is_some_and(|(id, kind)| id.parse::<u64>().is_ok() && matches!(kind, "evt" | "def"))
}

fn in_the_way(path: &Path, why: &str) -> Error {
    let message = format!("{} {why}, and is not replaced; choose another name", path.display());
    Error::new(ErrorKind::Io(io::ErrorKind::AlreadyExists), message)
}
