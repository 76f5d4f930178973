//! Where runs start: at the top of a module, and at each function, for any caller.

use std::cell::{Cell, OnceCell, RefCell};
use std::path::Path;

use ruff_text_size::TextRange;

use super::{Frame, Journal, Module, Preset};
use crate::SourceFile;
use crate::flow::scope::Scope;
use crate::flow::{Argument, Flow, Function, Kind, Run, Site, Step, StepKind, Trail, Value};
use crate::summary::FunctionKind;

/// How many statements one run may spend in the calls that it follows.
const RUN_FUEL: usize = 1500;

/// How many runs may wait for each other, as in a chain of imports.
pub const MAX_NESTING: usize = 64;

/// What all the runs of a file may spend together. It keeps the work in proportion to the size.
pub(in crate::flow) fn fuel_for(file: &SourceFile) -> usize {
    4 * RUN_FUEL + file.text().len() / 8
}

impl<'a> Flow<'a> {
    pub(in crate::flow) fn run_all(&'a self) {
        self.run_module(self.file);
        loop {
            let Some((function, owner)) = self.pending.borrow_mut().pop_front() else { break };
            self.run_function(function, owner);
        }
        self.revisit();
    }

    /// The run of a project function for any caller, as when a library calls it. It may be a bound
    /// method, a callable object or a `functools.partial`.
    pub fn run(&'a self, function: Value<'a>) -> Option<&'a Run<'a>> {
        match *function.kind() {
            Kind::Function(function) => self.run_function(function, None),
            Kind::Method(function, receiver) => self.run_function(function, Some(receiver)),
            Kind::Instance(class, _) => {
                self.run_function(class.member("__call__")?.function()?, Some(function))
            }
            _ => self.run_partial(function),
        }
    }

    fn run_partial(&'a self, partial: Value<'a>) -> Option<&'a Run<'a>> {
        let (inner, given) = partial.partial()?.arguments.split_first()?;
        let (function, receiver) = match *inner.value.kind() {
            Kind::Function(function) => (function, None),
            Kind::Method(function, receiver) => (function, Some(receiver)),
            _ => return self.run(inner.value),
        };
        let mut names = function.parameters()?.iter().skip(receiver.iter().count());
        let preset = |it: &Argument<'a>| {
            Some((it.name().or_else(|| Some(names.next()?.name().as_str()))?, it.value))
        };
        let presets: Vec<_> = given.iter().filter_map(preset).collect();
        self.run_once(function, Some(partial), receiver, &presets)
    }

    /// The run of a method for any caller and any instance of its class.
    pub fn run_method(&'a self, method: &'a Function<'a>) -> Option<&'a Run<'a>> {
        self.run_function(method, None)
    }

    /// The project file at a path, with its top level run.
    pub(super) fn module(&'a self, path: &Path) -> Option<&'a Module<'a>> {
        if let Some(known) = self.modules.borrow().get(path.as_os_str()) {
            return *known;
        }
        if self.refuses_run() {
            return None;
        }
        let Ok(file) = self.imports.read(path) else {
            self.modules.borrow_mut().insert(path.into(), None);
            return None;
        };
        Some(self.run_module(self.arena.files.alloc(file)))
    }

    fn refuses_run(&self) -> bool {
        let is_too_deep = self.nesting.get() >= MAX_NESTING;
        self.was_too_deep.update(|before| before || is_too_deep);
        is_too_deep
    }

    fn run_module(&'a self, file: &'a SourceFile) -> &'a Module<'a> {
        let scope = &*self.arena.scopes.alloc(Scope::default());
        let module =
            Module { file, scope, effects: OnceCell::new(), uses_library: OnceCell::new() };
        let module = &*self.arena.modules.alloc(module);
        self.modules.borrow_mut().insert(file.path().into(), Some(module));
        let site = Site::new(file, TextRange::default());
        self.start(None, site, scope, |frame| {
            frame.block(&file.body);
            (Vec::new(), frame.make(Kind::None, site))
        });
        scope.has_ended.set(true);
        module
    }

    /// `owner` is the instance or the class that a method is run for: by default its own class.
    pub(super) fn run_function(
        &'a self,
        function: &'a Function<'a>,
        owner: Option<Value<'a>>,
    ) -> Option<&'a Run<'a>> {
        let receiver = self.receiver(function, owner);
        self.run_once(function, receiver, receiver, &[])
    }

    /// The run is kept under `key`.
    fn run_once(
        &'a self,
        function: &'a Function<'a>,
        key: Option<Value<'a>>,
        receiver: Option<Value<'a>>,
        presets: &[Preset<'a>],
    ) -> Option<&'a Run<'a>> {
        if let Some((_, run)) = function.runs.borrow().iter().find(|(it, _)| *it == key) {
            return *run;
        }
        if self.refuses_run() {
            return None;
        }
        let index = function.runs.borrow().len();
        function.runs.borrow_mut().push((key, None));
        let run = self.run_with(function, receiver, presets);
        function.runs.borrow_mut()[index].1 = Some(run);
        Some(run)
    }

    pub(super) fn run_with(
        &'a self,
        function: &'a Function<'a>,
        receiver: Option<Value<'a>>,
        presets: &[Preset<'a>],
    ) -> &'a Run<'a> {
        self.start(Some(function), function.site, function.scope, |frame| {
            frame.run_for_any_caller(function, receiver, presets)
        })
    }

    /// Takes the fuel for a run that the file's own functions do not need, if that much is left.
    pub(super) fn pay_for(&self, function: &Function) -> bool {
        let cost = function.def().map_or(1, |def| 1 + def.range.len().to_usize() / 64);
        self.fuel.get().checked_sub(cost).map(|left| self.fuel.set(left)).is_some()
    }

    pub(super) fn receiver(
        &'a self,
        function: &'a Function<'a>,
        owner: Option<Value<'a>>,
    ) -> Option<Value<'a>> {
        let class = match owner.map(Value::kind) {
            Some(Kind::Class(class)) => class,
            Some(_) => return owner,
            None => function.class().filter(|_| !takes_no_self(function))?,
        };
        match function.kind {
            FunctionKind::StaticMethod => None,
            FunctionKind::ClassMethod => class.scope.value("__class__"),
            _ => Some(self.any_instance(class)),
        }
    }

    /// Does the work of one run, which gives its parameters and its result.
    pub(super) fn start(
        &'a self,
        function: Option<&'a Function<'a>>,
        site: Site<'a>,
        scope: &'a Scope<'a>,
        work: impl FnOnce(&mut Frame<'a, '_>) -> (Vec<Value<'a>>, Value<'a>),
    ) -> &'a Run<'a> {
        let root = Step::new(StepKind::Root(function), site, None);
        let trail = Trail(self.arena.steps.alloc(root));
        // A script may be all top level, so that has no limit of its own.
        let fuel = if function.is_some() || !std::ptr::eq(site.file, self.file) {
            RUN_FUEL
        } else {
            self.fuel.get() / 2
        };
        let journal = Journal { events: RefCell::default(), fuel: Cell::new(fuel) };
        self.nesting.update(|nesting| nesting + 1);
        let (parameters, result) = work(&mut Frame::new(self, &journal, site.file, scope, trail));
        self.nesting.update(|nesting| nesting - 1);
        let run = Run { function, parameters, result, events: journal.events.take(), trail };
        let run = &*self.arena.runs.alloc(run);
        self.runs.borrow_mut().push(run);
        run
    }
}

/// A class may be a mere namespace for functions, which are then called on the class.
fn takes_no_self(function: &Function) -> bool {
    let first = function.parameters().and_then(|it| it.iter().next());
    function.kind == FunctionKind::Plain
        && first.is_some_and(|it| {
            !it.is_variadic() && !it.name().contains("self") && it.name() != "cls"
        })
}

impl<'a, 'r> Frame<'a, 'r> {
    pub(super) fn new(
        flow: &'a Flow<'a>,
        journal: &'r Journal<'a>,
        file: &'a SourceFile,
        scope: &'a Scope<'a>,
        trail: Trail<'a>,
    ) -> Self {
        Self {
            flow,
            journal,
            file,
            scope,
            trail,
            function: None,
            depth: 0,
            nesting: 0,
            is_quiet: false,
            is_in_declared_result: false,
            returned: Vec::new(),
            yielded: Vec::new(),
            exits: 0,
            skips: None,
        }
    }

    /// A frame of the same run, in the scope where a function was defined.
    pub(super) fn beside(&self, function: &'a Function<'a>) -> Self {
        let scope = Scope::within(function.scope, function.defined_at, false);
        let scope = self.flow.arena.scopes.alloc(scope);
        let frame = Self::new(self.flow, self.journal, function.site.file, scope, self.trail);
        Self { depth: self.depth, is_in_declared_result: self.is_in_declared_result, ..frame }
    }

    /// Has a function run later for any caller.
    pub(super) fn queue(&self, function: &'a Function<'a>, owner: Option<Value<'a>>) {
        self.flow.pending.borrow_mut().push_back((function, owner));
    }

    /// Whether this is the analysed file's own code, and not a call into it.
    pub(super) fn is_at_home(&self) -> bool {
        self.depth == 0 && std::ptr::eq(self.file, self.flow.file)
    }

    pub(super) fn has_fuel(&self) -> bool {
        self.journal.fuel.get() > 0 && self.flow.fuel.get() > 0
    }

    pub(super) fn burn_fuel(&self) {
        for fuel in [&self.journal.fuel, &self.flow.fuel] {
            fuel.update(|left| left.saturating_sub(1));
        }
    }
}
