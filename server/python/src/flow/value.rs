//! What an expression evaluates to.

use std::cell::{Cell, RefCell};
use std::hash::{Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;

use ruff_python_ast::{BoolOp, CmpOp, Operator};
use rustc_hash::FxHashSet;

use super::{Call, Class, Dict, Function, List, Piece, Site, Trail, Ty};
use crate::Name;
use crate::library;

/// A value has an identity: `==` says whether two expressions gave the very same thing.
#[derive(Clone, Copy)]
pub struct Value<'a>(pub(super) &'a Node<'a>);

pub(super) struct Node<'a> {
    pub kind: Kind<'a>,
    pub site: Site<'a>,
    pub trail: Trail<'a>,
    pub ty: Cell<Ty<'a>>,
    pub origins: u32,
    pub has_escaped: Cell<bool>,
    pub is_probed: Cell<bool>,
    pub is_annotated: Cell<bool>,
    /// What was stored in it or read from it, so that a second read gives the same value.
    pub members: RefCell<Vec<(Key<'a>, Value<'a>)>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Key<'a> {
    Attribute(&'a str),
    Text(&'a str),
    Index(i64),
    /// What an `Either` is where execution took this trail.
    Choice(Trail<'a>),
    /// An operand of the `and` or `or` that gave it.
    Operand(BoolOp),
}

/// The first kinds are things that are known. The last say only how a value came about.
pub enum Kind<'a> {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Vec<Piece<'a>>),
    /// A list, tuple, set or deque.
    List(Box<List<'a>>),
    Dict(Box<Dict<'a>>),
    /// One of several. `is_branch` says that each is the result of some branch of an `if`.
    Either {
        options: Vec<Value<'a>>,
        is_branch: bool,
    },

    /// A project module, by its path without a suffix.
    Module(PathBuf),
    Function(&'a Function<'a>),
    /// A project function that is bound to its `self` or `cls`.
    Method(&'a Function<'a>, Value<'a>),
    Class(&'a Class<'a>),
    /// An instance of a project class. Without a call it stands for any instance.
    Instance(&'a Class<'a>, Option<&'a Call<'a>>),
    /// What `super()` gives: the instance, seen from above this class.
    Super(&'a Class<'a>, Value<'a>),
    /// What calling a project's `async def` gives, with the result of awaiting it.
    Coroutine(&'a Call<'a>, Value<'a>),

    LibraryModule(Arc<library::Module>),
    LibraryClass(Arc<library::Class>),
    LibraryFunction(library::Function),
    /// A library's global, such as `Settings`, by the path of its definition.
    LibraryVariable(Name),
    /// A dotted name in a package that is not indexed, such as `json.loads` or `builtins.str`.
    External(Name),

    /// A parameter of a function that is run for any caller.
    Parameter(&'a str, &'a Function<'a>),
    /// The result of a call that was not followed.
    Call(&'a Call<'a>),
    Awaited(Value<'a>),
    Attribute(Value<'a>, &'a str),
    /// `owner[key]` or `owner.get(key)`
    Item(Value<'a>, Value<'a>),
    /// `owner[lower:upper]`, where a missing bound is `None`.
    Slice(Value<'a>, Value<'a>, Value<'a>),
    /// Some item that iterating it gives.
    Element(Value<'a>),
    Binary(Value<'a>, Operator, Value<'a>),
    Compare(Value<'a>, CmpOp, Value<'a>),
    Not(Value<'a>),
    /// Anything, computed from these.
    Unknown(Vec<Value<'a>>),
}

impl Kind<'_> {
    /// How many ways lead back through its options, and through what each was read from.
    pub(super) fn origins(&self) -> u32 {
        match self {
            Self::Either { options, .. } => options.iter().map(|it| it.0.origins).sum(),
            Self::Call(call) => call.callee.0.origins,
            Self::Awaited(of) | Self::Element(of) | Self::Attribute(of, _) => of.0.origins,
            Self::Item(of, _) | Self::Slice(of, ..) => of.0.origins,
            _ => 1,
        }
    }
}

impl<'a> Value<'a> {
    pub fn kind(self) -> &'a Kind<'a> {
        &self.0.kind
    }

    /// Where it was made, which may be in another function or file than where it is used.
    pub fn site(self) -> Site<'a> {
        self.0.site
    }

    /// How execution got to where it was made.
    pub fn trail(self) -> Trail<'a> {
        self.0.trail
    }

    /// Unknown once the code has asked for the type itself, and so allows for several.
    pub fn ty(self) -> Ty<'a> {
        let is_in_doubt =
            self.is_probed() && (!self.is_exact() || matches!(self.kind(), Kind::Call(_)));
        if is_in_doubt { Ty::Unknown } else { self.0.ty.get() }
    }

    /// Whether it is an instance of a library class, such as `langchain_core.Runnable`.
    pub fn is(self, wanted: &str) -> bool {
        self.ty().is(wanted)
    }

    /// Whether its type is certain, and not an annotation that a subclass could meet too.
    pub fn is_exact(self) -> bool {
        match self.kind() {
            Kind::Call(call) => matches!(call.callee.kind(), Kind::LibraryClass(_)),
            Kind::Instance(_, call) => call.is_some(),
            Kind::None | Kind::Bool(_) | Kind::Int(_) | Kind::Float(_) | Kind::Text(_) => true,
            Kind::List(_) | Kind::Dict(_) | Kind::LibraryVariable(_) => true,
            _ => false,
        }
    }

    /// Whether the code tests it with `isinstance`, `hasattr`, `type` or `match`.
    pub fn is_probed(self) -> bool {
        self.0.is_probed.get()
    }

    /// Whether its type is only the word of an annotation in the project, which may be wrong.
    pub fn is_annotated(self) -> bool {
        self.0.is_annotated.get()
    }

    /// Whether it reached code that was not followed, which may have changed or used it.
    pub fn has_escaped(self) -> bool {
        self.identity().0.has_escaped.get()
    }

    pub fn is_none(self) -> bool {
        matches!(self.kind(), Kind::None)
    }

    pub fn int(self) -> Option<i64> {
        if let Kind::Int(int) = self.kind() { Some(*int) } else { None }
    }

    pub fn external(self) -> Option<&'a str> {
        if let Kind::External(path) = self.kind() { Some(path) } else { None }
    }

    /// The project function, bound or not.
    pub fn function(self) -> Option<&'a Function<'a>> {
        match self.kind() {
            Kind::Function(function) | Kind::Method(function, _) => Some(function),
            _ => None,
        }
    }

    /// The call that gave it, whether or not that was awaited.
    pub fn call(self) -> Option<&'a Call<'a>> {
        match self.kind() {
            Kind::Call(call) => Some(call),
            Kind::Instance(_, call) => *call,
            Kind::Awaited(awaitable) => awaitable.call(),
            _ => None,
        }
    }

    /// The call of `functools.partial` that gave it.
    pub fn partial(self) -> Option<&'a Call<'a>> {
        self.call().filter(|it| it.callee.external() == Some("functools.partial"))
    }

    /// What the code has stored in an attribute, such as a function's `__name__`, or read from it.
    pub fn assigned(self, attribute: &'a str) -> Option<Self> {
        self.remembered(Key::Attribute(attribute))
    }

    /// Everything that it may be.
    pub fn options(self) -> impl Iterator<Item = Self> + Clone {
        let (several, one) = match self.kind() {
            Kind::Either { options, .. } => (options.as_slice(), None),
            _ => (&[][..], Some(self)),
        };
        several.iter().copied().chain(one)
    }

    /// `x`, if it is either `x` or `None`. Otherwise itself.
    #[must_use]
    pub fn present(self) -> Self {
        let mut present = self.options().filter(|option| !option.is_none());
        present.next().filter(|_| present.next().is_none()).unwrap_or(self)
    }

    /// What `if value:` decides, where that is known.
    pub fn truth(self) -> Option<bool> {
        match self.kind() {
            Kind::None => Some(false),
            Kind::Bool(truth) => Some(*truth),
            Kind::Int(int) => Some(*int != 0),
            Kind::Text(_) => self.text().map(|text| !text.is_empty()),
            Kind::List(_) => self.items().map(|items| !items.is_empty()),
            Kind::Dict(dict) => dict.truth(),
            Kind::Function(_) | Kind::Method(..) | Kind::Class(_) => Some(true),
            _ => None,
        }
    }

    /// Whether it, or anything that it holds or was computed from, passes the test.
    pub fn depends_on(self, mut test: impl FnMut(Self) -> bool) -> bool {
        let (mut pending, mut seen) = (vec![self], FxHashSet::default());
        while let Some(value) = pending.pop() {
            if seen.insert(value) {
                if test(value) {
                    return true;
                }
                pending.extend(value.operands());
            }
        }
        false
    }

    /// What it holds or was computed from.
    pub fn operands(self) -> Vec<Self> {
        match self.kind() {
            Kind::Text(pieces) => pieces.iter().filter_map(Piece::hole).collect(),
            Kind::List(list) => list.entries().iter().map(|item| item.value).collect(),
            Kind::Dict(dict) => {
                dict.entries().iter().map(|it| it.value).chain(dict.spreads()).collect()
            }
            Kind::Either { options: values, .. } | Kind::Unknown(values) => values.clone(),
            Kind::Call(call) | Kind::Instance(_, Some(call)) => call
                .arguments
                .iter()
                .map(|it| it.value)
                .chain([call.callee])
                .chain(call.spreads.clone())
                .collect(),
            Kind::Awaited(one) | Kind::Element(one) | Kind::Not(one) => vec![*one],
            Kind::Attribute(one, _) | Kind::Slice(one, ..) | Kind::Coroutine(_, one) => vec![*one],
            Kind::Item(a, b) | Kind::Binary(a, _, b) | Kind::Compare(a, _, b) => vec![*a, *b],
            _ => Vec::new(),
        }
    }

    pub(super) fn remembered(self, key: Key<'a>) -> Option<Self> {
        self.0.members.borrow().iter().find(|(known, _)| *known == key).map(|(_, value)| *value)
    }

    pub(super) fn remember(self, key: Key<'a>, value: Self) -> Self {
        let mut members = self.0.members.borrow_mut();
        match members.iter_mut().find(|(known, _)| *known == key) {
            Some((_, known)) => *known = value,
            None => members.push((key, value)),
        }
        value
    }

    /// Takes an annotation's word for its type, unless one is known.
    pub(super) fn typed(self, ty: Ty<'a>) -> Self {
        if matches!(self.0.ty.get(), Ty::Unknown | Ty::Many(Ty::Unknown) | Ty::Mapping(Ty::Unknown))
            && !ty.is_unknown()
        {
            self.0.ty.set(ty);
        }
        self
    }

    /// Like `typed`, for the project's own annotations. They cannot make anything else of a list.
    pub(super) fn annotated(self, ty: Ty<'a>) -> Self {
        match (self.0.ty.get(), ty) {
            (_, Ty::Unknown) | (Ty::Many(_) | Ty::Mapping(_), Ty::Builtin(_)) => return self,
            (Ty::Many(_), Ty::Mapping(_)) | (Ty::Mapping(_), Ty::Many(_)) => return self,
            _ if self.list().is_some() && !matches!(ty, Ty::Many(_)) => return self,
            (Ty::Unknown, _) => self.0.is_annotated.set(true),
            _ => {}
        }
        self.typed(ty)
    }

    /// Notes that code which was not followed got hold of it.
    pub(super) fn escape(self) {
        let mut pending = vec![self];
        while let Some(value) = pending.pop() {
            if !value.identity().0.has_escaped.replace(true) {
                value.open();
                match value.kind() {
                    Kind::List(_) | Kind::Dict(_) | Kind::Either { .. } => {
                        pending.extend(value.operands())
                    }
                    Kind::Coroutine(_, result) => pending.push(*result),
                    _ => {}
                }
            }
        }
    }
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Value<'_> {}

impl Hash for Value<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}
