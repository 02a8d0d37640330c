//! The places of a saved graph. Each text and each name is held once.

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::diagnostic::{Place, Text, printable};

/// A name, and the content if it is program text.
#[derive(Serialize, Deserialize)]
pub struct File<'a>(Cow<'a, str>, Option<Cow<'a, str>>);

/// A position among the files. In program text there follow the start and the end in bytes, and elsewhere
/// the line and the column.
#[derive(Serialize, Deserialize)]
pub struct SavedPlace(usize, Option<usize>, Option<usize>);

#[derive(Default)]
pub struct Files<'a> {
    pub list: Vec<File<'a>>,
    /// By its name, and by the address of any text.
    positions: FxHashMap<(&'a str, Option<*const Text>), usize>,
}

impl<'a> Files<'a> {
    pub fn save(&mut self, place: &'a Place) -> SavedPlace {
        let (text, first, second) = match place {
            Place::Text(text, bytes) => (Some(text), Some(bytes.start), Some(bytes.end)),
            Place::Rust(_) | Place::Named(_) => (None, place.line(), place.column()),
        };
        let file =
            self.positions.entry((place.file(), text.map(Arc::as_ptr))).or_insert_with(|| {
                self.list
                    .push(File(place.file().into(), text.map(|text| text.content.as_str().into())));
                self.list.len() - 1
            });
        SavedPlace(*file, first, second)
    }
}

pub struct Loaded(Vec<(String, Option<Arc<Text>>)>);

impl Loaded {
    pub fn new(files: &[File]) -> Self {
        let load = |File(name, content): &File| {
            // Each place looks at its name, so a long one is shortened once.
            (printable(name, 200), content.as_ref().map(|it| Text::new(name, it)))
        };
        Loaded(files.iter().map(load).collect())
    }

    pub fn place(
        &self,
        &SavedPlace(file, first, second): &SavedPlace,
    ) -> Result<Place, &'static str> {
        let place = self.0.get(file).and_then(|(name, text)| {
            let Some(text) = text else { return Some(Place::named(name, first, second)) };
            let bytes = first?..second?;
            text.content.get(bytes.clone()).map(|_| Place::Text(text.clone(), bytes))
        });
        place.ok_or("a place is outside its text")
    }
}
