//! The keys that a state class declares, and how each takes an update.

use std::sync::Arc;

use itertools::Itertools;
use selfheal_python::ast::Operator;
use selfheal_python::flow::{Class, Field, Flow, Kind, Ty, Value};
use selfheal_python::library::{self, Builtin};
use selfheal_python::summary::Member;
use selfheal_python::syntax::{first_part, last_part};

#[derive(Clone, Default)]
pub struct Schema<'a> {
    pub name: &'a str,
    pub class: Option<&'a Class<'a>>,
    pub keys: Vec<Key<'a>>,
    /// Whether it may have, or accept, other keys.
    pub is_open: bool,
    pub access: Access,
}

/// How a node reads a state of this schema.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Access {
    #[default]
    Unknown,
    Item,
    Attribute,
}

#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub name: &'a str,
    pub reducer: Reducer,
    /// Absent if a library declares it.
    pub field: Option<&'a Field<'a>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reducer {
    /// Each write replaces the value.
    None,
    /// `operator.add` or the like.
    Add,
    /// `add_messages`, which merges by id.
    Messages,
    /// Another one, or perhaps none.
    Unknown,
}

impl<'a> Schema<'a> {
    pub fn of(flow: &'a Flow<'a>, value: Value<'a>) -> Self {
        let mut schema = Self::default();
        match value.generic().0.kind() {
            Kind::Class(class) => schema.inherit(flow, class),
            Kind::LibraryClass(class) => {
                schema.name = class.name();
                schema.inherit_library(class);
            }
            Kind::Call(call) if call.callee.external().map(last_part) == Some("TypedDict") => {
                let fields = call.argument(1, "fields").and_then(|it| it.value.dict());
                schema.name = call.arguments.first().and_then(|it| it.value.str()).unwrap_or("");
                schema.access = Access::Item;
                schema.is_open = fields.is_none_or(|it| it.is_open());
                for entry in fields.into_iter().flat_map(|it| it.entries()) {
                    let reducer = Reducer::of(flow, entry.value);
                    schema.keys.extend(entry.name().map(|name| Key { name, reducer, field: None }));
                }
            }
            _ => {}
        }
        // With `__root__` the state is that one value, and no mapping.
        schema.is_open |= schema.keys.is_empty() || schema.key("__root__").is_some();
        schema
    }

    pub fn key(&self, name: &str) -> Option<&Key<'a>> {
        self.keys.iter().find(|key| key.name == name)
    }

    pub fn lacks(&self, name: &str) -> bool {
        // A property can stand for a key.
        let is_member = self.class.is_some_and(|it| it.member(name).is_some());
        !self.is_open && self.key(name).is_none() && !is_member
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> + Clone {
        self.keys.iter().map(|key| key.name)
    }

    fn inherit(&mut self, flow: &'a Flow<'a>, class: &'a Class<'a>) {
        (self.name, self.class, self.is_open) = (class.name(), Some(class), class.is_damaged());
        for base in class.foreign_bases() {
            match (base.kind(), base.external().map(last_part)) {
                (Kind::LibraryClass(base), _) => self.inherit_library(base),
                (_, Some("TypedDict")) => self.access = Access::Item,
                (_, Some("BaseModel")) => self.access = Access::Attribute,
                (_, Some("Generic" | "object" | "dict" | "Dict")) => {}
                _ => self.is_open = true,
            }
        }
        let is_dataclass = |it: &Value| {
            it.call().map_or(*it, |call| call.callee).external().map(last_part) == Some("dataclass")
        };
        if class.decorators.iter().any(is_dataclass) && class.foreign_bases().next().is_none() {
            self.access = Access::Attribute;
        }
        for field in class.all_fields() {
            let reducer = Reducer::of(flow, field.annotation);
            self.declare(Key { name: field.name, reducer, field: Some(field) });
        }
    }

    fn inherit_library(&mut self, class: &'a Arc<library::Class>) {
        let is_plain =
            |base: &str| matches!(last_part(base), "TypedDict" | "Generic" | "BaseModel");
        self.is_open |= !class.foreign_bases.iter().all(|base| is_plain(base));
        if class.has_foreign_base("TypedDict") {
            self.access = Access::Item;
        }
        for (name, member) in class.lineage().flat_map(|class| &class.summary.members) {
            let Member::Field(field) = member else { continue };
            let merges = field.annotation.contains("add_messages");
            let reducer = if merges { Reducer::Messages } else { Reducer::Unknown };
            self.declare(Key { name, reducer, field: None });
        }
    }

    fn declare(&mut self, key: Key<'a>) {
        match self.keys.iter_mut().find(|old| old.name == key.name) {
            Some(old) => *old = key,
            None => self.keys.push(key),
        }
    }
}

impl<'a> Key<'a> {
    /// The bare name of its type, such as `list` for `Annotated[list[str], add]`.
    pub fn type_name(&self) -> Option<&'a str> {
        let members = self.field?.annotation.union_members().into_iter();
        let only = members.filter(|it| !it.is_none()).exactly_one().ok()?;
        only.generic().0.external().map(last_part)
    }

    pub fn holds_messages(&self) -> bool {
        let is_message = |it: Value| {
            it.owner_type().is("langchain_core.BaseMessage")
                || matches!(it.kind(), Kind::LibraryVariable(path) if last_part(path) == "AnyMessage")
        };
        self.name == "messages" || self.field.is_some_and(|it| it.annotation.depends_on(is_message))
    }

    /// Whether nothing speaks against a value's being of its type.
    pub fn may_hold(&self, value: Value<'a>) -> bool {
        let given = match (value.kind(), value.ty()) {
            (Kind::Compare(..) | Kind::Not(_), _) | (_, Ty::Builtin(Builtin::Bool)) => "bool",
            (Kind::Attribute(_, "content" | "text"), _) | (_, Ty::Builtin(Builtin::Str)) => "str",
            (_, Ty::Builtin(Builtin::Int | Builtin::Float)) => "number",
            (_, Ty::Many(_)) => "list",
            (_, Ty::Mapping(_)) => "dict",
            _ => return true,
        };
        let wanted = match self.type_name() {
            Some(name @ ("bool" | "str")) => name,
            Some("int" | "float") => "number",
            _ if self.is_dict() => "dict",
            _ if self.is_list() => "list",
            _ => return true,
        };
        given == wanted || self.holds_messages()
    }

    pub fn is_dict(&self) -> bool {
        matches!(self.type_name(), Some("dict" | "Dict"))
    }

    pub fn is_list(&self) -> bool {
        matches!(self.type_name(), Some("list" | "List" | "Sequence"))
    }
}

/// Whether a note of `Annotated` only describes its field.
pub fn is_inert_note(note: Value) -> bool {
    note.pieces().is_some() || note.call().is_some_and(|it| it.name == "Field")
}

impl Reducer {
    fn of<'a>(flow: &'a Flow<'a>, annotation: Value<'a>) -> Self {
        let (generic, arguments) = annotation.generic();
        match (generic.kind(), generic.external().map(last_part), &arguments[..]) {
            (_, Some("Required" | "NotRequired"), [inner]) => Self::of(flow, *inner),
            (_, Some("Annotated"), [inner, notes @ ..]) => match notes {
                _ if notes.iter().all(|it| is_inert_note(*it)) => Self::of(flow, *inner),
                [.., last] => Self::of_function(flow, *last),
                [] => Self::Unknown,
            },
            (Kind::External(path), ..) => match first_part(path) {
                "builtins" | "typing" | "typing_extensions" | "collections" => Self::None,
                _ => Self::Unknown,
            },
            (Kind::Class(_) | Kind::Binary(_, Operator::BitOr, _), ..) => Self::None,
            (Kind::LibraryClass(class), ..) if class.is("langchain_core.Serializable") => {
                Self::None
            }
            _ => Self::Unknown,
        }
    }

    pub fn of_function<'a>(flow: &'a Flow<'a>, function: Value<'a>) -> Self {
        let concatenates = || {
            let run = flow.run(function)?;
            let Kind::Binary(old, Operator::Add, new) = *run.result.kind() else { return None };
            Some(run.parameters == [old, new])
        };
        match function.kind() {
            Kind::External(path) if matches!(&**path, "operator.add" | "operator.concat") => {
                Self::Add
            }
            Kind::LibraryFunction(it) if it.is("langgraph.add_messages") => Self::Messages,
            Kind::Call(call) if call.is("langgraph.add_messages") => Self::Messages,
            _ if concatenates() == Some(true) => Self::Add,
            _ => Self::Unknown,
        }
    }
}
