//! What a node or a router returns, read as an update of the state and a place to go.

use selfheal_python::ast::Operator;
use selfheal_python::flow::{Argument, Call, Event, EventKind, Flow, Kind, Site, Trail, Value};

use super::{Action, Targets};

/// One thing that may be returned.
pub struct Outcome<'a> {
    pub value: Value<'a>,
    /// The returned expression, or the function's name where it ends without a `return`.
    pub site: Site<'a>,
    pub trail: Trail<'a>,
    pub writes: Vec<Write<'a>>,
    /// The state itself, or the dictionary into which it is spread, if it is returned whole.
    pub whole: Option<Value<'a>>,
    /// Whether it may write other keys.
    pub is_open: bool,
    pub goto: Targets<'a>,
}

#[derive(Clone, Copy)]
pub struct Write<'a> {
    pub name: &'a str,
    pub key_site: Site<'a>,
    pub value: Value<'a>,
    /// The expression of the value.
    pub site: Site<'a>,
    pub is_certain: bool,
}

impl<'a> Outcome<'a> {
    pub(super) fn all(flow: &'a Flow<'a>, action: &Action<'a>) -> Vec<Self> {
        let run = action.run;
        let written = run.events.iter().filter_map(|event| match event.kind {
            EventKind::Return(value) if event.trail.calls().next().is_none() => {
                Some((value, event.site, event.trail))
            }
            _ => None,
        });
        // The end of the body, or the part of it that does not parse.
        let implied = run.result.options().filter(|it| it.site() == action.function.site);
        let returns = written.chain(implied.map(|it| (it, it.site(), it.trail())));
        let each = |(all, site, trail): (Value<'a>, Site<'a>, Trail<'a>)| {
            // What another branch stored in the state is not there on this one.
            let is_possible = move |it: &Value<'a>| {
                let fails =
                    |(test, holds): (Value<'a>, bool)| test == all && it.truth() == Some(!holds);
                (trail.is_in_loop() || !it.trail().excludes(trail)) && !trail.branches().any(fails)
            };
            all.options().filter(is_possible).map(move |value| {
                let (writes, goto) = (Vec::new(), Targets::default());
                let mut outcome =
                    Self { value, site, trail, writes, whole: None, is_open: false, goto };
                outcome.read_result(flow, action, value);
                outcome
            })
        };
        returns.flat_map(each).collect()
    }

    pub fn write(&self, name: &str) -> Option<&Write<'a>> {
        self.writes.iter().rfind(|write| write.name == name)
    }

    pub fn command(&self) -> Option<&'a Call<'a>> {
        self.value.call().filter(|it| it.is("langgraph.Command"))
    }

    fn read_result(&mut self, flow: &'a Flow<'a>, action: &Action<'a>, value: Value<'a>) {
        if let Some(command) = value.call().filter(|it| it.is("langgraph.Command")) {
            self.is_open |= command.is_open();
            self.goto.is_open |= command.is_open();
            if let Some(graph) = command.keyword("graph").filter(|it| !it.value.is_none()) {
                // One that is worked out may be `None` too, and the command then this graph's.
                let is_parent =
                    |it: Value| matches!(it.kind(), Kind::Attribute(_, "PARENT") | Kind::Text(_));
                let may_be_own = !graph.value.options().all(is_parent);
                self.is_open |= may_be_own;
                self.goto.is_open |= may_be_own;
                return;
            }
            if let Some(goto) = command.keyword("goto") {
                self.goto.extend(Targets::of(flow, goto.value, goto.site));
            }
            if let Some(update) = command.keyword("update") {
                self.read_update(action, update.value);
            }
        } else if let Some(list) = value.list() {
            for item in list.entries().iter().filter(|it| it.value.list().is_none()) {
                self.read_result(flow, action, item.value);
            }
        } else {
            let is_known = value.is_exact() || action.is_state(value);
            self.goto.is_open |= !is_known;
            self.read_update(action, value);
        }
    }

    fn read_update(&mut self, action: &Action<'a>, update: Value<'a>) {
        let first = self.writes.len();
        match *update.kind() {
            Kind::None => {}
            Kind::Either { ref options, .. } => {
                options.iter().for_each(|option| self.read_update(action, *option));
                self.writes[first..].iter_mut().for_each(|write| write.is_certain = false);
            }
            Kind::Dict(ref dict) => {
                let state = dict.spreads().into_iter().find(|it| action.is_state(*it));
                if let Some(state) = state {
                    self.whole = Some(update);
                    self.read_assignments(action, state);
                }
                let mut entries = dict.entries();
                entries.retain(|it| state.is_none() || !it.is_field());
                self.is_open |= dict.is_open() && state.is_none()
                    || dict.spreads().len() > 1
                    || entries.iter().any(|it| it.name().is_none());
                self.writes.extend(entries.iter().filter_map(Write::of_entry));
            }
            Kind::Binary(state, Operator::BitOr, more) if action.is_state(state) => {
                self.read_update(action, state);
                self.read_update(action, more);
                self.whole = Some(update);
            }
            _ if action.is_state(update) => {
                self.whole = Some(update);
                self.is_open |= action.shares_state();
                self.read_assignments(action, update);
                if let Some(changes) = update.call().and_then(|it| it.keyword("update")) {
                    self.read_update(action, changes.value);
                }
            }
            _ => self.is_open = true,
        }
    }

    fn read_keywords(&mut self, call: &'a Call<'a>) {
        self.is_open |= call.is_open();
        for argument in &call.arguments {
            let entries = argument.value.dict().filter(|_| argument.keyword.is_none());
            self.is_open |= argument.keyword.is_none() && entries.is_none_or(|it| it.is_open());
            let entries = entries.map(|it| it.entries()).unwrap_or_default();
            self.writes.extend(entries.iter().filter_map(Write::of_entry));
            self.writes.extend(Write::of_keyword(argument));
        }
    }

    /// Notes what was stored in a mapping or an object on the way to this `return`.
    fn read_assignments(&mut self, action: &Action<'a>, target: Value<'a>) {
        for event in
            action.run.events.iter().filter(|it| !it.trail.excludes(self.trail)).collect::<Vec<_>>()
        {
            if let Some((owner, write)) = Write::of_assignment(event)
                && owner == target
            {
                let is_certain = !event.trail.is_conditional_since(self.trail);
                self.writes.push(Write { is_certain, ..write });
                continue;
            }
            match event.kind {
                EventKind::SetItem { owner, .. } if owner == target => self.is_open = true,
                EventKind::Call(call) if call.receiver == Some(target) => match call.name {
                    "update" => self.read_keywords(call),
                    "pop" | "setdefault" | "clear" => self.is_open = true,
                    _ => {}
                },
                _ => {}
            }
        }
    }
}

impl<'a> Write<'a> {
    /// `owner["name"] = value` or `owner.name = value`, with the owner.
    pub fn of_assignment(event: &Event<'a>) -> Option<(Value<'a>, Self)> {
        let (owner, name, value, key_site) = match event.kind {
            EventKind::SetItem { owner, key, value } => {
                let slice = event.site.expression()?.as_subscript_expr()?.slice.as_ref();
                (owner, key.str()?, value, event.site.at(slice))
            }
            EventKind::SetAttribute { owner, name, value } => {
                let attribute = event.site.expression()?.as_attribute_expr()?;
                (owner, name, value, event.site.at(&attribute.attr))
            }
            _ => return None,
        };
        let assigned = event.site.statement().and_then(|it| it.as_assign_stmt());
        let site = assigned.map_or(event.site, |it| event.site.at(&*it.value));
        Some((owner, Self { name, key_site, value, site, is_certain: true }))
    }

    pub fn of_entry(entry: &selfheal_python::flow::Entry<'a>) -> Option<Self> {
        let (key_site, value, site) = (entry.key_site, entry.value, entry.site);
        Some(Self { name: entry.name()?, key_site, value, site, is_certain: entry.is_certain })
    }

    pub fn of_keyword(argument: &Argument<'a>) -> Option<Self> {
        let (name, key_site) = argument.keyword?;
        Some(Self { name, key_site, value: argument.value, site: argument.site, is_certain: true })
    }
}
