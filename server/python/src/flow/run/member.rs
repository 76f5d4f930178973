//! Reading and writing attributes and items.

use super::Frame;
use super::expression::Operand;
use super::tasks::OUTCOME;
use crate::flow::value::Key;
use crate::flow::{Kind, List, Site, Ty, Value};
use crate::library;
use crate::summary::{FunctionKind, Member};
use crate::syntax::join;

impl<'a> Frame<'a, '_> {
    pub(super) fn attribute(
        &mut self,
        owner: Value<'a>,
        name: &'a str,
        site: Site<'a>,
    ) -> Value<'a> {
        let known = match owner.kind() {
            Kind::Module(stem) => {
                Some(self.module_member(stem, name, site).unwrap_or_else(|| self.unknown(site)))
            }
            Kind::LibraryModule(module) => {
                Some(self.library_value(self.flow.library().member(module, name), site))
            }
            Kind::External(path) => Some(self.make(Kind::External(join(path, name)), site)),
            Kind::Function(function) if name == "__name__" && owner.assigned(name).is_none() => {
                Some(self.computed(function.name(), site))
            }
            Kind::Class(class) if name == "__name__" => Some(self.computed(class.name(), site)),
            Kind::Method(function, _) if name == "__name__" => {
                Some(self.computed(function.name(), site))
            }
            _ => self.project_attribute(owner, name, site),
        };
        let key = Key::Attribute(name);
        known.or_else(|| owner.remembered(key)).unwrap_or_else(|| {
            let term = self.make(Kind::Attribute(owner, name), site);
            owner.remember(key, term.typed(self.attribute_type(owner.ty(), name)))
        })
    }

    fn attribute_type(&self, owner: Ty<'a>, name: &str) -> Ty<'a> {
        if let Ty::Project(class) = owner
            && let Some(field) = class.field(name)
        {
            return self.flow.annotated_type(field.annotation);
        }
        let Some(found) = owner.class().and_then(|class| class.member(name)) else {
            return Ty::Unknown;
        };
        let annotation = match found.member {
            Member::Field(field) => Some(&field.annotation),
            Member::Method(it) if it.kind == FunctionKind::Property => it.returns.as_ref(),
            _ => None,
        };
        let ty = annotation.map(|it| self.flow.library().annotation(&found.owner.module, it));
        self.flow.library_type(&ty.unwrap_or_default(), owner)
    }

    /// The type that a library function returns, once awaited.
    pub(super) fn library_result(&self, function: &library::Function, receiver: Ty<'a>) -> Ty<'a> {
        let annotation = function.summary.returns.as_ref();
        let ty = annotation.map(|it| self.flow.library().annotation(&function.module, it));
        let ty = self.flow.library_type(&ty.unwrap_or_default(), receiver);
        // An alternative constructor builds the class that it is called on, whatever it declares.
        let name = function.summary.name.trim_start_matches('a');
        let is_constructor =
            function.summary.kind == FunctionKind::ClassMethod && name.starts_with("from_");
        let inherits = |base| {
            receiver
                .class()
                .is_some_and(|it| it.lineage().any(|it| std::sync::Arc::ptr_eq(it, base)))
        };
        if is_constructor && (ty.is_unknown() || ty.class().is_some_and(inherits)) {
            receiver
        } else {
            ty
        }
    }

    pub(super) fn set_attribute(&self, owner: Value<'a>, name: &'a str, value: Value<'a>) {
        for owner in owner.options() {
            if !matches!(owner.kind(), Kind::Instance(..)) {
                // Nothing follows what becomes of either.
                owner.escape();
                value.escape();
            }
            self.store(owner, Key::Attribute(name), value, || Kind::Attribute(owner, name));
        }
    }

    fn store(
        &self,
        owner: Value<'a>,
        key: Key<'a>,
        value: Value<'a>,
        unset: impl FnOnce() -> Kind<'a>,
    ) {
        if self.is_sure_for(owner) {
            owner.remember(key, value);
            return;
        }
        let is_tracked = matches!(owner.kind(), Kind::Instance(class, _) if match key {
            Key::Attribute(name) => class.member(name).is_none() && class.field(name).is_none(),
            _ => false,
        });
        let old = owner
            .remembered(key)
            .or_else(|| (!is_tracked).then(|| self.make(unset(), value.site())));
        owner.remember(key, self.add_option(old, value));
    }

    pub(super) fn item(&self, owner: Value<'a>, key: Value<'a>, site: Site<'a>) -> Value<'a> {
        let term =
            || self.make(Kind::Item(owner, key), site).typed(self.item_at_type(owner.ty(), key));
        match (owner.kind(), key.str()) {
            _ if key.call().is_some_and(|it| it.callee.external() == Some("builtins.slice")) => {
                self.make(Kind::Unknown(vec![owner]), site)
            }
            (Kind::Dict(dict), Some(name)) if let Some(entry) = dict.get(name) => {
                let is_stale = owner.has_escaped() || !entry.is_certain && dict.is_open();
                if is_stale { self.join([entry.value, term()], site) } else { entry.value }
            }
            (Kind::Dict(_), None) if let Some(row) = self.row_of(owner) => row,
            (Kind::Dict(dict), None) if !dict.is_open() && owner.truth() == Some(true) => {
                self.note_key(key);
                self.note_rows(owner, key);
                self.join(dict.entries().iter().map(|entry| entry.value), site)
            }
            (Kind::Dict(_), _) => {
                // What is read by an unknown key may be changed without a trace.
                owner.operands().into_iter().for_each(Value::open);
                // A dictionary that is filled under keys from outside holds things of one kind.
                let entries = owner.dict().map(|it| it.entries()).unwrap_or_default();
                let is_store = entries.iter().all(|it| it.name().is_none()) && key.str().is_none();
                let ty = entries.iter().map(|it| it.value.ty()).reduce(Ty::common);
                term().typed(ty.filter(|it| is_store && it.class().is_some()).unwrap_or_default())
            }
            (Kind::List(_) | Kind::Instance(_, Some(_)), None) => {
                let at = |items: Vec<Value<'a>>| {
                    let index = key.int()?;
                    let index = if index < 0 { index + items.len() as i64 } else { index };
                    items.get(usize::try_from(index).ok()?).copied()
                };
                let any = || term().typed(self.common_item_type(owner));
                self.sequence(owner).and_then(at).unwrap_or_else(any)
            }
            _ => match member_key(key) {
                Some(key) => owner.remembered(key).unwrap_or_else(|| owner.remember(key, term())),
                None => term(),
            },
        }
    }

    /// The type that all the items of a list have.
    pub(super) fn common_item_type(&self, of: Value<'a>) -> Ty<'a> {
        let items = of.list().filter(|it| !it.is_open()).map(List::entries).unwrap_or_default();
        let ty = items.iter().map(|it| it.value.ty()).reduce(Ty::common);
        ty.filter(|it| !it.is_unknown()).unwrap_or(of.ty().item())
    }

    fn item_at_type(&self, owner: Ty<'a>, key: Value<'a>) -> Ty<'a> {
        let is_typed_dict = match owner {
            Ty::Project(class) => class.has_foreign_base("TypedDict"),
            Ty::Library(class) => class.has_foreign_base("TypedDict"),
            Ty::Many(item) | Ty::Mapping(item) => return *item,
            _ => false,
        };
        key.str()
            .filter(|_| is_typed_dict)
            .map_or(Ty::Unknown, |name| self.attribute_type(owner, name))
    }

    pub(super) fn set_item(&self, target: Value<'a>, key: Operand<'a>, value: Operand<'a>) {
        self.note_instance(value.0);
        for owner in target.options() {
            match owner.kind() {
                Kind::Dict(dict) => {
                    self.put(dict, key, value, owner == target && self.is_sure_for(owner))
                }
                Kind::List(list) => List::unsettle(list),
                _ => {
                    value.0.escape();
                    if let Some(member) = member_key(key.0) {
                        self.store(owner, member, value.0, || Kind::Item(owner, key.0));
                    }
                }
            }
        }
    }

    pub(super) fn awaited(&self, awaitable: Value<'a>, site: Site<'a>) -> Value<'a> {
        let one = |option: Value<'a>| match option.kind() {
            Kind::Coroutine(_, result) => *result,
            Kind::Call(_) if let Some(outcome) = option.assigned(OUTCOME) => outcome,
            _ => {
                let call = option
                    .call()
                    .filter(|it| it.function.as_ref().is_none_or(|it| it.summary.is_coroutine));
                let is_awaitable =
                    option.ty().class().is_some_and(|it| it.member("__await__").is_some());
                let handled =
                    || (self.flow.result_type)(self.flow, option.call().filter(|_| is_awaitable)?);
                let ty =
                    call.map(|call| self.result_type(call)).or_else(handled).unwrap_or_default();
                self.make(Kind::Awaited(option), site).typed(ty)
            }
        };
        self.join(awaitable.options().map(one), site)
    }

    /// What `with manager as name` binds.
    pub(super) fn entered(
        &mut self,
        manager: Value<'a>,
        is_async: bool,
        site: Site<'a>,
    ) -> Value<'a> {
        let name = if is_async { "__aenter__" } else { "__enter__" };
        match *manager.kind() {
            // What a project's `contextmanager` yields.
            Kind::List(_) => return self.element(manager, site).typed(manager.ty().item()),
            Kind::Instance(class, _)
                if let Some(method) = class.member(name).and_then(Value::function)
                    && let Some(entered) =
                        self.follow(method, Some(manager), self.bare_call(manager, site)) =>
            {
                return entered;
            }
            _ => {}
        }
        let method = manager.ty().class().and_then(|class| class.method(name));
        // A function that `contextmanager` decorates is annotated with what it yields.
        let ty = method.map_or(manager.ty().item(), |it| self.library_result(&it, manager.ty()));
        self.make(Kind::Unknown(vec![manager]), site).typed(ty)
    }
}

fn member_key(key: Value<'_>) -> Option<Key<'_>> {
    key.str().map(Key::Text).or(key.int().map(Key::Index))
}
