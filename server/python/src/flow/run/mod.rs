//! The interpreter. A [`Frame`] runs one function or one module's top level.

mod annotation;
mod builtins;
mod call;
mod choices;
mod collection;
mod container_method;
mod control;
mod define;
mod expression;
mod follow;
mod format;
mod import;
mod instance;
mod iteration;
mod matching;
mod member;
mod narrow;
mod probe;
mod record;
mod revisit;
mod roots;
mod statement;
mod string;
mod tables;
mod tasks;
mod variable;

use std::cell::{Cell, OnceCell, RefCell};

use itertools::Itertools;
use ruff_python_ast::Expr;
use ruff_text_size::Ranged;

pub(super) use revisit::Revisit;
pub use roots::MAX_NESTING;
pub(super) use roots::fuel_for;
pub(super) use tables::Row;

use super::effects::Effects;
use super::scope::Scope;
use super::value::Node;
use super::{Event, EventKind, Flow, Function, Kind, Site, Step, StepKind, Trail, Ty, Value};
use crate::SourceFile;
use crate::library::Builtin;

/// A value that may be more things than this is unknown.
const MAX_OPTIONS: usize = 24;

/// So is one with more origins. Checks walk them all, and `x = x.a if c else x.b` doubles them.
const MAX_ORIGINS: u32 = 512;

/// The value that a parameter or a field has in a run that is otherwise for any caller.
type Preset<'a> = (&'a str, Value<'a>);

/// A project file whose top level has been run, or is being run.
pub(super) struct Module<'a> {
    file: &'a SourceFile,
    scope: &'a Scope<'a>,
    effects: OnceCell<Effects<'a>>,
    uses_library: OnceCell<bool>,
}

/// What the frames of one run share.
struct Journal<'a> {
    events: RefCell<Vec<Event<'a>>>,
    /// How many more statements this run may spend in the calls that it follows.
    fuel: Cell<usize>,
}

struct Frame<'a, 'r> {
    flow: &'a Flow<'a>,
    journal: &'r Journal<'a>,
    file: &'a SourceFile,
    scope: &'a Scope<'a>,
    trail: Trail<'a>,
    /// The function that is running, with its `self` or `cls`.
    function: Option<(&'a Function<'a>, Option<Value<'a>>)>,
    /// How many followed calls deep it is.
    depth: usize,
    /// How deep the expression being evaluated is.
    nesting: usize,
    /// Whether it is reading an annotation, which causes no events.
    is_quiet: bool,
    /// Whether that is the annotation of a function's result.
    is_in_declared_result: bool,
    returned: Vec<(Trail<'a>, Value<'a>)>,
    yielded: Vec<Value<'a>>,
    /// How many statements that leave a block have been met.
    exits: usize,
    /// How many times `continue` has been met, in a round of a loop over known items.
    skips: Option<usize>,
}

impl<'a> Frame<'a, '_> {
    fn site(&self, node: impl Ranged) -> Site<'a> {
        Site::new(self.file, node)
    }

    fn make(&self, kind: Kind<'a>, site: Site<'a>) -> Value<'a> {
        let ty = match &kind {
            Kind::None => Ty::Builtin(Builtin::None),
            Kind::Bool(_) | Kind::Compare(..) | Kind::Not(_) => Ty::Builtin(Builtin::Bool),
            Kind::Int(_) => Ty::Builtin(Builtin::Int),
            Kind::Float(_) => Ty::Builtin(Builtin::Float),
            Kind::Text(_) => Ty::STR,
            Kind::List(_) => Ty::Many(&Ty::Unknown),
            Kind::Dict(_) => Ty::Mapping(&Ty::Unknown),
            Kind::Instance(class, _) => Ty::Project(class),
            Kind::Either { options, .. } => {
                options.iter().map(|option| option.ty()).reduce(Ty::common).unwrap_or_default()
            }
            _ => Ty::Unknown,
        };
        Value(self.flow.arena.nodes.alloc(Node {
            origins: kind.origins(),
            kind,
            site,
            trail: self.trail,
            ty: Cell::new(ty),
            has_escaped: Cell::new(false),
            is_probed: Cell::new(false),
            is_annotated: Cell::new(false),
            members: RefCell::default(),
        }))
    }

    fn unknown(&self, site: Site<'a>) -> Value<'a> {
        self.make(Kind::Unknown(Vec::new()), site)
    }

    /// A value that may be any of these.
    fn join(&self, values: impl IntoIterator<Item = Value<'a>>, site: Site<'a>) -> Value<'a> {
        self.either(values.into_iter().collect(), false, site)
    }

    fn either(&self, values: Vec<Value<'a>>, is_branch: bool, site: Site<'a>) -> Value<'a> {
        if let Ok(only) = values.iter().all_equal_value() {
            return *only;
        }
        let is_loose = |it: &Value| matches!(it.kind(), Kind::Either { is_branch: false, .. });
        let is_branch = is_branch && !values.iter().any(is_loose);
        let mut options: Vec<Value<'a>> = Vec::new();
        let mut origins = 0;
        for option in values.iter().flat_map(|value| value.options()) {
            if options.len() == MAX_OPTIONS || origins + option.0.origins > MAX_ORIGINS {
                values.iter().for_each(|value| value.escape());
                return self.make(Kind::Unknown(values), site);
            }
            if !options.iter().any(|known| is_same(*known, option)) {
                options.push(option);
                origins += option.0.origins;
            }
        }
        self.note_stand_in(&options);
        match options[..] {
            [] => self.unknown(site),
            [only] => only,
            _ => {
                let ty = stand_in_type(&options).unwrap_or_default();
                self.make(Kind::Either { options, is_branch }, site).typed(ty)
            }
        }
    }

    fn emit(&self, kind: EventKind<'a>, site: Site<'a>) {
        if !self.is_quiet {
            self.journal.events.borrow_mut().push(Event { kind, site, trail: self.trail });
        }
    }

    fn mention(&self, expr: &'a Expr, value: Value<'a>) {
        let site = match expr {
            _ if !self.is_at_home() || value.ty().class().is_none() => return,
            Expr::Name(name) => self.site(name),
            Expr::Attribute(attribute) => self.site(&attribute.attr),
            _ => return,
        };
        self.flow.mentions.borrow_mut().push((site, value));
    }

    fn enter(&mut self, kind: StepKind<'a>, site: Site<'a>) {
        let step = Step::new(kind, site, Some(self.trail));
        self.trail = Trail(self.flow.arena.steps.alloc(step));
    }

    /// Does some work one step further along the trail.
    fn within<T>(
        &mut self,
        kind: StepKind<'a>,
        site: Site<'a>,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = self.trail;
        self.enter(kind, site);
        let result = work(self);
        self.trail = outer;
        result
    }

    /// Whether a change made now is sure to be made to a value that exists.
    fn is_sure_for(&self, value: Value<'a>) -> bool {
        !self.trail.is_conditional_since(value.trail())
    }

    /// Whether it was made in another run, so that any function may have changed it since.
    fn is_long_lived(&self, value: Value<'a>) -> bool {
        value.trail().root() != self.trail.root()
    }
}

/// In `model or ChatOpenAI()`, what a caller gives is taken to be like what stands in for it.
fn stand_in_type<'a>(options: &[Value<'a>]) -> Option<Ty<'a>> {
    let [a, b] = *options else { return None };
    [(a, b), (b, a)].into_iter().find_map(|(given, stand_in)| {
        let Kind::Parameter(name, function) = given.kind() else { return None };
        let class = stand_in.ty().class().filter(|_| !given.is_probed())?;
        let parameter = function.parameters()?.find(name).filter(|it| it.annotation().is_none())?;
        parameter.default()?.is_none_literal_expr().then_some(Ty::Library(class))
    })
}

fn is_same<'a>(a: Value<'a>, b: Value<'a>) -> bool {
    match (a.kind(), b.kind()) {
        (Kind::None, Kind::None) => true,
        (Kind::Bool(a), Kind::Bool(b)) => a == b,
        (Kind::External(a), Kind::External(b)) => a == b,
        (Kind::LibraryClass(a), Kind::LibraryClass(b)) => std::sync::Arc::ptr_eq(a, b),
        _ => a == b,
    }
}
