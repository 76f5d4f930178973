//! Calls: their arguments, and what each kind of callee gives.

use std::cell::{Cell, LazyCell};

use ruff_python_ast::{CmpOp, Expr, ExprCall};

use super::Frame;
use super::follow::has_stray_keyword;
use crate::flow::{Argument, Call, Dict, Entry, EventKind, Function, Kind, Site, Ty, Value};
use crate::syntax::last_part;

impl<'a> Frame<'a, '_> {
    pub(super) fn call(&mut self, node: &'a ExprCall) -> Value<'a> {
        let (callee, method) = match &*node.func {
            Expr::Attribute(attribute) => {
                let (owner, name) =
                    (self.eval(&attribute.value).present(), attribute.attr.as_str());
                self.emit(EventKind::Attribute { owner, name }, self.site(attribute));
                (self.attribute(owner, name, self.site(attribute)), Some((owner, name)))
            }
            other => (self.eval(other), None),
        };
        let mut call = self.describe(callee.present(), method, self.site(node));
        call.node = Some(node);
        for argument in &node.arguments.args {
            self.positional(&mut call, argument);
        }
        for keyword in &node.arguments.keywords {
            let (value, site) = self.operand(&keyword.value);
            match &keyword.arg {
                Some(name) => {
                    let keyword = Some((name.as_str(), self.site(name)));
                    call.arguments.push(Argument { keyword, value: self.frozen(value), site });
                }
                None => self.spread_keywords(&mut call, value, site),
            }
        }
        self.perform(call)
    }

    /// Makes a call that the source only implies, as of a decorator or a default's factory.
    pub(super) fn apply(
        &mut self,
        callee: Value<'a>,
        arguments: Vec<Argument<'a>>,
        site: Site<'a>,
    ) -> Value<'a> {
        self.perform(Call { arguments, ..self.describe(callee, None, site) })
    }

    /// A call that the source does not spell out, as of a property.
    pub(super) fn bare_call(&self, callee: Value<'a>, site: Site<'a>) -> &'a Call<'a> {
        self.flow.arena.calls.alloc(self.describe(callee, None, site))
    }

    fn describe(
        &self,
        callee: Value<'a>,
        method: Option<(Value<'a>, &'a str)>,
        site: Site<'a>,
    ) -> Call<'a> {
        let (receiver, name) = match callee.kind() {
            Kind::Attribute(owner, name) => (Some(*owner), *name),
            Kind::Method(function, receiver) => (Some(*receiver), function.name()),
            Kind::Function(function) => (None, function.name()),
            Kind::Class(class) => (None, class.name()),
            Kind::LibraryClass(class) => (None, class.name()),
            Kind::LibraryFunction(function) => (None, function.summary.name.as_str()),
            Kind::External(path) => (None, last_part(path)),
            _ => method.map_or((None, ""), |(owner, name)| (Some(owner), name)),
        };
        let function = match callee.kind() {
            Kind::LibraryFunction(function) => Some(function.clone()),
            Kind::Attribute(owner, name) => {
                owner.owner_type().class().and_then(|it| it.method(name))
            }
            _ => None,
        };
        Call {
            callee,
            receiver,
            name,
            function,
            arguments: Vec::new(),
            spreads: Vec::new(),
            node: None,
            site,
            trail: self.trail,
            result: Cell::new(None),
            is_opaque: Cell::new(false),
        }
    }

    fn positional(&mut self, call: &mut Call<'a>, argument: &'a Expr) {
        let starred = argument.as_starred_expr();
        let (value, site) = self.operand(starred.map_or(argument, |starred| &starred.value));
        if starred.is_some() {
            self.emit(EventKind::Iterate { value, is_async: false }, site);
        }
        // `f(...)` stands for arguments that are still to be written.
        if argument.is_ellipsis_literal_expr() && call.callee.external().is_none() {
            return call.spreads.push(value);
        }
        // After a spread of unknown length, no position is known.
        match if starred.is_some() { self.sequence(value) } else { Some(vec![value]) } {
            Some(values) if !call.is_open() => {
                let argument = |value| Argument { keyword: None, value: self.frozen(value), site };
                call.arguments.extend(values.into_iter().map(argument));
            }
            _ => call.spreads.push(value),
        }
    }

    fn spread_keywords(&mut self, call: &mut Call<'a>, value: Value<'a>, site: Site<'a>) {
        self.emit(EventKind::Spread(value), site);
        let is_choice = value.dict().is_none() && value.options().all(|it| it.dict().is_some());
        let value = if is_choice {
            let merged = Dict::default();
            self.merge(&merged, value, true);
            self.make(Kind::Dict(merged.into()), site)
        } else {
            value
        };
        let (known, place) = (value.dict().cloned(), LazyCell::new(|| self.place_for(value)));
        known.iter().for_each(|dict| dict.forget(|it| place.lacks_entry(it) || is_vetted(it)));
        for entry in known.iter().flat_map(Dict::entries) {
            let Some(name) = entry.name() else { continue };
            let given = self.frozen(entry.value);
            let value =
                if entry.is_certain { given } else { self.join([given, self.unknown(site)], site) };
            call.arguments.push(Argument {
                keyword: Some((name, entry.key_site)),
                value,
                site: entry.site,
            });
        }
        if known.is_none_or(|dict| dict.is_open()) {
            call.spreads.push(value);
        }
    }

    fn perform(&mut self, mut call: Call<'a>) -> Value<'a> {
        if let Some(partial) = call.callee.partial()
            && let Some((function, given)) = partial.arguments.split_first()
        {
            let kept =
                given.iter().filter(|it| it.name().is_none_or(|name| call.keyword(name).is_none()));
            call = Call {
                arguments: kept.chain(&call.arguments).copied().collect(),
                spreads: [&partial.spreads[..], &call.spreads].concat(),
                node: call.node,
                ..self.describe(function.value, None, call.site)
            };
        }
        let call = &*self.flow.arena.calls.alloc(call);
        self.emit(EventKind::Call(call), call.site);
        let result = self.outcome(call);
        call.result.set(Some(result));
        result
    }

    fn outcome(&mut self, call: &'a Call<'a>) -> Value<'a> {
        let ty = match *call.callee.kind() {
            Kind::Function(function) => return self.call_project(function, None, call),
            Kind::Method(function, receiver) => {
                return self.call_project(function, Some(receiver), call);
            }
            Kind::Class(class) => return self.instantiate(class, call),
            Kind::Instance(class, _)
                if let Some(function) = class.member("__call__").and_then(Value::function) =>
            {
                return self.call_project(function, Some(call.callee), call);
            }
            Kind::LibraryClass(ref class) if class.has_foreign_base("TypedDict") => {
                return self.typed_dict(call, Ty::Library(class));
            }
            Kind::LibraryClass(ref class) => Ty::Library(class),
            _ if call.function.as_ref().is_some_and(|it| it.summary.is_coroutine) => Ty::Unknown,
            _ if call.function.is_some() => self.result_type(call),
            // The decorator that a library function made, as in `@tool("name")`.
            Kind::Call(maker) if maker.function.is_some() => {
                (self.flow.result_type)(self.flow, call).unwrap_or_default()
            }
            // A library's model may know a call by its shape, whatever the receiver's type.
            Kind::Attribute(owner, _)
                if owner.ty().is_unknown()
                    && let Some(ty) = (self.flow.result_type)(self.flow, call) =>
            {
                ty
            }
            _ => return self.call_outside(call),
        };
        call.arguments.iter().for_each(|argument| self.hand_to_library(argument.value));
        self.note_defaults(call);
        self.make(Kind::Call(call), call.site).typed(ty)
    }

    /// The type of a library call's result, once awaited.
    pub(super) fn result_type(&self, call: &'a Call<'a>) -> Ty<'a> {
        let declared = || Some(self.library_result(call.function.as_ref()?, call.owner()));
        (self.flow.result_type)(self.flow, call).or_else(declared).unwrap_or_default()
    }

    fn call_project(
        &mut self,
        function: &'a Function<'a>,
        receiver: Option<Value<'a>>,
        call: &'a Call<'a>,
    ) -> Value<'a> {
        // The call fits some other class than the one which an annotation names.
        if receiver.is_some_and(|it| !it.is_exact()) && has_stray_keyword(function, call) {
            self.give_up(call);
            return self.unknown(call.site);
        }
        let result = self.follow(function, receiver, call).unwrap_or_else(|| {
            self.give_up(call);
            receiver.into_iter().for_each(Value::escape);
            self.make(Kind::Call(call), call.site).typed(self.declared_result(function))
        });
        let is_coroutine = function.is_async() && !function.is_generator();
        if is_coroutine { self.make(Kind::Coroutine(call, result), call.site) } else { result }
    }

    /// Leaves a call to code that cannot be seen.
    pub(super) fn give_up(&self, call: &'a Call<'a>) {
        call.is_opaque.set(true);
        call.arguments.iter().for_each(|argument| argument.value.escape());
    }

    /// A library will call the functions that it is given, so they are run for any caller.
    pub(super) fn hand_to_library(&self, value: Value<'a>) {
        let held = if value.list().is_some() || value.dict().is_some() {
            value.operands()
        } else {
            Vec::new()
        };
        for value in value.options().chain(held) {
            match *value.kind() {
                Kind::Function(function) => self.queue_extra(function, None),
                Kind::Method(function, receiver) => self.queue_extra(function, Some(receiver)),
                _ => {}
            }
        }
    }
}

/// Whether the key was first looked up elsewhere than where its value is from, as in a list of the
/// callee's fields.
fn is_vetted<'a>(entry: &Entry<'a>) -> bool {
    let is_lookup = |it: Value<'a>| {
        matches!(*it.kind(), Kind::Compare(key, CmpOp::In, list)
            if key == entry.key && !entry.value.depends_on(|it| it == list))
    };
    // A key that is written out is made anew for each use, so only one from a list can match.
    entry.key.site() != entry.key_site && entry.value.trail().has_tested_any(is_lookup)
}
