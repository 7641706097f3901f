//! The records that become instants, and the attributes of regions.
//!
//! Their values cannot be lent from the file, since cargo has another encoding. The survey repacks
//! them into notes, which later passes take in the same order.

use super::catalog::Region;
use super::definitions::{Definitions, UNDEFINED};
use super::events::{AnyOut, Translator};
use super::locations::{Kind, Location};
use super::notes::Keys;
use super::survey::{Pass, Survey};
use super::values::{TEXT_BYTES, Values};
use crate::cargo::CargoFormat;
use crate::otf2::note::PREFIX;
use crate::otf2::{Body, Field, Record, Value};
use crate::{CategoryId, EventKind, Mark, Place, SiteId};

const STRING_ID: u8 = 11;
const SOURCE_ID: u8 = 20;
const CONTEXT_ID: u8 = 21;

impl Values {
    /// Adds a record's attributes. One that names a place in the program becomes the site.
    fn add_attributes(
        &mut self,
        survey: &mut Survey<'_>,
        location: &Location,
        record: &Record<'_>,
    ) {
        let definitions = survey.definitions;
        for (id, value) in record.attributes {
            let id = location.global(Kind::Attribute, id);
            let name = definitions.attributes.get(&id).and_then(|&name| definitions.text(name));
            let name = name.unwrap_or_else(|| format!("attribute {id}"));
            match value {
                _ if name.starts_with(PREFIX) => {}
                Value::Id { value_type: STRING_ID, id } => {
                    self.add(&name, definitions.bytes(location.global(Kind::String, id)));
                }
                Value::Id { value_type: SOURCE_ID, id } => {
                    self.site = survey.lists.source(location.global(Kind::Source, id));
                }
                Value::Id { value_type: CONTEXT_ID, id } => {
                    self.site = survey.lists.path(location.global(Kind::Context, id));
                }
                value => self.add(&name, value),
            }
        }
    }
}

impl<'a> Translator<'a> {
    /// Translates a record of this kind with its attributes, and returns whether it was one.
    #[inline(never)]
    pub fn mark_record(
        &mut self,
        pass: &mut Pass<'_, '_>,
        record: &Record<'_>,
        keys: &Keys,
        out: &mut AnyOut<'_, 'a>,
    ) -> bool {
        let (location, side) = (self.lane.location, keys.side(pass, self.rank));
        let place = side.map_or(self.lane.place, |side| side.place(self.lane.place));
        let (region, is_enter) = match record.body {
            Body::Enter { region } => (pass.region(location.global(Kind::Region, region)), true),
            Body::Leave { region } => (pass.region(location.global(Kind::Region, region)), false),
            Body::CallingContextEnter { context, .. } => {
                (pass.context(location.global(Kind::Context, context)), true)
            }
            Body::CallingContextLeave { context } => {
                (pass.context(location.global(Kind::Context, context)), false)
            }
            _ => return self.instant(pass, record, place, out),
        };
        let Some(region) = region else { return false };
        let mark = self.attributes(pass, region.category, record);
        let cargo = mark.map(|mark| mark.cargo).unwrap_or_default();
        if !is_enter {
            self.lane.end(&region, cargo, out);
            return true;
        }
        let site = mark.and_then(|mark| mark.site).or(region.site);
        let mark = self.lane.start(&Region { site, ..region }, cargo);
        if region.call.is_placed() {
            self.enter_placed_call(pass, region.call, side, mark, out);
        } else {
            out.push(place, EventKind::Enter(mark));
        }
        true
    }

    /// A category has one cargo format, which the first of its states that has attributes settles.
    fn attributes(
        &mut self,
        pass: &mut Pass<'_, '_>,
        category: CategoryId,
        record: &Record<'_>,
    ) -> Option<Mark<'a>> {
        if record.attributes.len() == 0 {
            return None;
        }
        let (location, mut misfits) = (self.lane.location, 0);
        let mark = self.noted(pass, |survey| {
            let mut values = Values::default();
            values.add_attributes(survey, location, record);
            let format = &mut survey.lists.categories[category.index()].format;
            if format.as_str().is_empty() {
                *format = CargoFormat::new(&values.format);
            } else if format.as_str() != values.format {
                misfits = values.format.matches('%').count();
                values.cargo.clear();
            }
            Some((category, values))
        });
        pass.leave_out(misfits, "an attribute", self.lane.place);
        mark
    }

    fn instant(
        &mut self,
        pass: &mut Pass<'_, '_>,
        record: &Record<'_>,
        place: Place,
        out: &mut AnyOut<'_, 'a>,
    ) -> bool {
        let location = self.lane.location;
        if let Body::IoOperationBegin { handle, mode, matching, .. } = record.body {
            if let Some(survey) = pass.survey() {
                let (handle, mut values) =
                    (location.global(Kind::Handle, handle), Values::default());
                values.add("file", file_of(survey.definitions, handle));
                values.add_attributes(survey, location, record);
                survey.transfers.insert((handle, matching), (mode, values));
            }
            return true;
        }
        if !is_instant(&record.body) {
            return false;
        }
        let mark = self.noted(pass, |survey| {
            let (name, mut values) = describe(survey, location, &record.body)?;
            values.add_attributes(survey, location, record);
            Some((survey.lists.instant(name, std::mem::take(&mut values.format)), values))
        });
        mark.map(|mark| out.push(place, EventKind::Instant(mark))).is_some()
    }

    pub fn flush_category(&mut self, pass: &mut Pass<'_, '_>) -> Option<CategoryId> {
        let name = "TRACE BUFFER FLUSH";
        let mark =
            self.noted(pass, |it| Some((it.lists.state(name.to_owned()), Values::default())));
        mark.map(|mark| mark.category)
    }

    /// The mark that `make` gives in the survey, where it has no cargo yet. A note is three numbers
    /// (the category, the site and the length of the cargo) and then the cargo.
    fn noted(
        &mut self,
        pass: &mut Pass<'_, '_>,
        make: impl FnOnce(&mut Survey<'_>) -> Option<(CategoryId, Values)>,
    ) -> Option<Mark<'a>> {
        if let Some(survey) = pass.survey() {
            let (category, Values { cargo, site, .. }) = make(survey)?;
            let site_index = site.map_or(UNDEFINED, |site| site.index() as u32);
            survey.note(bytemuck::bytes_of(&[category.0, site_index, cargo.len() as u32]));
            survey.note(&cargo);
            return Some(Mark { site, ..Mark::new(category, &[]) });
        }
        let [category, site, length]: [u32; 3] =
            bytemuck::pod_read_unaligned(self.notes.split_off(..size_of::<[u32; 3]>())?);
        let site = (site != UNDEFINED).then(|| SiteId::from_index(site));
        let cargo = self.notes.split_off(..length as usize)?;
        Some(Mark { site, ..Mark::new(CategoryId(category), cargo) })
    }
}

fn file_of<'d>(definitions: &Definitions<'d>, handle: u32) -> &'d [u8] {
    definitions.bytes(definitions.handle_name(handle))
}

/// Whether [`describe`] knows the record.
fn is_instant(body: &Body<'_>) -> bool {
    use Body::*;
    matches!(
        body,
        ParameterString { .. }
            | ParameterInt { .. }
            | ParameterUnsignedInt { .. }
            | ProgramBegin { .. }
            | ProgramEnd { .. }
            | ThreadBegin { .. }
            | ThreadEnd { .. }
            | CallingContextSample { .. }
            | IoCreateHandle { .. }
            | IoDestroyHandle { .. }
            | IoSeek { .. }
            | IoDeleteFile { .. }
            | IoOperationComplete { .. }
    )
}

/// The name and the values of the instant that a record becomes.
fn describe(
    survey: &mut Survey<'_>,
    location: &Location,
    body: &Body<'_>,
) -> Option<(String, Values)> {
    let (definitions, mut values) = (survey.definitions, Values::default());
    let string = |id| definitions.bytes(location.global(Kind::String, id));
    let file = |handle| file_of(definitions, location.global(Kind::Handle, handle));
    let parameter = |id, value: Field<'_>| {
        let (id, mut values) = (location.global(Kind::Parameter, id), Values::default());
        values.add("value", value);
        let name = definitions.parameters.get(&id).and_then(|&name| definitions.text(name));
        Some((name.unwrap_or_else(|| format!("parameter {id}")), values))
    };
    let name = match *body {
        Body::ParameterString { parameter: id, string: text } => {
            return parameter(id, string(text).into());
        }
        Body::ParameterInt { parameter: id, value } => return parameter(id, value.into()),
        Body::ParameterUnsignedInt { parameter: id, value } => {
            return parameter(id, Field::Unsigned(value));
        }
        Body::CallingContextSample { context, .. } => {
            let id = location.global(Kind::Context, context);
            values.site = survey.lists.path(id);
            let region = definitions.contexts.get(&id).map_or(UNDEFINED, |it| it.region);
            return Some((format!("sample in {}", survey.lists.region_name(region)), values));
        }
        Body::ProgramBegin { program, arguments } => {
            let words = [program].into_iter().chain(arguments).map(string);
            let words = words.flat_map(|word| b" ".iter().chain(word)).skip(1).take(TEXT_BYTES);
            values.add("command", &words.copied().collect::<Vec<_>>()[..]);
            "program start"
        }
        Body::ProgramEnd { exit_status } => {
            if exit_status != i64::MIN {
                values.add("status", exit_status);
            }
            "program end"
        }
        Body::ThreadBegin { .. } => "thread start",
        Body::ThreadEnd { .. } => "thread end",
        Body::IoCreateHandle { handle, .. } => {
            values.add("file", file(handle));
            "I/O open"
        }
        Body::IoDestroyHandle { handle } => {
            values.add("file", file(handle));
            "I/O close"
        }
        Body::IoSeek { handle, result, .. } => {
            values.add("file", file(handle));
            values.add("offset", result);
            "I/O seek"
        }
        Body::IoDeleteFile { file, .. } => {
            let name = definitions.files.get(&location.global(Kind::File, file));
            values.add("file", definitions.bytes(name.copied().unwrap_or(UNDEFINED)));
            "I/O delete"
        }
        Body::IoOperationComplete { handle, bytes, matching } => {
            let key = (location.global(Kind::Handle, handle), matching);
            let mode;
            (mode, values) = survey.transfers.remove(&key).unwrap_or((u8::MAX, values));
            values.add("bytes", bytes);
            ["I/O read", "I/O write", "I/O flush"].get(usize::from(mode)).unwrap_or(&"I/O transfer")
        }
        _ => return None,
    };
    Some((name.to_owned(), values))
}
