//! How execution got to a point: the calls, branches, loops and `try` blocks round it.

use std::cell::OnceCell;

use ruff_python_ast::ExceptHandlerExceptHandler;
use rustc_hash::FxHashSet;

use super::condition::Condition;
use super::{Call, Function, Kind, Site, Value};
use crate::syntax::last_part;

#[derive(Clone, Copy)]
pub struct Trail<'a>(pub(super) &'a Step<'a>);

pub struct Step<'a> {
    pub kind: StepKind<'a>,
    pub site: Site<'a>,
    parent: Option<Trail<'a>>,
    /// Absent for a root. These save a walk, since a trail grows with each guard.
    root: Option<Trail<'a>>,
    is_in_try: bool,
    /// What its test shows, once that has been asked.
    pub(super) conditions: OnceCell<Vec<Condition<'a>>>,
    depth: usize,
}

pub enum StepKind<'a> {
    /// The top of a module, or a function that is run for any caller. Every trail starts here.
    Root(Option<&'a Function<'a>>),
    /// The body of a project function that a call went into.
    Call(&'a Call<'a>, &'a Function<'a>),
    /// A branch that is taken when the truth of `test` is `holds`.
    If {
        test: Value<'a>,
        holds: bool,
    },
    /// The rest of a block, after a branch that may have left it.
    Guard {
        test: Value<'a>,
        holds: bool,
    },
    /// The body of a loop of unknown length, with what a `for` iterates.
    Loop(Option<Value<'a>>),
    Try(Vec<Handler<'a>>),
    /// The body of an `except` clause.
    Except,
}

pub struct Handler<'a> {
    /// The exception classes. A bare `except` has none.
    pub types: Vec<Value<'a>>,
    pub node: &'a ExceptHandlerExceptHandler,
}

impl<'a> Step<'a> {
    pub(super) fn new(kind: StepKind<'a>, site: Site<'a>, parent: Option<Trail<'a>>) -> Self {
        let is_in_try = matches!(kind, StepKind::Try(_)) || parent.is_some_and(|it| it.0.is_in_try);
        let depth = parent.map_or(0, |it| it.0.depth + 1);
        Self {
            kind,
            site,
            parent,
            root: parent.map(Trail::root),
            is_in_try,
            conditions: OnceCell::new(),
            depth,
        }
    }
}

impl<'a> Trail<'a> {
    /// The innermost step first.
    pub fn steps(self) -> impl Iterator<Item = &'a Step<'a>> {
        std::iter::successors(Some(self.0), |step| Some(step.parent?.0))
    }

    /// The steps that it does not share with `earlier`, the innermost first.
    pub fn since(self, earlier: Self) -> impl Iterator<Item = &'a Step<'a>> {
        let mut theirs = earlier.steps().peekable();
        self.steps().take_while(move |step| {
            while theirs.next_if(|it| it.depth > step.depth).is_some() {}
            !theirs.peek().is_some_and(|it| std::ptr::eq(*it, *step))
        })
    }

    /// Whether execution can pass `earlier` and yet not get here. Leaving the function or the
    /// loop that holds both, by an early `return` say, does not count.
    pub fn is_conditional_since(self, earlier: Self) -> bool {
        let mut is_guarded = false;
        self.since(earlier).any(|step| match step.kind {
            StepKind::Guard { .. } => {
                is_guarded = true;
                false
            }
            StepKind::Call(..) => is_guarded,
            StepKind::Try(_) => false,
            _ => true,
        })
    }

    /// Whether the two lie in different branches of one `if`, or of two on the same setting.
    pub fn excludes(self, other: Self) -> bool {
        let theirs: FxHashSet<_> = other.branches().collect();
        self.branches().any(|(test, holds)| theirs.contains(&(test, !holds))) || {
            let ours = Condition::along(self.since(other)).filter(|it| it.is_fixed());
            let ours: Vec<_> = ours.collect();
            !ours.is_empty()
                && Condition::along(other.since(self)).any(|it| it.is_refuted_by(&ours))
        }
    }

    /// The tests that were passed or failed on the way here.
    pub fn branches(self) -> impl Iterator<Item = (Value<'a>, bool)> {
        self.steps().filter_map(|step| match step.kind {
            StepKind::If { test, holds } | StepKind::Guard { test, holds } => Some((test, holds)),
            _ => None,
        })
    }

    /// Whether some test on the way here looked at `value`.
    pub fn has_tested(self, value: Value<'a>) -> bool {
        self.has_tested_any(|part| part == value)
    }

    /// The same for any value of a kind.
    pub fn has_tested_any(self, is_wanted: impl Fn(Value<'a>) -> bool) -> bool {
        self.branches().any(|(test, _)| test.depends_on(&is_wanted))
    }

    pub fn is_in_loop(self) -> bool {
        self.steps().any(|step| matches!(step.kind, StepKind::Loop(_)))
    }

    pub fn is_in_try(self) -> bool {
        self.0.is_in_try
    }

    /// Whether a `try` round it names this exception, and so expects it.
    pub fn expects(self, exception: &str) -> bool {
        let names = |handler: &Handler<'a>| {
            handler.types.iter().any(|ty| match ty.kind() {
                Kind::LibraryClass(class) => class.name() == exception,
                _ => ty.external().map(last_part) == Some(exception),
            })
        };
        let mut steps = self.steps().take_while(|step| step.is_in_try);
        steps.any(|step| matches!(&step.kind, StepKind::Try(all) if all.iter().any(names)))
    }

    /// The innermost function, or none at the top of a module.
    pub fn function(self) -> Option<&'a Function<'a>> {
        self.functions().next()
    }

    /// The functions that are running, the innermost first.
    pub fn functions(self) -> impl Iterator<Item = &'a Function<'a>> {
        self.steps().filter_map(|step| match step.kind {
            StepKind::Call(_, function) => Some(function),
            StepKind::Root(function) => function,
            _ => None,
        })
    }

    /// The calls that were followed to get here, the innermost first.
    pub fn calls(self) -> impl Iterator<Item = &'a Call<'a>> {
        self.steps().filter_map(|step| match step.kind {
            StepKind::Call(call, _) => Some(call),
            _ => None,
        })
    }

    /// The start of the [`Run`](super::Run) that it belongs to.
    #[must_use]
    pub fn root(self) -> Self {
        self.0.root.unwrap_or(self)
    }
}

impl PartialEq for Trail<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}
