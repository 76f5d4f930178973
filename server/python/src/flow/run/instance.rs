//! Instances of the project's own classes.

use super::expression::Operand;
use super::{Frame, Preset};
use crate::flow::effects::Effects;
use crate::flow::value::Key;
use crate::flow::{Argument, Call, Class, Dict, Flow, Function, Kind, Site, Ty, Value};
use crate::summary::FunctionKind;

const AFTER_FIELDS: [&str; 2] = ["__post_init__", "model_post_init"];

impl<'a> Flow<'a> {
    /// An instance that stands for all of a class: what its constructor makes of any arguments.
    pub fn any_instance(&'a self, class: &'a Class<'a>) -> Value<'a> {
        class.any_instance.get().unwrap_or_else(|| self.build(class, &[]))
    }

    /// What the constructor makes of these arguments, and of any others.
    pub(super) fn build(&'a self, class: &'a Class<'a>, presets: &[Preset<'a>]) -> Value<'a> {
        let mut constructors = ["__init__"].iter().chain(&AFTER_FIELDS);
        let constructor = constructors.find_map(|name| class.member(name)?.function());
        let site = constructor.map_or(class.site, |it| it.site);
        let run = self.start(constructor, site, class.scope, |frame| {
            let instance = frame.make(Kind::Instance(class, None), class.site);
            if presets.is_empty() {
                class.any_instance.set(Some(instance));
            }
            if class.member("__init__").is_none() {
                frame.prepare_fields(instance, class, presets);
            }
            let Some(constructor) = constructor else { return (Vec::new(), instance) };
            constructor.runs.borrow_mut().push((Some(instance), None));
            (frame.run_for_any_caller(constructor, Some(instance), presets).0, instance)
        });
        run.result
    }
}

impl<'a> Frame<'a, '_> {
    pub(super) fn instantiate(&mut self, class: &'a Class<'a>, call: &'a Call<'a>) -> Value<'a> {
        if class.has_foreign_base("TypedDict") {
            return self.typed_dict(call, Ty::Project(class));
        }
        let instance = self.make(Kind::Instance(class, Some(call)), call.site);
        if self.function.is_none() {
            self.note_instance(instance);
        }
        if let Some(constructor) = class.member("__init__") {
            let function = constructor.function();
            if function.and_then(|it| self.follow(it, Some(instance), call)).is_none() {
                self.give_up(call);
                instance.escape();
            }
            return instance;
        }
        self.fill_fields(instance, class, call);
        if let Some(hook) = AFTER_FIELDS.iter().find_map(|name| class.member(name)?.function()) {
            self.follow(hook, Some(instance), self.bare_call(instance, call.site));
        }
        instance
    }

    /// Calling a `TypedDict` makes a plain dictionary.
    pub(super) fn typed_dict(&mut self, call: &'a Call<'a>, ty: Ty<'a>) -> Value<'a> {
        let dict = Dict::default();
        self.fill(&dict, call, true);
        self.make(Kind::Dict(dict.into()), call.site).typed(ty)
    }

    /// A field with a factory is the object's own store, which callers seldom supply.
    fn prepare_fields(
        &mut self,
        instance: Value<'a>,
        class: &'a Class<'a>,
        presets: &[Preset<'a>],
    ) {
        for field in class.all_fields() {
            let preset = presets.iter().find(|(name, _)| *name == field.name).map(|(_, it)| *it);
            if let Some(value) = preset.or_else(|| self.made_default(class, field.name)) {
                value.open();
                instance.remember(Key::Attribute(field.name), value);
            }
        }
    }

    /// Calls a method such as `__getitem__`, if the value is of a project class that defines it.
    pub(super) fn special(
        &mut self,
        owner: Value<'a>,
        name: &'a str,
        given: Option<Operand<'a>>,
        site: Site<'a>,
    ) -> Option<Value<'a>> {
        let Ty::Project(class) = owner.ty() else { return None };
        class.member(name)?.function().filter(|it| !it.is_stub())?;
        let method = self.project_attribute(owner, name, site)?;
        let arguments = given.map(|(value, site)| Argument { keyword: None, value, site });
        Some(self.apply(method, arguments.into_iter().collect(), site))
    }

    /// An attribute of a project class or of one of its instances, where that is known.
    pub(super) fn project_attribute(
        &mut self,
        owner: Value<'a>,
        name: &'a str,
        site: Site<'a>,
    ) -> Option<Value<'a>> {
        match (owner.kind(), owner.ty()) {
            (Kind::Super(class, receiver), _) => {
                let member = class.ancestors.iter().find_map(|it| it.scope.value(name))?;
                self.bound(member, *receiver, site)
            }
            (Kind::Class(class), _) => {
                let member = class.member(name)?;
                if !self.writers(class, name).is_empty()
                    || owner.remembered(Key::Attribute(name)).is_some()
                {
                    return None;
                }
                self.bound(self.aged(member, name, class.site.file, site), owner, site)
            }
            (Kind::Instance(class, _), _) => self.instance_attribute(owner, class, name, site),
            (Kind::Either { options, .. }, _)
                if options.iter().all(|it| matches!(it.kind(), Kind::Instance(class, Some(_)) if class.field(name).is_some())) =>
            {
                let values: Vec<_> = options.iter().map(|it| self.attribute(*it, name, site)).collect();
                Some(self.join(values, site))
            }
            // The fields of a state or a model that came from elsewhere stay that value's own.
            (_, Ty::Project(class))
                if class.field(name).is_none()
                    && owner.remembered(Key::Attribute(name)).is_none() =>
            {
                let is_defined = class.member(name).is_some() || class.member("__init__").is_some();
                let instance = is_defined.then(|| self.flow.any_instance(class))?;
                self.instance_attribute(instance, class, name, site)
            }
            // The members of a string enumeration stand for their values.
            (Kind::Text(_), _) if name == "value" => Some(owner),
            _ => None,
        }
    }

    fn instance_attribute(
        &mut self,
        instance: Value<'a>,
        class: &'a Class<'a>,
        name: &'a str,
        site: Site<'a>,
    ) -> Option<Value<'a>> {
        let key = Key::Attribute(name);
        let is_any = matches!(instance.kind(), Kind::Instance(_, None));
        let is_watched = !self.is_long_lived(instance) && !instance.has_escaped();
        let writers = if is_watched { Vec::new() } else { self.writers(class, name) };
        let mut written = None;
        if !writers.is_empty() {
            let any = self.flow.any_instance(class);
            let is_settled = writers.into_iter().fold(true, |is_settled, writer| {
                let is_running = self.trail.functions().any(|it| std::ptr::eq(it, writer));
                is_settled & (is_running || self.flow.run_function(writer, Some(any)).is_some())
            });
            written = any.remembered(key);
            // A flag or a counter that some method changes has no one value.
            if !is_settled || written.is_some_and(|it| it.truth().is_some()) {
                written = Some(self.join(written.into_iter().chain([self.unknown(site)]), site));
            }
        }
        let stored = match (instance.remembered(key), written) {
            (Some(own), Some(other)) => {
                Some(other.options().fold(own, |all, it| self.add_option(Some(all), it)))
            }
            (own, other) => own.or(other),
        };
        if let Some(stored) = stored {
            let field = class.field(name).filter(|_| !stored.options().any(is_foreign_object));
            let ty = field.map_or(Ty::Unknown, |it| self.flow.annotated_type(it.annotation));
            return Some(self.aged(stored, name, class.site.file, site).typed(ty));
        }
        let member = class.member(name)?;
        let is_default = class.field(name).is_some_and(|field| {
            let is_constant = field.annotation_site.text().contains("ClassVar");
            !is_constant && (!class.decorators.is_empty() || class.foreign_bases().next().is_some())
        });
        // An empty value on a class is there for a subclass to replace.
        if is_default || (is_any || instance.has_escaped()) && member.truth() == Some(false) {
            return None;
        }
        self.bound(self.aged(member, name, class.site.file, site), instance, site)
    }

    fn bound(&mut self, member: Value<'a>, owner: Value<'a>, site: Site<'a>) -> Option<Value<'a>> {
        let Kind::Function(function) = *member.kind() else { return Some(member) };
        let is_class = matches!(owner.kind(), Kind::Class(_));
        let receiver = match (function.kind, owner.owner_type()) {
            (FunctionKind::ClassMethod, Ty::Project(class)) => class.scope.value("__class__")?,
            (FunctionKind::Property, _) if is_class => return None,
            (FunctionKind::Property, _) => {
                let result = self.follow(function, Some(owner), self.bare_call(owner, site));
                return Some(
                    result.unwrap_or_else(|| {
                        self.unknown(site).typed(self.declared_result(function))
                    }),
                );
            }
            (FunctionKind::Plain, _) if !is_class => owner,
            _ => return Some(member),
        };
        Some(self.make(Kind::Method(function, receiver), site))
    }

    /// The methods that assign an attribute after construction.
    fn writers(&self, class: &'a Class<'a>, name: &str) -> Vec<&'a Function<'a>> {
        let of_one = |class: &'a Class<'a>| {
            class.writers.get_or_init(|| {
                let is_later =
                    |it: &&&Function| it.name() != "__init__" && !AFTER_FIELDS.contains(&it.name());
                let written = |method: &&'a Function<'a>| {
                    let (method, body) = (*method, method.def().map_or(&[][..], |def| &def.body));
                    Effects::of(body).assigned_on_self.into_iter().map(move |name| (name, method))
                };
                class.methods.iter().filter(is_later).flat_map(written).collect()
            })
        };
        // An overridden method runs only if its heir calls it.
        let may_run = |method: &&'a Function<'a>| {
            let heir = class
                .member(method.name())
                .and_then(Value::function)
                .filter(|it| it.site != method.site);
            heir.and_then(|it| Some(it.site.at(it.def()?)))
                .is_none_or(|it| it.text().contains(&format!(".{}(", method.name())))
        };
        let all = class.lineage().flat_map(of_one).filter(|(it, _)| *it == name);
        all.map(|(_, it)| *it).filter(may_run).collect()
    }
}

/// Whether a class that cannot be seen made it, which outranks the annotation of its field.
fn is_foreign_object(value: Value) -> bool {
    value.call().is_some_and(|it| it.is_opaque() && it.name.starts_with(char::is_uppercase))
}
