//! The records of the two kinds of definition file.

use super::table::{records, rust_type};

records! {
    /// A record of `NAME.def`. Names, descriptions, classes, files and units are ids of strings.
    pub enum Definition {
        5 ClockProperties { ticks_per_second: c64, offset: c64, length: c64; date: c64 }
        6 Paradigm { paradigm: u8, name: c32, kind: u8 }
        7 ParadigmProperty { paradigm: u8, property: u8, value: typed }
        8 IoParadigm {
            id: u8, identification: c32, name: c32, kind: u8, flags: c32, properties: properties
        }
        10 String { id: c32, text: text }
        11 Attribute { id: c32, name: c32, value_type: u8; description: c32 }
        12 SystemTreeNode { id: c32, name: c32, class: c32, parent: c32 }
        13 LocationGroup { id: c32, name: c32, kind: u8, node: c32; creator: c32 }
        14 Location { id: c64, name: c32, kind: u8, events: c64, group: c32 }
        15 Region {
            id: c32, name: c32, description: c32, old_kind: u8, file: c32, first_line: c32,
            last_line: c32; canonical_name: c32, role: u8, paradigm: u8, flags: c32
        }
        16 Callsite { id: c32, file: c32, line: c32, entered: c32, left: c32 }
        17 Callpath { id: c32, parent: c32, region: c32 }
        18 Group {
            id: c32, name: c32, old_kind: u8, members: members; kind: u8, paradigm: u8, flags: c32
        }
        19 MetricMember {
            id: c32, name: c32, description: c32, source: u8, mode: u8, value_type: u8, base: u8,
            exponent: s64, unit: c32
        }
        20 MetricClass { id: c32, members: few_ids, occurrence: u8; recorder_kind: u8 }
        21 MetricInstance { id: c32, class: c32, recorder: c64, scope_kind: u8, scope: c64 }
        22 Comm { id: c32, name: c32, group: c32, parent: c32; flags: c32 }
        23 Parameter { id: c32, name: c32, kind: u8 }
        24 RmaWin { id: c32, name: c32, comm: c32; flags: c32 }
        25 MetricClassRecorder { metric: c32, location: c64 }
        26 SystemTreeNodeProperty { node: c32, name: c32, old_text: c32; value: typed }
        27 SystemTreeNodeDomain { node: c32, domain: u8 }
        28 LocationGroupProperty { group: c32, name: c32, old_text: c32; value: typed }
        29 LocationProperty { location: c64, name: c32, old_text: c32; value: typed }
        30 CartDimension { id: c32, name: c32, size: c32, periodic: u8 }
        31 CartTopology { id: c32, name: c32, comm: c32, dimensions: few_ids }
        32 CartCoordinate { topology: c32, rank: c32, coordinates: few_ids }
        33 SourceCodeLocation { id: c32, file: c32, line: c32 }
        34 CallingContext { id: c32, region: c32, source: c32, parent: c32 }
        35 CallingContextProperty { context: c32, name: c32, value: typed }
        36 InterruptGenerator { id: c32, name: c32, mode: u8, base: u8, exponent: s64, period: c64 }
        37 IoFileProperty { io_file: c32, name: c32, value: typed }
        38 IoRegularFile { id: c32, name: c32, node: c32 }
        39 IoDirectory { id: c32, name: c32, node: c32 }
        40 IoHandle {
            id: c32, name: c32, io_file: c32, paradigm: u8, flags: c32, comm: c32, parent: c32
        }
        41 IoPreCreatedHandleState { handle: c32, access: u8, flags: c32 }
        42 CallpathParameter { callpath: c32, parameter: c32, value: typed }
        43 InterComm { id: c32, name: c32, group_a: c32, group_b: c32, common: c32, flags: c32 }
    }
}

records! {
    /// A record of one location's own definition file.
    pub enum LocalDefinition {
        5 MappingTable { kind: u8, map: id_map }
        6 ClockOffset { time: u64, offset: s64, deviation: f64 }
    }
}
