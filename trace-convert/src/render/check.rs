//! Errors in the use of MPI, in words and as JSON.

use std::fmt;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::json;

use super::hang::{called, path, ranks};
use super::text::write_wrapped;
use crate::analysis::check::Unchecked;
use crate::analysis::hang::Variant;
use crate::analysis::{Check, Hang, HangKind, Misuse, MisuseKind};
use crate::text::counted;

/// The most calls that one error names.
const MOST_CALLS: usize = 4;

impl fmt::Display for Misuse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |words: &dyn Fn(&Variant) -> String, separator| {
            let one = |it: &Variant| {
                format!(
                    "{} {}{}",
                    ranks(it.ranks.iter().copied()),
                    words(it),
                    path(it.site.as_deref())
                )
            };
            let mut parts = Vec::from_iter(self.calls.iter().take(MOST_CALLS).map(one));
            let more = self.calls.len().saturating_sub(MOST_CALLS);
            parts.extend((more > 0).then(|| format!("so on for {more} more")));
            parts.join(separator)
        };
        let absent = ranks(self.absent.iter().copied());
        match self.kind {
            MisuseKind::CollectiveMismatch => {
                let calls = list(&|it| format!("called {}", called(it, &self.calls)), ", but ");
                let missing =
                    (!self.absent.is_empty()).then(|| format!(", and {absent} made no such call"));
                write!(f, "Collective calls differ: {calls}{}.", missing.unwrap_or_default())
            }
            MisuseKind::TypeMismatch => {
                let typed = |it: &Variant| match it.datatype {
                    Some(name) => format!("has MPI_{name} in {}", it.call),
                    None => format!("has several types in {}", it.call),
                };
                write!(f, "Datatypes differ: {}.", list(&typed, ", but "))
            }
            MisuseKind::PotentialDeadlock => write!(
                f,
                "Potential deadlock: {}. Each waits for the next, and the last for the first, unless MPI \
                 buffers a send or lets a collective call return early. A larger input or another MPI may hang here.",
                list(&|it| format!("is in {}", it.call), ", and ")
            ),
            MisuseKind::LostMessage => {
                let sent =
                    list(&|it| format!("sent tag {} with {}", self.tag.unwrap_or(0), it.call), "");
                write!(f, "Lost message: {sent}, and {absent} never received it.")
            }
            MisuseKind::LeakedRequest => {
                write!(
                    f,
                    "Leaked request: {}, and never completed or freed it.",
                    list(&|it| format!("started {}", it.call), "")
                )
            }
        }?;
        match self.count {
            1 => Ok(()),
            count => write!(
                f,
                " That happened {}, on {}.",
                counted(count, "time"),
                ranks(self.ranks.iter().copied())
            ),
        }
    }
}

impl Serialize for Misuse {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (sites, text) = (Vec::from_iter(self.sites()), self.to_string());
        json!({"kind": self.kind, "ranks": self.ranks, "count": self.count, "sites": sites, "text": text}).serialize(serializer)
    }
}

/// The sentences of those `errors` that a `hang` does not tell already.
pub fn sentences<'a>(
    errors: &'a [Misuse],
    hang: Option<&Hang>,
) -> impl Iterator<Item = String> + use<'a> {
    let is_told = hang.is_some_and(|hang| hang.kind() == HangKind::Mismatch);
    errors
        .iter()
        .filter(move |it| !is_told || it.kind != MisuseKind::CollectiveMismatch)
        .map(ToString::to_string)
}

pub fn write(check: &Check, out: &mut dyn Write) -> io::Result<()> {
    let is_examined = !matches!(check.unchecked[..], [Unchecked::Tracer | Unchecked::Damage]);
    let clean = (check.errors.is_empty() && is_examined).then(|| {
        "No error was found in the collective calls, datatypes, messages and requests of this run.".to_owned()
    });
    let mut sentences =
        sentences(&check.errors, None).chain(clean).chain(unchecked(check).map(str::to_owned));
    sentences.try_for_each(|sentence| write_wrapped(&sentence, out))
}

pub fn json(check: &Check) -> impl Serialize {
    json!({"errors": check.errors, "unchecked": Vec::from_iter(unchecked(check))})
}

fn unchecked(check: &Check) -> impl Iterator<Item = &'static str> {
    check.unchecked.iter().map(|why| match why {
        Unchecked::Tracer => "Nothing was checked, since this trace may lack calls. Make one with `trace-convert record`.",
        Unchecked::Damage => "Nothing was checked, since a log is damaged.",
        Unchecked::Gaps => {
            "Logs were paused or have dropped their middle, so potential deadlocks, lost messages and missing calls were not looked for."
        }
        Unchecked::Unfinished => "Some logs are missing or have no end, so what those ranks left undone was not looked for.",
        Unchecked::Threads => "Ranks that log on several threads were left out of the search for potential deadlocks.",
    })
}
