//! A value that one branch chose is not there in a later branch that contradicts it.

use itertools::Itertools;

use super::condition::Condition;
use super::value::Key;
use super::{Entry, Kind, Trail, Value};

/// How many choices of one value are looked into.
const MAX_CHOICES: usize = 48;

/// What the tests between the making of a value and a use of it show.
pub(super) struct Place<'a> {
    trail: Trail<'a>,
    known: Vec<&'a Condition<'a>>,
}

impl<'a> Value<'a> {
    /// What it may be where execution has taken this trail.
    pub fn options_at(self, trail: Trail<'a>) -> Vec<Self> {
        Place::new(self, trail, false).options(self)
    }
}

impl<'a> Place<'a> {
    /// Where the value `is_shared` between calls, an earlier one may have had other arguments.
    pub fn new(value: Value<'a>, trail: Trail<'a>, is_shared: bool) -> Self {
        let root = trail.root();
        let varies =
            |it: Value<'a>| is_shared && it.trail().root() == root && root.function().is_some();
        let known = Condition::along(trail.since(value.trail())).filter(|it| it.is_steady(varies));
        Self { trail, known: known.collect() }
    }

    /// Forgets the tests whose subject may have changed since.
    pub fn keep_fixed(&mut self) {
        self.known.retain(|it| it.is_fixed());
    }

    pub fn options(&self, value: Value<'a>) -> Vec<Value<'a>> {
        if self.known.is_empty() {
            return value.options().collect();
        }
        let mut left = Vec::new();
        self.collect(value, &mut left, &mut { MAX_CHOICES });
        value.options().filter(|it| left.contains(it)).collect()
    }

    /// Whether it was built on a path that does not lead here.
    pub fn lacks(&self, value: Value<'a>) -> bool {
        // The other kinds are made where they are first read, and stand for every read.
        let is_built = value.call().is_some()
            || matches!(value.kind(), Kind::Text(_) | Kind::List(_) | Kind::Dict(_))
            || matches!(value.kind(), Kind::Coroutine(..) | Kind::Binary(..));
        is_built && self.contradicts(value.trail())
    }

    /// The same for each value that was put under a key.
    pub fn lacks_entry(&self, entry: &Entry<'a>) -> bool {
        self.lacks(entry.key)
            && (entry.value.options().count() == 1 || self.options(entry.value).is_empty())
    }

    fn contradicts(&self, trail: Trail<'a>) -> bool {
        !self.known.is_empty()
            && Condition::along(trail.since(self.trail)).any(|it| it.is_refuted_by(&self.known))
    }

    fn collect(&self, value: Value<'a>, left: &mut Vec<Value<'a>>, budget: &mut usize) {
        let members = value.0.members.borrow();
        let choices = members.iter().filter_map(|(key, it)| match key {
            Key::Choice(trail) => Some((*trail, *it)),
            _ => None,
        });
        let choices = choices.collect_vec();
        match budget.checked_sub(choices.len()).filter(|_| !choices.is_empty()) {
            Some(rest) => {
                *budget = rest;
                for (_, chosen) in choices.into_iter().filter(|(it, _)| !self.contradicts(*it)) {
                    self.collect(chosen, left, budget);
                }
            }
            None => left.extend(value.options().filter(|it| !self.lacks(*it))),
        }
    }
}
