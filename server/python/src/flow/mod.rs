//! Value flow: runs a file's code on abstract values, and records what happens.
//!
//! The top level of the file is run, and then each of its functions once for any caller. Calls to
//! the project's own functions are followed, in whatever module they are. Library code is never
//! run: a call to it gives a value that remembers the call, so that a check can ask how a prompt or
//! a graph came about. Both sides of a branch are taken, and a loop of unknown length is run once.

mod condition;
mod containers;
mod definition;
mod effects;
mod event;
mod place;
mod run;
mod scope;
mod site;
mod text;
mod trail;
mod ty;
mod value;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use ruff_python_ast::Expr;
use ruff_text_size::TextRange;
use rustc_hash::{FxHashMap, FxHashSet};
use typed_arena::Arena;

pub use containers::{Dict, Entry, Item, List};
pub use definition::{Class, Field, Function, FunctionNode};
pub use event::{Argument, Call, Event, EventKind, Run};
pub use run::MAX_NESTING;
pub use site::Site;
pub use text::{Literal, Piece};
pub use trail::{Handler, Step, StepKind, Trail};
pub use ty::Ty;
pub use value::{Kind, Value};

use crate::library::{self, Library};
use crate::{Imports, Name, Project, ReadError, Snapshot, SourceFile};

/// Gives the type of a library call's result, once awaited, where its annotation says too little.
/// For a plain call that gives an awaitable object it is asked again at the `await`, when the call
/// has its result.
pub type ResultType = for<'a> fn(&'a Flow<'a>, &'a Call<'a>) -> Option<Ty<'a>>;

/// Gives what has taken the place of a name that a library's module no longer has.
pub type Successor = fn(&Project, &str, &str) -> Option<library::Resolved>;

/// Values point at each other freely, so all of them live until the analysis ends.
#[derive(Default)]
struct Arenas<'a> {
    nodes: Arena<value::Node<'a>>,
    steps: Arena<Step<'a>>,
    calls: Arena<Call<'a>>,
    runs: Arena<Run<'a>>,
    scopes: Arena<scope::Scope<'a>>,
    imports: Arena<scope::Import<'a>>,
    functions: Arena<Function<'a>>,
    classes: Arena<Class<'a>>,
    modules: Arena<run::Module<'a>>,
    types: Arena<Ty<'a>>,
    library_classes: Arena<Arc<library::Class>>,
    files: Arena<Arc<SourceFile>>,
    expressions: Arena<Expr>,
    strings: Arena<u8>,
}

pub struct Flow<'a> {
    /// The file that is analysed.
    pub file: &'a SourceFile,
    pub imports: Imports<'a>,
    arena: &'a Arenas<'a>,
    result_type: ResultType,
    successor: Successor,
    modules: RefCell<FxHashMap<OsString, Option<&'a run::Module<'a>>>>,
    library_variables: RefCell<FxHashMap<Name, Value<'a>>>,
    runs: RefCell<Vec<&'a Run<'a>>>,
    /// Functions that wait to be run for any caller, each with the class of its `self`.
    pending: RefCell<VecDeque<(&'a Function<'a>, Option<Value<'a>>)>>,
    /// How often each function has been queued beyond what the file's own definitions need.
    extra_runs: RefCell<FxHashMap<Site<'a>, usize>>,
    /// Where the file's functions are that have been defined at least once.
    defined: RefCell<FxHashSet<TextRange>>,
    revisits: RefCell<Vec<run::Revisit<'a>>>,
    /// The row of a table that the revisit under way is for.
    row: Cell<Option<run::Row<'a>>>,
    mentions: RefCell<Vec<(Site<'a>, Value<'a>)>>,
    /// The scopes, each with its count of star imports, that the search under way has asked for a name.
    star_searches: RefCell<FxHashSet<(*const scope::Scope<'a>, usize, &'a str)>>,
    clock: Cell<u32>,
    /// How many more statements may be run in calls that are followed.
    fuel: Cell<usize>,
    /// How many runs are under way, one having needed the next.
    nesting: Cell<usize>,
    was_too_deep: Cell<bool>,
}

impl<'a> Flow<'a> {
    /// Follows the code of one file, and lets `inspect` look at what happened.
    pub fn of<T>(
        snapshot: &Snapshot,
        path: &Path,
        result_type: ResultType,
        inspect: impl for<'b> FnOnce(&'b Flow<'b>) -> T,
    ) -> Result<T, ReadError> {
        Self::with_successors(snapshot, path, result_type, |_, _, _| None, inspect)
    }

    /// Like [`Self::of`], but an import that fails binds the name's successor.
    pub fn with_successors<T>(
        snapshot: &Snapshot,
        path: &Path,
        result_type: ResultType,
        successor: Successor,
        inspect: impl for<'b> FnOnce(&'b Flow<'b>) -> T,
    ) -> Result<T, ReadError> {
        let imports = Imports::new(snapshot, path);
        let file = imports.read(path)?;
        let arena = Arenas::default();
        let flow = Flow {
            file: &file,
            imports,
            arena: &arena,
            result_type,
            successor,
            modules: RefCell::default(),
            library_variables: RefCell::default(),
            runs: RefCell::default(),
            pending: RefCell::default(),
            extra_runs: RefCell::default(),
            defined: RefCell::default(),
            revisits: RefCell::default(),
            row: Cell::new(None),
            mentions: RefCell::default(),
            star_searches: RefCell::default(),
            clock: Cell::new(0),
            fuel: Cell::new(run::fuel_for(&file)),
            nesting: Cell::new(0),
            was_too_deep: Cell::new(false),
        };
        flow.run_all();
        Ok(inspect(&flow))
    }

    pub fn library(&self) -> &Library {
        &self.imports.project.library
    }

    /// The runs so far: of this file and its functions, of the modules whose names it used, and of
    /// the functions that were handed to a library.
    pub fn runs(&self) -> Vec<&'a Run<'a>> {
        self.runs.borrow().clone()
    }

    /// The names and attributes in this file that hold a library's object, with what they hold.
    pub fn mentions(&self) -> Vec<(Site<'a>, Value<'a>)> {
        self.mentions.borrow().clone()
    }

    /// Whether some value was left unknown because it lies behind more than [`MAX_NESTING`] runs.
    pub fn was_too_deep(&self) -> bool {
        self.was_too_deep.get()
    }

    /// Keeps a string for as long as the values live.
    pub fn keep(&self, text: &str) -> &'a str {
        self.arena.strings.alloc_str(text)
    }

    fn tick(&self) -> u32 {
        self.clock.replace(self.clock.get() + 1) + 1
    }
}
