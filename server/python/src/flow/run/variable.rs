//! Reading and binding names.

use super::{Frame, MAX_OPTIONS};
use crate::SourceFile;
use crate::flow::effects::Effects;
use crate::flow::scope::{Binding, Scope};
use crate::flow::{Kind, Site, Value};
use crate::syntax::join;

impl<'a> Frame<'a, '_> {
    pub(super) fn bind(&self, name: &'a str, value: Value<'a>) {
        let is_outer = self.scope.outer_names.borrow().contains(&name);
        let outer = std::iter::successors(self.scope.parent, |(scope, _)| scope.parent);
        let is_home = |scope: &&Scope<'a>| scope.parent.is_none() || scope.current(name).is_some();
        if is_outer && let Some(home) = outer.map(|(scope, _)| scope).find(is_home) {
            let old = home.current(name).map(|binding| self.force(binding));
            home.bind(name, Binding::Value(self.add_option(old, value)), self.flow.tick());
        }
        self.scope.bind(name, Binding::Value(value), self.flow.tick());
    }

    /// What a variable holds after a write that may or may not have happened.
    pub(super) fn add_option(&self, old: Option<Value<'a>>, new: Value<'a>) -> Value<'a> {
        // A function that is run twice builds the same thing twice.
        let is_twin = |option: Value<'a>| {
            option.site() == new.site()
                && option.trail().root() != new.trail().root()
                && matches!(
                    new.kind(),
                    Kind::Call(_)
                        | Kind::Binary(..)
                        | Kind::Instance(..)
                        | Kind::List(_)
                        | Kind::Dict(_)
                )
        };
        match old {
            Some(old) if old.options().any(is_twin) => old,
            Some(old) => {
                let choices = vec![(self.trail.root(), old), (self.trail, new)];
                self.choice(choices, false, new.site())
            }
            None => new,
        }
    }

    pub(super) fn read(&self, name: &'a str, site: Site<'a>) -> Value<'a> {
        self.lookup(name, site).unwrap_or_else(|| match name {
            "__name__" if !std::ptr::eq(self.file, self.flow.file) => {
                self.computed("imported", site)
            }
            _ => self.make(Kind::External(join("builtins", name)), site),
        })
    }

    pub(super) fn lookup(&self, name: &'a str, site: Site<'a>) -> Option<Value<'a>> {
        if let Some(binding) = self.scope.current(name) {
            return Some(self.force(binding));
        }
        let mut innermost = self.scope;
        while let Some((scope, defined_at)) = innermost.parent {
            innermost = scope;
            let time = if scope.has_ended.get() { defined_at } else { u32::MAX };
            if !scope.is_class
                && let Some(value) = self.shared(scope, self.file, name, time, site)
            {
                return Some(value);
            }
        }
        self.through_star_imports(innermost, name)
    }

    /// A variable of another scope, with all that it may have held since `time`.
    pub(super) fn shared(
        &self,
        scope: &'a Scope<'a>,
        file: &'a SourceFile,
        name: &'a str,
        time: u32,
        site: Site<'a>,
    ) -> Option<Value<'a>> {
        let writers: Vec<_> = scope
            .writers
            .borrow()
            .iter()
            .filter(|(it, _)| *it == name)
            .map(|(_, it)| *it)
            .collect();
        for writer in &writers {
            self.flow.run_function(writer, None);
        }
        let bindings = scope.since(name, time, 2 * MAX_OPTIONS);
        let values = bindings.iter().map(|binding| self.force(*binding));
        let value = match bindings.len() {
            0 => return None,
            length if length == 2 * MAX_OPTIONS => return Some(self.unknown(site)),
            _ => self.join(values, site),
        };
        if !writers.is_empty() && value.truth().is_some() {
            return Some(self.join([value, self.unknown(site)], site));
        }
        Some(self.aged(value, name, file, site))
    }

    /// Allows for what other functions may have done to a value that outlives them.
    pub(super) fn aged(
        &self,
        value: Value<'a>,
        name: &str,
        file: &'a SourceFile,
        site: Site<'a>,
    ) -> Value<'a> {
        if !self.is_long_lived(value) {
            return value;
        }
        if value.is_none() {
            return self.unknown(site);
        }
        for container in value.options().filter(|it| it.list().is_some() || it.dict().is_some()) {
            let mutates = |file: &'a SourceFile| {
                let module = self.flow.module(file.path());
                module.is_none_or(|it| {
                    it.effects.get_or_init(|| Effects::of(&file.body)).mutates(name)
                })
            };
            if container.truth() == Some(false) || mutates(file) || mutates(self.file) {
                container.escape();
            }
        }
        value
    }

    pub(super) fn force(&self, binding: Binding<'a>) -> Value<'a> {
        match binding {
            Binding::Value(value) => value,
            Binding::Import(import) => import.resolved.get().unwrap_or_else(|| {
                // An import that leads back to itself finds this.
                import.resolved.set(Some(self.unknown(import.site)));
                let value = self.resolve_import(import);
                import.resolved.set(Some(value));
                value
            }),
        }
    }
}
