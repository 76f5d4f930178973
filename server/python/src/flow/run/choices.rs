//! Notes which branch chose each option of a value, and heeds that where the value is read.

use itertools::Itertools;

use super::Frame;
use crate::flow::condition::Condition;
use crate::flow::place::Place;
use crate::flow::value::Key;
use crate::flow::{Kind, Site, StepKind, Trail, Value};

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

    /// Whether a part was put in its container on a path that does not lead here.
    pub(super) fn is_elsewhere(&self, container: Value<'a>, part: Value<'a>) -> bool {
        Place::new(container, self.trail, self.is_long_lived(container)).lacks(part)
    }

    /// What a variable, an attribute or an item can hold here.
    pub(super) fn as_seen_here(
        &self,
        value: Value<'a>,
        is_shared: impl FnOnce() -> bool,
    ) -> Value<'a> {
        match value.kind() {
            Kind::Either { options, is_branch } => {
                let left = Place::new(value, self.trail, is_shared()).options(value);
                // Code that cannot be seen may have filled what is left empty.
                if left.len() < options.len() && !left.iter().all(|it| it.is_none()) {
                    self.either(left, *is_branch, value.site())
                } else if self.may_be_told_apart(value) {
                    value.escape();
                    self.make(Kind::Unknown(vec![value]), value.site())
                } else {
                    value
                }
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

    /// Whether it is one of several unrelated objects, and a test since then may have said which.
    fn may_be_told_apart(&self, value: Value<'a>) -> bool {
        let is_object =
            |it: Value| it.ty().class().is_some() || matches!(it.kind(), Kind::Coroutine(..));
        let present = value.options().filter(|it| !it.is_none()).collect_vec();
        value.ty().is_unknown()
            && present.len() > 1
            && present.into_iter().any(is_object)
            && self.trail.since(value.trail()).any(|it| matches!(it.kind, StepKind::If { .. }))
    }
}
