//! From drawables to events.

use foldhash::HashMap;

use super::places::{self, Places};
use super::{Category, Drawable, Reader, Record, Shape};
use crate::bytes::text;
use crate::cargo::CargoFormat;
use crate::legacy::files::each_record;
use crate::trace::{Importer, Source};
use crate::{CategoryId, Color, ErrorKind, EventKind, Mark, Result, Size, Warnings};

pub(crate) fn import<'a>(sources: &[Source<'a>], importer: &mut Importer<'a>) -> Result<()> {
    let (mut readers, mut places) = (Vec::new(), Vec::new());
    for &source in sources {
        importer.begin(source);
        match Reader::new(source.bytes) {
            Ok(reader) => {
                places.push(Places::new(&undamaged(reader.line_maps(), importer)));
                readers.push((source, reader));
            }
            Err(error) if error.kind() == ErrorKind::Cut => importer.damage(error),
            Err(error) => return Err(error.in_file(source.path)),
        }
    }
    places::add_communicators(&mut places, importer);

    let mut legend = Legend::default();
    for ((source, reader), places) in readers.into_iter().zip(places) {
        importer.begin(source);
        legend.begin(&reader, importer);
        each_record([(source, reader.records())], importer, |record, importer| match record {
            Record::Drawable(drawable) => add(&drawable, &places, &mut legend, importer),
            Record::Composite { category, .. } => {
                let what = "composite drawables, read as their parts";
                importer
                    .warnings
                    .warn("composite_drawables", what, || format!("category {category}"));
                Ok(())
            }
            _ => Ok(()),
        })?;
    }
    Ok(())
}

fn undamaged<T>(items: impl Iterator<Item = Result<T>>, importer: &mut Importer<'_>) -> Vec<T> {
    items.filter_map(|item| item.map_err(|error| importer.damage(error)).ok()).collect()
}

fn add(
    drawable: &Drawable<'_>,
    places: &Places,
    legend: &mut Legend,
    importer: &mut Importer<'_>,
) -> Result<()> {
    let (cargo, [first, last]) = (drawable.cargo, drawable.vertices);
    let place = places.get(first.line, &mut importer.warnings);
    match *legend.meaning(drawable, importer) {
        Meaning::Instant(id) => {
            importer.by_time(first.time, place, EventKind::Instant(Mark::new(id, cargo)))
        }
        Meaning::State(id) => importer.state([first.time, last.time], place, Mark::new(id, cargo)),
        Meaning::Unfinished(id) => {
            importer.by_time(first.time, place, EventKind::Enter(Mark::new(id, cargo)))?;
            importer.by_time(last.time, place, EventKind::Alive)
        }
        Meaning::Message(ref format) => {
            let (tag, size) = tag_and_size(format, cargo, &mut importer.warnings);
            let receiver = places.get(last.line, &mut importer.warnings);
            importer.message((first.time, place), (last.time, receiver), tag, size)
        }
    }
}

fn tag_and_size(format: &CargoFormat, cargo: &[u8], warnings: &mut Warnings) -> (i32, Size) {
    let (mut tag, mut size) = (None, Size::UNKNOWN);
    for (field, value) in format.decode(cargo) {
        match (field.name(), value.as_i64()) {
            ("msg_tag", Some(number)) => tag = number.try_into().ok(),
            ("msg_size", Some(bytes)) => size = Size::from_bytes(bytes),
            ("msg_elements", Some(elements)) => size = Size::from_elements(elements),
            // TAU's number for the world, which is where its lines are.
            ("msg_comm", Some(0)) => {}
            (name, _) => warnings.warn(
                "lost_arrow_values",
                "values of arrows other than tag and size, left out",
                || format!("{name:?}"),
            ),
        }
    }
    if tag.is_none() {
        warnings.warn("missing_tags", "arrows without a tag, given tag 0", || {
            format!("{:?}", format.as_str())
        });
    }
    (tag.unwrap_or(0), size)
}

/// What the drawables of a category are.
enum Meaning {
    Instant(CategoryId),
    State(CategoryId),
    Unfinished(CategoryId),
    Message(CargoFormat),
}

#[derive(Default)]
struct Legend {
    /// By index and shape in the current file.
    meanings: HashMap<(i32, Shape), Meaning>,
    /// By shape, name, format and colour, which is all that the files of a run agree on.
    ids: HashMap<(crate::Shape, String, String, Color), CategoryId>,
}

impl Legend {
    /// Takes the categories of the next file.
    fn begin(&mut self, reader: &Reader<'_>, importer: &mut Importer<'_>) {
        self.meanings.clear();
        for category in undamaged(reader.categories(), importer) {
            if category.index != Category::preview_index(category.shape) {
                self.define(category, importer);
            }
        }
    }

    fn meaning(&mut self, drawable: &Drawable<'_>, importer: &mut Importer<'_>) -> &Meaning {
        let (index, shape) = (drawable.category, drawable.shape);
        if !self.meanings.contains_key(&(index, shape)) {
            let noun = ["event", "state", "message"][shape as usize];
            let name = format!("{noun} {index}");
            let what = "categories that the file does not define, named by number";
            importer.warnings.warn("undescribed_events", what, || name.clone());
            let mut guess =
                Category::new(index, name.as_bytes(), shape, Color::spread(index as u32));
            if (index, shape) == (0, Shape::Arrow) {
                guess.format = CargoFormat::new("msg_tag=%d, msg_size=%d");
            }
            self.define(guess, importer);
        }
        &self.meanings[&(index, shape)]
    }

    fn define(&mut self, category: Category<'_>, importer: &mut Importer<'_>) {
        let name = text(category.name);
        let mut id = |shape, name: &str| {
            let key = (shape, name.to_owned(), category.format.as_str().to_owned(), category.color);
            *self.ids.entry(key).or_insert_with(|| {
                let mut new = crate::Category::new(shape, name.to_owned(), Some(category.color));
                (new.format, new.number) = (category.format.clone(), Some(category.index));
                importer.add_category(new)
            })
        };
        let meaning = match (category.shape, name.strip_suffix(Category::UNFINISHED_SUFFIX)) {
            (Shape::Event, _) => Meaning::Instant(id(crate::Shape::Instant, &name)),
            (Shape::State, Some(name)) if category.alpha == Category::UNFINISHED_ALPHA => {
                Meaning::Unfinished(id(crate::Shape::State, name))
            }
            (Shape::State, _) => Meaning::State(id(crate::Shape::State, &name)),
            (Shape::Arrow, _) => {
                if !name.starts_with("message") {
                    let what = "named kinds of arrow, read as plain messages";
                    importer.warnings.warn("named_arrows", what, || format!("{name:?}"));
                }
                Meaning::Message(category.format)
            }
        };
        self.meanings.insert((category.index, category.shape), meaning);
    }
}
