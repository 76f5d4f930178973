//! Lists and dictionaries, with what is known of their contents.
//!
//! A container is open when it may hold more than is listed, and then proves no absence.

use std::cell::{Cell, RefCell};

use super::{Kind, Site, Value};

/// Contents past this many are not tracked, which leaves the container open.
const MAX_ENTRIES: usize = 256;

#[derive(Clone, Default)]
pub struct List<'a> {
    pub is_tuple: bool,
    items: RefCell<Vec<Item<'a>>>,
    is_open: Cell<bool>,
    /// How many loops that fill it are running. Until they end, later rounds may add anything.
    fillers: Cell<u8>,
    pub(super) original: Option<Value<'a>>,
}

#[derive(Clone, Copy)]
pub struct Item<'a> {
    /// For `*other` where `other` is not known, this is `Element(other)`.
    pub value: Value<'a>,
    /// The expression that put it in.
    pub site: Site<'a>,
    /// Whether it is there exactly once, rather than any number of times.
    pub is_certain: bool,
}

#[derive(Clone, Default)]
pub struct Dict<'a> {
    entries: RefCell<Vec<Entry<'a>>>,
    spreads: RefCell<Vec<Value<'a>>>,
    is_open: Cell<bool>,
    /// Whether the key of some entry is not a known string.
    has_unknown_key: Cell<bool>,
    fillers: Cell<u8>,
    pub(super) original: Option<Value<'a>>,
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub key: Value<'a>,
    /// The expression of the key, or the name in `dict(name=...)`.
    pub key_site: Site<'a>,
    pub value: Value<'a>,
    /// The expression of the value.
    pub site: Site<'a>,
    /// Whether it is there on every path.
    pub is_certain: bool,
}

impl<'a> List<'a> {
    pub(super) fn tuple() -> Self {
        Self { is_tuple: true, ..Self::default() }
    }

    /// Everything that it is known to hold, or may hold.
    pub fn entries(&self) -> Vec<Item<'a>> {
        self.items.borrow().clone()
    }

    pub fn is_open(&self) -> bool {
        self.is_open.get() || self.fillers.get() > 0
    }

    pub(super) fn push(&self, item: Item<'a>) {
        let mut items = self.items.borrow_mut();
        if items.len() < MAX_ENTRIES { items.push(item) } else { self.open() }
    }

    pub(super) fn open(&self) {
        self.is_open.set(true);
    }

    /// Notes that items may have been removed or moved.
    pub(super) fn unsettle(&self) {
        self.open();
        self.items.borrow_mut().iter_mut().for_each(|item| item.is_certain = false);
    }

    /// Forgets the items that are unlikely to be there, and then proves no absence.
    pub(super) fn forget(&self, is_unlikely: impl Fn(Value<'a>) -> bool) {
        let mut items = self.items.borrow_mut();
        if items.extract_if(.., |it| !it.is_certain && is_unlikely(it.value)).count() > 0 {
            self.open();
        }
    }

    pub(super) fn map_values(&self, mut change: impl FnMut(Value<'a>) -> Value<'a>) {
        self.items.borrow_mut().iter_mut().for_each(|item| item.value = change(item.value));
    }
}

impl<'a> Entry<'a> {
    pub fn name(&self) -> Option<&'a str> {
        self.key.str()
    }

    /// Whether it is a field of a record, which `asdict` or the like put here with all the others.
    pub fn is_field(&self) -> bool {
        self.key_site == self.site
            && self.key_site.statement().is_some_and(|it| it.is_ann_assign_stmt())
    }
}

impl<'a> Dict<'a> {
    /// Everything that it is known to hold, or may hold.
    pub fn entries(&self) -> Vec<Entry<'a>> {
        self.entries.borrow().clone()
    }

    pub fn get(&self, name: &str) -> Option<Entry<'a>> {
        self.entries.borrow().iter().find(|entry| entry.name() == Some(name)).copied()
    }

    /// The mappings of unknown contents that were merged in, as by `**state`, and the records
    /// whose fields were.
    pub fn spreads(&self) -> Vec<Value<'a>> {
        self.spreads.borrow().clone()
    }

    pub fn is_open(&self) -> bool {
        self.has_unknown_key.get() || self.has_unknown_values()
    }

    pub(super) fn has_unknown_values(&self) -> bool {
        self.is_open.get() || self.fillers.get() > 0
    }

    /// Whether it certainly has no such key.
    pub fn lacks(&self, name: &str) -> bool {
        !self.is_open() && self.get(name).is_none()
    }

    pub(super) fn truth(&self) -> Option<bool> {
        let entries = self.entries.borrow();
        let is_filled = entries.iter().any(|entry| entry.is_certain);
        (is_filled || entries.is_empty() && !self.is_open()).then_some(is_filled)
    }

    /// Replaces any entry with the same key.
    pub(super) fn put(&self, entry: Entry<'a>) {
        let mut entries = self.entries.borrow_mut();
        let name = entry.name();
        if let Some(old) = entries.iter_mut().find(|old| name.is_some() && old.name() == name) {
            *old = entry;
        } else if entries.len() < MAX_ENTRIES {
            entries.push(entry);
        }
        self.has_unknown_key.update(|has| has || name.is_none());
        if entries.len() == MAX_ENTRIES {
            self.open();
        }
    }

    pub(super) fn spread(&self, unknown: Value<'a>) {
        self.open();
        self.note_source(unknown);
    }

    pub(super) fn note_source(&self, source: Value<'a>) {
        let mut spreads = self.spreads.borrow_mut();
        if !spreads.contains(&source) {
            spreads.push(source);
        }
    }

    pub(super) fn open(&self) {
        self.is_open.set(true);
    }

    /// Removes a key, or with none notes that any may be gone.
    pub(super) fn remove(&self, name: Option<&str>) {
        let mut entries = self.entries.borrow_mut();
        entries.retain(|entry| name.is_some() && entry.name() != name);
        // The removal may be conditional, so the key's absence is not proved either.
        self.open();
    }

    /// Forgets the entries that are unlikely to be there, and then proves no absence.
    pub(super) fn forget(&self, is_unlikely: impl Fn(&Entry<'a>) -> bool) {
        let mut entries = self.entries.borrow_mut();
        if entries.extract_if(.., |it| !it.is_certain && is_unlikely(it)).count() > 0 {
            self.open();
        }
    }

    pub(super) fn map_values(&self, mut change: impl FnMut(Value<'a>) -> Value<'a>) {
        self.entries.borrow_mut().iter_mut().for_each(|entry| entry.value = change(entry.value));
    }
}

impl<'a> Value<'a> {
    pub fn list(self) -> Option<&'a List<'a>> {
        if let Kind::List(list) = self.kind() { Some(list) } else { None }
    }

    pub fn dict(self) -> Option<&'a Dict<'a>> {
        if let Kind::Dict(dict) = self.kind() { Some(dict) } else { None }
    }

    /// The items of a list that is known exactly.
    pub fn items(self) -> Option<Vec<Self>> {
        let list = self.list().filter(|list| !list.is_open())?;
        list.items.borrow().iter().map(|item| item.is_certain.then_some(item.value)).collect()
    }

    /// What a dictionary holds under a key.
    pub fn get(self, name: &str) -> Option<Self> {
        Some(self.dict()?.get(name)?.value)
    }

    /// A call's arguments are copies of containers as they were then. This is the container
    /// itself, with all that was ever put in it.
    #[must_use]
    pub fn identity(self) -> Self {
        match self.kind() {
            Kind::List(list) => list.original.unwrap_or(self),
            Kind::Dict(dict) => dict.original.unwrap_or(self),
            _ => self,
        }
    }

    /// Notes that a loop which changes it starts (1) or ends (-1).
    pub(super) fn count_filler(self, change: i8) {
        for option in self.options() {
            let fillers = match option.identity().kind() {
                Kind::List(list) if !list.is_tuple => &list.fillers,
                Kind::Dict(dict) => &dict.fillers,
                _ => continue,
            };
            fillers.update(|count| count.wrapping_add_signed(change));
        }
    }

    /// Notes that unseen code may have changed its contents.
    pub(super) fn open(self) {
        for option in self.options() {
            match option.identity().kind() {
                Kind::List(list) if !list.is_tuple => list.open(),
                Kind::Dict(dict) => dict.open(),
                _ => {}
            }
        }
    }
}
