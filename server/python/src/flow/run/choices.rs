//! Notes which branch chose each option of a value, and heeds that where the value is read.

use super::Frame;
use crate::flow::condition::Condition;
use crate::flow::place::Place;
use crate::flow::value::Key;
use crate::flow::{Kind, Site, Trail, Value};

/// A longer text is no name of a model or a provider.
const MAX_SETTING_BYTES: usize = 100;

impl<'a> Frame<'a, '_> {
    /// One of several values, each with the trail on which it was chosen.
    pub(super) fn choice(
        &self,
        choices: Vec<(Trail<'a>, Value<'a>)>,
        is_branch: bool,
        site: Site<'a>,
    ) -> Value<'a> {
        let joined = self.either(choices.iter().map(|(_, it)| *it).collect(), is_branch, site);
        if matches!(joined.kind(), Kind::Either { .. })
            && choices.iter().all(|(_, it)| *it != joined)
        {
            let noted = choices.into_iter().map(|(trail, it)| (Key::Choice(trail), it));
            joined.0.members.borrow_mut().extend(noted);
        }
        joined
    }

    /// What the tests since a container was made show of its parts.
    pub(super) fn place_for(&self, container: Value<'a>) -> Place<'a> {
        Place::new(container, self.trail, self.is_long_lived(container))
    }

    /// What a variable, an attribute or an item can hold here.
    pub(super) fn as_seen_here(
        &self,
        value: Value<'a>,
        is_shared: impl FnOnce() -> bool,
    ) -> Value<'a> {
        match value.kind() {
            Kind::Either { options, is_branch } => {
                let mut place = Place::new(value, self.trail, is_shared());
                let left = place.options(value);
                // Code that cannot be seen may have filled what is left empty.
                if left.len() == options.len() || left.iter().all(|it| it.is_none()) {
                    return value;
                }
                place.keep_fixed();
                if place.options(value) == left {
                    return self.either(left, *is_branch, value.site());
                }
                // What was tested may have changed since, so the others are only in doubt.
                let doubt = self.make(Kind::Unknown(vec![value]), value.site()).typed(value.ty());
                self.join(left.into_iter().chain([doubt]), value.site())
            }
            // The branch is for another value of this setting.
            Kind::Text(_)
                if let Some(text) = value.str().filter(|it| it.len() <= MAX_SETTING_BYTES)
                    && Condition::along(self.trail.steps()).any(|it| it.rules_out(text)) =>
            {
                self.unknown(value.site()).typed(value.ty())
            }
            _ => value,
        }
    }
}
