//! The files that were given, sorted into the parts of one archive.

use std::collections::BTreeMap;

use crate::otf2::files::role;
use crate::otf2::{Anchor, FileKind, Reader};
use crate::trace::Source;
use crate::{Error, ErrorKind, Result, Warnings};

pub(super) struct Archive<'a> {
    /// The first file, which warnings about the whole archive name.
    pub first: Source<'a>,
    pub anchor: Option<Anchor<'a>>,
    pub definitions: Option<Source<'a>>,
    /// By location id.
    pub events: BTreeMap<u64, Source<'a>>,
    pub local_definitions: BTreeMap<u64, Source<'a>>,
}

impl<'a> Archive<'a> {
    pub fn sort(sources: &[Source<'a>], warnings: &mut Warnings) -> Result<Self> {
        let (mut anchor, mut definitions) = (None, None);
        let (mut events, mut local_definitions) = (BTreeMap::new(), BTreeMap::new());
        for &source in sources {
            // The name also places a file whose start is damaged.
            let (kind, id) = role(source.path)
                .or_else(|| Some((FileKind::of(source.bytes)?, None)))
                .ok_or_else(|| {
                    Error::new(ErrorKind::NotATrace, "not a file of an OTF2 archive; leave it out")
                        .in_file(source.path)
                })?;
            let earlier = match kind {
                FileKind::Anchor => anchor.replace(source),
                FileKind::Definitions => definitions.replace(source),
                FileKind::Events => events.insert(id.unwrap_or(0), source),
                FileKind::LocalDefinitions => local_definitions.insert(id.unwrap_or(0), source),
            };
            if let Some(earlier) = earlier {
                let (first, second) = (earlier.path.display(), source.path.display());
                let message = format!(
                    "{first} and {second} are from different OTF2 archives; give one archive"
                );
                return Err(Error::new(ErrorKind::Mismatch, message));
            }
        }
        let first = anchor.unwrap_or(sources[0]);
        let anchor = read_anchor(anchor, first, warnings)?;
        if events.is_empty() {
            let message = "the archive's event files are missing; an OTF2 archive NAME.otf2 needs NAME.def and the folder NAME beside it";
            return Err(Error::new(ErrorKind::NotATrace, message).in_file(first.path));
        }
        Ok(Self { first, anchor, definitions, events, local_definitions })
    }

    /// The anchor's chunk size for event files, or 0 if that is not known.
    pub fn event_chunk_size(&self) -> u64 {
        self.anchor.as_ref().map_or(0, |anchor| anchor.event_chunk_size)
    }

    pub fn definition_reader(&self, source: Source<'a>) -> Reader<'a> {
        let size = self.anchor.as_ref().map_or(0, |anchor| anchor.definition_chunk_size);
        Reader::with_chunk_size(source.bytes, size)
    }
}

/// The other files can be read without an anchor, so a missing or damaged one is only a warning.
fn read_anchor<'a>(
    source: Option<Source<'a>>,
    first: Source<'a>,
    warnings: &mut Warnings,
) -> Result<Option<Anchor<'a>>> {
    let Some(source) = source else {
        let what = "OTF2 archives without an anchor file, as a job that died leaves them";
        warnings.add("missing_anchor", what, 1, true, || first.path.display().to_string());
        return Ok(None);
    };
    let anchor = Anchor::parse(source.bytes).and_then(|it| it.check_readable().map(|()| it));
    match anchor.map_err(|error| error.in_file(source.path)) {
        Err(error) if error.kind() == ErrorKind::Unsupported => Err(error),
        anchor => Ok(anchor.map_err(|error| warnings.note_damage(&error)).ok()),
    }
}
