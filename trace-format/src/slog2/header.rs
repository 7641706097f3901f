//! The start of a file, which says where everything else is.

use super::Pointer;
use super::wire::{Cursor, Wire, in_order};
use crate::bytes::text;
use crate::trace::Layout;
use crate::{Error, ErrorKind, Result};

/// The one version that Jumpshot opens, after its length.
const MAGIC: &[u8] = b"\0\x0aSLOG 2.0.6";

/// The shape of a file's tree, and where its sections are. One that is absent has offset 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// The children of a full node.
    pub children: u16,
    /// The bytes at which the writer closed a leaf.
    pub leaf_size: u32,
    /// The depth of the root, where leaves have depth 0.
    pub depth: u16,
    /// The bytes of the largest node or section.
    pub largest: u32,
    /// The categories.
    pub categories: Pointer,
    /// Reserved for definitions of methods.
    pub(super) methods: Pointer,
    /// The line maps.
    pub line_maps: Pointer,
    /// The root of the tree.
    pub root: Pointer,
    /// The list of all nodes.
    pub directory: Pointer,
    /// Reserved for annotations.
    pub(super) annotations: Pointer,
    /// Reserved for a postamble.
    pub(super) postamble: Pointer,
}

in_order!(Header {
    children: u16,
    leaf_size: u32,
    depth: u16,
    largest: u32,
    categories: Pointer,
    methods: Pointer,
    line_maps: Pointer,
    root: Pointer,
    directory: Pointer,
    annotations: Pointer,
    postamble: Pointer
});

impl Header {
    /// Where the first node is.
    pub(super) const END: usize = MAGIC.len() + Self::LENGTH;

    pub(super) fn decode(file: &[u8]) -> Result<Self> {
        let version =
            version(file).ok_or_else(|| Error::new(ErrorKind::NotATrace, "not an SLOG2 file"))?;
        if !file.starts_with(MAGIC) {
            let message = format!(
                "this is {:?}, and only SLOG 2.0.6 is read; convert the log that it was made \
                 from, or update a 2.0.5 file with MPE's slog2updater",
                text(version)
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Cursor::new(file, MAGIC.len(), Self::LENGTH)
            .get()
            .ok_or_else(|| Error::new(ErrorKind::Cut, "the file ends in its header").at(file.len()))
    }

    pub(super) fn encode(self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        self.put(&mut bytes);
        bytes
    }
}

fn version(head: &[u8]) -> Option<&[u8]> {
    Cursor::new(head, 0, 32).bytes().filter(|version| version.starts_with(b"SLOG "))
}

pub(crate) fn sniff(head: &[u8]) -> Option<Layout> {
    version(head).map(|_| Layout::Merged)
}
