//! What the tests read from a trace.

use std::collections::HashMap;
use std::process::Command;

use trace_format::timeline::{Item, Message, State};
use trace_format::{CommId, Direction, Event, EventKind, Half, Request, Trace};

use crate::job::succeed;

/// The messages of a trace in which every half has a partner.
pub fn messages(trace: &Trace) -> Vec<Message> {
    let message = |item| match item {
        Item::Message(message) => Some(message),
        Item::Unmatched(half) => panic!("unmatched: {half:?}"),
        _ => None,
    };
    trace.timeline().map(Result::unwrap).filter_map(message).collect()
}

/// The sizes of the messages, sorted, after checking that both ends of each agree.
pub fn sizes(trace: &Trace) -> Vec<i64> {
    assert_eq!(trace.warnings().iter().count(), 0);
    let size = |message: &Message| {
        assert_eq!(message.send.half.size, message.receive.half.size, "{message:?}");
        message.send.half.size.bytes().unwrap()
    };
    let mut sizes: Vec<_> = messages(trace).iter().map(size).collect();
    sizes.sort_unstable();
    sizes
}

/// One rank's states, with their names.
pub fn states(trace: &Trace, rank: u32) -> impl Iterator<Item = (&str, State<'_>)> {
    trace.timeline().filter_map(move |item| match item.unwrap() {
        Item::State(it) if it.place.rank == rank => Some((trace.category(it.category).name(), it)),
        _ => None,
    })
}

pub fn warnings(stderr: &str) -> Vec<&str> {
    stderr.lines().filter(|line| line.starts_with("trace-record: ")).collect()
}

/// One rank's states, a line for each, with all that is logged in them.
///
/// Requests are numbered in the order of their starts. A group other than the world is given by its
/// members, with a tick for each that the rank used before it.
pub fn calls(trace: &Trace, rank: u32) -> Vec<String> {
    let (mut lines, mut separator) = (Vec::<String>::new(), None);
    let (mut groups, mut requests, mut count) = (Vec::new(), HashMap::new(), 0..);
    for event in trace.rank_events(rank) {
        let detail = match event.kind {
            EventKind::Enter(mark) => {
                let name = trace.category(mark.category).name().trim_start_matches("MPI_");
                lines.push(format!("{name}{}", group(trace, event.place.comm, &mut groups)));
                separator = Some(": ");
                continue;
            }
            EventKind::Leave(_) => {
                separator = None;
                continue;
            }
            EventKind::Request(request) => {
                let (step, id, is_start) = match request {
                    Request::Send(id) => ("send", id, true),
                    Request::Receive(id) => ("receive", id, true),
                    Request::Collective(id, category) => {
                        (trace.category(category).name(), id, true)
                    }
                    Request::Await(id) => ("await", id, false),
                    Request::Complete(id) => ("complete", id, false),
                    Request::Drop(id) => ("drop", id, false),
                    _ => continue,
                };
                if is_start {
                    requests.insert(id, count.next().unwrap());
                }
                format!("{step} #{}", requests[&id])
            }
            other => match words(other) {
                Some(words) => words,
                None => continue,
            },
        };
        match separator.as_mut() {
            Some(it) => {
                *lines.last_mut().unwrap() += &(std::mem::replace(it, ", ").to_owned() + &detail)
            }
            None => lines.push(detail),
        }
    }
    lines
}

fn group(trace: &Trace, comm: CommId, seen: &mut Vec<CommId>) -> String {
    if comm == CommId::WORLD {
        return String::new();
    }
    if !seen.contains(&comm) {
        seen.push(comm);
    }
    let members: Vec<_> = trace.communicator(comm).members().map(|member| member.1).collect();
    format!(" on {members:?}{}", "'".repeat(seen.iter().position(|&it| it == comm).unwrap()))
}

fn words(kind: EventKind<'_>) -> Option<String> {
    let peer = |half: Half| half.peer.map_or("any".into(), |peer| peer.to_string());
    Some(match kind {
        EventKind::Message(it) if it.direction == Direction::Send => {
            format!("to {} {:?}", peer(it), it.size)
        }
        EventKind::Message(it) => format!("from {} {:?}", peer(it), it.size),
        EventKind::Expect(it) => format!("expect {} tag {}", peer(it), it.tag),
        EventKind::Found(it) => format!("found {} tag {} {:?}", peer(it), it.tag, it.size),
        EventKind::Collective(it) => {
            let root = if it.root < 0 { String::new() } else { format!("root {} ", it.root) };
            format!("{root}{} bytes{}", it.bytes, it.intercommunicator.map_or("", |_| " across"))
        }
        EventKind::Partner(it) => format!("{:?} {} {}", it.relation, it.rank, it.bytes),
        EventKind::Polling(_) => "polling".into(),
        EventKind::Pause | EventKind::Resume => format!("{kind:?}"),
        _ => return None,
    })
}

/// A frame, as GNU's `addr2line` reads its address.
pub struct Frame {
    pub function: String,
    /// The file's name and the line.
    pub place: String,
}

/// One rank's states by their starts, each with its name and its call path.
pub fn call_paths(trace: &Trace, rank: u32) -> Vec<(String, Vec<Frame>)> {
    let resolve = |frame: &trace_format::Frame| {
        let (module, address) = frame.address.as_ref().unwrap();
        let mut addr2line = Command::new("addr2line");
        addr2line.arg("-fse").arg(&module.path).arg(format!("{:#x}", address - 1));
        let (answer, _) = succeed(&mut addr2line);
        let mut words = answer.split_whitespace().map(String::from);
        Frame { function: words.next().unwrap(), place: words.next().unwrap() }
    };
    let path = |event: Event<'_>| {
        let EventKind::Enter(mark) = event.kind else { return None };
        let frames = mark.site.iter().flat_map(|site| &trace.sites()[site.index()].frames);
        Some((trace.category(mark.category).name().to_owned(), frames.map(resolve).collect()))
    };
    trace.rank_events(rank).filter_map(path).collect()
}
