//! Small CLOG2 runs, written as text.
//!
//! A rank's script is steps between commas. Each is a time in seconds and an action: `+a` starts
//! state `a` (any letter), `-a` ends it, `!` is the instant `tick`, `>1` sends to rank 1, and `<0`
//! receives from rank 0; `<0^2` does so and overtakes two sends. The first record of every rank is
//! at time 0.

use std::fs::File;
use std::path::PathBuf;

use trace_format::Time;
use trace_format::clog2::{
    Body, Comm, CommKind, Constant, EventDef, GlobalId, Message, Preamble, Record, StateDef, Writer,
};

use super::Sandbox;

const LETTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyz";
const TICK: i32 = 5000;

impl Sandbox {
    /// Writes a file for each of `scripts`, and returns their paths.
    pub fn script(&self, scripts: &[impl AsRef<str>]) -> Vec<PathBuf> {
        let states = (300..).zip(LETTERS.chunks(1)).map(|(id, name)| {
            let (start, end) = (2 * id, 2 * id + 1);
            Body::StateDef(StateDef { id, start, end, color: b"red", name, format: b"" })
        });
        let tick = EventDef { event: TICK, color: b"red", name: b"tick", format: b"" };
        let definitions = states.chain([Body::EventDef(tick)]).map(|body| (0.0, body));
        let log = |script: &str| {
            let steps = script.split(',').map(str::trim).filter(|step| !step.is_empty());
            let padding =
                script.contains('^').then_some((0.0, Body::Constant(Constant::PADDING_VERSION)));
            definitions.clone().chain(padding).chain(steps.map(step)).collect()
        };
        self.logs(&scripts.iter().map(|script| log(script.as_ref())).collect::<Vec<_>>())
    }

    /// Writes a file for each rank's records, after one that creates the world.
    pub fn logs(&self, logs: &[Vec<(f64, Body<'_>)>]) -> Vec<PathBuf> {
        let global_id = GlobalId::new(1, Time::default(), b"host");
        let write = |(rank, log): (i32, &Vec<(f64, Body<'_>)>)| {
            let path = self.path(&format!("rank{rank}.clog2"));
            let preamble = Preamble::per_rank(logs.len() as u32);
            let mut writer = Writer::new(File::create(&path).unwrap(), preamble).unwrap();
            let world = Comm { kind: CommKind::WORLD, id: 0, rank, world_rank: rank, global_id };
            for &(seconds, body) in [(0.0, Body::Comm(world))].iter().chain(log) {
                let time = Time::from_seconds(seconds);
                writer.write(&Record { time, comm: 0, rank, thread: 0, body }).unwrap();
            }
            writer.finish(&[]).unwrap();
            path
        };
        (0..).zip(logs).map(write).collect()
    }
}

fn step(text: &str) -> (f64, Body<'static>) {
    let (time, action) = text.split_once(' ').unwrap();
    let (verb, object) = action.split_at(1);
    let start = || 600 + 2 * i32::from(object.as_bytes()[0] - b'a');
    let half = |event| {
        let (peer, overtakes) = object.split_once('^').unwrap_or((object, "0"));
        let [peer, overtakes] = [peer, overtakes].map(|number| number.parse().unwrap());
        Body::Message(Message { event, peer_comm: Comm::NULL, peer, tag: 7, bytes: 8, overtakes })
    };
    let body = match verb {
        "+" => Body::Event(start()),
        "-" => Body::Event(start() + 1),
        "!" => Body::Event(TICK),
        ">" => half(Message::SEND),
        "<" => half(Message::RECEIVE),
        _ => panic!("no such action: {action}"),
    };
    (time.parse().unwrap(), body)
}
