//! A hang in words, and as a picture.

mod groups;
mod stacks;
mod svg;

use std::fmt;

use crate::analysis::hang::{
    Absence, Absent, Blocked, Crash, CrashEvidence, Difference, Hang, HangKind, Variant, Want,
};
use crate::text::{counted, duration, printable};
pub(super) use groups::{path, ranks};
pub use svg::svg;

/// The most groups of each kind that get a line.
const MOST_LINES: usize = 12;

/// The most ranks of a cycle that are named.
const LONGEST_CYCLE: usize = 8;

impl fmt::Display for Hang {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", printable(&headline(self)))?;
        lines(self).iter().try_for_each(|line| writeln!(f, "  {}", printable(line)))
    }
}

impl fmt::Display for Crash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (who, is_one) = (ranks(self.ranks.iter().copied()), self.ranks.len() == 1);
        let what = match self.evidence {
            CrashEvidence::Aborted => format!("The job was aborted by {who}."),
            CrashEvidence::DiedEarlier => format!("The job ended after {who} had died."),
            CrashEvidence::NotWaiting => {
                format!(
                    "The failure seems to come from {}{who}, since all others were only waiting.",
                    if is_one { "" } else { "one of " }
                )
            }
        };
        let host = self.host.as_ref().map(|host| format!(", on {host},")).unwrap_or_default();
        let place = match &self.call {
            Some(call) if self.is_in_call => format!("in {call}"),
            Some(call) => format!("in its own code, after {call}"),
            None => "in its own code".to_owned(),
        };
        let text =
            format!("{what} Rank {}{host} was {place}{}.", self.ranks[0], path(self.site.as_ref()));
        f.write_str(&printable(&text))
    }
}

/// What is wrong, in a sentence or two.
pub fn headline(hang: &Hang) -> String {
    let culprits = ranks(hang.ranks.iter().copied());
    let is_one = hang.ranks.len() == 1;
    match hang.kind {
        HangKind::Deadlock if hang.blocked.iter().any(is_on_wrong_communicator) && is_one => {
            format!(
                "Deadlock: {culprits} waits for a message that was sent on another communicator."
            )
        }
        HangKind::Deadlock if is_one => format!("Deadlock: {culprits} waits for itself."),
        HangKind::Deadlock => format!("Deadlock: {culprits} wait for each other{}.", cycle(hang)),
        HangKind::Mismatch => {
            let variants = hang.differing.iter().take(3).map(|variant| {
                let who = ranks(variant.ranks.iter().copied());
                format!("{who} called {}", called(variant, &hang.differing))
            });
            let variants: Vec<_> = variants.collect();
            format!("The job hangs because collective calls differ: {}.", variants.join(", but "))
        }
        HangKind::OutsideMpi => {
            let groups = groups::absent(hang);
            let known = groups.iter().find(|group| group[0].reason != Absence::Unrecorded);
            let waiters = hang.blocked.iter().map(|call| call.rank);
            let waiting = match &hang.blocked[..] {
                [] => String::new(),
                [first, .., last] if first.rank != last.rank => {
                    format!(", and {} wait", ranks(waiters))
                }
                _ => format!(", and {} waits", ranks(waiters)),
            };
            let is_sure = known.is_some_and(|group| group[0].reason != Absence::InOwnCode);
            let hangs = if is_sure { "hangs" } else { "seems to hang" };
            match known.filter(|group| group.len() == hang.ranks.len()) {
                Some(group) => {
                    let seen = Some(&group[0].seen).filter(|it| !it.stack.is_empty());
                    let doing = seen.and_then(|it| stacks::doing(it, is_one));
                    let doing = doing.map(|it| format!(" R{} {it}.", &culprits[1..]));
                    format!(
                        "The job {hangs}: {}{waiting}.{}",
                        absence(group),
                        doing.unwrap_or_default()
                    )
                }
                None => format!("The job {hangs}: {culprits} are outside MPI{waiting}."),
            }
        }
        HangKind::Unknown
            if let Some([from, to]) =
                hang.blocked.iter().find_map(|it| it.undelivered.as_ref()) =>
        {
            format!(
                "The job seems to hang in the network: a message was sent from {from} to {to}, and has not arrived."
            )
        }
        HangKind::Unknown if hang.cycle.len() > 1 => format!(
            "The job may hang: {culprits} seem to wait for one another{}. The logs cannot rule \
             out that one of them will go on.",
            cycle(hang)
        ),
        HangKind::Unknown => {
            let seconds = hang.blocked.iter().map(|call| call.blocked_s).fold(0.0, f64::max);
            format!(
                "The job seems to hang, and the logs do not show why: a call has waited for {}. Look at {culprits}.",
                duration(seconds)
            )
        }
    }
}

fn is_on_wrong_communicator(call: &Blocked) -> bool {
    call.near_miss.is_some_and(|miss| miss.differs_in == Difference::Communicator)
}

/// Who waits for whom, with a line for each group of ranks in the same state.
pub fn lines(hang: &Hang) -> Vec<String> {
    let differing = hang.differing.iter().map(|variant| {
        let (who, what) = (ranks(variant.ranks.iter().copied()), called(variant, &hang.differing));
        format!("{who} called {what}{}", path(variant.site.as_deref()))
    });
    let groups = groups::absent(hang);
    let absent = capped(groups.iter().map(|group| absence(group) + &last_seen(group[0])));
    let stacks = groups.iter().take(MOST_LINES).map(|group| stacks::lines(group));
    let absent = absent.into_iter().zip(stacks.chain([Vec::new()]));
    let absent = Vec::from_iter(absent.flat_map(|(line, stacks)| [line].into_iter().chain(stacks)));
    let blocked = groups::blocked(hang).into_iter().map(|group| waiting(&group));
    let mut lines = [capped(differing), absent, capped(blocked)].concat();
    if let Some(first) = hang.origin.first() {
        let place = |it: &Variant| {
            format!("{}{}", ranks(it.ranks.iter().copied()), path(it.site.as_deref()))
        };
        let places = Vec::from_iter(hang.origin.iter().take(3).map(place)).join(", but ");
        lines.push(format!("It may have begun earlier, with the first {} that was called from different places: by {places}.", first.call));
    }
    if hang.kind == HangKind::OutsideMpi
        && hang.absent.iter().any(|it| it.reason == Absence::InOwnCode)
    {
        lines.push(
            "The logs cannot tell code that is stuck from code that is unusually slow.".to_owned(),
        );
    }
    lines
}

fn capped(lines: impl ExactSizeIterator<Item = String>) -> Vec<String> {
    let more = lines.len().saturating_sub(MOST_LINES);
    let rest = format!("and {}, which --json lists", counted(more as u64, "more group"));
    lines.take(MOST_LINES).chain((more > 0).then_some(rest)).collect()
}

fn cycle(hang: &Hang) -> String {
    let Some(first) = hang.cycle.first().filter(|_| hang.cycle.len() > 1) else {
        return String::new();
    };
    let mut names: Vec<_> = hang.cycle.iter().take(LONGEST_CYCLE).map(u32::to_string).collect();
    names.extend((hang.cycle.len() > LONGEST_CYCLE).then(|| "…".to_owned()));
    let such = if hang.cycle.len() < hang.ranks.len() { "cycles such as" } else { "the cycle" };
    format!(", in {such} {} → {first}", names.join(" → "))
}

/// A collective call, with whatever tells it from the others of the same name.
pub(super) fn called(variant: &Variant, all: &[Variant]) -> String {
    let namesakes = || all.iter().filter(|other| other.call == variant.call);
    match (variant.root, variant.bytes) {
        (Some(root), _) if namesakes().any(|other| other.root != variant.root) => {
            format!("{} with rank {root} as its root", variant.call)
        }
        (_, Some(bytes)) if namesakes().any(|other| other.bytes != variant.bytes) => {
            format!("{} with {}", variant.call, counted(bytes.unsigned_abs(), "byte"))
        }
        _ if namesakes().any(|other| other.operator != variant.operator) => {
            match variant.operator {
                Some(operator) => format!("{} with MPI_{operator}", variant.call),
                None => format!("{} with an operator of its own", variant.call),
            }
        }
        _ => variant.call.clone(),
    }
}

fn absence(group: &[&Absent]) -> String {
    let who = ranks(group.iter().map(|absent| absent.rank));
    let (has, its, is) =
        if group.len() == 1 { ("has", "its", "is") } else { ("have", "their", "are") };
    let seconds = group.iter().map(|absent| absent.outside_s).fold(f64::MAX, f64::min);
    match group[0].reason {
        Absence::InOwnCode => {
            format!("{who} {has} been in {its} own code for {}", duration(seconds))
        }
        Absence::Died => {
            let host =
                group[0].host.as_ref().filter(|_| group.iter().all(|it| it.host == group[0].host));
            format!(
                "{who} died, exited or {is} stopped{}",
                host.map(|it| format!(" on {it}")).unwrap_or_default()
            )
        }
        Absence::Finished => format!("{who} {has} already finished"),
        Absence::Unrecorded => format!("{who} {is} not recorded up to this point"),
    }
}

fn last_seen(absent: &Absent) -> String {
    let state = absent.state.as_ref().map(|state| format!(", in the state {state:?}"));
    let call = (absent.after.as_ref())
        .map(|call| format!("; the last call was {call}{}", path(absent.site.as_deref())));
    state.unwrap_or_default() + &call.unwrap_or_default()
}

fn waiting(group: &[&Blocked]) -> String {
    let first = group[0];
    let mut who = ranks(group.iter().map(|call| call.rank));
    let is_one = group.iter().all(|call| call.rank == first.rank);
    if is_one && group.len() == 1 && first.thread > 0 {
        who += &format!(", thread {},", first.thread);
    }
    let verb = if first.polling { "polled" } else { "waited" };
    let seconds = group.iter().map(|call| call.blocked_s).fold(f64::MAX, f64::min);
    format!(
        "{who} {} {verb} {} in {}{}{}{}",
        if is_one { "has" } else { "have" },
        duration(seconds),
        first.call,
        path(first.site.as_deref()),
        object(group),
        near_miss(group),
    )
}

/// What a group waits for, as ` for a message from rank 2 with tag 7`.
fn object(group: &[&Blocked]) -> String {
    let first = group[0];
    let is_shared = |call: &&Blocked| {
        std::sync::Arc::ptr_eq(&call.waits_for, &first.waits_for)
            || call.waits_for == first.waits_for
    };
    let peers = match first.waits_for.len() {
        0 => return String::new(),
        _ if !group.iter().all(is_shared) => {
            format!(
                "other ranks (rank {} for {})",
                first.rank,
                ranks(first.waits_for.iter().copied())
            )
        }
        2.. if first.waits_for_any => format!("any of {}", ranks(first.waits_for.iter().copied())),
        _ => ranks(first.waits_for.iter().copied()),
    };
    let tag = first.tag.filter(|_| group.iter().all(|call| call.tag == first.tag));
    let tag = tag.map(|tag| format!(" with tag {tag}")).unwrap_or_default();
    let is_elsewhere =
        first.communicator > 0 && group.iter().all(|it| it.communicator == first.communicator);
    let made =
        first.created_at.as_ref().map(|site| format!(" (made at {site})")).unwrap_or_default();
    let named = first
        .peer_as_named
        .filter(|_| group.len() == 1)
        .map(|it| format!(", where that is rank {it}"));
    let on = match is_elsewhere {
        true => {
            format!(" on communicator {}{made}{}", first.communicator, named.unwrap_or_default())
        }
        false => String::new(),
    };
    match first.want {
        Want::Message => format!(" for a message from {peers}{tag}{on}"),
        Want::Lock => format!(" for {peers} to release a lock on the window{made}"),
        Want::Receiver => format!(" for {peers} to receive a message{tag}{on}"),
        Want::Members => match first.operation.as_ref().filter(|&name| *name != first.call) {
            Some(operation) => format!(" for {peers} to call {operation}{on}"),
            None => format!(" for {peers} to make that call{on}"),
        },
        Want::Unknown => format!(", perhaps for {peers}"),
    }
}

fn near_miss(group: &[&Blocked]) -> String {
    let Some(miss) = group[0].near_miss else { return String::new() };
    let (sender, tag) = (miss.sender, miss.tag);
    let to = if group.len() > 1 { format!(" to rank {}", miss.receiver) } else { String::new() };
    match (miss.differs_in, miss.communicator) {
        (Difference::Tag, _) => format!("; rank {sender} sent tag {tag}{to}"),
        (Difference::Communicator, 0) => {
            format!("; rank {sender} sent tag {tag}{to} on MPI_COMM_WORLD")
        }
        (Difference::Communicator, other) => {
            format!("; rank {sender} sent tag {tag}{to} on communicator {other}")
        }
        (Difference::Sender, _) => format!("; tag {tag} came from rank {sender}{to}"),
        (Difference::Receiver, _) => {
            format!("; rank {sender} sent tag {tag} to rank {}", miss.receiver)
        }
    }
}
