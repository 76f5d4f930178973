//! Python as selfheal sees it: source files, the index of installed modules, and value flow.
//!
//! This crate knows no framework, and never imports or runs the code that it reads.

mod damage;
pub mod flow;
mod imports;
pub mod library;
mod nesting;
pub mod notebook;
pub mod paths;
pub mod project;
mod snapshot;
mod source;
pub mod summary;
pub mod syntax;

pub use imports::Imports;
pub use nesting::STACK_BYTES;
pub use project::Project;
pub use ruff_python_ast as ast;
pub use ruff_text_size::{Ranged, TextRange, TextSize};
pub use snapshot::{Options, Snapshot, Workspace};
pub use source::{MAX_FILE_BYTES, ReadError, SourceFile, SourceText, read_text};

/// An identifier or a dotted name.
pub type Name = compact_str::CompactString;
