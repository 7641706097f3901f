//! SLOG2's reader and writer, against MPE's files and against the rules of the tree.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use trace_format::cargo::CargoFormat;
use trace_format::slog2::{
    Category, Drawable, Header, LineMap, Node, Preview, Reader, Record, Shape, Vertex, Writer,
};
use trace_format::timeline::Item;
use trace_format::{Color, ErrorKind, Result, Time, Trace};

const CASES: [&str; 7] = ["comms", "io", "resync", "skew", "stencil", "threads", "user"];
const SHAPES: [Shape; 3] = [Shape::Event, Shape::State, Shape::Arrow];

fn mpe(case: &str) -> Vec<u8> {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/mpe");
    std::fs::read(fixtures.join(case).join("mpe.slog2")).unwrap()
}

fn open(file: &[u8]) -> Result<Trace> {
    let copy = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&copy, file).unwrap();
    Trace::open([&copy])
}

fn warnings(trace: &Trace) -> String {
    trace.warnings().iter().map(|warning| format!("{warning}\n")).collect()
}

fn drawable(shape: Shape, times: [f64; 2], lines: [i32; 2], cargo: &[u8]) -> Drawable<'_> {
    let vertex = |end: usize| Vertex { time: Time::from_seconds(times[end]), line: lines[end] };
    let last = usize::from(shape != Shape::Event);
    Drawable { shape, category: shape as i32, cargo, vertices: [vertex(0), vertex(last)] }
}

/// One for each shape, with the shape's number as its index.
fn categories() -> [Category<'static>; 3] {
    SHAPES.map(|shape| Category::new(shape as i32, b"message", shape, Color::from_rgb([1, 2, 3])))
}

fn write(drawables: &[Drawable<'_>], leaf_size: u32, children: u16) -> Vec<u8> {
    write_with(drawables, leaf_size, children, &categories(), &[]).unwrap()
}

fn write_with(
    drawables: &[Drawable<'_>],
    leaf_size: u32,
    children: u16,
    categories: &[Category<'_>],
    maps: &[LineMap<'_>],
) -> Result<Vec<u8>> {
    let mut writer = Writer::new(Cursor::new(Vec::new()), leaf_size, children)?;
    drawables.iter().try_for_each(|drawable| writer.write(drawable, 0.0))?;
    Ok(writer.finish(categories, maps)?.into_inner())
}

/// The drawables that can be read, and the kinds of the errors met.
fn read(file: &[u8]) -> (Vec<Drawable<'_>>, Vec<ErrorKind>) {
    let (mut drawables, mut errors) = (Vec::new(), Vec::new());
    for record in Reader::new(file).unwrap().records() {
        match record {
            Ok(Record::Drawable(drawable)) => drawables.push(drawable),
            Ok(_) => {}
            Err(error) => errors.push(error.kind()),
        }
    }
    (drawables, errors)
}

fn sorted(drawables: &[Drawable<'_>]) -> Vec<String> {
    let mut lines: Vec<_> = drawables.iter().map(|drawable| format!("{drawable:?}")).collect();
    lines.sort();
    lines
}

struct Contents<'a> {
    node: Node,
    drawables: Vec<Drawable<'a>>,
    children: Vec<(Node, Vec<Preview<'a>>)>,
}

fn nodes(file: &[u8]) -> Vec<Contents<'_>> {
    let mut nodes: Vec<Contents<'_>> = Vec::new();
    for record in Reader::new(file).unwrap().records() {
        match (record.unwrap(), nodes.last_mut()) {
            (Record::Node(node), _) => {
                nodes.push(Contents { node, drawables: Vec::new(), children: Vec::new() });
            }
            (Record::Drawable(drawable), Some(last)) => last.drawables.push(drawable),
            (Record::Child(child), Some(last)) => last.children.push((child, Vec::new())),
            (Record::Preview(one), Some(last)) => last.children.last_mut().unwrap().1.push(one),
            (other, _) => panic!("{other:?}"),
        }
    }
    nodes
}

/// Checks all that a viewer relies on.
fn check_tree(file: &[u8]) {
    let reader = Reader::new(file).unwrap();
    let Header { root, depth, children, largest, .. } = *reader.header();
    let nodes = nodes(file);
    let mut heads: Vec<_> = nodes.iter().map(|contents| contents.node).collect();
    assert_eq!(heads.last().map(|last| (last.pointer, last.depth)), Some((root, depth)));
    heads.sort_by_key(|node| (depth - node.depth, node.index));
    assert_eq!(reader.directory().collect::<Result<Vec<_>>>().unwrap(), heads);
    for pair in heads.windows(2).filter(|pair| pair[0].depth == pair[1].depth) {
        assert_eq!(
            (pair[0].index + 1, pair[0].span.latest),
            (pair[1].index, pair[1].span.earliest)
        );
    }

    let mut below = BTreeMap::new();
    for Contents { node, mut drawables, children: own } in nodes {
        assert!(node.pointer.size <= largest && own.len() <= children.into());
        assert_eq!(own.is_empty(), node.depth == 0);
        let order = |one: &Drawable<'_>| {
            (one.shape == Shape::State, one.span().earliest, -one.span().latest.seconds())
        };
        assert!(drawables.iter().is_sorted_by_key(order));
        let spans = drawables.iter().map(Drawable::span).chain(own.iter().map(|one| one.0.span));
        for span in spans {
            assert!(node.span.earliest <= span.earliest && span.latest <= node.span.latest);
        }
        for (child, previews) in own {
            assert_eq!(
                (child.depth + 1, child.index / u32::from(children)),
                (node.depth, node.index)
            );
            let (head, theirs): (Node, Vec<_>) = below.remove(&child.pointer.offset).unwrap();
            assert_eq!(head, child);
            check_previews(&previews, &theirs);
            drawables.extend(theirs);
        }
        below.insert(node.pointer.offset, (node, drawables));
    }
    assert_eq!(below.len(), 1, "every node hangs from the root");
}

fn check_previews(previews: &[Preview<'_>], drawables: &[Drawable<'_>]) {
    let key = |one: &Drawable<'_>| (one.shape, one.vertices.map(|vertex| vertex.line));
    let order = |one: &Preview<'_>| {
        (one.mean.shape == Shape::State, one.span.earliest, -one.span.latest.seconds())
    };
    assert!(previews.iter().is_sorted_by_key(order));
    assert_eq!(previews.iter().map(|one| one.count).sum::<u64>(), drawables.len() as u64);
    for preview in previews {
        let group: Vec<_> = drawables.iter().filter(|one| key(one) == key(&preview.mean)).collect();
        assert_eq!(preview.count, group.len() as u64);
        let earliest = group.iter().map(|one| one.span().earliest).reduce(Time::min).unwrap();
        let latest = group.iter().map(|one| one.span().latest).reduce(Time::max).unwrap();
        assert_eq!((preview.span.earliest, preview.span.latest), (earliest, latest));
        for end in 0..2 {
            let off =
                group.iter().map(|one| one.vertices[end].time - preview.mean.vertices[end].time);
            assert!(off.sum::<f64>().abs() < 1e-9);
        }
        assert_eq!(preview.weights().map(|weight| weight.count).sum::<u64>(), preview.count);
        if preview.mean.shape == Shape::Event || latest == earliest {
            // MPE has NaN where it divides no time by no time.
            assert!(preview.weights().all(|weight| weight.inclusive.max(0.0) == 0.0));
            continue;
        }
        assert!(preview.weights().is_sorted_by_key(|weight| weight.inclusive));
        for weight in preview.weights() {
            let own = group.iter().filter(|one| one.category == weight.category);
            let seconds: f64 = own.map(|one| one.span().latest - one.span().earliest).sum();
            let ratio = seconds / (latest - earliest);
            assert!((f64::from(weight.inclusive) - ratio).abs() <= 1e-4 * ratio);
        }
    }
}

#[test]
fn mpes_files_and_our_rewrites_of_them_keep_the_same_rules() {
    for case in CASES {
        let theirs = mpe(case);
        check_tree(&theirs);
        let reader = Reader::new(&theirs).unwrap();
        let categories: Vec<_> = reader.categories().map(Result::unwrap).collect();
        let maps: Vec<_> = reader.line_maps().map(Result::unwrap).collect();
        let (mut drawables, _) = read(&theirs);
        drawables.sort_by(|a, b| a.span().latest.partial_cmp(&b.span().latest).unwrap());

        let ours = write_with(&drawables, 4096, 3, &categories, &maps[..2]).unwrap();
        check_tree(&ours);
        assert_eq!(sorted(&read(&ours).0), sorted(&drawables), "{case}");
        let reader = Reader::new(&ours).unwrap();
        assert_eq!(reader.line_maps().map(Result::unwrap).collect::<Vec<_>>(), maps, "{case}");
        assert_eq!(reader.categories().count(), categories.len());
        for mut ours in reader.categories().map(Result::unwrap) {
            let theirs = categories.iter().find(|one| one.index == ours.index).unwrap();
            assert!((ours.inclusive - theirs.inclusive.max(0.0)).abs() <= 1e-4 * ours.inclusive);
            let mut theirs = theirs.clone();
            (theirs.inclusive, ours.exclusive) = (ours.inclusive, theirs.exclusive);
            assert_eq!(ours, theirs);
        }
    }
}

#[test]
fn other_versions_are_refused_by_name() {
    let mut file = mpe("user");
    file[11] = b'5';
    let error = open(&file).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("SLOG 2.0.5"), "{error}");
    assert_eq!(Reader::new(b"SLOG 2.0.6").unwrap_err().kind(), ErrorKind::NotATrace);
}

#[test]
fn a_file_without_its_sections_yields_every_drawable() {
    let file = mpe("stencil");
    let cut = Reader::new(&file).unwrap().header().categories.offset as usize;
    // A writer that was killed has not filled in its header either.
    let mut killed = file[..cut].to_vec();
    killed[24..108].fill(0);
    for file in [&file[..cut], &killed] {
        let trace = open(file).unwrap();
        assert_eq!(trace.timeline().flatten().count(), 1176 + 8 + 320);
        let warnings = warnings(&trace);
        assert!(warnings.contains(&format!("byte {cut}")), "{warnings}");
        assert!(warnings.contains("named by number") && warnings.contains("taken as ranks"));
    }
}

#[test]
fn damage_costs_only_the_rest_of_its_node() {
    let whole = mpe("skew");
    let first = &nodes(&whole)[0];
    let all = read(&whole).0.len();
    // Its pointer to itself, its size, and the byte before its first drawable.
    for (at, lost) in [(29, first.drawables.len()), (31, 0), (38, first.drawables.len())] {
        let mut file = whole.clone();
        file[first.node.pointer.offset as usize + at] ^= 2;
        let (drawables, errors) = read(&file);
        assert_eq!((drawables.len(), errors), (all - lost, vec![ErrorKind::Corrupt]), "byte {at}");
    }
}

#[test]
fn composites_are_read_as_their_parts() {
    let parts = [Shape::Arrow, Shape::State].map(|shape| drawable(shape, [1.0, 2.0], [0, 0], &[]));
    let mut file = write(&parts, 1000, 2);
    let body = 108 + 34;
    let [arrow, state] = [5, 42].map(|at| file[body + at..][..32].to_vec());
    // No event or arrow; one composite of category 9, with two parts; no child.
    let head = b"\0\0\0\0\0\0\0\x01\x01\0\0\0\x09\0\0\0\x02";
    let node = [&head[..], &arrow, &state, &[0; 4]].concat();
    let growth = node.len() as u16 - 78;
    file.splice(body..body + 78, node);
    // The low bytes of the node's size, and of the header's offsets and root size.
    for at in [body - 2, 30, 54, 70, 78] {
        let grown = u16::from_be_bytes([file[at], file[at + 1]]) + growth;
        file[at..at + 2].copy_from_slice(&grown.to_be_bytes());
    }
    assert_eq!(read(&file), (parts.to_vec(), vec![]));
    assert!(warnings(&open(&file).unwrap()).contains("composite drawables"));
}

#[test]
fn places_come_from_the_line_maps() {
    let mut by_node = LineMap::new("Thread View", &["NodeID", "ThreadID"]);
    let mut by_comm = LineMap::new("Communicator View", &["commID", "comm_rank"]);
    by_node.push(70, &[3, 1]);
    by_comm.push(70, &[i32::MAX, 2]);
    let state = drawable(Shape::State, [1.0, 2.0], [70; 2], &[]);
    let file = write_with(&[state], 1000, 2, &categories(), &[by_node, by_comm]).unwrap();
    let trace = open(&file).unwrap();
    let Some(Ok(Item::State(state))) = trace.timeline().next() else { panic!("no state") };
    assert_eq!((state.place.rank, state.place.thread, state.place.comm_rank), (3, 1, 2));
    assert_eq!(trace.communicator(state.place.comm).world_rank(2), Some(3));
    assert_eq!(trace.communicators().len(), 2);
}

#[test]
fn formats_come_back_as_written() {
    for text in ["", "plain", "%d", "a=%d, b=%s.", "a=%h b=%f c=%d", "cut at %"] {
        let mut categories = categories();
        categories[0].format = CargoFormat::new(text);
        let event = drawable(Shape::Event, [1.0; 2], [0; 2], &[]);
        let file = write_with(&[event], 1000, 2, &categories, &[]).unwrap();
        let last = Reader::new(&file).unwrap().categories().last().unwrap().unwrap();
        assert_eq!(last.format.as_str(), text);
    }
}

#[test]
fn the_writer_refuses_what_jumpshot_could_not_open() {
    let state = |end, cargo| [drawable(Shape::State, [0.0, end], [0; 2], cargo)];
    let kind = |result: Result<_>| result.unwrap_err().kind();
    let (all, long) = (categories(), [0; 1 << 15]);
    assert_eq!(kind(write_with(&state(f64::NAN, &[]), 99, 2, &all, &[])), ErrorKind::InvalidInput);
    assert_eq!(kind(write_with(&state(1.0, &long), 99, 2, &all, &[])), ErrorKind::Limit);
    assert_eq!(kind(write_with(&state(1.0, &[]), 99, 1, &all, &[])), ErrorKind::InvalidInput);
    assert_eq!(kind(write_with(&state(1.0, &[]), 99, 2, &all[..1], &[])), ErrorKind::InvalidInput);
    let empty = [LineMap::new("View", &[])];
    assert_eq!(kind(write_with(&state(1.0, &[]), 99, 2, &all, &empty)), ErrorKind::InvalidInput);
}

type Sketch = (Shape, [f64; 2], [i32; 2], Vec<u8>);

/// Times on a coarse grid, so that many are equal, with some a hair apart.
fn sketches() -> impl Strategy<Value = Vec<Sketch>> {
    let time =
        (-20..60, 0..3).prop_map(|(step, hair)| f64::from(step) / 8.0 + f64::from(hair) * 1e-13);
    let cargo = prop::collection::vec(any::<u8>(), 0..9);
    let sketch = (prop::sample::select(&SHAPES[..]), [time.clone(), time], [0..3, 0..3], cargo);
    prop::collection::vec(sketch, 0..80)
}

fn drawn(sketches: &[Sketch]) -> Vec<Drawable<'_>> {
    sketches
        .iter()
        .map(|(shape, times, lines, cargo)| drawable(*shape, *times, *lines, cargo))
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn drawables_in_any_order_come_back_from_a_sound_tree(
        sketches in sketches(), by_end: bool, leaf_size in 0..600_u32, children in 2..5_u16,
    ) {
        let mut drawables = drawn(&sketches);
        if by_end {
            drawables.sort_by(|a, b| a.span().latest.partial_cmp(&b.span().latest).unwrap());
        }
        let file = write(&drawables, leaf_size, children);
        check_tree(&file);
        prop_assert_eq!(sorted(&read(&file).0), sorted(&drawables));
    }

    #[test]
    fn a_cut_file_yields_a_prefix_and_says_so(sketches in sketches(), at: prop::sample::Index) {
        let file = write(&drawn(&sketches), 300, 2);
        let cut = &file[..108 + at.index(file.len() - 108)];
        let ((all, _), (some, errors)) = (read(&file), read(cut));
        prop_assert!(all.starts_with(&some));
        prop_assert_eq!(errors, [ErrorKind::Cut]);
        // A cargo lies in its file, so its address tells where its drawable ends.
        let end = |one: &Drawable<'_>| {
            let vertices = if one.shape == Shape::Event { 12 } else { 24 };
            one.cargo.as_ptr_range().end.addr() - file.as_ptr().addr() + 2 + vertices
        };
        prop_assert_eq!(some.len(), all.iter().filter(|one| end(one) <= cut.len()).count());
    }

    #[test]
    fn changed_bytes_give_an_error_or_no_more_than_the_file_could_hold(
        sketches in sketches(),
        changes in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..12),
    ) {
        let mut view = LineMap::new("View", &["world_rank", "commID", "comm_rank", "thread"]);
        (0..3).for_each(|line| view.push(line, &[line, line, 0, line]));
        let mut file = write_with(&drawn(&sketches), 400, 2, &categories(), &[view]).unwrap();
        for (at, byte) in changes {
            *at.get_mut(&mut file) = byte;
        }
        if let Ok(reader) = Reader::new(&file) {
            let sections = reader.categories().count() + reader.line_maps().count();
            let tree = reader.directory().count() + reader.records().count();
            prop_assert!(sections + tree < file.len());
        }
        match open(&file) {
            Ok(trace) => prop_assert!(trace.timeline().count() <= file.len() / 20),
            Err(error) => prop_assert!(error.path().is_some()),
        }
    }
}
