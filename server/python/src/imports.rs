//! Finds the project's own modules, as Python would with the usual import paths.

use std::cell::{OnceCell, RefCell};
use std::ffi::{OsStr, OsString};
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::syntax::{first_part, is_listed};
use crate::{Name, Project, ReadError, Snapshot, SourceFile, SourceText};

/// Standard modules whose names are also common for a module inside a package.
const STANDARD: &str = "abc asyncio collections copy dataclasses datetime enum functools io json \
    logging operator os pathlib re string sys textwrap time types typing uuid";

/// A project with more files and folders than this is not searched as a whole.
const MAX_SEARCHED: usize = 3000;

/// A script in a folder with more notebooks than this belongs to none of them.
const MAX_NOTEBOOKS_BESIDE: usize = 3;

/// Reads project files, and remembers every path that it read or looked for.
pub struct Imports<'a> {
    snapshot: &'a Snapshot,
    pub project: Arc<Project>,
    touched: RefCell<FxHashSet<OsString>>,
    /// The answers of `absolute`, by the importing file and the module, or a package and a dot.
    found: RefCell<FxHashMap<OsString, FxHashMap<Name, Option<PathBuf>>>>,
    entry: PathBuf,
    texts: OnceCell<Option<Vec<Arc<SourceText>>>>,
}

impl<'a> Imports<'a> {
    pub fn new(snapshot: &'a Snapshot, entry: &Path) -> Self {
        Self {
            snapshot,
            project: snapshot.project(entry),
            touched: RefCell::default(),
            found: RefCell::default(),
            entry: entry.into(),
            texts: OnceCell::new(),
        }
    }

    pub fn read(&self, path: &Path) -> Result<Arc<SourceFile>, ReadError> {
        self.touch(path);
        self.snapshot.file(path)
    }

    /// The project's files, tests aside, whose text passes a test. This finds what no import leads
    /// to, such as a global that another entry point sets. A very large project gives no answer.
    pub fn search(&self, test: impl Fn(&str) -> bool) -> Option<Vec<Arc<SourceFile>>> {
        let texts = self.texts.get_or_init(|| self.read_project()).as_ref()?;
        let found = texts.iter().filter(|source| test(&source.text));
        Some(found.filter_map(|source| self.read(&source.path).ok()).collect())
    }

    /// The notebooks in a file's folder, unless that is a whole collection of them.
    pub fn notebooks_beside(&self, file: &Path) -> Vec<Arc<SourceText>> {
        let Some(folder) = file.parent() else { return Vec::new() };
        self.touch(folder);
        let paths = folder.read_dir().into_iter().flatten().flatten().map(|it| it.path());
        let paths = paths.filter(|it| it.extension().is_some_and(|it| it == "ipynb"));
        let mut paths: Vec<_> = paths.take(MAX_NOTEBOOKS_BESIDE + 1).collect();
        if paths.len() > MAX_NOTEBOOKS_BESIDE {
            return Vec::new();
        }
        paths.sort();
        let texts = paths.iter().inspect(|path| self.touch(path));
        texts.filter_map(|path| self.snapshot.text(path).ok()).collect()
    }

    fn read_project(&self) -> Option<Vec<Arc<SourceText>>> {
        let is_package = |folder: &&Path| self.snapshot.is_file(&folder.join("__init__.py"));
        let root = match self.project.root.parent() {
            Some(_) => &self.project.root,
            None => self.entry.ancestors().skip(1).find(|folder| !is_package(folder))?,
        };
        // A file that appears anywhere in it may change the answer.
        self.touch(root);
        let walk =
            ignore::WalkBuilder::new(root).filter_entry(|it| is_searched(it.file_name())).build();
        let mut paths: Vec<_> =
            walk.flatten().take(MAX_SEARCHED).map(|it| it.into_path()).collect();
        if paths.len() == MAX_SEARCHED {
            return None;
        }
        let is_unsaved = |path: &&Path| {
            path.strip_prefix(root).is_ok_and(|it| it.iter().all(is_searched)) && !path.exists()
        };
        paths.extend(
            self.snapshot.overlays().map(|it| it.path()).filter(is_unsaved).map(Into::into),
        );
        paths.retain(|path| path.extension().is_some_and(|it| it == "py") && *path != self.entry);
        let sources = paths.iter().chain([&self.entry]).inspect(|path| self.touch(path));
        Some(sources.filter_map(|path| self.snapshot.text(path).ok()).collect())
    }

    /// The paths on which the answers so far depend. A folder stands for everything below it.
    pub fn touched(&self) -> Vec<PathBuf> {
        self.touched.borrow().iter().map(PathBuf::from).collect()
    }

    /// The file of the module whose path, without a suffix, is `stem`.
    pub fn file_of(&self, stem: &Path) -> Option<PathBuf> {
        let stem = stem.components().as_path().as_os_str();
        let mut path = OsString::with_capacity(stem.len() + "/__init__.py".len());
        for suffix in [&[MAIN_SEPARATOR_STR, "__init__.py"][..], &[".py"]] {
            path.clear();
            path.push(stem);
            suffix.iter().for_each(|part| path.push(part));
            self.touch(path.as_ref());
            if self.snapshot.is_file(path.as_ref()) {
                return Some(path.into());
            }
        }
        None
    }

    /// The stem of the project's module that `import module` finds in the file `from`.
    pub fn absolute(&self, from: &Path, module: &str) -> Option<PathBuf> {
        let top = first_part(module);
        if is_listed(STANDARD, top) {
            return None;
        }
        // Most imports are of libraries, and one look settles all the modules of each.
        if top != module {
            let find = || self.on_import_path(from, |folder| self.subfolder(folder, top));
            self.remembered(from, &module[..=top.len()], find)?;
        }
        self.remembered(from, module, || self.locate(from, module))
    }

    fn remembered(
        &self,
        from: &Path,
        key: &str,
        find: impl FnOnce() -> Option<PathBuf>,
    ) -> Option<PathBuf> {
        let mut found = self.found.borrow_mut();
        if let Some(known) = found.get(from.as_os_str()).and_then(|it| it.get(key)) {
            return known.clone();
        }
        let path = find();
        found.entry(from.into()).or_default().insert(key.into(), path.clone());
        path
    }

    /// The first answer of `find` in the folders where a file's absolute imports start.
    fn on_import_path(
        &self,
        from: &Path,
        find: impl Fn(&Path) -> Option<PathBuf>,
    ) -> Option<PathBuf> {
        let root = &self.project.root;
        let is_inside = |folder: &&Path| folder.as_os_str().len() >= root.as_os_str().len();
        let mut above = from.ancestors().skip(1).take_while(is_inside);
        above.find_map(&find).or_else(|| find(&root.join("src")))
    }

    fn subfolder(&self, folder: &Path, name: &str) -> Option<PathBuf> {
        let path = folder.join(name);
        let exists = self.snapshot.is_folder(&path);
        if !exists {
            self.touch(&path);
        }
        exists.then_some(path)
    }

    fn locate(&self, from: &Path, module: &str) -> Option<PathBuf> {
        let relative = module.replace('.', MAIN_SEPARATOR_STR);
        self.on_import_path(from, |folder| {
            if let Some((top, _)) = module.split_once('.') {
                self.subfolder(folder, top)?;
            }
            let stem = folder.join(&relative);
            let file = self.file_of(&stem)?;
            // Inside a package, a sibling called `openai.py` does not hide the library.
            let is_hidden = self.project.library.covers(module)
                && self.snapshot.is_file(&folder.join("__init__.py"));
            (file != from && !is_hidden).then_some(stem)
        })
    }

    /// The stem that `from ..module import` names in the file `from`, which need not exist.
    pub fn relative(from: &Path, level: u32, module: Option<&str>) -> Option<PathBuf> {
        let package = from.ancestors().nth(level as usize)?;
        Some(package.join(module.iter().flat_map(|it| it.split('.')).collect::<PathBuf>()))
    }

    fn touch(&self, path: &Path) {
        let mut touched = self.touched.borrow_mut();
        if !touched.contains(path.as_os_str()) {
            touched.insert(path.into());
        }
    }
}

fn is_searched(name: &OsStr) -> bool {
    let skipped = ["site-packages", "node_modules", "__pycache__", "tests", "conftest.py"];
    !skipped.iter().any(|it| name == *it) && !name.to_string_lossy().starts_with("test_")
}
