//! CLOG2 records, as MPE's `clog2_print` words them or as JSON.

use anyhow::Result;
use serde_json::{Value, json};
use trace_format::ByteOrder;
use trace_format::clog2::{
    Body, CommKind, Message, Preamble, Reader, Record, TableEntry, TableKind,
};

use super::{Printer, joined, text};
use trace_convert::text::hex;

pub fn dump(bytes: &[u8], printer: &mut Printer<'_>) -> Result<()> {
    let reader = Reader::new(bytes)?;
    if !printer.json {
        let table = reader.table().map(table_line);
        preamble_lines(reader.preamble())
            .into_iter()
            .chain(table)
            .try_for_each(|line| printer.line(&line))?;
    }
    for record in reader.records() {
        match printer.undamaged(record) {
            None | Some(Record { body: Body::EndBlock | Body::EndLog, .. }) => {}
            Some(record) if printer.json => printer.record(&record_json(&record))?,
            Some(Record { time, comm, rank, thread, body }) => {
                let (kind, fields) = (type_name(&body), body_text(&body, comm));
                printer.line(&format!(
                    "ts={time:.6} icomm={comm} rank={rank} thd={thread} type={kind:4} {fields}"
                ))?;
            }
        }
    }
    Ok(())
}

fn preamble_lines(preamble: &Preamble) -> Vec<String> {
    let flag = |set| if set { "TRUE" } else { "FALSE" };
    vec![
        format!("CLOG-02.{}", preamble.minor_version),
        format!("is_big_endian = {}", flag(preamble.byte_order == ByteOrder::Big)),
        format!("is_finalized = {}", flag(preamble.merged)),
        format!("num_buffered_blocks = {}", preamble.buffered_blocks),
        format!("block_size = {}", preamble.block_size),
        format!("max_comm_world_size = {}", preamble.world_size),
        format!("max_thread_count = {}", preamble.thread_count),
        format!("known_eventID_start = {}", preamble.known_event_start),
        format!("user_eventID_start = {}", preamble.user_event_start),
        format!("known_solo_eventID_start = {}", preamble.known_solo_start),
        format!("user_solo_eventID_start = {}", preamble.user_solo_start),
        format!("known_stateID_count = {}", preamble.known_state_count),
        format!("user_stateID_count = {}", preamble.user_state_count),
        format!("known_solo_eventID_count = {}", preamble.known_solo_count),
        format!("user_solo_eventID_count = {}", preamble.user_solo_count),
        format!("commIDs_table_file_offset = {}", preamble.table_offset),
    ]
}

fn table_line(entry: TableEntry) -> String {
    let kind = match entry.kind {
        TableKind::INTER => "InterComm ",
        TableKind::INTRA => "IntraComm ",
        TableKind::LOCAL => "LocalComm ",
        TableKind::REMOTE => "RemoteComm",
        TableKind(number) => &format!("Unknown({number})"),
    };
    format!("GID={} LID={} kind={kind}", entry.global_id, entry.id)
}

fn type_name(body: &Body<'_>) -> &'static str {
    match body {
        Body::EndLog => "elog",
        Body::EndBlock => "eblk",
        Body::StateDef(_) => "sdef",
        Body::EventDef(_) => "edef",
        Body::Constant(_) => "cdef",
        Body::Event(_) => "bare",
        Body::Cargo(..) => "cago",
        Body::Message(_) => "msg",
        Body::Collective(_) => "coll",
        Body::Comm(_) => "comm",
        Body::Source(_) => "loc",
        Body::Shift(_) => "shft",
    }
}

/// As in `clog2_print`, a message repeats the communicator of its header, not the peer's.
fn body_text(body: &Body<'_>, comm: i32) -> String {
    let looks = |color, name, format| {
        format!("color={} name={} fmt={}", text(color), text(name), text(format))
    };
    match *body {
        Body::EndLog | Body::EndBlock => String::new(),
        Body::StateDef(s) => format!(
            "state={} s_et={} e_et={} {}",
            s.id,
            s.start,
            s.end,
            looks(s.color, s.name, s.format)
        ),
        Body::EventDef(e) => format!("et={} {}", e.event, looks(e.color, e.name, e.format)),
        Body::Constant(c) => format!("et={} name={} value={}", c.event, text(c.name), c.value),
        Body::Event(event) => format!("et={event}"),
        Body::Cargo(event, cargo) => format!(
            "et={event} bytes={}",
            text(cargo.split(|&byte| byte == 0).next().unwrap_or_default())
        ),
        Body::Message(m) => {
            let event = match m.event {
                Message::SEND => "send".to_owned(),
                Message::RECEIVE => "recv".to_owned(),
                other => format!("unk({other})"),
            };
            format!("et={event} icomm={comm} rank={} tag={} sz={}", m.peer, m.tag, m.bytes)
        }
        Body::Collective(c) => format!("et=unk({})root={} sz={}", c.event, c.root, c.bytes),
        Body::Comm(c) => format!(
            "et={} icomm={} rank={} wrank={} gcomm={}",
            comm_kind_text(c.kind),
            c.id,
            c.rank,
            c.world_rank,
            c.global_id
        ),
        Body::Source(s) => format!("srcid={} line={} file={}", s.id, s.line, text(s.file)),
        Body::Shift(seconds) => format!("shift={seconds:.6}"),
    }
}

fn comm_kind_text(kind: CommKind) -> String {
    let name = match kind {
        CommKind::WORLD => "CommWorldCreate",
        CommKind::SELF => "CommSelfCreate",
        CommKind::FREE => "CommFree",
        CommKind::INTRA => "IntraCommCreate",
        CommKind::INTER => "InterCommCreate",
        CommKind::LOCAL => "LocalIntraComm",
        CommKind::REMOTE => "RemoteIntraComm",
        CommKind(other) => return format!("unknown({other})"),
    };
    format!("{name:15}")
}

fn record_json(record: &Record<'_>) -> Value {
    let fields = match record.body {
        Body::EndLog | Body::EndBlock => json!({}),
        Body::StateDef(s) => json!({
            "state": s.id, "start_event": s.start, "end_event": s.end,
            "color": text(s.color), "name": text(s.name), "format": text(s.format),
        }),
        Body::EventDef(e) => json!({
            "event": e.event,
            "color": text(e.color), "name": text(e.name), "format": text(e.format),
        }),
        Body::Constant(c) => json!({"event": c.event, "name": text(c.name), "value": c.value}),
        Body::Event(event) => json!({"event": event}),
        Body::Cargo(event, cargo) => json!({"event": event, "cargo": hex(cargo)}),
        Body::Message(m) => json!({
            "event": m.event, "peer_comm": m.peer_comm, "peer": m.peer,
            "tag": m.tag, "bytes": m.bytes, "padding": m.overtakes,
        }),
        Body::Collective(c) => json!({"event": c.event, "root": c.root, "bytes": c.bytes}),
        Body::Comm(c) => json!({
            "kind": c.kind.0, "new_comm": c.id, "new_rank": c.rank,
            "world_rank": c.world_rank, "global_id": c.global_id.to_string(),
        }),
        Body::Source(s) => json!({"id": s.id, "line": s.line, "file": text(s.file)}),
        Body::Shift(seconds) => json!({"shift": seconds}),
    };
    let Record { time, comm, rank, thread, body } = record;
    let header = json!({
        "type": type_name(body), "time": time.seconds(),
        "comm": comm, "rank": rank, "thread": thread,
    });
    joined(header, fields)
}
