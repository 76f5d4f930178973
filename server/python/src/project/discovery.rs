//! Where a folder's environment, manifests and locks are.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::environment::{entries, file_name};
use super::{Environment, Lock, Manifest};
use crate::snapshot::Options;

const LOCAL_ENVIRONMENTS: [&str; 5] = [".venv", "venv", "env", ".conda", ".pixi/envs/default"];

pub fn environment(folder: &Path, options: &Options) -> Option<Environment> {
    if let Some(python) = &options.python {
        return Environment::at(python);
    }
    let has_agent_library = |environment: &Environment| {
        environment.distributions().iter().any(|it| it.is_indexed(options.is_indexed))
    };
    let usable = |path: PathBuf| Environment::at(&path).filter(has_agent_library);
    let own = || folder.ancestors().find_map(own_environment);
    // Conda activates its base in every shell, which says nothing about this project.
    let is_base = std::env::var_os("CONDA_DEFAULT_ENV").is_some_and(|name| name == "base");
    let active = variable("VIRTUAL_ENV").into_iter();
    let mut active = active.chain(variable("CONDA_PREFIX").filter(|_| !is_base));
    let is_anothers = |prefix: &PathBuf| {
        LOCAL_ENVIRONMENTS.contains(&file_name(prefix))
            && prefix.parent().is_some_and(|project| !folder.starts_with(project))
    };
    match active.find_map(|prefix| Some((is_anothers(&prefix), usable(prefix)?))) {
        Some((true, active)) => own().or(Some(active)),
        Some((false, active)) => Some(active),
        None => own().or_else(|| usable(on_path()?)),
    }
}

/// The manifests and locks of a folder and of those above it in its repository, the nearest first.
pub fn dependency_files(folder: &Path) -> Vec<PathBuf> {
    let home = std::env::home_dir();
    let is_inside = |above: &&Path| *above == folder || Some(*above) != home.as_deref();
    let folders = folder.ancestors().take_while(is_inside);
    let folders = folders.take_while_inclusive(|folder| !folder.join(".git").exists());
    let files = folders.flat_map(|it| [entries(it), entries(&it.join("requirements"))].concat());
    files.filter(|path| Manifest::is_named(path) || Lock::is_named(path)).unique().collect()
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn in_home(path: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(path))
}

fn on_path() -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let names = ["python3", "python", "python.exe"];
    let mut places = std::env::split_paths(&path).flat_map(|it| names.map(|name| it.join(name)));
    places.find(|interpreter| interpreter.is_file())
}

/// The environment that a tool made for the project in this very folder.
fn own_environment(folder: &Path) -> Option<Environment> {
    let is_environment =
        |prefix: &PathBuf| ["pyvenv.cfg", "conda-meta"].iter().any(|it| prefix.join(it).exists());
    let local = LOCAL_ENVIRONMENTS.iter().map(|name| folder.join(name)).filter(is_environment);
    // One that was committed, or whose Python is gone, is not what the code runs in.
    let local = local.filter_map(|it| Environment::at(&it)).find(|it| it.interpreter.exists());
    local.or_else(|| {
        Environment::at(&poetry(folder).or_else(|| pipenv(folder)).or_else(|| conda(folder))?)
    })
}

/// Poetry names an environment `project-HASH-py3.12`, by the project's path.
fn poetry(folder: &Path) -> Option<PathBuf> {
    let real = folder.join("pyproject.toml").is_file().then(|| folder.canonicalize().ok())??;
    let mut path = real.to_str()?.trim_start_matches(r"\\?\").to_owned();
    if cfg!(windows) {
        path = path.to_lowercase();
    }
    let mark = format!("-{}-py", &URL_SAFE.encode(Sha256::digest(path))[..8]);
    let caches = [
        variable("POETRY_CACHE_DIR"),
        variable("XDG_CACHE_HOME").map(|cache| cache.join("pypoetry")),
        variable("LOCALAPPDATA").map(|data| data.join("pypoetry/Cache")),
        in_home(".cache/pypoetry"),
        in_home("Library/Caches/pypoetry"),
    ];
    let stores = caches.into_iter().flatten().map(|cache| cache.join("virtualenvs"));
    let stores = variable("POETRY_VIRTUALENVS_PATH").into_iter().chain(stores);
    let prefixes = stores.flat_map(|store| entries(&store));
    let own = prefixes.filter(|prefix| file_name(prefix).contains(&mark));
    own.max_by_key(|prefix| prefix.metadata().and_then(|it| it.modified()).ok())
}

/// Pipenv writes the project's path into its environment.
fn pipenv(folder: &Path) -> Option<PathBuf> {
    let real = folder.join("Pipfile").is_file().then(|| folder.canonicalize().ok())??;
    let stores = [
        variable("WORKON_HOME"),
        variable("XDG_DATA_HOME").map(|data| data.join("virtualenvs")),
        in_home(".local/share/virtualenvs"),
        in_home(".virtualenvs"),
    ];
    stores.iter().flatten().flat_map(|store| entries(store)).find(|prefix| {
        let project = std::fs::read_to_string(prefix.join(".project")).unwrap_or_default();
        Path::new(project.trim()).canonicalize().is_ok_and(|project| project == real)
    })
}

/// Conda and mamba list the environments that they have made.
fn conda(folder: &Path) -> Option<PathBuf> {
    let read = |name| std::fs::read_to_string(folder.join(name));
    let text = read("environment.yml").or_else(|_| read("environment.yaml")).ok()?;
    let name = text.lines().find_map(|line| line.strip_prefix("name:"))?;
    let name = name.split_whitespace().next()?.trim_matches(['"', '\'']);
    let list = std::fs::read_to_string(in_home(".conda/environments.txt")?).ok()?;
    list.lines().map(PathBuf::from).find(|prefix| file_name(prefix) == name && prefix.is_dir())
}
